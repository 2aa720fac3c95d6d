//! An RPC engine that stays fast and bounded under any load.
//!
//! This crate knows no protocol. A [`codec`] turns bytes into calls, a [`Service`] answers them, and a [`Server`]
//! supplies the rest: pipelining, flow control in both directions, a memory budget, worker [pools](Pool), shedding
//! and [`stats`]. The [`client`] does the same for callers. For Apache Thrift, see the `tideweir-thrift` crate.

pub mod buffer;
pub mod client;
pub mod codec;
mod flow;
pub mod net;
mod placement;
#[cfg(feature = "restart")]
pub mod restart;
mod server;
pub mod stats;
#[cfg(feature = "tower")]
pub mod tower;
mod workers;

pub use bytes::Bytes;
pub use codec::Order;
pub use flow::Watermarks;
pub use server::{
    Broadcast, CallInfo, Connection, Context, Disconnected, Handle, Handler, Intercepted, Middleware, Pusher,
    RequestOf, ResponseOf, Running, Server, Service, Slow, blocking_service, service,
};
pub use workers::Pool;
