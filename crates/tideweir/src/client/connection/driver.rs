use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{io, mem};

use parking_lot::MutexGuard;
use tokio::io::AsyncWrite;
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

use super::Link;
use super::state::{Claimed, Ending, Phase, State};
use crate::buffer::{ReadBuf, WriteBuf};
use crate::client::limit::{FOREVER, Limit};
use crate::client::options::Boxed;
use crate::client::queue::Offer;
use crate::client::{ErrorKind, offload};
use crate::codec::{Chore, ClientCodec, ProtocolError, Symptom};
use crate::flow::Reservation;
use crate::net::{Gathering, Stream};

/// After this many rounds of reading and writing, other tasks get a turn.
pub(super) const ROUNDS: usize = 8;
/// A server that closes sooner than this, having answered nothing, is not accepting connections.
const REJECTED_WITHIN: Duration = Duration::from_secs(1);
/// How long a closed connection waits for the server to take its last oneway calls.
const LAST_CALLS_PATIENCE: Duration = Duration::from_secs(30);

/// A connection's task, which alone touches its stream.
///
/// Each round reads once, settles with the callers under one lock and at one reading of the clock, and writes all
/// that they have queued. One timer serves every deadline.
pub(in crate::client) struct Driver<C: ClientCodec> {
    link: Arc<Link<C>>,
    stream: Stream,
    input: ReadBuf,
    /// A chore of the codec's, which has the input and its reservation until it is done.
    chore: Option<Boxed<(ReadBuf, Reservation)>>,
    gathering: Gathering,
    reading: bool,
    output: WriteBuf,
    written: u64,
    /// How much of that the stream has passed on.
    flushed: u64,
    /// A write failed. Replies may still wait to be read, and the end of the stream follows them.
    broken: bool,
    timer: Timer,
    offer: Option<Offer>,
    opened_at: Instant,
    /// When a call last finished.
    active_at: Instant,
    sent_oneway: bool,
    deferred: bool,
    ended: bool,
}

/// Whoever polls a [`Driver`].
pub(super) trait Owner<C: ClientCodec> {
    /// Takes the reply, of this size, to an awaited call.
    fn hear(&mut self, state: &mut State<C>, slot: u32, outcome: Claimed<C>, size: usize);

    /// Sees the state at the end of each round.
    fn review(&mut self, _state: &mut State<C>) {}
}

/// A task that only drives, and leaves each reply for its caller.
struct OwnTask;

impl<C: ClientCodec> Owner<C> for OwnTask {
    #[inline(always)]
    fn hear(&mut self, state: &mut State<C>, slot: u32, outcome: Claimed<C>, size: usize) {
        state.keep(slot, outcome, size);
    }
}

impl<C: ClientCodec> Driver<C> {
    pub(super) fn new(link: Arc<Link<C>>, stream: Stream, input: ReadBuf) -> Self {
        let now = Instant::now();
        Self {
            link,
            stream,
            input,
            chore: None,
            gathering: Gathering::default(),
            reading: false,
            output: WriteBuf::new(),
            written: 0,
            flushed: 0,
            broken: false,
            timer: Timer { sleep: Box::pin(sleep_until(now + FOREVER)), wakes: None },
            offer: None,
            opened_at: now,
            active_at: now,
            sent_oneway: false,
            deferred: false,
            ended: false,
        }
    }

    /// Whether to let callers that have just been answered make their next calls before writing.
    ///
    /// A multi-threaded runtime runs a task right after the one that woke it, which would mean a write for each call.
    fn defers(&mut self) -> bool {
        let state = self.link.state.lock();
        self.deferred = !self.deferred && state.gathering && state.unclaimed > 0;
        self.deferred
    }

