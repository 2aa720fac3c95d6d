//! The connection loop: one task reads, admits, runs and writes, for every order and every protocol.
//!
//! The task works in *turns*. Between turns an idle connection is only a [`Driver`]; all that it needs while busy is
//! in a [`Work`], which goes back to a per-thread pool when there is nothing in it.

mod arrivals;
mod calls;
mod handler;
#[cfg(feature = "tls")]
mod handshake;
mod intake;
mod linger;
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

use self::turn::{Step, Turn};
use self::work::Work;
use super::shared::Seat;
use super::{Connection, Service};
use crate::flow::{Account, Permits, Ticket};
use crate::net::{Peer, Stream};

/// Spawns the task of one connection on the current runtime.
pub(super) fn spawn<S: Service>(service: Arc<S>, seat: Seat, stream: Stream, peer: Peer) {
    #[cfg(feature = "tls")]
    if let Some(tls) = seat.server.settings.tls.clone() {
        // The handshake has a task of its own, so that its memory goes when it ends.
        tokio::spawn(async move {
            if let Some(stream) = handshake::accept(&tls, &seat.server, stream, peer).await {
                spawn_driver(service, seat, stream, peer);
            }
        });
        return;
    }
    spawn_driver(service, seat, stream, peer);
}

fn spawn_driver<S: Service>(service: Arc<S>, seat: Seat, stream: Stream, peer: Peer) {
    tokio::spawn(async move {
        let seat = seat;
        let closing = {
            let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
            let mut driver = Driver::new(service, &seat, stream, peer, task);
            let mut timer = pin!(sleep_until(Instant::now()));
            // Unlike waking ourselves, `yield_now` lets the runtime look for other connections' events first.
            while poll_fn(|cx| Turn::take(&mut driver, timer.as_mut(), cx)).await == Step::Yield {
                yield_now().await;
            }
            Box::pin(linger::close(driver.stream, seat.server.settings.stall_timeout))
        };
        closing.await;
    });
}

struct Driver<S: Service> {
    service: Arc<Local<S>>,
    stream: Stream,
    codec: S::Codec,
    shares: Shares,
    work: Option<Box<Work<S>>>,
    idle_since: Option<Instant>,
    has_called: bool,
}

/// A connection's own reference to the service. Each call clones this one, so threads do not contend for a count.
struct Local<S>(Arc<S>);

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

impl<S: Service> Driver<S> {
    fn new(service: Arc<S>, seat: &Seat, stream: Stream, peer: Peer, task: Waker) -> Self {
        let server = &seat.server;
        let mut shares = Shares {
            connection: Connection::new(server.clone(), seat.id, peer, task),
            permits: Permits::new(server.admission.clone()),
            account: Account::new(server.budget.clone()),
            unsent: 0,
            listed: Ticket::default(),
        };
        server.connections.join(&mut shares.listed, shares.connection.task());
        tracing::debug!(%peer, id = seat.id, "connection opened");
        #[cfg(feature = "tls")]
        if let Some(identity) = stream.peer_identity() {
            shares.connection.set(identity);
        }
        let codec = service.codec(&shares.connection);
        Self {
            service: Arc::new(Local(service)),
            stream,
            codec,
            shares,
            work: None,
            idle_since: None,
            has_called: false,
        }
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
