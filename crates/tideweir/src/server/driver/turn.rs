use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::task::coop;
use tokio::time::{Instant, Sleep};

use super::Driver;
use super::calls::Calls;
use super::chore::Errand;
use super::host::Host;
use super::work::Work;
use crate::Connection;
use crate::flow::{Account, Permits, SMALL};
use crate::net::Stream;
use crate::server::Shared;
use crate::server::shared::Phase;
use crate::stats::Pause;

/// A turn ends after this long or this many steps, so that a busy connection cannot starve the others.
const LONGEST_TURN: Duration = Duration::from_micros(500);
const MOST_STEPS: u32 = 2048;

/// One poll of a connection's task.
///
/// It lets calls go on (`progress`), takes new ones in (`intake`) and writes what they produced, all of it at once.
/// Nothing waits for a batch to fill: a batch is whatever was ready.
pub(super) struct Turn<'a, 'w, S: Host> {
    pub(super) server: &'a Shared,
    pub(super) connection: &'a Connection,
    pub(super) host: &'a S,
    pub(super) stream: &'a mut Stream,
    pub(super) codec: &'a mut S::Codec,
    pub(super) permits: &'a mut Permits,
    pub(super) account: &'a mut Account,
    pub(super) idle_since: &'a mut Option<Instant>,
    pub(super) has_called: &'a mut bool,
    pub(super) work: &'a mut Work<S>,
    pub(super) cx: &'a mut Context<'w>,

    pub(super) now: Instant,
    began: Instant,
    steps: u32,
    /// There is more to do at once, after others have had a turn.
    pub(super) unfinished: bool,
    pub(super) read: usize,
    pub(super) written: usize,
    /// The last read found nothing.
    pub(super) starved: bool,
    /// The last write would have blocked.
    pub(super) blocked: bool,
    /// A call that could go on was held for want of memory.
    pub(super) frozen: bool,
    /// It has freed permits for others, and takes no call in this turn.
    pub(super) gives_way: bool,
    /// Something went to a pool whose threads have not been told.
    pub(super) queued_on: Option<u32>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Step {
    Yield,
    Close,
}

impl<S: Host> Turn<'_, '_, S> {
    pub(super) fn take(driver: &mut Driver<S>, timer: Pin<&mut Sleep>, cx: &mut Context<'_>) -> Poll<Step> {
        let Driver { host, stream, codec, shares, work: kept, idle_since, has_called } = driver;
        let mut work = kept.take().unwrap_or_else(Work::take);
        let (server, now) = (shares.connection.server(), Instant::now());
        let mut turn = Turn {
            server,
            connection: &shares.connection,
            host,
            stream,
            codec,
            permits: &mut shares.permits,
            account: &mut shares.account,
            idle_since,
            has_called,
            work: &mut work,
            cx,
            now,
            began: now,
            steps: 0,
            unfinished: false,
            read: 0,
            written: 0,
            starved: false,
            blocked: false,
            frozen: false,
            gives_way: false,
            queued_on: None,
        };
        if server.phase() > Phase::Serving {
            server.connections.join(&mut shares.listed, turn.cx.waker());
            if server.phase() == Phase::Stopped {
                turn.hang_up();
                return Poll::Ready(Step::Close);
            }
            turn.stop_reading_soon();
        }
        let step = turn.run(timer);
        server.recorder.report_unsent(&mut shares.unsent, work.replies.unsent());
        *kept = work.keep();
        step
    }

    fn run(&mut self, timer: Pin<&mut Sleep>) -> Poll<Step> {
        if self.connection.is_closing() {
            self.obey_close();
        }
        let outbox = self.connection.outbox();
        outbox.inspect(|outbox| outbox.attend());
        let pause = loop {
            self.frozen = false;
            let advanced = self.work.calls.len() > 0 && self.advance();
            let pause = self.take_in();
            self.forward_outbox();
            self.notify_pool();
            let wrote = self.flush();
            // A write may have lifted a pause, and a finished call may have made a frozen one the oldest.
            let lifted = wrote && (matches!(pause, Some(Pause::Unsent | Pause::Memory)) || outbox.is_some());
            if !(lifted || (self.frozen && (wrote || advanced))) {
                break pause;
            }
            if self.unfinished || self.step() {
                break pause;
            }
        };
        self.settle(pause);
        self.watch_clocks(timer);
        if self.is_done() {
            return Poll::Ready(Step::Close);
        }
        let has_mail = self.work.calls.len() > 0 && self.work.calls.listen(self.cx.waker());
        let stalled_since = || self.work.stalled_write.as_ref().map(|pace| pace.moved_at);
        let has_output = self.connection.outbox().is_some_and(|outbox| outbox.leave(stalled_since()));
        if self.unfinished || has_mail || has_output { Poll::Ready(Step::Yield) } else { Poll::Pending }
    }

    /// Counts one step of work, and says whether the turn is over.
    #[inline]
    pub(super) fn step(&mut self) -> bool {
        self.steps += 1;
        // The clock is read early, in case handlers are slow, and then seldom.
        if self.steps >= 4 && (self.steps.is_power_of_two() || self.steps.is_multiple_of(32)) {
            self.now = Instant::now();
            let is_long = self.now - self.began >= LONGEST_TURN || self.steps >= MOST_STEPS;
            self.unfinished |= is_long || !coop::has_budget_remaining();
        }
        self.unfinished
    }

