//! Streamed parts and pushed messages, on their way from any task to the connection's own.

use std::collections::VecDeque;
use std::mem;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Connection;
use crate::buffer::WriteBuf;
use crate::flow::{Reservation, Valve};
use crate::sync::Mutex;

/// Sends a connection messages that it did not ask for, through the codec's
/// [`encode_part`](crate::codec::ServerCodec::encode_part). Get one from [`Connection::pusher`].
///
/// Messages keep their order, and one that is sent before a handler returns leaves before that handler's reply.
#[derive(Debug)]
pub struct Pusher(Connection);

/// The connection has closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the connection has closed")]
pub struct Disconnected;

impl Pusher {
    pub(super) fn new(connection: Connection) -> Self {
        connection.open_outbox().state.lock().pushers += 1;
        Self(connection)
    }

    /// Sends `message`, waiting while the connection's unsent bytes are above their watermark.
    pub async fn send(&self, message: impl Into<Bytes>) -> Result<(), Disconnected> {
        self.push(self.charge(message.into()), false).await.map(drop)
    }

    /// Sends `message` unless the peer is behind with its reading, and says whether it did.
    ///
    /// It never waits for the peer, only for the connection's task to have a turn.
    pub async fn offer(&self, message: impl Into<Bytes>) -> Result<bool, Disconnected> {
        self.push(self.charge(message.into()), true).await
    }

    /// The connection that it sends to.
    pub fn connection(&self) -> &Connection {
        &self.0
    }

    /// Counts a large message against the budget for as long as it lives, however many connections share it.
    pub(super) fn charge(&self, message: Bytes) -> Bytes {
        if message.len() < WriteBuf::LINK_FROM {
            return message;
        }
        let mut reservation = Reservation::default();
        reservation.set_heap(&self.0.server().memory.work, message.len());
        Bytes::from_owner(Charged { message, _reservation: reservation })
    }

    /// Sends `message` if there is room for it now, and says whether there was.
    pub(super) fn try_send(&self, message: &Bytes) -> Result<bool, Disconnected> {
        self.0.open_outbox().state.lock().try_push(&self.0, message)
    }

    /// Since when the peer has taken nothing, if it is behind with its reading.
    pub(super) fn stalled_since(&self) -> Option<Instant> {
        self.0.open_outbox().state.lock().stalled_since
    }

    /// Sends a message that has been [charged](Self::charge), and says whether it did.
    pub(super) async fn push(&self, message: Bytes, may_skip: bool) -> Result<bool, Disconnected> {
        let outbox = self.0.open_outbox();
        loop {
            let changed = pin!(outbox.changed.notified());
            {
                let mut state = outbox.state.lock();
                let is_sent = state.try_push(&self.0, &message)?;
                if is_sent || (may_skip && state.stalled_since.is_some()) {
                    return Ok(is_sent);
                }
            }
            changed.await;
        }
    }
}

struct Charged {
    message: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.message
    }
}

impl Clone for Pusher {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl Drop for Pusher {
    fn drop(&mut self) {
        let mut state = self.0.open_outbox().state.lock();
        state.pushers -= 1;
        if state.pushers == 0 {
            state.stir(&self.0);
        }
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    pushed: VecDeque<Bytes>,
    pushed_bytes: usize,
    valve: Valve,
    pushers: usize,
    stalled_since: Option<Instant>,
    /// At most one part for each call.
    parts: Vec<Part>,
    part_bytes: usize,
    /// The pushed messages that are too small to have been charged by themselves.
    uncharged_bytes: usize,
    /// The connection is in a turn, at whose end it looks at `stirred`.
    attended: bool,
    stirred: bool,
}

impl State {
    fn try_push(&mut self, connection: &Connection, message: &Bytes) -> Result<bool, Disconnected> {
        if connection.is_gone() {
            return Err(Disconnected);
        }
        let has_room = self.valve.is_open(self.pushed_bytes, connection.server().settings.unsent_bytes);
        if has_room {
            self.pushed_bytes += weight(message);
            self.uncharged_bytes += if message.len() < WriteBuf::LINK_FROM { weight(message) } else { 0 };
            self.pushed.push_back(message.clone());
            self.stir(connection);
        }
        Ok(has_room)
    }

    fn stir(&mut self, connection: &Connection) {
        if !mem::replace(&mut self.stirred, true) && !self.attended {
            connection.wake();
        }
    }
}

struct Part {
    slot: u32,
    bytes: Bytes,
    /// The call, if it has another part ready.
    sender: Option<Waker>,
}

impl Outbox {
    pub(super) fn poll_send_part(
        &self,
        cx: &mut Context<'_>,
        connection: &Connection,
        slot: u32,
        part: &mut Option<Bytes>,
    ) -> Poll<Result<(), Disconnected>> {
        let mut state = self.state.lock();
        if connection.is_gone() {
            return Poll::Ready(Err(Disconnected));
        }
        if let Some(earlier) = state.parts.iter_mut().find(|part| part.slot == slot) {
            earlier.sender = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let bytes = part.take().unwrap_or_default();
        state.part_bytes += bytes.len();
        state.parts.push(Part { slot, bytes, sender: None });
        state.stir(connection);
        Poll::Ready(Ok(()))
    }

    /// Takes a part that is `wanted`, given its call's slot and its length, and lets that call send its next.
    pub(super) fn take_part(&self, mut wanted: impl FnMut(u32, usize) -> bool) -> Option<(u32, Bytes)> {
        let mut state = self.state.lock();
        let index = state.parts.iter().position(|part| wanted(part.slot, part.bytes.len()))?;
        let Part { slot, bytes, sender } = state.parts.remove(index);
        state.part_bytes -= bytes.len();
        drop(state);
        sender.into_iter().for_each(Waker::wake);
        Some((slot, bytes))
    }

    /// Swaps the pushed messages into `batch`, which is empty.
    pub(super) fn take_pushed(&self, batch: &mut VecDeque<Bytes>) {
        let mut state = self.state.lock();
        if !state.pushed.is_empty() {
            mem::swap(&mut state.pushed, batch);
            (state.pushed_bytes, state.uncharged_bytes) = (0, 0);
            self.changed.notify_waiters();
        }
    }

    /// Begins a turn of the connection, during which senders need not wake it.
    pub(super) fn attend(&self) {
        let mut state = self.state.lock();
        (state.attended, state.stirred) = (true, false);
    }

    /// Ends the turn, and says whether a sender came meanwhile.
    pub(super) fn leave(&self, stalled_since: Option<Instant>) -> bool {
        let mut state = self.state.lock();
        if mem::replace(&mut state.stalled_since, stalled_since).is_none() && stalled_since.is_some() {
            self.changed.notify_waiters();
        }
        state.attended = false;
        state.stirred
    }

    pub(super) fn memory(&self) -> usize {
        let state = self.state.lock();
        state.uncharged_bytes + state.part_bytes
    }

    pub(super) fn has_pushers(&self) -> bool {
        self.state.lock().pushers > 0
    }

    /// Drops what is queued and wakes every sender, once the connection is marked as gone.
    pub(super) fn clear(&self) {
        while self.take_part(|_, _| true).is_some() {}
        self.take_pushed(&mut VecDeque::new());
        self.changed.notify_waiters();
    }
}

/// Empty messages must count too, or they could queue without bound.
fn weight(message: &Bytes) -> usize {
    message.len() + size_of::<Bytes>()
}
