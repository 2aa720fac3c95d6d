//! Apache Thrift for tideweir: its protocols and transports, and what generated code calls.

#[cfg(feature = "dynamic")]
pub mod dynamic;
mod exception;
mod message;
pub mod protocol;
mod server;
mod transport;
pub mod types;

pub use exception::{ApplicationException, ExceptionKind};
pub use message::WireError;
pub use protocol::{Decode, DecodeError, Encode, Protocol};
pub use server::{Method, Methods, Multiplexed, Request, RequireSasl, Response, SaslUser, ServerCodec, Tag};
pub use transport::Transport;
pub use types::{ByteStr, Bytes, Map, OrderedFloat, Set, Str, Uuid};
