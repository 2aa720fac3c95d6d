//! Schema to Rust text.
//!
//! Templates write a library's name as `$Name`. [`imports`] turns that into an import, or into a full path where the
//! IDL defines the same name.

mod client;
mod docs;
mod enums;
mod imports;
mod server;
mod structs;
mod text;
mod types;
mod unions;
mod values;

use std::collections::HashSet;

use tideweir_idl::{Definition, FileId, Schema, ServiceId, StructKind};

use crate::layout::Layout;
use crate::names::Names;
use crate::options::Options;
use crate::output::{Generated, Module};

pub(crate) fn modules(schema: &Schema, options: &Options) -> Generated {
    let (names, layout, services) = (&Names::new(schema), &Layout::new(schema), &options.services(schema));
    let modules = schema.files().map(|(file, _)| Emitter { schema, options, names, layout, services, file }.module());
    Generated { modules: modules.collect() }
}

/// Writes the module for one file.
struct Emitter<'a> {
    schema: &'a Schema,
    options: &'a Options,
    names: &'a Names,
    layout: &'a Layout<'a>,
    services: &'a HashSet<ServiceId>,
    file: FileId,
}

impl Emitter<'_> {
    fn module(&self) -> Module {
        let file = &self.schema[self.file];
        let items: Vec<_> = file.definitions.iter().flat_map(|&definition| self.items(definition)).collect();
        let doc = file.doc.clone().unwrap_or_else(|| format!("Generated from `{}.thrift`.", file.name));
        Module {
            name: self.names.modules[self.file.index()].clone(),
            doc: docs::comment(Some(&doc)).replace("$$", "$"),
            code: imports::resolve(&items.join("\n\n"), &self.names.scopes[self.file.index()]),
        }
    }

    fn items(&self, definition: Definition) -> Vec<String> {
        match definition {
            Definition::Struct(id) if self.schema[id].kind == StructKind::Union => self.union(id),
            Definition::Struct(id) => self.structure(id),
            Definition::Enum(id) => self.enumeration(id),
            Definition::Typedef(id) => vec![self.typedef(id)],
            Definition::Constant(id) => vec![self.constant(id)],
            Definition::Service(id) if self.services.contains(&id) => {
                let methods = self.all_methods(id);
                [self.server(id, &methods), self.clients(id, &methods)].concat()
            }
            Definition::Service(_) => Vec::new(),
        }
    }

    /// How this module refers to a definition.
    fn path(&self, definition: Definition) -> String {
        let file = match definition {
            Definition::Struct(id) => self.schema[id].file,
            Definition::Enum(id) => self.schema[id].file,
            Definition::Typedef(id) => self.schema[id].file,
            Definition::Constant(id) => self.schema[id].file,
            Definition::Service(id) => self.schema[id].file,
        };
        self.qualify(file, &self.names.definitions[&definition])
    }

    fn qualify(&self, file: FileId, name: &str) -> String {
        if file == self.file { name.into() } else { format!("super::{}::{name}", self.names.modules[file.index()]) }
    }

    /// The `derive` attribute for `traits` and, if asked for, serde's.
    fn derive(&self, traits: &[&str]) -> String {
        let serde = "#[derive($Serialize, $Deserialize)]\n#[serde(crate = \"tideweir_thrift::stub::serde\")]\n";
        format!("#[derive({})]\n{}", traits.join(", "), if self.options.serde { serde } else { "" })
    }

    /// The attribute with serde's `settings` for a field or variant, which keeps its name from the IDL.
    fn serde_attribute(&self, idl_name: &str, name: &str, mut settings: Vec<String>) -> String {
        if idl_name != name.trim_start_matches("r#") {
            settings.insert(0, format!("rename = {idl_name:?}"));
        }
        if self.options.serde && !settings.is_empty() {
            format!("#[serde({})]\n", settings.join(", "))
        } else {
            "".into()
        }
    }
}
