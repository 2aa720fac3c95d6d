//! What generated code calls. Programs have no need of it.

mod client;
mod decode;
mod macros;
mod server;
mod throws;
mod union;

pub use std::future::Future;

#[cfg(feature = "serde")]
pub use serde;
pub use tideweir::client::{CallOptions, Error as TransportError, IntoBackends, block_on};
pub use tideweir::codec::Headers;
pub use tideweir::{Connection, Service};
pub use tokio::time::Instant;

pub use crate::{__impl_clients as impl_clients, __impl_enum as impl_enum};
pub use crate::{__impl_exception as impl_exception, __impl_throws as impl_throws};
pub use client::{Arguments, Signature, Stub};
pub use server::{flat_method, method, not_implemented, serve};
pub use throws::{Catch, Returned, Throws};
pub use union::UnionMember;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