    /// Writes what the stream will take, and says whether that was anything.
    fn flush(&mut self) -> bool {
        let before = self.written;
        self.blocked = false;
        while self.work.has_output() {
            let (ready, stream) = (&mut self.work.replies.ready, &mut *self.stream);
            let outcome = if ready.is_empty() {
                poll_io(self.cx, |cx| Pin::new(&mut *stream).poll_flush(cx)).map_ok(|()| 0)
            } else {
                poll_io(self.cx, |cx| ready.poll_write(cx, stream))
            };
            match outcome {
                Poll::Ready(Ok(written)) => {
                    self.written += written;
                    self.work.unflushed = written > 0 && self.stream.has_own_buffer();
                    if !ready.is_empty() && self.step() {
                        break;
                    }
                }
                Poll::Ready(Err(error)) => {
                    tracing::debug!(peer = %self.connection.peer(), %error, "cannot write");
                    self.read_what_is_left();
                    self.lose_peer();
                    self.unfinished = true;
                }
                Poll::Pending => {
                    self.blocked = true;
                    break;
                }
            }
        }
        self.written > before
    }

    /// Brings the shared counters up to date, once for the whole turn.
    fn settle(&mut self, pause: Option<Pause>) {
        let work = &mut *self.work;
        work.input.shrink();
        // Gathering hides a slow peer's progress, so it lasts only while reads are brisk, and what it hid counts.
        let missing = if self.read >= SMALL { work.input.missing() } else { 0 };
        if work.gathering.is_on() && self.read == 0 {
            self.read = self.stream.unread().unwrap_or(0) as usize;
        }
        work.gathering.expect(missing, self.stream);
        if !self.starved && !work.input_ended {
            work.arrivals.look_away(self.now, || self.stream.unread());
        }
        if let Some(cause) = pause.filter(|_| pause != work.pause) {
            self.server.recorder.paused(cause);
            tracing::trace!(peer = %self.connection.peer(), cause = cause.label(), "paused");
        }
        work.pause = pause;
        if pause != Some(Pause::ServerCalls) {
            self.permits.stop_waiting();
        }
        if pause != Some(Pause::Memory) && !self.frozen {
            self.account.stop_waiting();
        }
        if let Some((pool, mut ticket)) = work.pool_ticket.take_if(|_| pause != Some(Pause::Pool)) {
            self.server.pools[pool].stop_waiting(&mut ticket);
        }
        if !work.tally.is_empty() {
            self.now = Instant::now();
            self.server.recorder.record(&mut work.tally, self.now);
            *self.idle_since = None;
        }
        self.permits.settle(work.calls.len());
        self.account.settle(self.memory(), self.work.calls.any_away());
        if self.account.has_pass() {
            self.account.return_pass(self.memory_made(), self.work.calls.any_away());
        }
    }

    /// All the memory that the connection holds.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        let work = &*self.work;
        let waiting = work.waiting.as_ref().map_or(0, |call| Calls::<S>::memory_of(&call.plan));
        let errand = work.errand.as_ref().map_or(0, Errand::memory);
        work.input.memory() + errand + waiting + self.memory_made()
    }

    /// The part of it that running calls hold or have produced.
    #[inline]
    pub(super) fn memory_made(&self) -> usize {
        let by_handlers = self.connection.held().load(Relaxed) + self.connection.outbox().map_or(0, |it| it.memory());
        self.work.calls.memory() + self.work.replies.memory() + by_handlers
    }

    fn is_done(&mut self) -> bool {
        if !self.work.input_ended || self.work.waiting.is_some() {
            return false;
        }
        if self.work.lost {
            self.hang_up();
        }
        if self.work.calls.len() == 0 && !self.connection.is_gone() {
            self.forward_pushed();
            self.connection.set_gone();
            self.unfinished |= self.work.has_output() && !self.blocked;
        }
        self.work.calls.len() == 0 && !self.work.has_output()
    }

    /// Closes the socket now, whatever calls still run.
    #[cold]
    fn hang_up(&mut self) {
        *self.stream = Stream::other(tokio::io::empty());
    }

    /// Gives up on the peer. Only its oneway calls still matter.
    #[cold]
    pub(super) fn lose_peer(&mut self) {
        self.work.replies.abandon();
        (self.work.unflushed, self.work.lost) = (false, true);
        self.cancel_calls();
    }

    /// Now that no reply can be delivered, tells running calls so, and makes sure that no others start.
    pub(super) fn cancel_calls(&mut self) {
        self.work.cut_at.get_or_insert(self.now);
        self.connection.set_gone();
        self.stop_reading_soon();
        if self.work.calls.any_away() {
            self.server.pools.iter().for_each(|pool| _ = pool.withdraw(self.connection.id(), |terms| !terms.oneway));
        }
    }

    #[cold]
    pub(super) fn obey_close(&mut self) {
        self.end_input();
        self.work.waiting = None;
        if self.connection.is_aborted() {
            self.lose_peer();
        }
    }
}

/// Polls the socket outside tokio's budget, which is left to handlers: a turn has limits of its own.
#[inline]
pub(super) fn poll_io<T>(cx: &mut Context<'_>, poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    pin!(coop::unconstrained(poll_fn(poll))).poll(cx)
}
