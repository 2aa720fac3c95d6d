//! What one run is like, and the ledger of all that happens in it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tideweir::Watermarks;
use tokio::time::{Instant, sleep};

pub const KIB: usize = 1 << 10;
/// From this seed on, every run has large messages, a forwarder and no faults, which is when memory is hardest to share.
pub const SHORT_OF_MEMORY: u64 = 1_000_000;
/// Nothing in a run without faults takes longer, so a longer silence is a wake-up that was lost.
const LONGEST_SILENCE: Duration = Duration::from_millis(150);

pub struct World {
    /// Streams stall and reset, and servers restart.
    pub is_faulty: bool,
    /// Calls have deadlines, are cancelled and are shed.
    pub is_impatient: bool,
    pub has_forwarder: bool,
    pub has_pools: bool,
    /// The size of the largest request, reply or part.
    pub largest: usize,
    began: Instant,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    calls: Vec<Record>,
    awaited: usize,
    stirred: Duration,
    has_jammed: bool,
    digest: u64,
    violation: Option<String>,
}

/// What a call asks for.
#[derive(Debug, Clone, Copy)]
pub struct Script {
    pub kind: Kind,
    pub request_size: usize,
    pub reply_size: usize,
    pub takes: Duration,
    pub panics: bool,
    pub is_idempotent: bool,
    pub venue: Venue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Oneway,
    Streamed { parts: u32 },
}

/// Where a handler runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Venue {
    IoThread,
    /// On the I/O thread, with a part of its work offloaded.
    Offload,
    /// On the pool of that number.
    Pool(u32),
}

/// One call over one hop.
#[derive(Debug)]
pub struct Record {
    pub script: Script,
    pub runs: u32,
    /// What the caller was told, if it was told how often the call ran.
    pub promise: Option<Promise>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Promise {
    Ran,
    NotRun(String),
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let (mut is_faulty, is_impatient) = (fastrand::bool(), fastrand::bool());
        let mut largest = pick(&[40, 40, 2 * KIB, 40 * KIB, 200 * KIB]);
        let mut has_forwarder = fastrand::bool();
        if seed >= SHORT_OF_MEMORY {
            (is_faulty, largest, has_forwarder) = (false, 200 * KIB, true);
        }
        Arc::new(Self {
            is_faulty,
            is_impatient,
            has_forwarder,
            has_pools: one_in(3),
            largest,
            began: Instant::now(),
            ledger: Mutex::default(),
        })
    }

    /// Whether connections may be lost, and calls may wait for a timeout.
    pub fn may_fail(&self) -> bool {
        self.is_faulty || self.ledger.lock().has_jammed
    }

    /// Whether every call must succeed.
    pub fn is_calm(&self) -> bool {
        !self.may_fail() && !self.is_impatient
    }

    /// Excuses the one silence that no bounded server can avoid. A forwarder's oldest call may be behind later ones on
    /// the way to a backend, and their replies, which must wait for it, may be streamed or not fit in its memory.
    pub async fn watch_for_jam(self: Arc<Self>, is_clogged: impl Fn() -> bool) {
        while !self.may_fail() {
            sleep(LONGEST_SILENCE / 4).await;
            let is_silent = self.began.elapsed() - self.ledger.lock().stirred > LONGEST_SILENCE / 4 * 3;
            if is_silent && is_clogged() {
                self.ledger.lock().has_jammed = true;
            }
        }
    }

    /// Enters a call, which is awaited until [`end_call`](Self::end_call), and returns its key.
    pub fn begin_call(&self, script: Script) -> u32 {
        self.stir();
        let mut ledger = self.ledger.lock();
        ledger.awaited += 1;
        ledger.calls.push(Record { script, runs: 0, promise: None });
        ledger.calls.len() as u32 - 1
    }

    pub fn end_call(&self) {
        self.stir();
        self.ledger.lock().awaited -= 1;
    }

    pub fn call(&self, key: u32) -> MappedMutexGuard<'_, Record> {
        MutexGuard::map(self.ledger.lock(), |ledger| &mut ledger.calls[key as usize])
    }

    /// Notes that something has moved.
    pub fn stir(&self) {
        let (mut ledger, now) = (self.ledger.lock(), self.began.elapsed());
        let silence = now - std::mem::replace(&mut ledger.stirred, now);
        ledger.digest = ledger.digest.wrapping_mul(31).wrapping_add(now.as_millis() as u64);
        let is_stuck = !self.is_faulty && !ledger.has_jammed && ledger.awaited > 0 && silence > LONGEST_SILENCE;
        drop(ledger);
        self.check(!is_stuck, || format!("calls were waiting, and nothing moved for {silence:?}"));
    }

    /// Keeps the first violation. A panic would not do, since the engine catches those.
    pub fn check(&self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            let violation = format!("{} (at {:?})", violation(), self.began.elapsed());
            self.ledger.lock().violation.get_or_insert(violation);
        }
    }

    /// Compares what callers were told with what ran, and returns the digest of the run or its first violation.
    pub fn verdict(&self) -> Result<u64, String> {
        let ledger = self.ledger.lock();
        let is_false = |call: &&Record| match call.promise {
            _ if call.runs > 1 && !call.script.is_idempotent => true,
            Some(Promise::Ran) => call.runs == 0 && !(ledger.has_jammed && call.script.kind == Kind::Oneway),
            Some(Promise::NotRun(_)) => call.runs > 0,
            None => false,
        };
        let untrue = ledger.calls.iter().find(is_false).map(|call| format!("it ran too often or not at all: {call:?}"));
        let Self { is_faulty, is_impatient, largest, .. } = self;
        let describe = |what| format!("{what}; faulty {is_faulty}, impatient {is_impatient}, largest {largest}");
        ledger.violation.clone().or(untrue).map(describe).map_or(Ok(ledger.digest), Err)
    }
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

pub fn one_in(odds: u32) -> bool {
    fastrand::u32(..odds) == 0
}

pub fn millis_up_to(most: u64) -> Duration {
    Duration::from_millis(fastrand::u64(1..=most))
}

pub fn watermarks(highs: &[usize]) -> Watermarks {
    let high = pick(highs);
    Watermarks::new(high, pick(&[0, high / 2, high]))
}

/// Now and then, waits a little.
pub async fn dawdle() {
    if one_in(4) {
        sleep(millis_up_to(5)).await;
    }
}
