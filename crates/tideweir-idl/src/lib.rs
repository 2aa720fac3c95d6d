//! Reads Thrift IDL into a checked [`Schema`], with rustc-style [`Diagnostics`].
//!
//! It accepts what Apache's compiler accepts, with the same meaning on the wire, and needs no Apache tools.
//!
//! ```
//! use tideweir_idl::{Schema, Type};
//!
//! let schema = Schema::parse("service Calculator { i32 add(1: i32 a, 2: i32 b) }")?;
//! let (calculator, _) = schema.services().next().unwrap();
//! let add = schema.methods(calculator).next().unwrap();
//! assert_eq!(add.returns, Some(Type::I32));
//!
//! let mistakes = Schema::parse("struct User { 1: strnig name }").unwrap_err();
//! assert!(mistakes.to_string().contains("did you mean `string`?"));
//! # Ok::<(), tideweir_idl::Diagnostics>(())
//! ```
//!
//! A [`Loader`] takes include directories and several files.
//!
//! # Differences from Apache's current compiler
//!
//! It also accepts `senum`, `slist`, `php_namespace` and other retired forms, and a type named `uuid`. It refuses:
//!
//! - a `string` constant that is not UTF-8, though comments may hold any bytes;
//! - a number that runs into letters, such as `10L`;
//! - types, values, typedef chains or `extends` more than 64 deep, and includes more than 200 deep;
//! - a file over 64 MiB, and constants that expand to over 128 MiB.

mod check;
mod definition;
mod diagnostics;
mod loader;
mod schema;
mod syntax;
mod text;
mod types;

pub use definition::{
    Annotations, Constant, Enum, Field, File, Method, Requiredness, Service, Struct, StructKind, Typedef, Variant,
};
pub use diagnostics::Diagnostics;
pub use loader::Loader;
pub use schema::{ConstantId, Definition, EnumId, FileId, Schema, ServiceId, StructId, TypedefId};
pub use text::{closest, drives_terminal, format_uuid, parse_uuid};
pub use types::{Type, Value};

/// How deeply types, values and `extends` may nest. It is also the depth to which Thrift peers read by default.
const MAX_DEPTH: usize = 64;
