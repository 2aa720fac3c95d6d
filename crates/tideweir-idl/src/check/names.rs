//! What names mean in a file.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Checker, Include, duplicate};
use crate::diagnostics::Problem;
use crate::syntax::{self, BASE_TYPES, Document, Name, Span, TypeKind, base_type};
use crate::{Definition, FileId, Type};

/// Other languages' names for Thrift's types.
const FOREIGN_TYPES: [(&[&str], &str); 7] = [
    (&["int", "integer", "int32", "uint32", "u32"], "i32"),
    (&["long", "int64", "uint64", "u64"], "i64"),
    (&["short", "int16", "u16"], "i16"),
    (&["float", "f32", "f64"], "double"),
    (&["boolean"], "bool"),
    (&["bytes"], "binary"),
    (&["str", "text"], "string"),
];

/// The names that a file defines, and its ways to those of other files.
pub(super) struct Scope {
    /// By [`Space`].
    names: [HashMap<String, (Definition, Span)>; 2],
    /// By prefix, which several files may share.
    includes: BTreeMap<String, Vec<Include>>,
    skipped: HashSet<String>,
}

impl Scope {
    pub fn new(document: &Document<'_>, headers: Vec<Include>) -> Self {
        let mut includes = BTreeMap::<_, Vec<_>>::new();
        for include in headers {
            includes.entry(include.prefix.clone()).or_default().push(include);
        }
        Self {
            names: Default::default(),
            includes,
            skipped: document.skipped.iter().map(|&word| word.into()).collect(),
        }
    }
}

/// A constant may share its name with a type or a service.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Space {
    Types,
    Constants,
}

impl Checker<'_> {
    pub(super) fn bind(&mut self, name: Name<'_>, definition: Definition) {
        let space = if matches!(definition, Definition::Constant(_)) { Space::Constants } else { Space::Types };
        let names = &mut self.tables.scopes[self.file.index()].names[space as usize];
        let (_, first) = *names.entry(name.text.into()).or_insert((definition, name.span));
        if first != name.span {
            self.report(duplicate(&format!("`{}`", name.text), name.span, first));
        }
    }

    /// Looks up `Name` or `prefix.Name`. Of includes that share a prefix the last wins, as in Apache's compiler.
    pub(super) fn lookup(&self, space: Space, path: &str) -> Option<Definition> {
        match path.rsplit_once('.') {
            None => self.defined_in(self.file, space, path),
            Some((prefix, name)) => self.included_as(prefix).rev().find_map(|file| self.defined_in(file, space, name)),
        }
    }

    pub(super) fn ty(&mut self, ty: &syntax::Type<'_>) -> Option<Type> {
        match &ty.kind {
            TypeKind::Named(text) => base_type(text).or_else(|| self.named_type(Name { text, span: ty.span })),
            TypeKind::List(item) => Some(Type::List(self.ty(item)?.into())),
            TypeKind::Set(item) => Some(Type::Set(self.ty(item)?.into())),
            TypeKind::Map(key, value) => {
                let (key, value) = (self.ty(key), self.ty(value));
                Some(Type::Map(key?.into(), value?.into()))
            }
        }
    }

    fn named_type(&mut self, name: Name<'_>) -> Option<Type> {
        match self.lookup(Space::Types, name.text) {
            Some(Definition::Struct(id)) => Some(Type::Struct(id)),
            Some(Definition::Enum(id)) => Some(Type::Enum(id)),
            Some(Definition::Typedef(id)) => self.is_sound(id).then_some(Type::Typedef(id)),
            Some(_) => self.fail(Problem::error(name.span, format!("`{}` is a service, not a type", name.text))),
            None if name.text == "uuid" => Some(Type::Uuid),
            None if name.text == "void" => self.fail(Problem::error(name.span, "only a method's result can be `void`")),
            None => self.unknown("type", Space::Types, name),
        }
    }

    /// Reports that `name` means nothing, with the best guess at why.
    pub(super) fn unknown<T>(&mut self, what: &str, space: Space, name: Name<'_>) -> Option<T> {
        let (prefix, bare) = name.text.rsplit_once('.').unwrap_or(("", name.text));
        if self.was_skipped(self.file, bare) || self.included_as(prefix).any(|file| self.was_skipped(file, bare)) {
            return None;
        }
        let problem = Problem::error(name.span, format!("cannot find {what} `{}`", name.text));
        if self.tables.diagnostics.is_full() {
            return self.fail(problem);
        }
        let includes = &self.tables.scopes[self.file.index()].includes;
        if let Some(missing) = includes.get(prefix).into_iter().flatten().find(|include| include.file.is_none()) {
            return self.fail(problem.after(missing.span, "this file was not loaded"));
        }

        let visible = self.visible(space);
        let same_name = visible.iter().find(|path| path.rsplit('.').next() == Some(bare));
        let not_included = self.tables.schema.files().find(|(id, _)| self.defined_in(*id, space, bare).is_some());
        let problem = match (same_name, not_included) {
            (Some(path), _) => problem.suggest(Some(path)),
            (None, Some((_, file))) => {
                problem.help(format!("`{}.thrift` defines it, and must be included by this file itself", file.name))
            }
            (None, None) if what == "type" => {
                let lower = name.text.to_lowercase();
                let foreign = FOREIGN_TYPES.iter().find(|(names, _)| names.contains(&&*lower)).map(|(_, ours)| *ours);
                let types = BASE_TYPES.map(|(base, _)| base).into_iter().chain(visible.iter().map(String::as_str));
                problem.suggest(foreign.or_else(|| self.closest(name.text, types.chain(["uuid"]))))
            }
            (None, None) => problem.suggest(self.closest(name.text, &visible)),
        };
        self.fail(problem)
    }

    /// Whether `word` is in text that did not parse, where it may have been defined.
    pub(super) fn was_skipped(&self, file: FileId, word: &str) -> bool {
        self.tables.scopes[file.index()].skipped.contains(word)
    }

    /// Every name in `space` that this file can use, in a fixed order.
    fn visible(&self, space: Space) -> Vec<String> {
        let names = |file: FileId| self.tables.scopes[file.index()].names[space as usize].keys();
        let prefixes = self.tables.scopes[self.file.index()].includes.keys();
        let included = prefixes
            .flat_map(|prefix| self.included_as(prefix).flat_map(names).map(move |name| format!("{prefix}.{name}")));
        let mut visible: Vec<_> = names(self.file).cloned().chain(included).collect();
        visible.sort_unstable();
        visible
    }

    fn included_as(&self, prefix: &str) -> impl DoubleEndedIterator<Item = FileId> {
        let includes = self.tables.scopes[self.file.index()].includes.get(prefix);
        includes.into_iter().flatten().filter_map(|include| include.file)
    }

    fn defined_in(&self, file: FileId, space: Space, name: &str) -> Option<Definition> {
        self.tables.scopes[file.index()].names[space as usize].get(name).map(|(definition, _)| *definition)
    }
}
