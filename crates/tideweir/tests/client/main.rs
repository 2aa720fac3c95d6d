//! The client, against servers in memory and on a paused clock unless a test says otherwise.

mod balancing;
mod connection;
mod discovery;
mod memory;
mod mock;
mod oneway;
mod pipeline;
mod pool;
mod retries;
mod served;
mod streams;
#[cfg(feature = "tls")]
mod tls;
