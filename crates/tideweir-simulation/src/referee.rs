//! The judge of one run: it keeps the first broken promise, and notices when nothing moves.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Nothing in a run without faults or slow peers takes longer, so a longer silence is a jam or a lost wake-up.
pub const LONGEST_SILENCE: Duration = Duration::from_millis(150);
/// A peer that has stopped may keep others waiting until the default stall timeout closes it.
pub const STALL_SILENCE: Duration = Duration::from_secs(33);
/// On the paused clock, what has not happened in this time never will.
pub const NEVER: Duration = Duration::from_secs(20_000);
/// Long enough for every stall and timeout to pass.
pub const REST: Duration = Duration::from_secs(1000);

/// Judges one run.
pub struct Referee {
    began: Instant,
    longest_silence: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    awaited: usize,
    stirred: Duration,
    outcome: Outcome,
}

/// How a run went.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// A digest of what happened when.
    pub digest: u64,
    /// The first promise that was broken.
    pub violation: Option<String>,
    /// How often each [noted](Referee::note) event happened.
    pub events: BTreeMap<&'static str, u64>,
}

impl Referee {
    /// While a call is awaited, something must move at least this often.
    pub fn new(longest_silence: Duration) -> Arc<Self> {
        Arc::new(Self { began: Instant::now(), longest_silence, state: Mutex::default() })
    }

    /// Counts a call as awaited, until the result is dropped.
    pub fn await_call(&self) -> Awaited<'_> {
        self.stir();
        self.state.lock().awaited += 1;
        Awaited(self)
    }

    /// Notes that something has moved.
    pub fn stir(&self) {
        let (mut state, now) = (self.state.lock(), self.began.elapsed());
        let silence = now - mem::replace(&mut state.stirred, now);
        state.outcome.digest = state.outcome.digest.wrapping_mul(31).wrapping_add(now.as_millis() as u64);
        let is_stuck = state.awaited > 0 && silence > self.longest_silence;
        drop(state);
        self.check(!is_stuck, || format!("calls were waiting, and nothing moved for {silence:?}"));
    }

    /// Counts an event for the summary, which shows what the seeds have reached.
    pub fn note(&self, event: &'static str, times: u64) {
        if times > 0 {
            *self.state.lock().outcome.events.entry(event).or_default() += times;
        }
    }

    /// Keeps the first violation. A panic would not do, since the engine catches those.
    pub fn check(&self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds && self.state.lock().outcome.violation.is_none() {
            let violation = format!("{} (at {:?})", violation(), self.began.elapsed());
            self.state.lock().outcome.violation = Some(violation);
        }
    }

    /// The outcome so far. A violation is followed by `setting`, which says what the run was like.
    pub fn outcome(&self, setting: &impl std::fmt::Debug) -> Outcome {
        let outcome = self.state.lock().outcome.clone();
        Outcome { violation: outcome.violation.map(|what| format!("{what}; {setting:?}")), ..outcome }
    }
}

/// A call that somebody waits for.
pub struct Awaited<'a>(&'a Referee);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.stir();
        self.0.state.lock().awaited -= 1;
    }
}