    /// Passes on room that woken calls have not taken, and has the task polled again until that is done.
    #[inline]
    pub(super) fn pass_on_room(&mut self, cx: &Context<'_>) {
        self.offer.take_if(|offer| !offer.pass_on());
        if self.offer.is_some() {
            cx.waker().wake_by_ref();
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    /// Returns whether another round is needed.
    #[inline]
    pub(super) fn round(&mut self, cx: &mut Context<'_>, owner: &mut impl Owner<C>) -> bool {
        // Reading first finds a close before a call is written into it, so that call is known not to have run.
        let read = if self.reading { self.read(cx) } else { Poll::Pending };
        let (has_read, was_reading) = (read.is_ready(), self.reading);
        let Some(alarm) = self.settle(cx, read, owner) else {
            (self.ended, self.chore, self.input) = (true, None, ReadBuf::default());
            self.hang_up(cx);
            return true;
        };
        let write_matters = self.write(cx) && (self.link.state.lock().wrote(self.written) || self.broken);
        let again = self.finishes_chore(cx)
            || has_read
            || write_matters
            || self.reading != was_reading
            || self.timer.poll_by(cx, alarm).is_ready();
        if !again {
            self.input.shrink();
            self.gathering.expect(self.input.missing(), &self.stream);
        }
        again
    }

    #[inline]
    fn read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.input.grow_as_earned();
        self.input.poll_fill(cx, &mut self.stream)
    }

    /// Reserves for a chore and then does it on another thread. Meanwhile calls are still sent, and still time out.
    #[cold]
    fn start_chore(chore: Chore, input: ReadBuf, state: &mut State<C>) -> Boxed<(ReadBuf, Reservation)> {
        let (budget, held) = state.memory.as_mut().map(|memory| memory.begin_chore()).unzip();
        let (mut held, bytes) = (held.unwrap_or_default(), chore.memory().saturating_add(input.memory()));
        held.shrink(input.memory());
        Box::pin(async move {
            if let Some(budget) = budget.filter(|_| chore.memory() > 0) {
                poll_fn(|cx| if held.poll_grow(&budget, bytes, cx.waker()) { Poll::Ready(()) } else { Poll::Pending })
                    .await;
            }
            // The reservation goes along, so that it lasts as long as the work even if the connection does not.
            offload(move || {
                chore.run(&input);
                (input, held)
            })
            .await
        })
    }

    #[inline]
    fn finishes_chore(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(Poll::Ready((input, held))) = self.chore.as_mut().map(|it| it.as_mut().poll(cx)) else { return false };
        (self.input, self.chore) = (input, None);
        if let Some(memory) = &mut self.link.state.lock().memory {
            memory.incoming = held;
        }
        true
    }

    /// Exchanges bytes and outcomes with the callers. Returns when to look again, or `None` at the end.
    fn settle(
        &mut self,
        cx: &mut Context<'_>,
        read: Poll<io::Result<usize>>,
        owner: &mut impl Owner<C>,
    ) -> Option<Instant> {
        let now = Instant::now();
        let mut state = self.link.state.lock();
        // Callers need not wake a task that is running.
        let waker = state.driver.take();
        state.written = self.written;
        state.start_batch(now);
        self.sent_oneway |= state.flushed(self.flushed);
        let received = match read {
            Poll::Pending if self.reading || self.chore.is_some() => Ok(()),
            Poll::Ready(Err(error)) => Err(lost(error)),
            _ => {
                let at_eof = matches!(read, Poll::Ready(Ok(0)));
                let received = state.receive(&mut self.input, at_eof, now, cx.waker(), owner).map(|chore| {
                    self.chore = chore.map(|chore| Self::start_chore(chore, mem::take(&mut self.input), &mut state));
                });
                if at_eof { received.and(Err(lost("the server closed it"))) } else { received }
            }
        };
        if let Err(ending) = received {
            // If the backend is known to work and was sent a call, that call is the likelier cause.
            let is_doubtful = !state.answered && (self.written == 0 || !state.is_proven());
            let rejected = is_doubtful && now - self.opened_at < REJECTED_WITHIN;
            state.close(ending, &self.input);
            state.report.rejected = state.end().filter(|_| rejected);
        }
        if self.broken {
            state.retire("a write failed");
        }
        state.expire(now, &self.input);
        if state.report.finished > 0 {
            self.active_at = now;
        }
        let alarm = Self::watch_for_pool(&mut state, self.active_at, now).into_iter().chain(state.next_expiry).min();
        if let (Phase::Retiring(reason), 0) = (&state.phase, state.awaited) {
            let ending = Ending { symptom: None, ..lost(*reason) };
            state.close(ending, &[]);
        }
        owner.review(&mut state);

        let open = !matches!(state.phase, Phase::Closed(_));
        self.reading = open && self.chore.is_none() && state.may_read(&self.input, cx.waker());
        self.output.append(mem::take(&mut state.out));
        state.driver = waker.filter(|waker| waker.will_wake(cx.waker())).or_else(|| Some(cx.waker().clone()));
        if let Some(offer) = self.announce(state, now) {
            self.offer = Some(offer);
            cx.waker().wake_by_ref();
        }
        open.then(|| alarm.unwrap_or(now + FOREVER))
    }

    /// Looks out for a pooled connection that is idle or was never served, and returns when to look again.
    fn watch_for_pool(state: &mut State<C>, active_at: Instant, now: Instant) -> Option<Instant> {
        let pool = state.pool.as_mut()?;
        if state.calls.in_flight() == 0 {
            let idle_until = Limit::For(state.options.idle_timeout).start(active_at);
            if idle_until <= now {
                state.retire("it was idle");
            }
            return Some(idle_until);
        }
        let suspect_at = state.busy_since.filter(|_| !state.answered)? + pool.patience?;
        if suspect_at <= now {
            pool.patience = None;
            state.report.unserved = true;
        }
        Some(suspect_at)
    }

    /// Tells the pool, and calls that wait for room or for a push, what has changed.
    fn announce(&self, mut state: MutexGuard<'_, State<C>>, now: Instant) -> Option<Offer> {
        let ending = !matches!(state.phase, Phase::Open);
        state.report.closed = matches!(state.phase, Phase::Closed(_));
        if let (true, Some(memory)) = (state.report.closed, &mut state.memory) {
            memory.close();
        }
        let has_push = !state.pushes.is_empty();
        let report = (state.has_reopened() || state.report.has_news()).then(|| mem::take(&mut state.report));
        let pool = report.as_ref().and(state.pool.as_ref()).map(|pool| (pool.backend.upgrade(), pool.serial));
        let load = report.as_ref().and_then(|_| state.load());
        drop(state);
        if has_push || ending {
            self.link.pushed.notify_waiters();
        }
        match (pool, report) {
            (Some((Some(backend), serial)), Some(report)) => backend.hear(serial, report, load, now),
            _ if ending => self.link.queue.offer(usize::MAX),
            (_, Some(report)) if load.is_some() => self.link.queue.offer(report.finished.max(1) as usize),
            _ => None,
        }
    }

    /// Writes what the stream will take, and returns whether anything changed.
    fn write(&mut self, cx: &mut Context<'_>) -> bool {
        let before = (self.written, self.flushed, self.broken);
        // A stream that buffers would never be seen empty if it were always refilled first.
        self.flush(cx);
        while !self.broken && !self.output.is_empty() {
            match self.output.poll_write(cx, &mut self.stream) {
                Poll::Ready(Ok(len)) => self.written += len as u64,
                Poll::Ready(Err(_)) => self.broken = true,
                Poll::Pending => break,
            }
        }
        self.flush(cx);
        before != (self.written, self.flushed, self.broken)
    }

    fn flush(&mut self, cx: &mut Context<'_>) {
        if !self.broken && self.flushed < self.written {
            match Pin::new(&mut self.stream).poll_flush(cx) {
                Poll::Ready(Ok(())) => self.flushed = self.written,
                Poll::Ready(Err(_)) => self.broken = true,
                Poll::Pending => {}
            }
        }
    }

    pub(super) fn hang_up(&mut self, cx: &mut Context<'_>) {
        if let (true, Ok(runtime)) = (self.sent_oneway, Handle::try_current()) {
            // Such a call may still be in the kernel, where the reset that answers a late reply would destroy it.
            let stream = mem::replace(&mut self.stream, Stream::other(tokio::io::empty()));
            runtime.spawn(stream.linger(LAST_CALLS_PATIENCE));
        } else {
            // This is only a courtesy, which gives TLS its closing message.
            let _ = Pin::new(&mut self.stream).poll_shutdown(cx);
        }
    }
}

impl<C: ClientCodec> Future for Driver<C> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.pass_on_room(cx);
        if !self.defers() {
            for _ in 0..ROUNDS {
                if self.ended {
                    return if self.offer.is_some() { Poll::Pending } else { Poll::Ready(()) };
                } else if !self.round(cx, &mut OwnTask) {
                    return Poll::Pending;
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// If the runtime stops or the codec panics, nobody may be left waiting.
impl<C: ClientCodec> Drop for Driver<C> {
    fn drop(&mut self) {
        let mut state = self.link.state.lock();
        state.driver = None;
        if self.ended {
            return;
        }
        state.written = self.written;
        state.close(lost("its task was stopped"), &[]);
        self.announce(state, Instant::now());
    }
}

/// A timer that is moved only when it must be, since nearly every deadline is met.
struct Timer {
    sleep: Pin<Box<Sleep>>,
    wakes: Option<Waker>,
}

impl Timer {
    /// Wakes the task at `alarm`, or earlier.
    #[inline]
    fn poll_by(&mut self, cx: &mut Context<'_>, alarm: Instant) -> Poll<()> {
        if alarm < self.sleep.deadline() || self.sleep.is_elapsed() {
            self.sleep.as_mut().reset(alarm);
        } else if self.wakes.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        self.wakes = Some(cx.waker().clone());
        pin!(unconstrained(self.sleep.as_mut())).poll(cx)
    }
}

fn lost(cause: impl Into<ProtocolError>) -> Ending {
    Ending { kind: ErrorKind::ConnectionLost, cause: cause.into(), symptom: Some(Symptom::Closed) }
}
