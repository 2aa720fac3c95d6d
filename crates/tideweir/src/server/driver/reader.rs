//! A connection's input: reading bytes within the budget, and having the codec find calls in them.

use std::mem;
use std::ops::ControlFlow::{Break, Continue};
use std::task::Poll;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::Instant;

use super::arrivals::Arrivals;
use super::host::Host;
use super::turn::{Next, Turn, poll_io};
use crate::buffer::{ReadBuf, WriteBuf};
use crate::codec::{Chore, Decoded, ProtocolError, ServerCodec};
use crate::flow::{FREE, Pace, Reservation, SMALL, Tab};
use crate::net::Gathering;
use crate::server::shared::RunningChore;
use crate::stats::{Close, Pause};

/// What framing may add to a message, and what is read to find the end of a stream that cannot say what it holds.
const SLACK: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Reader {
    input: ReadBuf,
    /// Pays for the buffer and any chore while a large message arrives. The tab pays for an ordinary buffer.
    reservation: Reservation,
    tab: Tab,
    chore: Option<ChoreState>,
    end: End,
    gathering: Gathering,
    arrivals: Arrivals,
    pace: Option<Pace>,
    /// The bytes read in this turn.
    read: usize,
    /// The last read of this turn found nothing.
    is_drained: bool,
}

/// Where reading ends.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum End {
    #[default]
    Unknown,
    /// At the first message boundary from this offset on.
    Offset(u64),
    /// Wherever the stream says, even if nothing more is there now.
    OfStream,
    Reached,
    /// A read failed, so the peer is gone.
    Failed,
}

enum ChoreState {
    AwaitingMemory(Chore),
    /// It has the input.
    Running(RunningChore),
}

impl Reader {
    /// Starts with bytes that have already been read.
    pub(super) fn resume(&mut self, input: ReadBuf) {
        self.arrivals.read(input.len(), Instant::now(), || 0);
        self.input = input;
    }

