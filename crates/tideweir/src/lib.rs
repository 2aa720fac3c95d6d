//! An RPC engine that stays fast and bounded under any load.
#![allow(dead_code, unused_imports)]

pub mod buffer;
pub mod client;
pub mod codec;
mod context;
mod flow;
pub mod net;
mod service;

pub use bytes::Bytes;
pub use codec::Order;
pub use context::{Connection, Context};
pub use flow::Watermarks;
pub use service::{RequestOf, ResponseOf, Service};
