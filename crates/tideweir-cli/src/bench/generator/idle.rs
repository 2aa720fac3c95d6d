use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::task::yield_now;
use tokio::time::timeout_at;

/// A timer wakes its task up to this much late, so the last of a wait is spent polling.
const TIMER_ERROR: Duration = Duration::from_millis(2);
/// How long to keep polling for a reply. Waking from sleep adds little to one that takes longer.
const PATIENCE: Duration = Duration::from_millis(2);
/// How long to poll before offering the core to other threads between polls.
const YIELD_AFTER: Duration = Duration::from_micros(50);
/// A turn that takes this many times the quickest has done some work, or has waited for a core.
const IDLE_TURN: u32 = 5;

/// How a thread waits, and for how long it has had nothing to do.
///
/// It polls the sockets instead of sleeping, since the time to wake up would be charged to the server. So its CPU time
/// says nothing about how busy it is.
pub struct Idler {
    pub idle: Duration,
    now: Instant,
    quiet_since: Instant,
    quickest_turn: Duration,
}

impl Idler {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { idle: Duration::ZERO, now, quiet_since: now, quickest_turn: Duration::MAX }
    }

    /// Lets the other tasks run, and returns the time. It returns by `due`, or soon after `events` has changed, which
    /// must ring `alarm`.
    pub async fn wait(&mut self, due: Instant, events: impl Fn() -> u64, alarm: &Alarm) -> Instant {
        let (began, before) = (self.now, events());
        if began > self.quiet_since + PATIENCE && began + TIMER_ERROR < due {
            let cpu_before = cpu_time();
            let _ = timeout_at((due - TIMER_ERROR).into(), alarm.rung()).await;
            self.now = Instant::now();
            self.idle += (self.now - began).saturating_sub(cpu_time() - cpu_before);
        } else {
            if began > self.quiet_since + YIELD_AFTER {
                // The server may be waiting for this very core.
                std::thread::yield_now();
            }
            yield_now().await;
            self.now = Instant::now();
            let turn = self.now - began;
            self.quickest_turn = self.quickest_turn.min(turn);
            if events() == before && turn <= self.quickest_turn * IDLE_TURN {
                self.idle += turn;
            }
        }
        if events() != before {
            self.quiet_since = self.now;
        }
        self.now
    }
}

/// Wakes a task of the same thread. It is rung for every call, so it costs nothing while that task is awake.
#[derive(Default)]
pub struct Alarm(Cell<Option<Waker>>);

impl Alarm {
    #[inline]
    pub fn ring(&self) {
        if let Some(sleeper) = self.0.take() {
            sleeper.wake();
        }
    }

    #[inline]
    pub fn set(&self, waker: &Waker) {
        self.0.set(self.0.take().filter(|known| known.will_wake(waker)).or_else(|| Some(waker.clone())));
    }

    /// Returns at the next wake-up.
    pub async fn rung(&self) {
        let mut has_slept = false;
        poll_fn(|cx| {
            self.0.set((!has_slept).then(|| cx.waker().clone()));
            if std::mem::replace(&mut has_slept, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
