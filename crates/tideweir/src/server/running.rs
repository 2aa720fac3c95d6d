use std::fmt;
use std::io;
use std::sync::Arc;

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::accept::Acceptor;
use super::shared::{Phase, Shared};
use crate::net::{Address, Listen, Peer, Stream};
use crate::stats::Stats;

/// A server that has started. Dropping it stops the server at once; [`shutdown`](Self::shutdown) does so gently.
///
/// ```
/// # async fn run(service: impl tideweir::Service, stop: impl Future) -> std::io::Result<()> {
/// let server = tideweir::Server::new(service).bind("127.0.0.1:0")?;
/// println!("listening on {}", server.address());
/// stop.await;
/// server.shutdown().await;
/// # Ok(()) }
/// ```
#[must_use = "dropping a running server stops it"]
pub struct Running {
    acceptor: Arc<Acceptor>,
    listening: JoinSet<()>,
    addresses: Vec<Address>,
}

impl Running {
    pub(super) fn new(acceptor: Acceptor) -> Self {
        Self { acceptor: Arc::new(acceptor), listening: JoinSet::new(), addresses: Vec::new() }
    }

    /// Accepts connections on one more address, and returns it with the port filled in.
    pub fn listen(&mut self, on: impl Listen) -> io::Result<Address> {
        let listener = on.listen()?;
        let address = listener.address().clone();
        let (incoming, acceptor) = (listener.into_incoming()?, self.acceptor.clone());
        self.listening.spawn(async move { acceptor.run(incoming).await });
        self.addresses.push(address.clone());
        Ok(address)
    }

    /// The first address that it listens on.
    ///
    /// # Panics
    /// If it was made with [`Server::start`](super::Server::start) and listens on none.
    pub fn address(&self) -> &Address {
        self.addresses.first().expect("the server listens on no address")
    }

    /// Serves a connection that was made some other way, such as one end of an in-memory pipe.
    pub fn attach(&self, stream: Stream) {
        self.acceptor.attach(Peer::Local, || Ok(stream));
    }

    /// A handle for watching the server from other tasks.
    pub fn handle(&self) -> Handle {
        Handle(self.acceptor.server.clone())
    }

    /// Stops accepting, finishes and flushes the calls that have arrived, and closes every connection.
    ///
    /// What is unfinished after the [shutdown timeout](super::Server::shutdown_timeout) is dropped, with a warning.
    pub async fn shutdown(mut self) {
        let server = self.acceptor.server.clone();
        let all_closed = || server.until(|server| server.open_connections() == 0);
        server.advance_to(Phase::Draining);
        while self.listening.join_next().await.is_some() {}
        if timeout(server.settings.shutdown_timeout, all_closed()).await.is_err() {
            let (connections, calls) = (server.open_connections(), server.admission.in_flight());
            tracing::warn!(connections, calls, "the shutdown timeout has passed; dropping what is unfinished");
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.acceptor.server.advance_to(Phase::Stopped);
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

/// A cheap, cloneable view of a [`Running`] server.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Takes a snapshot. It does not wait for any connection or handler.
    pub fn stats(&self) -> Stats {
        self.0.recorder.snapshot(&self.0)
    }

    /// Whether it takes new connections: it is neither shutting down nor stopped.
    pub fn is_serving(&self) -> bool {
        self.0.phase() == Phase::Serving
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("phase", &self.0.phase()).finish_non_exhaustive()
    }
}
