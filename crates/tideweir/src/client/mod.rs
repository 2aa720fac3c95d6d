//! Calling servers, in any protocol.
//!
//! A [`Connector`] joins a [codec](crate::codec::ClientCodec) to [`Options`]. It makes a [`Client`], which balances
//! calls over pools of connections to its [`Backends`] and retries them when that is safe, or a lone [`Connection`], or
//! for bulk work from one task a [`Pipeline`].
//!
//! ```
//! # use tideweir::client::{CallOptions, Connector, Error, Options};
//! # async fn run<Lines: tideweir::codec::ClientCodec<Request = String> + Default>() -> Result<(), Error> {
//! let client = Connector::new(Options::new(), |_| Lines::default()).client("10.0.0.1:7000,10.0.0.2:7000")?;
//! let reply = client.call(&"hello".to_owned(), &CallOptions::new()).await?;
//! # Ok(()) }
//! ```

// A call goes down through `handle`, `cluster` (retries, with `hedge` and `budget`), `balance`, `backend` (the pool)
// and `connection`, and locks are taken in that order. What a connection learns goes back up once for each batch.
mod backend;
mod balance;
mod blocking;
mod budget;
mod call;
mod cluster;
mod connection;
mod connector;
mod discovery;
mod endpoint;
mod error;
mod fan_out;
mod handle;
mod hedge;
mod limit;
mod memory;
mod method;
mod middleware;
mod offload;
mod options;
mod queue;
mod stats;
mod tunnel;

pub use blocking::block_on;
pub use call::CallOptions;
pub use connection::{Connection, Pipeline, Replies, Submitted};
pub use connector::Connector;
#[cfg(feature = "etcd")]
pub use discovery::etcd;
pub use discovery::{Backends, DiscoveryError, IntoBackends, Watch};
pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind};
pub use fan_out::{FanOut, fan_out};
pub use handle::Client;
pub use middleware::{Answer, Middleware, Next};
pub use offload::offload;
#[cfg(feature = "simulation")]
pub use offload::simulate_offload;
pub use options::{Options, Pipelining};
pub use stats::{BackendStats, Stats};
pub use tunnel::Tunnel;
