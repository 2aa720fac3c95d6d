use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::bail;
use futures_util::future::join_all;
use tideweir::client::ErrorKind;
use tideweir_thrift::{ClientError, ExceptionKind, Reply};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::idle::{Alarm, Idler};
use super::lane::{Lane, REDIAL_AFTER};
use super::tally::Arrivals;
use super::{Job, Load, MAX_IN_FLIGHT, Tally, Target};
use crate::connect::explain;

/// How often a thread reports its progress, and looks whether it should stop.
const TICK: Duration = Duration::from_millis(50);
/// How long the calls in flight get after an interruption, and beyond their own timeout.
const GRACE: Duration = Duration::from_millis(250);
/// The most calls that start between two looks at the sockets.
const BATCH: u64 = 1024;
/// Callers on one connection share a task, since their replies tend to come together. Up to this many, `join_all`
/// simply polls them in turn.
const CALLERS_PER_TASK: usize = 30;
/// A server may close each connection after one reply, so a call can be left unsent by several in a row.
const MOST_MOVES: usize = 64;

/// One thread's part of whatever is dealt out in turn.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: u64,
    pub of: u64,
}

impl Share {
    /// How many of the first `total` it gets.
    pub fn count(self, total: u64) -> u64 {
        total.saturating_sub(self.index).div_ceil(self.of)
    }

    /// The number, among all, of its `nth`.
    fn number(self, nth: u64) -> u64 {
        nth * self.of + self.index
    }
}

/// One thread's part of a job. Tasks make the calls, and [`pace`](Self::pace) watches over them.
pub struct Run {
    job: Arc<Job>,
    share: Share,
    target: Arc<Target>,
    lanes: Rc<[Lane]>,
    /// How many calls it may make in all. Lowering it stops the sending.
    quota: Cell<u64>,
    /// When the task that is running woke.
    now: Cell<Instant>,
    sent: Cell<u64>,
    finished: Cell<u64>,
    tally: RefCell<Tally>,
    /// Why no call can ever be served.
    hopeless: Cell<Option<String>>,
    alarm: Alarm,
}

impl Run {
    pub fn new(job: Arc<Job>, share: Share, target: Arc<Target>, lanes: Rc<[Lane]>) -> Rc<Self> {
        let opens = matches!(job.load, Load::Closed { .. }).then_some(job.start);
        let arrivals = Arrivals::within(job.load.duration(), opens);
        let tally = RefCell::new(Tally { answered: arrivals, served: arrivals, ..Tally::new() });
        let quota = Cell::new(share.count(job.load.calls()));
        let (sent, finished, hopeless, alarm) = Default::default();
        Rc::new(Self {
            now: Cell::new(job.start),
            job,
            share,
            target,
            lanes,
            quota,
            sent,
            finished,
            tally,
            hopeless,
            alarm,
        })
    }

    /// Starts the calls, and returns when all have finished or have had their time.
    pub async fn pace(self: Rc<Self>) -> anyhow::Result<Tally> {
        let Job { load, start, .. } = *self.job;
        if let Load::Closed { depth, duration, .. } = load {
            for lane in 0..self.lanes.len() {
                for first in (0..depth).step_by(CALLERS_PER_TASK) {
                    let callers = first..depth.min(first + CALLERS_PER_TASK);
                    self.spawn(join_all(callers.map(|_| self.clone().call_in_a_loop(lane, start + duration))));
                }
            }
        }
        let mut give_up_at = start + load.duration() + self.target.timeout.min(Duration::from_secs(1 << 30)) + GRACE;
        let (mut idler, mut now) = (Idler::new(), Instant::now());
        let (mut next_tick, mut reported, mut room_since) = (now, [0; 3], start);
        let (mut sending, mut interrupted) = (None, false);
        while now < give_up_at {
            if now >= next_tick {
                next_tick = now + TICK;
                self.report_progress(&mut reported);
                if let Some(reason) = self.hopeless.take() {
                    bail!(reason);
                }
                if !interrupted && self.job.stop.load(Relaxed) {
                    self.quota.set(self.sent.get());
                    (give_up_at, interrupted) = (now + GRACE, true);
                }
            }
            let next_due = self.start_those_due(now, &mut room_since);
            if self.sent == self.quota {
                sending.get_or_insert((now - start, idler.idle));
                if self.finished == self.sent {
                    break;
                }
            }
            let wake_at = next_due.unwrap_or(now + TICK).min(now + TICK);
            now = idler.wait(wake_at, || self.sent.get() + self.finished.get(), &self.alarm).await;
        }
        if let Some(reason) = self.hopeless.take() {
            bail!(reason);
        }
        Ok(self.close(sending.unwrap_or((now - start, idler.idle)), interrupted))
    }

    /// Starts the calls of an open loop that are due, and returns when the next can start.
    fn start_those_due(self: &Rc<Self>, now: Instant, room_since: &mut Instant) -> Option<Instant> {
        let Load::Open { rate, .. } = self.job.load else { return None };
        let (first, tally) = (self.sent.get(), &mut *self.tally.borrow_mut());
        for nth in first..self.quota.get() {
            let number = self.share.number(nth);
            let due = self.job.start + Duration::from_secs_f64(number as f64 / rate);
            if due > now || nth == first + BATCH {
                return Some(due);
            }
            if nth - self.finished.get() >= MAX_IN_FLIGHT as u64 {
                // From here on the calls wait for the server, so their lag is not the generator's.
                *room_since = now;
                return None;
            }
            tally.lag.record(now - due.max(*room_since));
            self.sent.set(nth + 1);
            let (run, lane) = (self.clone(), (nth % self.lanes.len() as u64) as usize);
            self.spawn(async move { run.call(&run.lanes[lane], number, due).await });
        }
        None
    }

