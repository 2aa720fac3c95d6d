//! A busy connection: its reader, calls and writer, the turn that moves work between them, and how it closes.

use std::ops::ControlFlow::{Break, Continue};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::calls::{Calls, Plan};
use super::host::{CallOf, Host};
use super::reader::Reader;
use super::turn::{Next, Turn, poll_io};
use super::writer::Writer;
use crate::buffer::ReadBuf;
use crate::codec::Call;
use crate::flow::Place;
use crate::net::Stream;
use crate::stats::{Close, Pause};

/// How often a connection that is not being read is checked for a reset.
const TICK: Duration = Duration::from_millis(250);
/// How long a connection that is closing waits for the rest of a call, or for a first one.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Work<S: Host> {
    reader: Reader,
    calls: Calls<S>,
    writer: Writer,
    closing: Closing,
    pause: Option<Pause>,
}

/// How far a connection has been made to close. In every state, it ends once its input has and its calls are done.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closing {
    No,
    /// The server is shutting down, and answers the calls that have arrived.
    Draining,
    /// Since this time no new reply can be sent, but those that were ready still leave. Only oneway calls start.
    Cut(Instant),
    /// The same for a peer that is gone, or is treated as gone: the socket closes once its oneway calls are read.
    Lost(Instant),
}

#[derive(PartialEq, Eq)]
pub(super) enum Step {
    Yield,
    Close,
}

impl<S: Host> Work<S> {
    #[cold]
    pub(super) fn new() -> Box<Self> {
        let (reader, writer) = Default::default();
        Box::new(Self { reader, calls: Calls::new(), writer, closing: Closing::No, pause: None })
    }

    /// Starts with bytes that have already been read.
    pub(super) fn resume(&mut self, input: ReadBuf) {
        self.reader.resume(input);
    }

    pub(super) fn unsent(&mut self) -> usize {
        self.writer.replies().unsent()
    }

    /// If it holds nothing that matters, readies it for any connection, and returns how many call slots it has.
    #[inline]
    pub(super) fn recycle(&mut self) -> Option<usize> {
        let is_plain = self.closing == Closing::No && self.pause.is_none() && !self.reader.has_ended();
        if !(self.is_idle() && is_plain && self.reader.arrivals().is_caught_up()) {
            return None;
        }
        *self.reader.arrivals() = Default::default();
        self.writer.recycle();
        Some(self.calls.recycle())
    }

    pub(super) fn drain(&mut self, turn: &Turn<'_, '_, S>) {
        if self.closing == Closing::No {
            self.closing = Closing::Draining;
            self.reader.end_soon(turn);
        }
    }

    /// Lets calls go on, takes new ones in, and writes what they produced. A batch is whatever was ready.
    pub(super) fn take_turn(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        timer: Pin<&mut Sleep>,
        idle_since: &mut Option<Instant>,
    ) -> Poll<Step> {
        if turn.connection.is_closing() {
            self.obey_close(turn);
        }
        let outbox = turn.connection.outbox();
        outbox.inspect(|outbox| outbox.attend());
        self.reader.begin_turn();
        let mut has_written = false;
        let pause = loop {
            let advanced = self.calls.advance(turn, &mut self.writer);
            let pause = self.take_in(turn);
            self.calls.end_round(turn, &mut self.writer);
            let wrote = self.flush(turn);
            has_written |= wrote;
            // A write may have lifted a pause, and a finished call may have made a postponed one the oldest.
            let lifted = wrote && (matches!(pause, Some(Pause::Unsent | Pause::Memory)) || outbox.is_some());
            let may_go_on = lifted || (self.calls.has_postponed() && (wrote || advanced));
            if !may_go_on || turn.clock.step() {
                break pause;
            }
        };
        if let Some(cause) = pause.filter(|_| pause != self.pause) {
            turn.server.recorder.paused(cause);
            tracing::trace!(peer = %turn.connection.peer(), cause = cause.label(), "paused");
        }
        self.pause = pause;
        self.reader.settle(turn);
        if self.calls.settle(turn, &mut self.writer, pause) || has_written || self.reader.has_read() {
            *idle_since = None;
        }
        self.watch_clocks(turn, timer, idle_since);
        if self.is_done(turn) {
            return Poll::Ready(Step::Close);
        }
        let has_mail = self.calls.listen(turn.cx.waker());
        let has_output = turn.connection.outbox().is_some_and(|outbox| outbox.leave(self.writer.blocked_since()));
        if turn.clock.is_unfinished() || has_mail || has_output { Poll::Ready(Step::Yield) } else { Poll::Pending }
    }

