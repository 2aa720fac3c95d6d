//! Apache Thrift for tideweir: its protocols and transports, and what generated code calls.
//!
//! Most programs have `tideweir-build` generate code from their IDL, and bring it in with [`include_thrift!`]. They
//! implement the generated trait and serve it with [`tideweir::Server`], which detects each client's [`Transport`] and
//! [`Protocol`]. A client must be told what its server uses:
//!
//! ```
//! use tideweir_thrift::{Client, Protocol, Transport};
//!
//! let raw = Client::builder().transport(Transport::Buffered).protocol(Protocol::Compact).build("localhost:9090")?;
//! // `CalculatorClient::from(raw)` now has a method for each of the IDL's.
//! # Ok::<(), tideweir::client::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | write a handler | [`Context`], [`Error`] |
//! | set up a client, and handle its failures | [`ClientBuilder`], [`CallError`] |
//! | serve several services on one port, or ask for a password | [`Multiplexed`], [`RequireSasl`] |
//! | make the values of generated types | [`types`] |
//! | read and write values without RPC | [`Protocol::serialize`], [`Protocol::deserialize`] |
//!
//! | Cargo feature, each off by default | Adds |
//! |---|---|
//! | `dynamic` | The module `dynamic`: calls and values as JSON, for IDL that is loaded at run time |
//! | `kerberos` | `Kerberos`, for clients. It needs the system's GSSAPI library, and libclang to build |
//! | `serde` | What code that is generated with serde's derives needs |

mod client;
mod deferred;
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
        include!(concat!(
            env!("OUT_DIR", "add a build.rs that calls `tideweir_build::compile`"),
            "/thrift/",
            $name,
            ".rs"
        ));
    };
}
