//! Apache Thrift for tideweir: its protocols and transports, and what generated code calls.

mod client;
#[cfg(feature = "dynamic")]
pub mod dynamic;
mod exception;
mod message;
pub mod protocol;
mod server;
mod transport;
pub mod types;

pub use client::{Call, Client, ClientBuilder, ClientCodec, ClientError, Reply, Sasl};
#[cfg(feature = "kerberos")]
pub use client::{Kerberos, Protection};
pub use exception::{ApplicationException, ExceptionKind};
pub use message::WireError;
pub use protocol::{Decode, DecodeError, Encode, Protocol};
pub use server::{Method, Methods, Multiplexed, Request, RequireSasl, Response, SaslUser, ServerCodec, Tag};
pub use transport::Transport;
pub use types::{ByteStr, Bytes, Map, OrderedFloat, Set, Str, Uuid};
