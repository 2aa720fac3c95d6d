//! The grammar, by recursive descent.

use super::cursor::{Cursor, DEFINITION_KEYWORDS, Parsed};
use super::lexer::{Kind, Lexer};
use super::{Body, Document, Expr, ExprKind, Field, Item, Method, Name, Type, TypeKind, Variant, base_type, doc};
use crate::diagnostics::{Problem, Source};
use crate::{Annotations, Diagnostics, MAX_DEPTH, Requiredness, StructKind, closest};

/// Headers from before `namespace`, with the scope that each stands for.
const OLD_NAMESPACES: [(&str, &str); 12] = [
    ("cocoa_prefix", "cocoa"),
    ("cpp_namespace", "cpp"),
    ("csharp_namespace", "csharp"),
    ("delphi_namespace", "delphi"),
    ("java_package", "java"),
    ("perl_package", "perl"),
    ("php_namespace", "php"),
    ("py_module", "py"),
    ("ruby_namespace", "rb"),
    ("smalltalk_category", "smalltalk.category"),
    ("smalltalk_prefix", "smalltalk.prefix"),
    ("xsd_namespace", "xsd"),
];

/// Parses as much of a file as makes sense, and reports the rest.
pub(crate) fn parse<'a>(source: &'a Source, allow_negative_ids: bool, diagnostics: &mut Diagnostics) -> Document<'a> {
    let mut cursor = Cursor::new(Lexer::new(source, diagnostics));
    let mut ids = Ids { allow_negative: allow_negative_ids, next: -1 };
    let mut document = Document::default();
    let first = cursor.token;
    let first_doc = first.doc.and(cursor.lexer.first_doc);
    // A lone comment ahead of the first definition belongs to that definition.
    if first_doc != first.doc || !matches!(first.kind, Kind::Word(word) if DEFINITION_KEYWORDS.contains(&word)) {
        document.doc = first_doc.and_then(doc::clean);
    }
    while cursor.token.kind != Kind::End {
        let start = cursor.token.span;
        let outcome = match cursor.token.kind {
            Kind::Word(word) if DEFINITION_KEYWORDS.contains(&word) => {
                cursor.definition(word, &mut ids).map(|item| document.items.push(item))
            }
            _ => cursor.header(&mut document),
        };
        cursor.end_definition(start, outcome);
    }
    Document { skipped: cursor.skipped, ..document }
}

/// The numbering of fields that have no id. As in Apache's compiler there is one counter, which every list of fields
/// resets, even a list nested in `xsd_attrs`.
struct Ids {
    allow_negative: bool,
    next: i64,
}