    /// Starts calls until there are no more, the turn is over, or something calls for a pause.
    fn take_in(&mut self, turn: &mut Turn<'_, '_, S>) -> Option<Pause> {
        if self.calls.gives_way() {
            return self.pause;
        }
        if let Break(pause) = self.calls.admit_waiting(turn, &mut self.writer) {
            return pause;
        }
        loop {
            if turn.connection.is_closing() {
                self.obey_close(turn);
            }
            if !self.reader.goes_on() {
                return None;
            }
            let next = match self.reader.has_chore() {
                true => self.reader.poll_chore(turn),
                false if !self.writer.takes_calls(turn) => Break(Some(Pause::Unsent)),
                false if self.reader.len() == 0 => self.reader.read(turn),
                false => Continue(()),
            };
            if let Break(pause) = if next.is_continue() { self.take_call(turn) } else { next } {
                return pause;
            }
            if turn.clock.step() {
                return None;
            }
        }
    }

    /// The path of every call. Whatever is rare is kept in other functions, which keeps this one's values in registers.
    #[inline(never)]
    fn take_call(&mut self, turn: &mut Turn<'_, '_, S>) -> Next {
        let available = self.reader.len();
        let decoded = self.reader.decode(turn.codec, self.writer.replies().open(Place::Back));
        self.writer.replies().close(Place::Back);
        let Ok(Some(call)) = &decoded else { return self.reader.find_more(turn, decoded.err()) };
        let size = available - self.reader.len() + call.expansion;
        let mut plan = Calls::plan(turn, call, size, self.reader.arrivals());
        *turn.has_called = true;
        let is_plain = !self.reader.is_reserved() && !call.last;
        let may_start = is_plain && self.calls.admits_at_once(turn, &mut self.writer, call, &mut plan);
        match decoded {
            Ok(Some(Call { request, tag, headers, .. })) if may_start && plan.pool.is_none() => {
                self.calls.start(turn, &mut self.writer, (request, tag, headers), plan);
                Continue(())
            }
            Ok(Some(call)) => self.divert(turn, call, plan, size, may_start),
            _ => unreachable!("there is a call"),
        }
    }

    /// Takes a call that belongs on a pool, or was not admitted at once.
    #[inline(never)]
    fn divert(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        call: CallOf<S>,
        plan: Plan,
        size: usize,
        may_start: bool,
    ) -> Next {
        if let (Some(pool), true) = (plan.pool, may_start) {
            return self.calls.start_on_pool(turn, &mut self.writer, pool as usize, call, plan);
        }
        let input = self.reader.hand_over(call.expansion, call.last);
        self.calls.admit(turn, &mut self.writer, call, plan, size, input)
    }

    /// Writes what the stream will take, notes any end of the replies, and says whether it wrote anything.
    #[inline]
    fn flush(&mut self, turn: &mut Turn<'_, '_, S>) -> bool {
        let flushed = self.writer.flush(turn);
        if let Err(error) = &flushed {
            tracing::debug!(peer = %turn.connection.peer(), %error, "cannot write");
            self.reader.end_with_stream(turn);
        }
        if flushed.is_err() || self.reader.has_failed() {
            self.lose_peer(turn);
        } else if self.writer.replies().is_cut() && self.cut_at().is_none() {
            self.cut(turn, Closing::Cut);
        }
        flushed.unwrap_or(false)
    }

    /// Runs after the turn's I/O, so that our own lateness is never taken for the peer's. All that depends on time
    /// shares one timer, which is seldom reset.
    #[inline(always)]
    fn watch_clocks(&mut self, turn: &mut Turn<'_, '_, S>, timer: Pin<&mut Sleep>, idle_since: &mut Option<Instant>) {
        let rang = timer.deadline() <= turn.clock.now();
        let is_plain = self.closing == Closing::No && self.pause.is_none() && turn.connection.outbox().is_none();
        if self.reader.has_read() && self.is_idle() && is_plain && !rang {
            // The timer is never set past the idle timeout, so it needs no change.
            *idle_since = Some(turn.clock.now());
        } else {
            self.watch_idleness(turn, idle_since);
            self.watch_peer(turn, timer, rang);
        }
    }

