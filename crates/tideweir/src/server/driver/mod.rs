//! The connection loop: one task reads, admits, runs and writes, for every order and every protocol.
//!
//! The task works in *turns*. Between turns an idle connection is only a [`Driver`]; all that it needs while busy is
//! in a [`Work`], which is made of a [`reader`], its [`calls`] and a [`writer`].

mod arrivals;
mod calls;
#[cfg(feature = "tls")]
mod handshake;
mod host;
mod reader;
mod spare;
mod turn;
mod work;
mod writer;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::task::yield_now;
use tokio::time::{Instant, Sleep, sleep_until};

use self::host::Host;
use self::turn::{Clock, Turn};
use self::work::{Step, Work};
use super::shared::{Phase, Seat};
use super::{Connection, Intercepted, Service};
use crate::buffer::ReadBuf;
use crate::flow::{Permits, Ticket};
use crate::net::{Peer, Stream};

/// Starts to serve one connection on the current runtime.
///
/// Opening it is a task of its own, so that the task that stays carries none of the memory for that.
pub(super) fn spawn<S: Service>(service: Arc<S>, seat: Seat, stream: Stream, peer: Peer) {
    let connection = Connection::new(seat.server.clone(), seat.server.next_id(), peer);
    tokio::spawn(async move {
        #[cfg(feature = "tls")]
        let Some(stream) = handshake::accept(&seat.server, stream, peer).await else { return };
        let mut opened = Intercepted { stream, input: ReadBuf::default(), connection, serve: None };
        if let Some(interceptor) = &seat.server.settings.interceptor {
            let Some(returned) = interceptor.run(&seat, opened).await else { return };
            opened = returned;
        }
        match opened.serve.take() {
            Some(serve) => serve(seat, opened),
            None => serve(service, seat, opened),
        }
    });
}

impl Intercepted {
    /// Has the server answer this connection with `service` in place of its own, whose methods it must number alike.
    #[must_use]
    pub fn serve_with(self, service: impl Service) -> Self {
        Self { serve: Some(Box::new(|seat, opened| serve(Arc::new(service), seat, opened))), ..self }
    }
}

fn serve<S: Service>(service: Arc<S>, seat: Seat, Intercepted { stream, input, connection, .. }: Intercepted) {
    tracing::debug!(peer = %connection.peer(), id = connection.id(), "connection opened");
    #[cfg(feature = "tls")]
    if let Some(identity) = stream.peer_identity() {
        connection.set(identity);
    }
    let permits = Permits::new(seat.server.admission.clone());
    let entry = Entry { connection, permits, unsent: 0, listed: Ticket::default() };
    let (codec, host) = (service.codec(&entry.connection), host::host(service));
    let mut driver = Driver { host, stream, codec, entry, work: None, idle_since: None, has_called: false };
    if !input.is_empty() {
        driver.work.insert(spare::take()).resume(input);
    }
    tokio::spawn(driver.run(seat));
}

/// With Thrift's codec, its task fits in 512 bytes. Past that, every idle connection would cost 128 more.
struct Driver<S: Host> {
    host: S,
    stream: Stream,
    codec: S::Codec,
    entry: Entry,
    work: Option<Box<Work<S>>>,
    idle_since: Option<Instant>,
    has_called: bool,
}

impl<S: Host> Driver<S> {
    #[expect(clippy::manual_async_fn, reason = "an async fn would store its arguments twice")]
    fn run(mut self, seat: Seat) -> impl Future<Output = ()> {
        async move {
            poll_fn(|cx| self.entry.enlist(cx)).await;
            let mut timer = pin!(sleep_until(Instant::now()));
            // Unlike waking ourselves, `yield_now` lets the runtime look for other connections' events first.
            while poll_fn(|cx| self.take_turn(timer.as_mut(), cx)).await == Step::Yield {
                yield_now().await;
            }
            Box::pin(self.into_stream().linger(seat.server.settings.stall_timeout)).await;
        }
    }

    fn take_turn(&mut self, timer: Pin<&mut Sleep>, cx: &mut Context<'_>) -> Poll<Step> {
        let Self { host, stream, codec, entry, work: kept, idle_since, has_called } = self;
        let Entry { connection, permits, unsent, listed } = entry;
        let server = connection.server();
        let mut turn = Turn { server, connection, host, stream, codec, permits, has_called, cx, clock: Clock::start() };
        let mut work = kept.take().unwrap_or_else(spare::take);
        if server.phase() > Phase::Serving {
            server.connections.join(listed, turn.cx.waker());
            if server.phase() == Phase::Stopped {
                *turn.stream = Stream::closed();
                return Poll::Ready(Step::Close);
            }
            if !turn.connection.drain_is_delayed() {
                work.drain(&turn);
            }
        }
        let step = work.take_turn(&mut turn, timer, idle_since);
        server.recorder.report_unsent(unsent, work.unsent());
        *kept = spare::offer(work);
        step
    }

    fn into_stream(self) -> Stream {
        self.stream
    }
}

/// What the server knows of a connection. However the task ends, dropping this takes it all back.
struct Entry {
    connection: Connection,
    permits: Permits,
    /// The unsent bytes that the stats know of.
    unsent: usize,
    /// Its place among the connections that are told of a shutdown.
    listed: Ticket,
}

impl Entry {
    /// Tells the server and handlers which task to wake.
    fn enlist(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.connection.server().connections.join(&mut self.listed, cx.waker());
        self.connection.set_task(cx.waker().clone());
        Poll::Ready(())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let (connection, server) = (&self.connection, self.connection.server());
        connection.set_gone();
        connection.clear_state();
        server.connections.leave(&mut self.listed);
        server.recorder.report_unsent(&mut self.unsent, 0);
        tracing::debug!(peer = %connection.peer(), id = connection.id(), "connection closed");
    }
}
