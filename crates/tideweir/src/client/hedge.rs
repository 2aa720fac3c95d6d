use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::budget::Budget;
use super::method::{Method, PerMethod};
use super::{Error, ErrorKind};

const EXTRA_CALLS: f64 = 0.05;
/// How many latencies are kept, and how often their percentile is worked out again.
const SAMPLES: usize = 1024;
const REFRESH: u64 = 64;
/// How often the very first calls look whether there is a percentile yet.
const UNTIL_KNOWN: Duration = Duration::from_millis(100);
const SHORTEST_DELAY: Duration = Duration::from_millis(1);
/// One call in twenty passes the 95th percentile, which would spend the whole budget, mostly on calls that are about
/// to finish. This much is kept for those that take twice as long.
const RESERVE: f64 = 16.0;

/// Sends a second copy of a call that is slower than most.
pub(super) struct Hedger(Mutex<History>);

struct History {
    methods: PerMethod<Latencies>,
    calls: u64,
    budget: Budget,
}

#[derive(Default)]
struct Latencies {
    latencies: Vec<Duration>,
    calls: u64,
    delay: Option<Duration>,
}

impl Hedger {
    pub(super) fn new() -> Self {
        let budget = Budget::new(EXTRA_CALLS, 0.0);
        Self(Mutex::new(History { methods: PerMethod::default(), calls: 0, budget }))
    }

    pub(super) fn sent(&self) -> u64 {
        self.0.lock().budget.spent
    }

    /// Runs `attempt` once or twice. The first success wins and the other is dropped.
    pub(super) async fn race<T, F>(&self, method: Method, started: Instant, attempt: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let first = pin!(attempt());
        let outcome = match select(first, pin!(self.due(method, started))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(((), first)) => match select(first, pin!(attempt())).await.factor_first() {
                (Ok(reply), _) => Ok(reply),
                (Err(error), other) => other.await.map_err(|last| last.sent(error.may_have_run())),
            },
        };
        if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::TimedOut) {
            let mut history = self.0.lock();
            history.calls += 1;
            history.methods.entry(method).record(started.elapsed());
        }
        outcome
    }

    /// Waits until a hedge is both worth sending and paid for.
    async fn due(&self, method: Method, started: Instant) {
        let mut delay = loop {
            if let Some(delay) = self.0.lock().methods.entry(method).delay {
                break delay;
            }
            sleep(UNTIL_KNOWN).await;
        };
        let mut reserve = RESERVE;
        loop {
            sleep_until(started + delay).await;
            let history = &mut *self.0.lock();
            if history.budget.spend(history.calls, reserve) {
                return;
            }
            (delay, reserve) = (started.elapsed() * 2, 0.0);
        }
    }
}

impl Latencies {
    fn record(&mut self, latency: Duration) {
        match self.latencies.get_mut(self.calls as usize % SAMPLES) {
            Some(oldest) => *oldest = latency,
            None => self.latencies.push(latency),
        }
        self.calls += 1;
        if self.calls.is_multiple_of(REFRESH) {
            let mut sorted = self.latencies.clone();
            let (_, percentile, _) = sorted.select_nth_unstable(self.latencies.len() * 95 / 100);
            self.delay = Some(SHORTEST_DELAY.max(*percentile));
        }
    }
}
