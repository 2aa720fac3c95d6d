use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::idle::Idler;
use super::lane::Lane;
use super::ledger::Ledger;
use super::{Job, Load, MAX_IN_FLIGHT, Tally, Target};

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

/// One thread's part of a job. Each lane's task makes its calls, and [`pace`](Self::pace) watches over them.
pub struct Run {
    pub job: Arc<Job>,
    pub target: Arc<Target>,
    pub lanes: Rc<[Lane]>,
    pub ledger: Ledger,
    share: Share,
    /// When the sending is due to end.
    end: Instant,
    tasks: RefCell<JoinSet<()>>,
}

impl Run {
    pub fn new(job: Arc<Job>, share: Share, target: Arc<Target>, lanes: Rc<[Lane]>) -> Rc<Self> {
        let (ledger, end) =
            (Ledger::new(&job, target.clone(), share.count(job.load.calls())), job.start + job.load.duration());
        Rc::new(Self { job, target, lanes, ledger, share, end, tasks: RefCell::default() })
    }

    /// Starts the calls, and returns when all have finished or have had their time.
    pub async fn pace(self: Rc<Self>) -> anyhow::Result<Tally> {
        (0..self.lanes.len()).for_each(|index| self.spawn(Lane::work(self.clone(), index)));
        let (start, Ledger { quota, sent, finished, hopeless, alarm, .. }) = (self.job.start, &self.ledger);
        let mut give_up_at = self.end + self.target.timeout.min(Duration::from_secs(1 << 30)) + GRACE;
        let (mut idler, mut now) = (Idler::new(), Instant::now());
        let (mut next_tick, mut reported, mut room_since) = (now, [0; 3], start);
        let (mut sending, mut interrupted) = (None, false);
        let mut reason = None;
        while now < give_up_at && reason.is_none() {
            if now >= next_tick {
                next_tick = now + TICK;
                self.lanes.iter().for_each(|lane| lane.expire(&self, now));
                self.report_progress(&mut reported);
                reason = hopeless.take();
                if !interrupted && self.job.stop.load(Relaxed) {
                    self.ledger.stop_sending();
                    (give_up_at, interrupted) = (now + GRACE, true);
                }
            }
            let next_due = self.start_those_due(now, &mut room_since);
            if sent == quota {
                sending.get_or_insert((now - start, idler.idle));
                if finished == sent {
                    break;
                }
            }
            let wake_at = next_due.unwrap_or(now + TICK).min(now + TICK);
            now = idler.wait(wake_at, || sent.get() + finished.get(), alarm).await;
        }
        self.tasks.take();
        if let Some(reason) = reason.or_else(|| hopeless.take()) {
            return Err(reason);
        }
        Ok(self.close(sending.unwrap_or((now - start, idler.idle)), interrupted))
    }

    /// Starts a task that ends with the run.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(task);
    }

    /// The number of a closed loop's next call, unless it has made its last.
    #[inline]
    pub fn next_in_closed_loop(&self, now: Instant) -> Option<u64> {
        let Ledger { sent, quota, .. } = &self.ledger;
        if now >= self.end {
            self.ledger.stop_sending();
        }
        (sent < quota).then(|| self.share.number(sent.replace(sent.get() + 1)))
    }

    /// Starts the calls of an open loop that are due, and returns when the next can start.
    fn start_those_due(&self, now: Instant, room_since: &mut Instant) -> Option<Instant> {
        let Load::Open { rate, .. } = self.job.load else { return None };
        let Ledger { quota, sent, finished, tally, .. } = &self.ledger;
        let (first, tally) = (sent.get(), &mut *tally.borrow_mut());
        for nth in first..quota.get() {
            let number = self.share.number(nth);
            let due = self.job.start + Duration::from_nanos((number as f64 / rate * 1e9) as u64);
            if due > now || nth == first + BATCH {
                return Some(due);
            }
            if nth - finished.get() >= MAX_IN_FLIGHT as u64 {
                // From here on the calls wait for the server, so their lag is not the generator's.
                *room_since = now;
                return None;
            }
            tally.lag.record(now - due.max(*room_since));
            sent.set(nth + 1);
            self.lanes[(nth % self.lanes.len() as u64) as usize].push(number, due);
        }
        None
    }

    fn report_progress(&self, reported: &mut [u64; 3]) {
        let Ledger { sent, finished, tally, .. } = &self.ledger;
        let counts = [sent.get(), finished.get(), tally.borrow().served.count];
        for (index, total) in [&self.job.sent, &self.job.finished, &self.job.served].into_iter().enumerate() {
            total.fetch_add(counts[index] - reported[index], Relaxed);
        }
        *reported = counts;
        self.ledger.share_proof();
    }

    fn close(&self, (sending, idle): (Duration, Duration), interrupted: bool) -> Tally {
        self.ledger.share_proof();
        let mut tally = self.ledger.tally.replace(Tally::new());
        let sent = self.ledger.sent.get();
        let unfinished = sent - self.ledger.finished.get();
        let is_open = matches!(self.job.load, Load::Open { .. });
        tally.unsent = if is_open { self.ledger.quota.get() - sent } else { 0 };
        if interrupted {
            tally.cancelled = unfinished;
        } else {
            tally.time_out(self.target.timeout, unfinished + tally.unsent);
        }
        tally.reconnects = self.lanes.iter().map(|lane| lane.reset(tally.timed_out > 0)).sum();
        // Any thread is busy while it starts its first calls, so a very short run proves nothing.
        tally.busy = sending.saturating_sub(idle).div_duration_f64(sending.max(TICK));
        tally.sending = if is_open { sending } else { self.job.start.elapsed() };
        tally.sent = sent;
        tally
    }
}
