//! Accepting connections and running their calls.

mod accept;
mod broadcast;
mod builder;
mod closures;
mod connection;
mod context;
mod driver;
mod intercept;
mod io_threads;
mod outbox;
mod routes;
mod running;
mod service;
mod settings;
mod shared;
mod start;

pub use broadcast::{Broadcast, Slow};
pub use builder::Server;
pub use closures::{Handler, Middleware, blocking_service, service};
pub use connection::Connection;
pub use context::Context;
pub(crate) use context::inherited_deadline;
pub use intercept::Intercepted;
pub use outbox::{Disconnected, Pusher};
pub use routes::CallInfo;
pub use running::{Handle, Running};
pub use service::{RequestOf, ResponseOf, Service};
pub(crate) use shared::Shared;
