//! The server, driven through a small line protocol.

mod context;
mod lifetime;
mod lines;
mod memory;
mod ordering;
mod pools;
mod settings;
mod shedding;
mod slow_peers;
mod streaming;
mod watermarks;
