//! The Rust types that stand for Thrift's.

mod byte_str;
pub mod map;
#[cfg(feature = "serde")]
mod serde;
pub mod set;
mod unknown;

pub use byte_str::ByteStr;
pub use bytes::Bytes;
pub use map::Map;
pub use ordered_float::OrderedFloat;
pub use set::Set;
pub use unknown::UnknownFields;
pub use uuid::Uuid;

/// Thrift's `string`: used like a `String`, but up to 24 bytes need no allocation.
///
/// Make one from a `&str` or a `String` with `.into()`.
pub type Str = compact_str::CompactString;
