//! The traits that a protocol implements.
//!
//! A codec turns bytes into messages and back. It never touches a socket or a clock, so it can be tested byte by byte.
//!
//! [`Lines`] and [`LengthPrefixed`] are ready-made, and a [`Framing`] gives both sides of any protocol whose messages
//! are plain bytes. For the rest, implement [`ServerCodec`] and [`ClientCodec`]. Here each message is four bytes:
//!
//! ```
//! use tideweir::buffer::{ReadBuf, WriteBuf};
//! use tideweir::codec::{Call, Decoded, Failure, ProtocolError, ServerCodec, testing};
//!
//! struct Numbers;
//!
//! impl ServerCodec for Numbers {
//!     type Request = i32;
//!     type Response = i32;
//!     type Tag = ();
//!
//!     fn decode(&mut self, input: &mut ReadBuf, _: &mut WriteBuf) -> Decoded<Self> {
//!         let Some(&bytes) = input.first_chunk() else { return Ok(None) };
//!         input.skip(4);
//!         Ok(Some(Call::new(i32::from_be_bytes(bytes), ())))
//!     }
//!
//!     fn encode(&mut self, _: (), number: i32, out: &mut WriteBuf) {
//!         out.put(&number.to_be_bytes());
//!     }
//!
//!     fn encode_failure(&mut self, _: (), _: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
//!         self.encode((), -1, out);
//!         Ok(())
//!     }
//! }
//!
//! let read = testing::check_server(|| Numbers, &[0, 0, 0, 7, 0, 0, 1, 0], |call| call.request);
//! assert_eq!(read.messages, [7, 256]);
//! ```

mod chore;
mod client;
mod framed;
mod framing;
mod headers;
mod room;
mod server;
pub mod testing;

pub use chore::Chore;
pub use client::{ClientCodec, Content, Envelope, Handshake, Received, Reply, Reuse, Symptom};
pub use framed::Framed;
pub use framing::{Framing, LengthPrefixed, Lines};
pub use headers::Headers;
pub use room::Room;
pub use server::{Call, Decoded, Failure, Order, ServerCodec};

/// Why a codec cannot go on with a connection. Its text names the cause, and goes to the log.
pub type ProtocolError = Box<dyn std::error::Error + Send + Sync>;
