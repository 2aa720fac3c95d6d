//! A proxy that puts balancing, flow control and TLS in front of Thrift servers. `tideweir proxy` is built on it.
//!
//! [`Settings`] come from the text of a settings file, whose keys `docs/proxy.md` lists. A [`Proxy`] checks them, and
//! gives a [`tideweir::Server`] to start. The library handles no signal, and opens no socket until that server does.
//!
//! ```
//! use tideweir_proxy::{Proxy, Settings};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let settings: Settings = "share = true\nbackends.calc.addresses = '127.0.0.1:9090'".parse()?;
//! let proxy = Proxy::new(settings)?;
//! let running = proxy.server().bind("127.0.0.1:0")?;
//!
//! proxy.close_connections();
//! running.shutdown().await;
//! # Ok(()) }
//! ```

// `front` looks at each new connection and picks one of three ways to carry it: `share` spreads its calls over pooled
// connections, `relay` copies its bytes to a connection of its own, and `translate` does that message by message.
// All of them follow a `table`, which is built from the `settings` and replaced by a reload.
mod answered;
mod config;
mod descriptors;
mod front;
mod group;
mod methods;
mod mistake;
mod protocols;
mod proxy;
mod relay;
mod settings;
mod share;
mod splice;
mod state;
mod table;
mod translate;

pub use mistake::Mistake;
pub use proxy::Proxy;
pub use settings::{OneGroup, Settings};
