//! Definitions as coloured text that reads like IDL.

use anstyle::{AnsiColor, Style};
use tideweir_idl::{Definition, Field, Method, Requiredness, Schema, Service, ServiceId, StructKind, Type, Value};
use tideweir_thrift::dynamic::Codec;

use crate::terminal::printable;

const KEYWORD: Style = AnsiColor::Magenta.on_default();
const NAME: Style = Style::new().bold();
const COMMENT: Style = Style::new().dimmed();

/// How many characters of a doc comment the overview shows.
const SUMMARY_LENGTH: usize = 160;

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Brief,
    Full,
}

pub struct Page<'a> {
    schema: &'a Schema,
    text: String,
    indent: usize,
}

impl<'a> Page<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, text: String::new(), indent: 0 }
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// Every file, the one that was asked for first: its services with their methods, then its other definitions.
    pub fn overview(&mut self) {
        let files: Vec<_> = self.schema.files().map(|(_, file)| file).collect();
        for file in files.into_iter().rev() {
            self.paragraph();
            self.line(&format!("{NAME}# {}{NAME:#}", printable(&file.name)));
            for &definition in &file.definitions {
                if let Definition::Service(id) = definition {
                    self.paragraph();
                    self.service(id, Detail::Brief);
                }
            }
            let others = file.definitions.iter().filter(|definition| !matches!(definition, Definition::Service(_)));
            for (index, &definition) in others.enumerate() {
                if index == 0 {
                    self.paragraph();
                }
                let (heading, doc) = self.heading(definition);
                let comment = doc.map(|doc| format!("  {COMMENT}// {}{COMMENT:#}", summary(doc)));
                self.line(&(heading + &comment.unwrap_or_default()));
            }
        }
    }

    pub fn definition(&mut self, definition: Definition) {
        let schema = self.schema;
        self.paragraph();
        let (heading, doc) = self.heading(definition);
        match definition {
            Definition::Service(id) => {
                for id in schema.lineage(id) {
                    self.paragraph();
                    self.service(id, Detail::Full);
                }
            }
            Definition::Struct(id) => self.block(&heading, doc, Detail::Full, |page| {
                for field in &schema[id].fields {
                    page.entry(&page.field(field), field.doc.as_deref(), Detail::Full);
                }
            }),
            Definition::Enum(id) => self.block(&heading, doc, Detail::Full, |page| {
                for variant in &schema[id].variants {
                    page.entry(&format!("{} = {}", variant.name, variant.value), variant.doc.as_deref(), Detail::Full);
                }
            }),
            Definition::Constant(id) => {
                self.entry(&(heading + &self.assignment(&schema[id].ty, &schema[id].value)), doc, Detail::Full);
            }
            Definition::Typedef(_) => self.entry(&heading, doc, Detail::Full),
        }
    }

    pub fn method(&mut self, service: &Service, method: &Method, template: &str) {
        self.paragraph();
        let signature = self.signature(&format!("{}.{}", service.name, method.name), method);
        self.entry(&signature, method.doc.as_deref(), Detail::Full);
        for field in method.params.iter().chain(&method.throws).filter(|field| field.doc.is_some()) {
            self.indent += 1;
            self.entry(&self.field(field), field.doc.as_deref(), Detail::Full);
            self.indent -= 1;
        }
        self.paragraph();
        self.entry(template.trim_end(), Some("A template of its arguments; --template prints it alone."), Detail::Full);
    }

    fn service(&mut self, id: ServiceId, detail: Detail) {
        let (schema, (heading, doc)) = (self.schema, self.heading(Definition::Service(id)));
        self.block(&heading, doc, detail, |page| {
            for method in &schema[id].methods {
                page.entry(&page.signature(&method.name, method), method.doc.as_deref(), detail);
            }
        });
    }

    /// The first line of a definition, and its doc comment.
    fn heading(&self, definition: Definition) -> (String, Option<&'a str>) {
        let schema = self.schema;
        let (keyword, ty, doc) = match definition {
            Definition::Struct(id) => match schema[id].kind {
                StructKind::Struct => ("struct", None, &schema[id].doc),
                StructKind::Union => ("union", None, &schema[id].doc),
                StructKind::Exception => ("exception", None, &schema[id].doc),
            },
            Definition::Enum(id) => ("enum", None, &schema[id].doc),
            Definition::Typedef(id) => ("typedef", Some(&schema[id].ty), &schema[id].doc),
            Definition::Constant(id) => ("const", Some(&schema[id].ty), &schema[id].doc),
            Definition::Service(id) => ("service", None, &schema[id].doc),
        };
        let ty = ty.map(|ty| schema.type_name(ty) + " ").unwrap_or_default();
        let mut heading = format!("{KEYWORD}{keyword}{KEYWORD:#} {ty}{NAME}{}{NAME:#}", schema.name(definition));
        if let Definition::Service(id) = definition {
            heading
                .extend(schema[id].extends.map(|base| format!(" {KEYWORD}extends{KEYWORD:#} {}", schema[base].name)));
        }
        (heading, doc.as_deref())
    }

    fn signature(&self, name: &str, method: &Method) -> String {
        let list = |fields: &[Field]| fields.iter().map(|field| self.field(field)).collect::<Vec<_>>().join(", ");
        let oneway = if method.oneway { format!("{KEYWORD}oneway{KEYWORD:#} ") } else { String::new() };
        let returns = method.returns.as_ref().map_or("void".into(), |ty| self.schema.type_name(ty));
        let mut signature = format!("{oneway}{returns} {NAME}{name}{NAME:#}({})", list(&method.params));
        if !method.throws.is_empty() {
            signature += &format!(" {KEYWORD}throws{KEYWORD:#} ({})", list(&method.throws));
        }
        signature
    }

    fn field(&self, field: &Field) -> String {
        let requiredness = match field.requiredness {
            Requiredness::Required => "required ",
            Requiredness::Optional => "optional ",
            Requiredness::Default => "",
        };
        let default = field.default.as_ref().map(|value| self.assignment(&field.ty, value)).unwrap_or_default();
        format!("{}: {requiredness}{} {}{default}", field.id, self.schema.type_name(&field.ty), field.name)
    }

    fn assignment(&self, ty: &Type, value: &Value) -> String {
        format!(" = {}", Codec::new(self.schema, ty).json(value))
    }

    fn block(&mut self, heading: &str, doc: Option<&str>, detail: Detail, members: impl FnOnce(&mut Self)) {
        self.entry(&format!("{heading} {{"), doc, detail);
        self.indent += 1;
        members(self);
        self.indent -= 1;
        self.line("}");
    }

    fn entry(&mut self, text: &str, doc: Option<&str>, detail: Detail) {
        let doc = doc.map(|doc| if detail == Detail::Brief { summary(doc) } else { doc.to_owned() });
        for line in doc.unwrap_or_default().lines() {
            self.line(&format!("{COMMENT}{}{COMMENT:#}", format!("// {line}").trim_end()));
        }
        self.line(text);
    }

    fn paragraph(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn line(&mut self, line: &str) {
        self.text.extend(["  ".repeat(self.indent).as_str(), line, "\n"]);
    }
}

/// The first sentence of a doc comment, on one line.
fn summary(doc: &str) -> String {
    let paragraph = doc.split("\n\n").next().unwrap_or(doc).split_whitespace().collect::<Vec<_>>().join(" ");
    let sentence = paragraph.split_inclusive(". ").next().unwrap_or_default().trim_end();
    match sentence.char_indices().nth(SUMMARY_LENGTH) {
        Some((end, _)) => format!("{}...", &sentence[..end]),
        None => sentence.to_owned(),
    }
}
