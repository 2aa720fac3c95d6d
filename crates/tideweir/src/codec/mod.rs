//! The traits that a protocol implements.
//!
//! A codec turns bytes into messages and back. It never touches a socket or a clock, so it can be tested byte by byte.

mod chore;
mod client;
mod framed;
mod framing;
mod headers;
mod server;
pub mod testing;

pub use chore::Chore;
pub use client::{ClientCodec, Content, Envelope, Handshake, Received, Reply, Reuse, Symptom};
pub use framed::Framed;
pub use framing::{Framing, LengthPrefixed, Lines};
pub use headers::Headers;
pub use server::{Call, Decoded, Failure, Order, ServerCodec};

/// Why a codec cannot go on with a connection. Its text names the cause, and goes to the log.
pub type ProtocolError = Box<dyn std::error::Error + Send + Sync>;
