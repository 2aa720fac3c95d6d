use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::builder::Rules;

/// The probes of one tick start together, so that they share a wake-up and warm caches.
const LONGEST_TICK: Duration = Duration::from_millis(20);
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const FEWEST_TICKS: u32 = 50;

/// The beat that probes start on. By timing its own beats, it finds how long the monitor has been unable to run.
pub(crate) struct Pulse {
    pub(crate) epoch: Instant,
    pub(crate) tick: Duration,
    beats: Mutex<Beats>,
}

struct Beats {
    next: Instant,
    lost: Duration,
}

impl Pulse {
    pub(crate) fn new(rules: Rules) -> Self {
        let epoch = Instant::now();
        let tick = (rules.interval.min(rules.timeout) / FEWEST_TICKS).clamp(SHORTEST_TICK, LONGEST_TICK);
        Self { epoch, tick, beats: Mutex::new(Beats { next: epoch, lost: Duration::ZERO }) }
    }

    pub(crate) async fn run(self: Arc<Self>) {
        loop {
            let now = Instant::now();
            let next = first_from(self.epoch, self.tick, now + SHORTEST_TICK);
            let lost = self.lost(now);
            *self.beats.lock() = Beats { next, lost };
            sleep_until(next).await;
        }
    }

    /// All the time lost so far. It includes a delay that is under way, for tasks that resume before the pulse does.
    pub(crate) fn lost(&self, now: Instant) -> Duration {
        let beats = self.beats.lock();
        let overdue = now - beats.next;
        // Timers are never exact, so a beat counts as late only when it runs into the next.
        beats.lost + if overdue > self.tick + SHORTEST_TICK { overdue } else { Duration::ZERO }
    }

    pub(crate) fn overdue(&self, now: Instant) -> Duration {
        now - self.beats.lock().next
    }
}

/// The first of `start`, `start + period` and so on that is not before `earliest`.
pub(crate) fn first_from(start: Instant, period: Duration, earliest: Instant) -> Instant {
    let periods = (earliest - start).as_nanos().div_ceil(period.as_nanos());
    start + Duration::from_nanos((periods * period.as_nanos()) as u64)
}
