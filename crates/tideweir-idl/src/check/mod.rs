//! A syntax tree to schema definitions: resolves names, evaluates constants and enforces the rules.
//!
//! A method that returns `None` has reported why, or has met the consequence of a mistake that was reported earlier.

mod members;
mod names;
mod typedefs;
mod values;

use std::collections::{HashMap, HashSet};

use self::names::Scope;
use self::typedefs::Extent;
use crate::diagnostics::{Problem, Source};
use crate::syntax::{Body, Document, Item, Span};
use crate::{
    Constant, ConstantId, Definition, Diagnostics, Enum, EnumId, File, FileId, Schema, Service, ServiceId, Struct,
    StructId, Type, Typedef, TypedefId, Value,
};

/// What is known of the files checked so far.
#[derive(Default)]
pub(crate) struct Tables {
    pub schema: Schema,
    pub diagnostics: Diagnostics,
    /// By file.
    scopes: Vec<Scope>,
    /// By typedef.
    extents: Vec<Extent>,
    /// By constant: `None` until it is evaluated, then whether that worked.
    evaluated: Vec<Option<bool>>,
    /// By enum.
    variants: Vec<members::Variants>,
    /// By struct: the position of each field.
    positions: Vec<HashMap<String, usize>>,
    /// By service: the names of its own methods.
    methods: Vec<HashSet<String>>,
    /// The bytes of values copied from one constant into another.
    copied: usize,
}

/// An `include` header.
pub(crate) struct Include {
    pub prefix: String,
    pub span: Span,
    /// `None` if the file could not be loaded.
    pub file: Option<FileId>,
}

/// Checks a file whose includes are already in `tables`, and adds it to them.
pub(crate) fn add_file(
    tables: &mut Tables,
    file: File,
    source: &Source,
    document: &Document<'_>,
    includes: Vec<Include>,
) -> FileId {
    let id = FileId(tables.schema.files.len() as u32);
    tables.schema.files.push(file);
    tables.scopes.push(Scope::new(document, includes));
    Checker { tables, source, file: id }.check(&document.items);
    id
}

struct Checker<'a> {
    tables: &'a mut Tables,
    source: &'a Source,
    file: FileId,
}

impl Checker<'_> {
    /// Each pass needs the one before: a type may be used ahead of its definition, a constant needs the fields of its
    /// struct, and a field's default may name a constant.
    fn check(mut self, items: &[Item<'_>]) {
        let definitions: Vec<_> = items.iter().map(|item| self.declare(item)).collect();
        let all = || items.iter().zip(definitions.iter().copied());
        self.typedefs(all());
        for (item, definition) in all() {
            if let (Body::Struct(kind, fields), Definition::Struct(id)) = (&item.body, definition) {
                self.define_struct(id, *kind, fields);
            }
        }
        for (item, definition) in all() {
            if let (Body::Constant(ty, expr), Definition::Constant(id)) = (&item.body, definition) {
                self.define_constant(id, ty, expr);
            }
        }
        for (item, definition) in all() {
            match (&item.body, definition) {
                (Body::Struct(_, fields), Definition::Struct(id)) => self.define_defaults(id, fields),
                (Body::Service(base, methods), Definition::Service(id)) => self.define_service(id, *base, methods),
                _ => {}
            }
        }
        self.tables.schema.files[self.file.index()].definitions = definitions;
    }

    /// Gives a definition its id and its name. Whatever refers to other definitions is filled in by a later pass.
    fn declare(&mut self, item: &Item<'_>) -> Definition {
        fn push<T>(table: &mut Vec<T>, item: T) -> u32 {
            table.push(item);
            table.len() as u32 - 1
        }

        let (name, file) = (item.name.text.to_owned(), self.file);
        let (doc, annotations) = (item.doc.clone(), item.annotations.clone());
        let definition = match &item.body {
            Body::Struct(kind, _) => {
                self.tables.positions.push(HashMap::new());
                let item = Struct { name, file, kind: *kind, fields: Vec::new(), doc, annotations };
                Definition::Struct(StructId(push(&mut self.tables.schema.structs, item)))
            }
            Body::Enum(variants) => {
                let item = Enum { name, file, variants: self.variants(variants), doc, annotations };
                Definition::Enum(EnumId(push(&mut self.tables.schema.enums, item)))
            }
            Body::Typedef(_) => {
                self.tables.extents.push(Extent::Unmeasured);
                let item = Typedef { name, file, ty: Type::Bool, doc, annotations };
                Definition::Typedef(TypedefId(push(&mut self.tables.schema.typedefs, item)))
            }
            Body::Constant(..) => {
                self.tables.evaluated.push(None);
                let item = Constant { name, file, ty: Type::Bool, value: Value::Bool(false), doc };
                Definition::Constant(ConstantId(push(&mut self.tables.schema.constants, item)))
            }
            Body::Service(_, methods) => {
                self.tables.methods.push(methods.iter().map(|method| method.name.text.into()).collect());
                let item = Service { name, file, extends: None, methods: Vec::new(), doc, annotations };
                Definition::Service(ServiceId(push(&mut self.tables.schema.services, item)))
            }
        };
        self.bind(item.name, definition);
        definition
    }

    fn report(&mut self, problem: Problem) {
        self.tables.diagnostics.add(self.source, problem);
    }

    fn fail<T>(&mut self, problem: Problem) -> Option<T> {
        self.report(problem);
        None
    }

    /// The candidate that `word` may be a misspelling of. The search is skipped once nobody would see its result.
    fn closest<T: AsRef<str>>(&self, word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
        if self.tables.diagnostics.is_full() { None } else { crate::closest(word, candidates) }
    }
}

fn duplicate(what: &str, again: Span, first: Span) -> Problem {
    Problem::error(again, format!("{what} is defined twice")).after(first, "first defined here")
}
