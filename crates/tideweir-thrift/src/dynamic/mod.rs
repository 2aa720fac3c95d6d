//! Values and calls without generated code, from a schema loaded at run time.
//!
//! A [`Codec`] converts a [`Value`] of any IDL type to and from the wire and JSON. A [`Method`] does the same for the
//! arguments and reply of a call.
//!
//! ```
//! use tideweir_thrift::Protocol;
//! use tideweir_thrift::dynamic::{Codec, Schema, Type};
//!
//! let schema = Schema::parse("struct Point { 1: i32 x, 2: i32 y }")?;
//! let point = Type::Struct(schema.structs().next().unwrap().0);
//! let codec = Codec::new(&schema, &point);
//!
//! let bytes = codec.encode(Protocol::Compact, &codec.parse_json(br#"{"y": 2, "x": 1}"#)?)?;
//! assert_eq!(bytes, [0x15, 2, 0x15, 4, 0][..]);
//! let value = codec.decode(Protocol::Compact, &bytes)?;
//! assert_eq!(codec.json(&value).to_string(), r#"{"x":1,"y":2}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
#![doc = include_str!("json.md")]

mod decode;
mod encode;
mod error;
mod method;
mod parse;
mod print;
mod template;

use bytes::Bytes;
pub use error::Error;
pub use method::{Method, Outcome};
pub use print::Json;
use tideweir_idl::{EnumId, Field, StructKind};
pub use tideweir_idl::{Loader, Schema, Type, Value};

use crate::Protocol;
use crate::protocol::{self, Limits};

/// How deeply structs and containers together may nest. [`Limits::depth`] counts only the structs.
const MAX_NESTING: usize = 256;

/// Converts values of one type.
///
/// Unlike a constant, a [`Value`] here may be an enum number that has no name, and a `string` that is not UTF-8 is a
/// [`Value::Binary`].
#[derive(Clone, Copy, Debug)]
pub struct Codec<'a> {
    schema: &'a Schema,
    shape: Shape<'a>,
    limits: Limits,
}

impl<'a> Codec<'a> {
    /// A codec for `ty`, which must come from `schema`.
    pub fn new(schema: &'a Schema, ty: &'a Type) -> Self {
        Self { schema, shape: Shape::of(schema, ty), limits: Limits::default() }
    }

    /// Replaces the default limits on depth and memory.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Returns the bytes of `value`. A field that is left out and is not `optional` takes its default, if it has one.
    pub fn encode(&self, protocol: Protocol, value: &Value) -> Result<Bytes, Error> {
        encode::encode(*self, protocol, value, encode::Origin::Caller)
    }

    /// Reads the one value that `bytes` hold. Unknown fields are skipped, and absent ones are left out.
    pub fn decode(&self, protocol: Protocol, bytes: &Bytes) -> Result<Value, Error> {
        decode::value(*self, protocol, bytes)
    }

    /// Reads a value from JSON text.
    pub fn parse_json(&self, json: &[u8]) -> Result<Value, Error> {
        parse::parse(*self, json)
    }

    /// Spells `value` as JSON.
    pub fn json(&self, value: &'a Value) -> Json<'a> {
        Json::new(*self, value)
    }

    /// An example to edit: every field with its default or a zero, and one item in each container.
    pub fn template(&self) -> Value {
        template::template(*self)
    }

    fn of(self, ty: &'a Type) -> Self {
        Self { shape: Shape::of(self.schema, ty), ..self }
    }
}

/// A type with its typedefs followed. Unlike a [`Type`], it can also be the struct of a method's arguments.
#[derive(Clone, Copy, Debug)]
enum Shape<'a> {
    Bool,
    Int(protocol::Type),
    Double,
    String,
    Binary,
    Uuid,
    Enum(EnumId),
    List(&'a Type),
    Set(&'a Type),
    Map(&'a Type, &'a Type),
    Struct(Record<'a>),
}

#[derive(Clone, Copy, Debug)]
struct Record<'a> {
    name: &'a str,
    fields: &'a [Field],
    is_union: bool,
}

impl<'a> Shape<'a> {
    fn of(schema: &'a Schema, ty: &'a Type) -> Self {
        match ty {
            Type::Bool => Self::Bool,
            Type::I8 => Self::Int(protocol::Type::I8),
            Type::I16 => Self::Int(protocol::Type::I16),
            Type::I32 => Self::Int(protocol::Type::I32),
            Type::I64 => Self::Int(protocol::Type::I64),
            Type::Double => Self::Double,
            Type::String => Self::String,
            Type::Binary => Self::Binary,
            Type::Uuid => Self::Uuid,
            Type::List(item) => Self::List(item),
            Type::Set(item) => Self::Set(item),
            Type::Map(key, value) => Self::Map(key, value),
            Type::Enum(id) => Self::Enum(*id),
            Type::Typedef(id) => Self::of(schema, &schema[*id].ty),
            Type::Struct(id) => {
                let definition = &schema[*id];
                let is_union = definition.kind == StructKind::Union;
                Self::Struct(Record { name: &definition.name, fields: &definition.fields, is_union })
            }
        }
    }

    fn on_wire(self) -> protocol::Type {
        match self {
            Self::Bool => protocol::Type::Bool,
            Self::Int(width) => width,
            Self::Double => protocol::Type::Double,
            Self::String | Self::Binary => protocol::Type::String,
            Self::Uuid => protocol::Type::Uuid,
            Self::Enum(_) => protocol::Type::I32,
            Self::List(_) => protocol::Type::List,
            Self::Set(_) => protocol::Type::Set,
            Self::Map(..) => protocol::Type::Map,
            Self::Struct(_) => protocol::Type::Struct,
        }
    }

    fn zero(self) -> &'static Value {
        match self {
            Self::Bool => &Value::Bool(false),
            Self::Int(_) => &Value::Int(0),
            Self::Double => &Value::Double(0.0),
            Self::String => const { &Value::String(String::new()) },
            Self::Binary => const { &Value::Binary(Vec::new()) },
            Self::Uuid => &Value::Uuid([0; 16]),
            Self::Enum(_) => &Value::Enum(0),
            Self::List(_) | Self::Set(_) => const { &Value::List(Vec::new()) },
            Self::Map(..) => const { &Value::Map(Vec::new()) },
            Self::Struct(_) => const { &Value::Struct(Vec::new()) },
        }
    }

    /// Whether a value has a spelling as a JSON string, and so can be the key of an object.
    fn is_scalar(self) -> bool {
        !matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..) | Self::Struct(_))
    }
}

/// How far into a value a walk has gone.
#[derive(Clone, Copy, Default)]
struct Depth {
    structs: usize,
    all: usize,
}

impl Depth {
    /// The depth of whatever is inside a value of `codec`'s type.
    fn inside(self, codec: Codec<'_>) -> Result<Self, protocol::DecodeErrorKind> {
        let structs = self.structs + usize::from(matches!(codec.shape, Shape::Struct(_)));
        let all = self.all + usize::from(!codec.shape.is_scalar());
        match [(structs, codec.limits.depth), (all, MAX_NESTING)].into_iter().find(|(depth, limit)| depth > limit) {
            Some((_, limit)) => Err(protocol::DecodeErrorKind::TooDeep { limit }),
            None => Ok(Self { structs, all }),
        }
    }
}
