//! Reads Thrift IDL into a checked [`Schema`].

mod definition;
mod schema;
mod types;

pub use definition::{
    Annotations, Constant, Enum, Field, File, Method, Requiredness, Service, Struct, StructKind, Typedef, Variant,
};
pub use schema::{ConstantId, Definition, EnumId, FileId, Schema, ServiceId, StructId, TypedefId};
pub use types::{Type, Value};
