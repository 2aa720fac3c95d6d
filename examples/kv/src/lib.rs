//! A small in-memory server that speaks Redis's protocol, and a client for it, on tideweir's public API.
//!
//! Read `resp.rs` for the wire format, `codec.rs` for what joins it to the engine, and `store.rs` for the commands.

mod codec;
mod resp;
mod store;

pub use codec::{ClientCodec, ServerCodec};
pub use resp::{Command, Scanner, Value};
pub use store::Store;