    #[inline(never)]
    fn watch_idleness(&mut self, turn: &mut Turn<'_, '_, S>, idle_since: &mut Option<Instant>) {
        let (is_closing, now) = (self.closing != Closing::No, turn.clock.now());
        turn.clock.has_come(now + turn.server.settings.idle_timeout);
        let is_subscribed = !is_closing && turn.connection.outbox().is_some_and(|outbox| outbox.has_pushers());
        if !self.is_idle() || self.reader.has_ended() || is_subscribed {
            *idle_since = None;
            return;
        }
        let patience = if is_closing { CLOSING_PATIENCE } else { turn.server.settings.idle_timeout };
        // A paused connection may have calls waiting in the kernel.
        if turn.clock.has_come(*idle_since.get_or_insert(now) + patience) && self.reader.is_drained() {
            if !is_closing {
                turn.server.recorder.closed(Close::Idle);
            }
            self.reader.end();
        }
    }

    #[inline(never)]
    fn watch_peer(&mut self, turn: &mut Turn<'_, '_, S>, mut timer: Pin<&mut Sleep>, rang: bool) {
        let timeout = turn.server.settings.stall_timeout;
        self.reader.watch(turn, if self.closing == Closing::No { timeout } else { timeout.min(CLOSING_PATIENCE) });
        if self.writer.watch(turn, || self.reader.is_wanted() || self.calls.is_wanted()) {
            self.lose_peer(turn);
        }
        self.calls.watch_deadlines(turn);
        if self.cut_at().is_some_and(|time| turn.clock.has_come(time + timeout)) {
            self.calls.abandon(turn);
        }
        // A socket that is not being read reports no reset.
        if self.pause.is_some() || self.calls.has_postponed() || (self.reader.has_ended() && !self.calls.is_empty()) {
            turn.clock.has_come(turn.clock.now() + TICK);
            if rang && turn.stream.is_reset() {
                self.lose_peer(turn);
            }
        }
        if let Some(alarm) = turn.clock.alarm().filter(|alarm| rang || *alarm < timer.deadline()) {
            timer.as_mut().reset(alarm);
            if poll_io(turn.cx, |cx| timer.as_mut().poll(cx)).is_ready() {
                turn.clock.run_again();
            }
        }
    }

    /// Whether nothing is read, running or unsent.
    #[inline]
    fn is_idle(&self) -> bool {
        self.reader.is_idle() && self.calls.is_empty() && !self.writer.has_output()
    }

    fn is_done(&mut self, turn: &mut Turn<'_, '_, S>) -> bool {
        if !self.reader.has_ended() || self.calls.has_waiting() {
            return false;
        }
        if matches!(self.closing, Closing::Lost(_)) {
            // The socket closes now, whatever calls still run.
            *turn.stream = Stream::closed();
        }
        if self.calls.is_empty() && !turn.connection.is_gone() {
            self.writer.take_pushed(turn);
            turn.connection.set_gone();
            if self.writer.has_output() && self.writer.blocked_since().is_none() {
                turn.clock.run_again();
            }
        }
        self.calls.is_empty() && !self.writer.has_output()
    }

    #[cold]
    fn obey_close(&mut self, turn: &mut Turn<'_, '_, S>) {
        self.reader.end();
        self.calls.drop_waiting();
        if turn.connection.is_aborted() {
            self.lose_peer(turn);
        }
    }

    #[cold]
    fn lose_peer(&mut self, turn: &mut Turn<'_, '_, S>) {
        if !matches!(self.closing, Closing::Lost(_)) {
            self.writer.abandon();
            self.cut(turn, Closing::Lost);
        }
    }

    /// Now that no reply can be delivered, tells running calls so, and makes sure that no others start.
    #[cold]
    fn cut(&mut self, turn: &mut Turn<'_, '_, S>, closing: fn(Instant) -> Closing) {
        self.closing = closing(self.cut_at().unwrap_or(turn.clock.now()));
        turn.connection.set_gone();
        self.reader.end_soon(turn);
        self.calls.withdraw_queued(turn);
        turn.clock.run_again();
    }

    fn cut_at(&self) -> Option<Instant> {
        if let Closing::Cut(time) | Closing::Lost(time) = self.closing { Some(time) } else { None }
    }
}