    /// How many bytes wait to be decoded.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.input.len()
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.input.is_empty() && self.chore.is_none()
    }

    #[inline]
    pub(super) fn has_read(&self) -> bool {
        self.read > 0
    }

    /// Whether the kernel had nothing more in this turn.
    pub(super) fn is_drained(&self) -> bool {
        self.is_drained
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.end, End::Reached | End::Failed)
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.end == End::Failed
    }

    #[inline]
    pub(super) fn arrivals(&mut self) -> &mut Arrivals {
        &mut self.arrivals
    }

    #[inline]
    pub(super) fn begin_turn(&mut self) {
        (self.read, self.is_drained) = (0, false);
    }

    /// Ends the input if it has got to where it should stop, and says whether there may be more calls.
    #[inline(always)]
    pub(super) fn goes_on(&mut self) -> bool {
        if let End::Offset(at) = self.end
            && self.chore.is_none()
            && self.arrivals.received() - self.input.len() as u64 >= at
        {
            self.end();
        }
        !self.has_ended()
    }

    /// Lets reading go on to the end of what has already reached this machine, and no further.
    pub(super) fn end_soon<S: Host>(&mut self, turn: &Turn<'_, '_, S>) {
        if self.end == End::Unknown {
            let hidden = if turn.stream.has_own_buffer() { SLACK as u64 } else { 0 };
            // A client that has only just connected is about to send its first call.
            let unread = (turn.stream.unread().unwrap_or(0) + hidden).max(u64::from(!*turn.has_called));
            self.end = End::Offset(self.arrivals.received() + unread);
        }
    }

    /// After a failed write, a stream that cannot say what it holds is read to its end, for the oneway calls in it.
    pub(super) fn end_with_stream<S: Host>(&mut self, turn: &Turn<'_, '_, S>) {
        if self.end == End::Unknown && turn.stream.unread().is_none() {
            self.end = End::OfStream;
        }
    }

    #[cold]
    pub(super) fn end(&mut self) {
        self.end = if self.has_failed() { End::Failed } else { End::Reached };
        (self.input, self.chore, self.reservation) = Default::default();
    }

    #[inline(always)]
    pub(super) fn decode<C: ServerCodec>(&mut self, codec: &mut C, out: &mut WriteBuf) -> Decoded<C> {
        codec.decode(&mut self.input, out)
    }

    /// Whether the message at the front has a reservation, which its call must [take over](Self::hand_over).
    #[inline(always)]
    pub(super) fn is_reserved(&self) -> bool {
        !self.reservation.is_empty()
    }

    /// Gives up the reservation for a request that keeps the buffer alive, and holds `expansion` besides.
    pub(super) fn hand_over(&mut self, expansion: usize, is_last: bool) -> Reservation {
        let mut reservation = mem::take(&mut self.reservation);
        reservation.stop_waiting();
        reservation.shrink(self.input.memory().saturating_add(expansion));
        if is_last {
            self.end();
        } else {
            self.input.detach();
        }
        reservation
    }

    /// Deals with a `decode` that gave no call: by closing, by taking the codec's chore, or by reading more.
    #[inline(never)]
    pub(super) fn find_more<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>, error: Option<ProtocolError>) -> Next {
        if error.is_none()
            && let Some(chore) = turn.codec.chore()
        {
            self.reservation.shrink(self.input.memory());
            self.chore = Some(ChoreState::AwaitingMemory(chore));
            return Continue(());
        }
        let (len, limit) = (self.input.len(), turn.server.settings.max_message_size);
        let is_endless = len > limit.saturating_add(SLACK);
        let endless =
            || is_endless.then(|| format!("a message of over {len} bytes is past the limit of {limit}").into());
        let Some(error) = error.or_else(endless) else { return self.read(turn) };
        self.close_for(turn, Close::Protocol, error);
        Break(None)
    }

    #[inline(always)]
    pub(super) fn has_chore(&self) -> bool {
        self.chore.is_some()
    }

    #[inline(never)]
    pub(super) fn read<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>) -> Next {
        let budget = &turn.server.memory.input;
        let ordinary = if budget.has_room() { ReadBuf::READ_SIZE } else { FREE };
        if let Some(size) = self.input.size_for_next_read(ordinary) {
            let size = size.min(turn.server.settings.max_message_size.saturating_add(3 * SLACK));
            if size > ordinary && !self.reservation.poll_grow(budget, ReadBuf::memory_of(size), turn.cx.waker()) {
                return Break(Some(Pause::Memory));
            }
            self.input.grow_to(size);
        }
        // Room may have appeared without the reservation that was asked for.
        self.reservation.stop_waiting();
        let read = match self.arrivals.of_one_date() {
            None => poll_io(turn.cx, |cx| self.input.poll_fill(cx, turn.stream)),
            Some(len) => poll_io(turn.cx, |cx| self.input.poll_fill(cx, &mut (&mut *turn.stream).take(len))),
        };
        self.is_drained = read.is_pending();
        match read {
            Poll::Ready(Ok(0)) => self.end(),
            Poll::Ready(Ok(len)) => {
                self.read += len;
                self.arrivals.read(len, turn.clock.now(), || turn.stream.unread().unwrap_or(0));
                return Continue(());
            }
            Poll::Ready(Err(error)) => {
                tracing::debug!(peer = %turn.connection.peer(), %error, "cannot read");
                self.end = End::Failed;
                self.end();
            }
            Poll::Pending if matches!(self.end, End::Offset(_)) && self.has_read_all(turn) => self.end(),
            Poll::Pending => self.arrivals.caught_up(),
        }
        Break(None)
    }

    /// Gives back the memory that it does not need while it waits for the next turn.
    #[inline]
    pub(super) fn settle<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>) {
        if self.chore.is_none() {
            self.input.shrink();
            self.reservation.shrink(self.input.memory());
        }
        self.tab.settle(&turn.server.memory.input, self.input.memory().saturating_sub(self.reservation.bytes()));
        // With `SO_RCVLOWAT` set we are not woken for small arrivals, so it is set only while reads are large.
        self.gathering.expect(if self.read >= SMALL { self.input.missing() } else { 0 }, turn.stream);
        if !self.is_drained && !self.has_ended() {
            self.arrivals.look_away(turn.clock.now(), || turn.stream.unread());
        }
        if !self.is_drained || self.input.is_empty() {
            self.pace = None;
        }
    }

    /// Ends the input if the peer has stalled within a message, or is too slow while others wait for its memory.
    pub(super) fn watch<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>, timeout: Duration) {
        if !self.is_drained || self.input.is_empty() {
            return;
        }
        let (received, len, now) = (self.arrivals.received(), self.input.len(), turn.clock.now());
        let pace = self.pace.get_or_insert_with(|| Pace::new(received, now));
        turn.clock.has_come(pace.look(now, timeout, || received + turn.stream.unread().unwrap_or(0)));
        if pace.is_stalled(timeout) {
            let why = format_args!("it sent {len} bytes of a message and nothing more for {timeout:?}");
            self.close_for(turn, Close::StalledRead, why);
        } else if pace.is_too_slow(timeout) && self.is_wanted() {
            let why = format_args!("it has sent under 4 KiB/s for {timeout:?}, and others wait for its memory");
            self.close_for(turn, Close::Memory, why);
        }
    }

    /// Whether others wait for memory that it holds.
    pub(super) fn is_wanted(&self) -> bool {
        self.reservation.is_wanted() || self.tab.is_wanted()
    }

    /// Continues once the chore is done. The codec then holds its result, so it must decode next.
    #[cold]
    pub(super) fn poll_chore<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>) -> Next {
        if let Some(ChoreState::AwaitingMemory(chore)) = &self.chore
            && let memory @ 1.. = chore.memory()
            && let memory = memory.saturating_add(self.input.memory())
            && !self.reservation.poll_grow(&turn.server.memory.input, memory, turn.cx.waker())
        {
            return Break(Some(Pause::Memory));
        }
        let mut running = match self.chore.take() {
            Some(ChoreState::AwaitingMemory(chore)) => turn.server.start_chore(chore, mem::take(&mut self.input)),
            Some(ChoreState::Running(running)) => running,
            None => return Continue(()),
        };
        match running.as_mut().poll(turn.cx) {
            Poll::Ready(Ok(input)) => {
                self.input = input;
                return Continue(());
            }
            Poll::Ready(Err(error)) => self.close_for(turn, Close::Protocol, error),
            Poll::Pending => self.chore = Some(ChoreState::Running(running)),
        }
        Break(None)
    }

    /// The kernel is asked too, since the runtime may not have heard of the newest bytes yet.
    fn has_read_all<S: Host>(&self, turn: &Turn<'_, '_, S>) -> bool {
        self.input.is_empty() && *turn.has_called && turn.stream.unread().unwrap_or(0) == 0
    }

    fn close_for<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>, cause: Close, why: impl std::fmt::Display) {
        turn.close_for(cause, why);
        self.end();
    }
}
