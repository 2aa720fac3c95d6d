use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::Endpoint;
use crate::net::Stream;

/// A stream to one of a client's backends, with no protocol on it. Get one from [`Client::tunnel`](super::Client::tunnel).
pub struct Tunnel {
    /// The stream, past its TLS handshake if the client has one.
    pub stream: Stream,
    pub(super) endpoint: Arc<Endpoint>,
    /// Its place among the backend's connections.
    pub(super) _seat: Box<dyn Any + Send + Sync>,
}

impl Tunnel {
    /// The other end.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl fmt::Debug for Tunnel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tunnel").field(&self.endpoint).finish()
    }
}
