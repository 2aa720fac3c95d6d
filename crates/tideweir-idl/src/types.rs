use crate::{EnumId, StructId, TypedefId};

/// The type of a field, parameter, result, constant or typedef.
///
/// Typedefs never form a cycle, and nesting is bounded even through typedefs, so it is safe to recurse
/// over a type as long as the recursion stops at structs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Type {
    /// `bool`.
    Bool,
    /// `i8` or `byte`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `double`.
    Double,
    /// `string`.
    String,
    /// `binary`.
    Binary,
    /// `uuid`.
    Uuid,
    /// `list<T>`.
    List(Box<Type>),
    /// `set<T>`.
    Set(Box<Type>),
    /// `map<K, V>`.
    Map(Box<Type>, Box<Type>),
    /// A struct, union or exception.
    Struct(StructId),
    /// An enum.
    Enum(EnumId),
    /// Another name for a type; see [`Schema::resolve`](crate::Schema::resolve).
    Typedef(TypedefId),
}

/// An evaluated constant or default. Its variant always matches its resolved [`Type`].
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// A `bool`.
    Bool(bool),
    /// An integer, within the range of its type.
    Int(i64),
    /// A `double`. It is never NaN, but a literal such as `1e999` is infinite.
    Double(f64),
    /// A `string`.
    String(String),
    /// A `binary`.
    Binary(Vec<u8>),
    /// A `uuid`, in RFC 4122 order.
    Uuid([u8; 16]),
    /// The number of one of an enum's variants.
    Enum(i32),
    /// The items of a list or a set, as written.
    List(Vec<Value>),
    /// The entries of a map, as written.
    Map(Vec<(Value, Value)>),
    /// The fields that were given, each once, as ascending positions in [`Struct::fields`](crate::Struct::fields).
    /// Even a required field may be left out. A union has at most one.
    Struct(Vec<(usize, Value)>),
}
