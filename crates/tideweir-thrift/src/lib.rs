//! Apache Thrift for tideweir: its protocols and transports, and what generated code calls.

mod exception;
pub mod protocol;
pub mod types;

pub use exception::{ApplicationException, ExceptionKind};
pub use protocol::{Decode, DecodeError, Encode, Protocol};
pub use types::{ByteStr, Bytes, Map, OrderedFloat, Set, Str, Uuid};
