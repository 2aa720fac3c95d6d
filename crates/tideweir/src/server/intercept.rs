use std::fmt;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::{Either, select};

use super::Connection;
use super::shared::{Phase, Seat};
use crate::buffer::ReadBuf;
use crate::codec::{Chore, ProtocolError};
use crate::flow::Account;
use crate::net::{Peer, Stream};

/// A connection that a server has accepted and is not serving; see [`Server::intercept`](super::Server::intercept).
pub struct Intercepted {
    /// The stream to the client.
    pub stream: Stream,
    /// What has been read and not consumed. If the server gets the connection back, it starts with this.
    pub input: ReadBuf,
    /// The connection as a codec needs it. Closing this does nothing: close the stream.
    pub connection: Connection,
    account: Account,
}

impl Intercepted {
    /// Reads once into `input`, when the server's memory budget allows. `held` is what else the connection holds.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, held: usize) -> Poll<io::Result<usize>> {
        self.hold(held);
        if self.input.must_grow() {
            ready!(self.poll_room(cx, self.input.len()));
        }
        self.account.stop_waiting();
        let read = self.input.poll_read(cx, &mut self.stream);
        if read.is_pending() {
            self.input.shrink();
        }
        self.hold(held);
        read
    }

    /// Charges the server's memory budget with `input` and `held` bytes, in place of what it was charged before.
    pub fn hold(&mut self, held: usize) {
        self.account.settle(held + self.input.memory(), false);
    }

    /// Waits until the budget allows `more` bytes, which the caller then takes and [holds](Self::hold).
    ///
    /// A connection waits for one thing at a time: this replaces an earlier wait, and so does a read.
    pub fn poll_room(&mut self, cx: &mut Context<'_>, more: usize) -> Poll<()> {
        if !self.account.allows_reading(more, cx.waker()) {
            return Poll::Pending;
        }
        self.account.stop_waiting();
        Poll::Ready(())
    }

    /// Does a codec's chore in one of the server's turns for them. First get [room](Self::poll_room) for its memory.
    pub async fn run_chore(&mut self, chore: Chore, held: usize) -> Result<(), ProtocolError> {
        self.hold(held + chore.memory());
        self.connection.server().start_chore(chore).await
    }

    /// Notes whether the client has stalled, and says whether it must then be dropped, since others want its memory.
    pub fn must_make_room(&mut self, has_stalled: bool) -> bool {
        self.account.set_stalled(has_stalled);
        self.account.must_make_room()
    }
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
    pub(super) async fn run(&self, seat: &Seat, id: u64, stream: Stream, peer: Peer) -> Option<Intercepted> {
        let server = &seat.server;
        let connection = Connection::new(server.clone(), id, peer);
        let account = Account::new(server.budget.clone());
        let verdict = (self.0)(Intercepted { stream, input: ReadBuf::default(), connection, account });
        match select(verdict, pin!(server.reached(Phase::Stopped))).await {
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
