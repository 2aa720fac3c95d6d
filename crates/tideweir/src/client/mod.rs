//! Calling servers, in any protocol.

mod endpoint;
mod error;

pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind};
