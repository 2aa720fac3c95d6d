use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::bail;
use tideweir::client::ErrorKind;
use tideweir_thrift::{ClientError, ExceptionKind};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::idle::Idler;
use super::lane::{Lane, REDIAL_AFTER};
use super::{Job, Load, MAX_IN_FLIGHT, Tally, Target};
use crate::connect::explain;

/// How often a thread reports its progress, and looks whether it should stop.
const TICK: Duration = Duration::from_millis(50);
/// How long the calls in flight get after an interruption, and beyond their own timeout.
const GRACE: Duration = Duration::from_millis(250);
/// The most calls that start between two looks at the sockets.
const BATCH: u64 = 1024;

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

/// One thread's part of a job. Each call in flight is a task, and [`pace`](Self::pace) watches over them.
pub struct Run {
    job: Arc<Job>,
    share: Share,
    target: Arc<Target>,
    lanes: Rc<[Lane]>,
    /// How many calls it may make in all. Lowering it stops the sending.
    quota: Cell<u64>,
    sent: Cell<u64>,
    finished: Cell<u64>,
    tally: RefCell<Tally>,
    /// Why no call can ever be served.
    hopeless: Cell<Option<String>>,
    news: Notify,
}

impl Run {
    pub fn new(job: Arc<Job>, share: Share, target: Arc<Target>, lanes: Rc<[Lane]>) -> Rc<Self> {
        let (quota, tally) = (Cell::new(share.count(job.load.calls())), RefCell::new(Tally::new()));
        let (sent, finished, hopeless, news) = Default::default();
        Rc::new(Self { job, share, target, lanes, quota, sent, finished, tally, hopeless, news })
    }

    /// Starts the calls, and returns when all have finished or have had their time.
    pub async fn pace(self: Rc<Self>) -> anyhow::Result<Tally> {
        let Job { load, start, .. } = *self.job;
        if let Load::Closed { depth, duration, .. } = load {
            for caller in 0..depth * self.lanes.len() {
                spawn_local(self.clone().call_in_a_loop(caller % self.lanes.len(), start + duration));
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
            now = idler.wait(wake_at, || self.sent.get() + self.finished.get(), &self.news).await;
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
            spawn_local(async move { run.call(&run.lanes[lane], number, due).await });
        }
        None
    }

    async fn call_in_a_loop(self: Rc<Self>, lane: usize, end: Instant) {
        let mut now = Instant::now();
        while now < end && self.sent < self.quota {
            let nth = self.sent.replace(self.sent.get() + 1);
            now = match self.call(&self.lanes[lane], self.share.number(nth), now).await {
                Some(finished_at) => finished_at,
                None => {
                    sleep(REDIAL_AFTER).await;
                    Instant::now()
                }
            };
        }
        self.quota.set(self.sent.get());
    }

    /// Makes one call and counts it. Returns when it finished, unless it failed without reaching the server.
    #[inline]
    async fn call(&self, lane: &Lane, number: u64, due: Instant) -> Option<Instant> {
        let outcome = lane.call(number).await;
        let now = Instant::now();
        let (latency, mut tally) = (now - due, self.tally.borrow_mut());
        self.finished.update(|count| count + 1);
        self.news.notify_waiters();
        match outcome.as_ref().map(|reply| reply.as_ref().and_then(|reply| self.target.workload.fault(reply))) {
            Ok(None) => tally.answer(now, latency, latency <= self.job.slo),
            Ok(Some(fault)) => tally.fail(latency, fault),
            Err(error) if error.is_refused() => tally.refused.record(latency),
            Err(error) => return self.count_error(&mut tally, error, latency).then_some(now),
        }
        Some(now)
    }

    /// Returns whether the call reached the server.
    #[cold]
    fn count_error(&self, tally: &mut Tally, error: &ClientError, latency: Duration) -> bool {
        if is_misconfigured(error) && tally.answered.count == 0 && tally.refused.is_empty() {
            self.hopeless.set(Some(explain(error)));
            self.quota.set(self.sent.get());
        }
        match error {
            ClientError::Call(error) if error.kind() == ErrorKind::TimedOut => tally.time_out(latency, 1),
            _ => tally.fail(latency, explain(error)),
        }
        !matches!(error, ClientError::Call(error) if !error.may_have_run())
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
        tally.unsent = if matches!(self.job.load, Load::Open { .. }) { quota - sent } else { 0 };
        if interrupted {
            tally.cancelled = unfinished;
        } else {
            tally.time_out(self.target.timeout, unfinished + tally.unsent);
        }
        tally.reconnects = self.lanes.iter().map(|lane| lane.reconnects.take()).sum();
        tally.busy = 1.0 - idle.div_duration_f64(sending).min(1.0);
        (tally.sent, tally.sending) = (sent, sending);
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
