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
use crate::flow::{Account, MemoryAccount};
use crate::net::{Peer, Stream};

/// A connection that a server has accepted and is not serving; see [`Server::intercept`](super::Server::intercept).
pub struct Intercepted {
    /// The stream to the client.
    pub stream: Stream,
    /// What has been read and not consumed. If the server gets the connection back, it starts with this.
    pub input: ReadBuf,
    /// The connection as a codec needs it. Closing this does nothing: close the stream.
    pub connection: Connection,
    /// What it holds of the server's memory budget, `input` included.
    pub account: MemoryAccount,
}

impl Intercepted {
    /// Reads once into `input`, when the server's memory budget allows. `held` is what else the connection holds.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, held: usize) -> Poll<io::Result<usize>> {
        self.account.hold(held + self.input.memory());
        if self.input.must_grow() {
            ready!(self.account.poll_room(cx, self.input.len()));
        }
        self.account.stop_waiting();
        let read = self.input.poll_read(cx, &mut self.stream);
        if read.is_pending() {
            self.input.shrink();
        }
        self.account.hold(held + self.input.memory());
        read
    }

    /// Does a codec's chore on another thread. First get [room](MemoryAccount::poll_room) for its memory.
    pub async fn run_chore(&mut self, chore: Chore, held: usize) -> Result<(), ProtocolError> {
        self.account.hold(held + self.input.memory() + chore.memory());
        self.connection.server().start_chore(chore).await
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
        let account = MemoryAccount(Account::new(server.budget.clone()));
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
