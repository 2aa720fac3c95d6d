use std::path::PathBuf;

use crate::{Definition, FileId, ServiceId, Type, Value};

/// One IDL file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct File {
    /// The base name without its last extension: the prefix by which other files refer to this one. It may hold dots
    /// and hyphens, and two files may share it.
    pub name: String,
    /// Where the file was read from, or `None` if it was given as text.
    pub path: Option<PathBuf>,
    /// The doc comment ahead of the headers.
    pub doc: Option<String>,
    /// The files that it includes directly. Includes never form a cycle.
    pub includes: Vec<FileId>,
    /// The scope (`java`, `*`) and name of each `namespace` header.
    pub namespaces: Vec<(String, String)>,
    /// What it defines, in source order.
    pub definitions: Vec<Definition>,
}

/// A struct, union or exception.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Struct {
    /// The name as written.
    pub name: String,
    /// The file that defines it.
    pub file: FileId,
    /// The keyword that defines it.
    pub kind: StructKind,
    /// The fields in source order, which need not be the order of their ids.
    pub fields: Vec<Field>,
    /// The doc comment, without its markers and indentation.
    pub doc: Option<String>,
    /// The annotations after the closing brace.
    pub annotations: Annotations,
}

/// The keyword that defines a [`Struct`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StructKind {
    /// `struct`.
    Struct,
    /// `union`: every field is optional, and at most one has a default.
    Union,
    /// `exception`.
    Exception,
}

/// A field of a struct, a parameter of a method, or an entry of its `throws` list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Field {
    /// The id on the wire. It is negative if the IDL gives none.
    pub id: i16,
    /// The name as written.
    pub name: String,
    /// The type.
    pub ty: Type,
    /// Whether it must be present.
    pub requiredness: Requiredness,
    /// The value after `=`.
    pub default: Option<Value>,
    /// The doc comment.
    pub doc: Option<String>,
    /// The annotations after the field.
    pub annotations: Annotations,
}

/// Whether a [`Field`] must be present.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requiredness {
    /// `required`: its absence is an error.
    Required,
    /// `optional`, and every member of a union. Parameters are never optional: there the keyword is ignored.
    Optional,
    /// Neither keyword: usually written, but it may be absent.
    Default,
}

/// An enum.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Enum {
    /// The name as written.
    pub name: String,
    /// The file that defines it.
    pub file: FileId,
    /// The variants in source order. There may be none, and several may share a number.
    pub variants: Vec<Variant>,
    /// The doc comment.
    pub doc: Option<String>,
    /// The annotations after the closing brace.
    pub annotations: Annotations,
}

/// One named number of an [`Enum`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Variant {
    /// The name as written.
    pub name: String,
    /// The number on the wire.
    pub value: i32,
    /// The doc comment.
    pub doc: Option<String>,
    /// The annotations after the variant.
    pub annotations: Annotations,
}

/// Another name for a type.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Typedef {
    /// The new name.
    pub name: String,
    /// The file that defines it.
    pub file: FileId,
    /// The type that it names, which may be another typedef.
    pub ty: Type,
    /// The doc comment.
    pub doc: Option<String>,
    /// The annotations after the name.
    pub annotations: Annotations,
}

/// A constant.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Constant {
    /// The name as written, which a type may share.
    pub name: String,
    /// The file that defines it.
    pub file: FileId,
    /// The type.
    pub ty: Type,
    /// The value, with other constants substituted.
    pub value: Value,
    /// The doc comment.
    pub doc: Option<String>,
}

/// A service.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Service {
    /// The name as written.
    pub name: String,
    /// The file that defines it.
    pub file: FileId,
    /// The service whose methods it inherits.
    pub extends: Option<ServiceId>,
    /// Its own methods; [`Schema::methods`](crate::Schema::methods) adds the inherited ones.
    pub methods: Vec<Method>,
    /// The doc comment.
    pub doc: Option<String>,
    /// The annotations after the closing brace.
    pub annotations: Annotations,
}

/// A method of a [`Service`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Method {
    /// The name as written, which is its name on the wire.
    pub name: String,
    /// Whether the caller expects no reply. A oneway method returns nothing and throws nothing.
    pub oneway: bool,
    /// The parameters: the fields of the call's struct.
    pub params: Vec<Field>,
    /// The type of field 0 of the reply's struct, or `None` for `void`.
    pub returns: Option<Type>,
    /// The other fields of the reply's struct. Each type resolves to an exception, and one may appear twice.
    pub throws: Vec<Field>,
    /// The doc comment.
    pub doc: Option<String>,
    /// The annotations after the method.
    pub annotations: Annotations,
}

impl Method {
    /// The fields of the reply's struct: `success` with id 0 unless the method is `void`, then those of `throws`.
    /// All are optional.
    pub fn results(&self) -> Vec<Field> {
        let success = self.returns.clone().map(|ty| Field {
            id: 0,
            name: "success".into(),
            ty,
            requiredness: Requiredness::Optional,
            default: None,
            doc: None,
            annotations: Annotations::default(),
        });
        let thrown = self.throws.iter().map(|field| Field { requiredness: Requiredness::Optional, ..field.clone() });
        success.into_iter().chain(thrown).collect()
    }
}

/// The `(key = "value", flag)` list after a definition. A bare key has the value `"1"`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Annotations(pub(crate) Vec<(String, String)>);

impl Annotations {
    /// The value of `key`; the last one if the key repeats.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Every key and value, in source order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}
