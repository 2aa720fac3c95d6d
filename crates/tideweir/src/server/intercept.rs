use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;

use futures_util::future::{Either, select};

use super::Connection;
use super::shared::{Phase, Seat};
use crate::buffer::ReadBuf;
use crate::net::Stream;

/// A connection that a server has accepted and is not serving; see [`Server::intercept`](super::Server::intercept).
pub struct Intercepted {
    /// The stream to the client.
    pub stream: Stream,
    /// What has been read and not consumed. If the server gets the connection back, it starts with this.
    pub input: ReadBuf,
    /// The connection as handlers will see it. Until the server has it back, closing this does nothing.
    pub connection: Connection,
    /// What starts to serve it, if that is not the server's own service.
    pub(super) serve: Option<Box<dyn FnOnce(Seat, Self) + Send + Sync>>,
}

impl fmt::Debug for Intercepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Intercepted").field(&self.connection).finish()
    }
}

type Verdict = Pin<Box<dyn Future<Output = Option<Intercepted>> + Send>>;

#[derive(Clone)]
pub(crate) struct Interceptor(pub(super) Arc<dyn Fn(Intercepted) -> Verdict + Send + Sync>);

impl Interceptor {
    /// Runs the hook, unless the server stops first.
    pub(super) async fn run(&self, seat: &Seat, opened: Intercepted) -> Option<Intercepted> {
        match select((self.0)(opened), pin!(seat.server.reached(Phase::Stopped))).await {
            Either::Left((verdict, _)) => verdict,
            Either::Right(_) => None,
        }
    }
}

impl fmt::Debug for Interceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interceptor")
    }
}