impl<'a> Cursor<'a, '_> {
    fn header(&mut self, document: &mut Document<'a>) -> Parsed<()> {
        let start = self.token.span;
        let word = if let Kind::Word(word) = self.token.kind { word } else { "" };
        if self.eat_word("include") {
            let span = self.token.span;
            document.includes.push((self.string()?, span));
        } else if self.eat_word("cpp_include") {
            self.string()?;
        } else if self.eat_word("namespace") {
            let scope = if self.eat(b'*') { "*" } else { self.word("a language or `*`")?.text };
            document.namespaces.push((scope.into(), self.word("a namespace")?.text.into()));
            self.annotations()?;
        } else if let Some((_, scope)) = OLD_NAMESPACES.iter().find(|(keyword, _)| *keyword == word) {
            self.advance();
            self.report(
                Problem::warning(start, format!("`{word}` is obsolete")).help(format!("write `namespace {scope}`")),
            );
            let name = if word == "xsd_namespace" { self.string()? } else { self.word("a namespace")?.text.into() };
            document.namespaces.push((scope.to_string(), name));
        } else if self.eat_separator() {
            self.report(Problem::error(start, "no separator may follow a header or a closing brace").help("remove it"));
            return Ok(());
        } else {
            let keywords = DEFINITION_KEYWORDS.into_iter().chain(["include", "namespace"]);
            let problem = self.mismatch("a definition, such as `struct` or `service`");
            return Err(self.unexpected(problem.suggest(closest(word, keywords))));
        }
        if let Some(first) = document.items.first() {
            let problem = Problem::error(start, format!("`{word}` must come before all definitions"));
            self.report(problem.after(first.name.span, "the first definition"));
        }
        Ok(())
    }

    fn definition(&mut self, keyword: &str, ids: &mut Ids) -> Parsed<Item<'a>> {
        let doc = self.doc();
        let start = self.advance();
        let ty = matches!(keyword, "typedef" | "const").then(|| self.ty(0)).transpose()?;
        let name = self.new_name()?;
        if keyword != "const"
            && (base_type(name.text).is_some() || matches!(name.text, "list" | "set" | "map" | "void"))
        {
            self.report(Problem::error(name.span, format!("`{}` is the name of a built-in type", name.text)));
        }
        let body = match (keyword, ty) {
            ("const", Some(ty)) => {
                self.expect(b'=')?;
                Body::Constant(ty, self.expr(0)?)
            }
            (_, Some(ty)) => Body::Typedef(ty),
            ("enum", _) => Body::Enum(self.members(*b"{}", Self::variant)?),
            ("senum", _) => {
                self.report(Problem::warning(start, "`senum` is obsolete").help("it is read as `typedef string`"));
                self.members(*b"{}", Self::bytes)?;
                Body::Typedef(Type { kind: TypeKind::Named("string"), span: start })
            }
            ("service", _) => {
                let base = self.eat_word("extends").then(|| self.word("a service")).transpose()?;
                Body::Service(base, self.members(*b"{}", |cursor| cursor.method(ids))?)
            }
            _ => {
                let kind = match keyword {
                    "union" => StructKind::Union,
                    "exception" => StructKind::Exception,
                    _ => StructKind::Struct,
                };
                self.eat_word("xsd_all");
                Body::Struct(kind, self.fields(*b"{}", ids, 0)?)
            }
        };
        let annotations = if keyword == "const" { Annotations::default() } else { self.annotations()? };
        if matches!(keyword, "typedef" | "const") {
            self.eat_separator();
        }
        Ok(Item { name, body, doc, annotations })
    }

    fn variant(&mut self) -> Parsed<Variant<'a>> {
        let (doc, name) = (self.doc(), self.new_name()?);
        let mut value = None;
        if self.eat(b'=') {
            let Kind::Int(number) = self.token.kind else { return Err(self.expected("an integer")) };
            self.advance();
            value = Some(number);
        }
        Ok(Variant { name, value, doc, annotations: self.annotations()? })
    }

    fn method(&mut self, ids: &mut Ids) -> Parsed<Method<'a>> {
        let doc = self.doc();
        let oneway = self.eat_word("oneway") || self.eat_word("async");
        let returns = if self.eat_word("void") { None } else { Some(self.ty(0)?) };
        let name = self.new_name()?;
        let params = self.fields(*b"()", ids, 0)?;
        let throws = if self.eat_word("throws") { self.fields(*b"()", ids, 0)? } else { Vec::new() };
        Ok(Method { oneway, returns, name, params, throws, doc, annotations: self.annotations()? })
    }

    fn fields(&mut self, brackets: [u8; 2], ids: &mut Ids, depth: usize) -> Parsed<Vec<Field<'a>>> {
        self.nest(depth)?;
        ids.next = -1;
        self.members(brackets, |cursor| cursor.field(ids, depth))
    }

    fn field(&mut self, ids: &mut Ids, depth: usize) -> Parsed<Field<'a>> {
        let (doc, start) = (self.doc(), self.token.span);
        let written = if let Kind::Int(id) = self.token.kind { Some(id) } else { None };
        if written.is_some() {
            self.advance();
            self.expect(b':')?;
        }
        let requiredness = match () {
            () if self.eat_word("required") => Requiredness::Required,
            () if self.eat_word("optional") => Requiredness::Optional,
            () => Requiredness::Default,
        };
        let ty = self.ty(0)?;
        self.eat(b'&');
        let name = self.new_name()?;
        // `1: optinal i32 x` would otherwise be blamed on what follows `x`.
        if let (TypeKind::Named(word), Kind::Word(_), false) = (&ty.kind, self.token.kind, self.token.starts_line)
            && let Some(keyword) = closest(word, ["optional", "required"]).filter(|_| base_type(name.text).is_some())
        {
            return Err(self.report(Problem::error(ty.span, format!("unexpected `{word}`")).suggest(Some(keyword))));
        }
        let id_span = if written.is_some() { start } else { name.span };
        let id = self.field_id(written, id_span, ids);
        let default = self.eat(b'=').then(|| self.expr(0)).transpose()?;
        self.eat_word("xsd_optional");
        self.eat_word("xsd_nillable");
        if self.eat_word("xsd_attrs") {
            self.fields(*b"{}", ids, depth + 1)?;
        }
        Ok(Field { id, id_span, requiredness, ty, name, default, doc, annotations: self.annotations()? })
    }

    fn field_id(&mut self, written: Option<i64>, span: super::Span, ids: &mut Ids) -> i16 {
        let id = written.filter(|&id| id > 0 || ids.allow_negative).unwrap_or(ids.next);
        if id <= 0 {
            ids.next = id.saturating_sub(1);
        }
        let on_wire = id as i16;
        let warning = match written {
            None if id == -1 => Problem::warning(span, "fields without ids are numbered -1, -2 and so on")
                .help("adding or moving a field will change what is sent"),
            Some(written) if written != id => Problem::warning(span, format!("field id {written} is replaced by {id}"))
                .help("ids start at 1; if peers are built with `--allow-neg-keys`, allow negative ids here too"),
            _ if i64::from(on_wire) != id => {
                Problem::warning(span, format!("field id {id} does not fit an i16, and is sent as {on_wire}"))
            }
            _ => return on_wire,
        };
        self.report(warning);
        on_wire
    }

    fn ty(&mut self, depth: usize) -> Parsed<Type<'a>> {
        self.nest(depth)?;
        let name = self.word("a type")?;
        let kind = match name.text {
            "list" | "set" | "map" => {
                self.cpp_type()?;
                self.expect(b'<')?;
                let first = Box::new(self.ty(depth + 1)?);
                let kind = match name.text {
                    "list" => TypeKind::List(first),
                    "set" => TypeKind::Set(first),
                    _ => {
                        self.expect(b',')?;
                        TypeKind::Map(first, Box::new(self.ty(depth + 1)?))
                    }
                };
                self.expect(b'>')?;
                self.cpp_type()?;
                kind
            }
            word if self.at(b'<') => {
                let problem = Problem::error(name.span, format!("`{word}` is not a container"));
                let problem = problem.help("the containers are `list`, `set` and `map`");
                return Err(self.report(problem.suggest(closest(word, ["list", "set", "map"]))));
            }
            word => TypeKind::Named(word),
        };
        let span = self.since(name.span);
        // Only built-in types take annotations, so after any other a `(` starts the parameters of a nameless method.
        if !matches!(kind, TypeKind::Named(word) if word != "uuid" && base_type(word).is_none()) {
            self.annotations()?;
        }
        Ok(Type { kind, span })
    }

    fn cpp_type(&mut self) -> Parsed<()> {
        if self.eat_word("cpp_type") { self.bytes().map(drop) } else { Ok(()) }
    }

    fn expr(&mut self, depth: usize) -> Parsed<Expr<'a>> {
        self.nest(depth)?;
        let start = self.token.span;
        let kind = match self.token.kind {
            Kind::Int(value) => self.take(ExprKind::Int(value)),
            Kind::Double(value) => self.take(ExprKind::Double(value)),
            Kind::Word("true") => self.take(ExprKind::Int(1)),
            Kind::Word("false") => self.take(ExprKind::Int(0)),
            Kind::Text(_) => ExprKind::Text(self.bytes()?),
            Kind::Punct(b'[') => ExprKind::List(self.sequence(b']', |cursor| cursor.expr(depth + 1))?),
            Kind::Punct(b'{') => ExprKind::Map(self.sequence(b'}', |cursor| {
                let key = cursor.expr(depth + 1)?;
                cursor.expect(b':')?;
                Ok((key, cursor.expr(depth + 1)?))
            })?),
            _ => ExprKind::Name(self.word("a value")?.text),
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn annotations(&mut self) -> Parsed<Annotations> {
        if !self.at(b'(') {
            return Ok(Annotations::default());
        }
        let pairs = self.sequence(b')', |cursor| {
            let key = cursor.word("an annotation")?.text.to_owned();
            Ok((key, if cursor.eat(b'=') { cursor.string()? } else { "1".into() }))
        });
        pairs.map(Annotations)
    }

    /// Takes an opening bracket, then items up to `close`. Unlike `members`, it fails with its first bad item.
    fn sequence<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = self.take(Vec::new());
        while !self.eat(close) {
            items.push(item(self)?);
            self.eat_separator();
        }
        Ok(items)
    }

    fn new_name(&mut self) -> Parsed<Name<'a>> {
        let name = self.word("a name")?;
        if name.text.contains('.') || matches!(name.text, "true" | "false") {
            return Err(self.report(
                Problem::error(name.span, format!("`{}` cannot be defined", name.text))
                    .help("a name has only letters, digits and `_`, and is neither `true` nor `false`"),
            ));
        }
        Ok(name)
    }

    fn take<T>(&mut self, meaning: T) -> T {
        self.advance();
        meaning
    }

    fn nest(&mut self, depth: usize) -> Parsed<()> {
        if depth <= MAX_DEPTH {
            return Ok(());
        }
        Err(self.report(Problem::error(self.token.span, format!("this nests more than {MAX_DEPTH} deep"))))
    }
}
