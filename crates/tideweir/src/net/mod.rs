//! Addresses, listeners and streams, over TCP and Unix sockets.

mod address;
mod gathering;
mod linger;
mod listener;
mod stream;
#[cfg(feature = "tls")]
pub mod tls;

pub use address::{Address, AddressError, Peer};
pub(crate) use gathering::Gathering;
pub(crate) use listener::Incoming;
pub use listener::{Listen, Listener};
pub use stream::{Io, Stream};