    /// Starts a task that reads the clock each time it wakes, once for all the replies that it finds.
    fn spawn(self: &Rc<Self>, calls: impl Future + 'static) {
        let (run, mut calls) = (self.clone(), Box::pin(calls));
        spawn_local(poll_fn(move |cx| {
            run.now.set(Instant::now());
            calls.as_mut().poll(cx).map(drop)
        }));
    }

    async fn call_in_a_loop(self: Rc<Self>, lane: usize, end: Instant) {
        while self.now.get() < end && self.sent < self.quota {
            let nth = self.sent.replace(self.sent.get() + 1);
            self.call(&self.lanes[lane], self.share.number(nth), self.now.get()).await;
        }
        self.quota.set(self.sent.get());
    }

    /// Makes one call, and counts it.
    #[inline(always)]
    async fn call(&self, lane: &Lane, number: u64, due: Instant) {
        let (workload, mut room) = (&*self.target.workload, None);
        let call = workload.call(number, &mut room);
        let mut moves = 0;
        let error = loop {
            let connection = lane.connection();
            let error = match workload.oneway {
                true => match connection.send(call, &workload.options).await {
                    Ok(()) => return self.count_return(due),
                    Err(error) => error,
                },
                false => match connection.call(call, &workload.options).await {
                    Ok(ref reply) => return self.count_reply(reply, due),
                    Err(error) => error,
                },
            };
            // Only a call that the server cannot have run moves to a new connection.
            let is_closed = matches!(error.kind(), ErrorKind::ConnectionLost | ErrorKind::Protocol);
            if !is_closed || error.may_have_run() || moves == MOST_MOVES {
                break error;
            }
            if let Err(error) = Box::pin(lane.replace(&connection, &self.target)).await {
                break error;
            }
            moves += 1;
        };
        let is_down = error.kind() == ErrorKind::Connect;
        self.count_error(&error.into(), due);
        if is_down && matches!(self.job.load, Load::Closed { .. }) {
            Box::pin(sleep(REDIAL_AFTER)).await;
        }
    }

    #[inline]
    fn count_reply(&self, reply: &Reply, due: Instant) {
        if let Some(exception) = reply.exception() {
            return self.count_error(&exception.into(), due);
        }
        match self.target.workload.fault(reply) {
            None => self.count_return(due),
            Some(fault) => self.tally.borrow_mut().fail(self.finish() - due, fault),
        }
    }

    #[inline]
    fn count_return(&self, due: Instant) {
        let now = self.finish();
        let latency = now - due;
        self.tally.borrow_mut().answer(now, latency, latency <= self.job.slo);
    }

    #[cold]
    fn count_error(&self, error: &ClientError, due: Instant) {
        // A call can fail at once, and a loop of those would otherwise never see its end.
        self.now.set(Instant::now());
        let (now, mut tally) = (self.finish(), self.tally.borrow_mut());
        if is_misconfigured(error) && tally.answered.count == 0 && tally.refused.is_empty() {
            self.hopeless.set(Some(explain(error)));
            self.quota.set(self.sent.get());
        }
        match error {
            ClientError::Call(error) if error.kind() == ErrorKind::TimedOut => tally.time_out(now - due, 1),
            _ if error.is_refused() => tally.refused.record(now - due),
            _ => tally.fail(now - due, explain(error)),
        }
    }

    #[inline]
    fn finish(&self) -> Instant {
        self.finished.update(|count| count + 1);
        self.alarm.ring();
        self.now.get()
    }

    fn report_progress(&self, reported: &mut [u64; 3]) {
        let counts = [self.sent.get(), self.finished.get(), self.tally.borrow().served.count];
        for (index, total) in [&self.job.sent, &self.job.finished, &self.job.served].into_iter().enumerate() {
            total.fetch_add(counts[index] - reported[index], Relaxed);
        }
        *reported = counts;
    }

    fn close(&self, (sending, idle): (Duration, Duration), interrupted: bool) -> Tally {
        let mut tally = self.tally.replace(Tally::new());
        let (sent, unfinished) = (self.sent.get(), self.sent.get() - self.finished.get());
        let quota = self.quota.replace(sent);
        let is_open = matches!(self.job.load, Load::Open { .. });
        tally.unsent = if is_open { quota - sent } else { 0 };
        if interrupted {
            tally.cancelled = unfinished;
        } else {
            tally.time_out(self.target.timeout, unfinished + tally.unsent);
        }
        tally.reconnects = self.lanes.iter().map(|lane| lane.reconnects.take()).sum();
        // Any thread is busy while it starts its first calls, so a very short run proves nothing.
        tally.busy = sending.saturating_sub(idle).div_duration_f64(sending.max(TICK));
        tally.sending = if is_open { sending } else { self.job.start.elapsed() };
        tally.sent = sent;
        tally
    }
}

/// Whether an error is the fault of the flags or the IDL, so that every call will meet it.
fn is_misconfigured(error: &ClientError) -> bool {
    match error {
        ClientError::Call(error) => error.hint().is_some() || error.kind() == ErrorKind::Invalid,
        ClientError::Application(exception) => exception.kind == ExceptionKind::INVALID_PROTOCOL,
        _ => matches!(error, ClientError::UnknownMethod(_)),
    }
}
