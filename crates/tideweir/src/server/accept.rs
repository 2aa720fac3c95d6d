use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use socket2::Socket;
use tokio::net::{TcpStream, UnixStream};
use tokio::time::sleep;

use super::io_threads::IoThreads;
use super::settings::Settings;
use super::shared::{Phase, Seat, Shared};
use crate::net::{Incoming, Peer, Stream};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(250);
/// This many descriptors, and an eighth of all, are left for the process's own use.
const OWN_DESCRIPTORS: u64 = 24;

/// Spawns the task of a connection on the current runtime.
pub(super) type Serve = Box<dyn Fn(Seat, Stream, Peer) + Send + Sync>;

/// Takes connections in and hands them to the I/O threads.
pub(super) struct Acceptor {
    pub(super) server: Arc<Shared>,
    pub(super) threads: IoThreads,
    pub(super) serve: Serve,
}

impl Acceptor {
    /// Accepts until the server drains.
    pub(super) async fn run(&self, listener: Incoming) {
        {
            let mut accepting = pin!(self.accept_forever(&listener));
            let mut draining = pin!(self.server.until(|server| server.phase() > Phase::Serving));
            poll_fn(|cx| match draining.as_mut().poll(cx) {
                Poll::Pending => accepting.as_mut().poll(cx),
                ready => ready,
            })
            .await;
        }
        // Clients in the backlog believe that they are connected, and may have sent calls.
        let room = self.most_connections().saturating_sub(self.server.open_connections());
        let backlog = std::iter::from_fn(|| listener.accept_now().ok());
        backlog.take(room).for_each(|(socket, peer)| self.adopt(socket, peer));
    }

    /// Serves a stream that `open` makes on the runtime that will run it.
    pub(super) fn attach(&self, peer: Peer, open: impl FnOnce() -> io::Result<Stream>) {
        let (seat, runtime) = self.threads.seat(&self.server);
        let _entered = runtime.enter();
        match open() {
            Ok(stream) => (self.serve)(seat, stream, peer),
            Err(error) => tracing::debug!(%peer, %error, "lost a connection while setting it up"),
        }
    }

    async fn accept_forever(&self, listener: &Incoming) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let limit = self.most_connections();
            if self.server.open_connections() >= limit {
                self.server.warn(None, format_args!("new clients wait: {limit} connections are open, the limit"));
                self.server.until(|server| server.open_connections() < limit).await;
            }
            match listener.accept().await {
                Ok((socket, peer)) => {
                    backoff = FIRST_BACKOFF;
                    self.adopt(socket, peer);
                }
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
                // Out of descriptors or memory: the client waits in the backlog until some are freed.
                Err(error) => {
                    if backoff == FIRST_BACKOFF {
                        self.server.warn(None, format_args!("cannot accept a connection, and will retry: {error}"));
                    }
                    sleep(backoff).await;
                    backoff = (backoff * 2).min(LONGEST_BACKOFF);
                }
            }
        }
    }

    /// The limit on descriptors is read each time, since it can be changed from outside.
    fn most_connections(&self) -> usize {
        let Settings { max_connections, descriptors_per_connection: each, .. } = self.server.settings;
        let Some(descriptors) = (each > 1).then(|| getrlimit(Resource::Nofile).current).flatten() else {
            return max_connections;
        };
        let usable = (descriptors - descriptors / 8).saturating_sub(OWN_DESCRIPTORS);
        (usable as usize / each).clamp(1, max_connections)
    }

    fn adopt(&self, socket: Socket, peer: Peer) {
        self.attach(peer, || match peer {
            Peer::Ip(_) => Stream::tcp(TcpStream::from_std(socket.into())?),
            Peer::Local => Ok(Stream::unix(UnixStream::from_std(OwnedFd::from(socket).into())?)),
        });
    }
}
