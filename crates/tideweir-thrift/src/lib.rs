//! Apache Thrift for tideweir: its protocols and transports, and what generated code calls.

mod client;
#[cfg(feature = "dynamic")]
pub mod dynamic;
mod error;
mod exception;
mod message;
pub mod protocol;
mod server;
#[doc(hidden)]
pub mod stub;
mod transport;
pub mod types;

pub use client::{Call, Client, ClientBuilder, ClientCodec, ClientError, Reply, Sasl};
#[cfg(feature = "kerberos")]
pub use client::{Kerberos, Protection};
pub use error::{CallError, Error, NoException};
pub use exception::{ApplicationException, ExceptionKind};
pub use message::WireError;
pub use protocol::{Decode, DecodeError, Encode, Protocol};
pub use server::{Method, Methods, Multiplexed, Request, RequireSasl, Response, SaslUser, ServerCodec, Tag};
pub use tideweir::Context;
pub use tideweir_http::Url;
pub use transport::Transport;
pub use types::{ByteStr, Bytes, Map, OrderedFloat, Set, Str, UnknownFields, Uuid};

/// Defines the modules that `tideweir_build` generated: one for each IDL file, included ones too.
///
/// The argument is the name of the file that was compiled (the first, if there were several), without `.thrift`.
/// `include_thrift!("calculator")` defines `pub mod calculator`.
#[macro_export]
macro_rules! include_thrift {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/thrift/", $name, ".rs"));
    };
}
