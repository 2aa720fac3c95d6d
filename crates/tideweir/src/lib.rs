//! An RPC engine that stays fast and bounded under any load.
//!
//! This crate knows no protocol. A [`codec`] turns bytes into calls, a [`Service`] answers them, and a [`Server`]
//! supplies the rest: pipelining, flow control in both directions, a memory budget, worker [pools](Pool), shedding
//! and [`stats`]. The [`client`] does the same for callers. For Apache Thrift, see the `tideweir-thrift` crate,
//! and for HTTP/1.1, `tideweir-http`.
//!
//! A server and its client, with a ready-made codec for lines of text:
//!
//! ```
//! use tideweir::client::{CallOptions, Connector, Options};
//! use tideweir::codec::Lines;
//! use tideweir::{Server, service};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let shout = service(Lines::server, async |_cx, line| line.to_ascii_uppercase().into());
//! let server = Server::new(shout).bind("127.0.0.1:0")?;
//!
//! let client = Connector::new(Options::new(), Lines::client).client(server.address())?;
//! assert_eq!(client.call(&"ahoy".into(), &CallOptions::new()).await?, "AHOY");
//! server.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! It runs on the caller's tokio runtime, on Unix, and takes over neither signals nor the allocator.
//!
//! | Cargo feature, each off by default | Adds |
//! |---|---|
//! | `tls` | `net::tls`: TLS and mutual TLS, with rustls. It needs a C compiler |
//! | `etcd` | `client::etcd`: finding and registering backends in etcd |
//! | `restart` | `restart`: handing listening sockets to a new process, and taking them from systemd |
//! | `tower` | `tower`: adapters to and from tower's services and layers |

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
mod sync;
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
