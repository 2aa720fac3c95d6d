//! The connection loop: one task reads, admits, runs and writes, for every order and every protocol.
//!
//! The task works in *turns*. Between turns an idle connection is only a [`Driver`]; all that it needs while busy is
//! in a [`Work`], which goes back to a per-thread pool when there is nothing in it.

mod arrivals;
mod calls;
mod chore;
mod handler;
#[cfg(feature = "tls")]
mod handshake;
mod host;
mod intake;
#[cfg(test)]
mod models;
mod progress;
mod timeouts;
mod turn;
mod work;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use self::host::Host;
use self::turn::{Step, Turn};
use self::work::Work;
use super::shared::Seat;
use super::{Connection, Intercepted, Service};
use crate::flow::{Account, Permits, Ticket};
use crate::net::{Peer, Stream};

/// Starts to serve one connection on the current runtime.
///
/// Opening it is a task of its own, so that the task that stays carries none of the memory for that.
pub(super) fn spawn<S: Service>(service: Arc<S>, seat: Seat, stream: Stream, peer: Peer) {
    let id = seat.server.next_id();
    tokio::spawn(async move {
        #[cfg(feature = "tls")]
        let Some(stream) = handshake::accept(&seat.server, stream, peer).await else { return };
        let (stream, work) = match &seat.server.settings.interceptor {
            None => (stream, None),
            Some(interceptor) => match interceptor.run(&seat, id, stream, peer).await {
                Some(Intercepted { stream, input, .. }) => (stream, Some(Work::resume(input))),
                None => return,
            },
        };
        let shares = Shares::new(&seat, id, peer);
        #[cfg(feature = "tls")]
        if let Some(identity) = stream.peer_identity() {
            shares.connection.set(identity);
        }
        let (codec, host) = (service.codec(&shares.connection), host::host(service));
        tokio::spawn(Driver { host, stream, codec, shares, work, idle_since: None, has_called: false }.run(seat));
    });
}

/// With Thrift's codec, its task just fits in 512 bytes; one more word costs every idle connection 128.
struct Driver<S: Host> {
    host: S,
    stream: Stream,
    codec: S::Codec,
    shares: Shares,
    work: Option<Box<Work<S>>>,
    idle_since: Option<Instant>,
    has_called: bool,
}

impl<S: Host> Driver<S> {
    #[expect(clippy::manual_async_fn, reason = "an async fn would store its arguments twice")]
    fn run(mut self, seat: Seat) -> impl Future<Output = ()> {
        async move {
            self.shares.enlist(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
            let mut timer = pin!(sleep_until(Instant::now()));
            // Unlike waking ourselves, `yield_now` lets the runtime look for other connections' events first.
            while poll_fn(|cx| Turn::take(&mut self, timer.as_mut(), cx)).await == Step::Yield {
                yield_now().await;
            }
            Box::pin(self.into_stream().linger(seat.server.settings.stall_timeout)).await;
        }
    }

    fn into_stream(self) -> Stream {
        self.stream
    }
}

/// What a connection holds of its server. However the task ends, dropping this gives it all back.
struct Shares {
    connection: Connection,
    permits: Permits,
    account: Account,
    /// The unsent bytes that the stats know of.
    unsent: usize,
    /// Its entry among those told of a shutdown.
    listed: Ticket,
}

impl Shares {
    fn new(seat: &Seat, id: u64, peer: Peer) -> Self {
        tracing::debug!(%peer, id, "connection opened");
        Self {
            connection: Connection::new(seat.server.clone(), id, peer),
            permits: Permits::new(seat.server.admission.clone()),
            account: Account::new(seat.server.budget.clone()),
            unsent: 0,
            listed: Ticket::default(),
        }
    }

    /// Tells the server and handlers which task to wake.
    fn enlist(&mut self, task: Waker) {
        self.connection.server().connections.join(&mut self.listed, &task);
        self.connection.set_task(task);
    }
}

impl Drop for Shares {
    fn drop(&mut self) {
        let (connection, server) = (&self.connection, self.connection.server());
        connection.set_gone();
        connection.clear_state();
        server.connections.leave(&mut self.listed);
        server.recorder.report_unsent(&mut self.unsent, 0);
        tracing::debug!(peer = %connection.peer(), id = connection.id(), "connection closed");
    }
}
