//! Bytes to a syntax tree. Names are not resolved here.

mod cursor;
mod doc;
mod lexer;
mod parser;

use std::collections::HashSet;

pub(crate) use parser::parse;

use crate::{Annotations, Requiredness, StructKind};

/// A range of a file's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

#[derive(Default)]
pub(crate) struct Document<'a> {
    pub doc: Option<String>,
    pub includes: Vec<(String, Span)>,
    pub namespaces: Vec<(String, String)>,
    pub items: Vec<Item<'a>>,
    /// Words in text that did not parse. One may be a name that was being defined, so its uses are not errors too.
    pub skipped: HashSet<&'a str>,
}

pub(crate) struct Item<'a> {
    pub name: Name<'a>,
    pub body: Body<'a>,
    pub doc: Option<String>,
    pub annotations: Annotations,
}

pub(crate) enum Body<'a> {
    Struct(StructKind, Vec<Field<'a>>),
    Enum(Vec<Variant<'a>>),
    Typedef(Type<'a>),
    Constant(Type<'a>, Expr<'a>),
    Service(Option<Name<'a>>, Vec<Method<'a>>),
}

pub(crate) struct Field<'a> {
    pub id: i16,
    /// The id as written, or the name if there is none.
    pub id_span: Span,
    pub requiredness: Requiredness,
    pub ty: Type<'a>,
    pub name: Name<'a>,
    pub default: Option<Expr<'a>>,
    pub doc: Option<String>,
    pub annotations: Annotations,
}

pub(crate) struct Variant<'a> {
    pub name: Name<'a>,
    pub value: Option<i64>,
    pub doc: Option<String>,
    pub annotations: Annotations,
}

pub(crate) struct Method<'a> {
    pub oneway: bool,
    pub returns: Option<Type<'a>>,
    pub name: Name<'a>,
    pub params: Vec<Field<'a>>,
    pub throws: Vec<Field<'a>>,
    pub doc: Option<String>,
    pub annotations: Annotations,
}

pub(crate) struct Type<'a> {
    pub kind: TypeKind<'a>,
    pub span: Span,
}

pub(crate) enum TypeKind<'a> {
    /// A base type or a defined one.
    Named(&'a str),
    List(Box<Type<'a>>),
    Set(Box<Type<'a>>),
    Map(Box<Type<'a>>, Box<Type<'a>>),
}

pub(crate) struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub span: Span,
}

pub(crate) enum ExprKind<'a> {
    Int(i64),
    Double(f64),
    Text(Vec<u8>),
    Name(&'a str),
    List(Vec<Expr<'a>>),
    Map(Vec<(Expr<'a>, Expr<'a>)>),
}

/// The base types by name. `uuid` is not among them: old files define a type of that name.
pub(crate) const BASE_TYPES: [(&str, crate::Type); 10] = {
    use crate::Type::*;
    [
        ("bool", Bool),
        ("i32", I32),
        ("i64", I64),
        ("i16", I16),
        ("i8", I8),
        ("byte", I8),
        ("double", Double),
        ("string", String),
        ("binary", Binary),
        ("slist", String),
    ]
};

pub(crate) fn base_type(name: &str) -> Option<crate::Type> {
    BASE_TYPES.into_iter().find(|(base, _)| *base == name).map(|(_, ty)| ty)
}
