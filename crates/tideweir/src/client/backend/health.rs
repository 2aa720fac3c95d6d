use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use crate::client::connection::Report;

/// Differences in latency well below this are noise, and should not steer calls.
const NOISE: Duration = Duration::from_millis(1);
/// Failures can make a backend look this slow.
const WORST_PENALTY: Duration = Duration::from_secs(1);
/// The average covers about this many replies, or this much time if that holds fewer.
const SAMPLES: f64 = 16.0;
const MEMORY: Duration = Duration::from_secs(1);

/// What the balancer reads of a backend without taking its lock.
#[derive(Default)]
pub(in crate::client) struct Health {
    pub(super) in_flight: AtomicUsize,
    pub(super) sessions: AtomicUsize,
    /// In nanoseconds, and 0 until it is known.
    latency: AtomicU64,
    /// Failures since the last success.
    streak: AtomicU32,
    /// It has no connection, and the last dial failed.
    pub(super) unreachable: AtomicBool,
}

impl Health {
    /// The recent mean latency, made worse by failures.
    pub(super) fn latency(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.latency.load(Relaxed))).filter(|latency| !latency.is_zero())
    }

    /// What each call in flight is expected to cost, in seconds.
    #[inline]
    pub(in crate::client) fn weight(&self) -> Option<f64> {
        self.latency().map(|latency| (latency + NOISE).as_secs_f64())
    }

    #[inline]
    pub(in crate::client) fn streak(&self) -> u32 {
        self.streak.load(Relaxed)
    }

    /// Forgets how it performed, and counts it as having failed `streak` times.
    pub(in crate::client) fn restart(&self, streak: u32) {
        self.latency.store(0, Relaxed);
        self.streak.store(streak, Relaxed);
    }

    /// Takes in a report that comes `age` after the previous one.
    pub(super) fn observe(&self, report: &Report, age: Duration) {
        let mut latency = self.latency();
        if report.replies > 0 {
            let sample = report.latency / report.replies;
            let share = (f64::from(report.replies) / SAMPLES).max(age.div_duration_f64(MEMORY)).min(1.0);
            let mean = latency.unwrap_or(sample).as_nanos() as f64 * (1.0 - share) + sample.as_nanos() as f64 * share;
            latency = Some(Duration::from_nanos((mean as u64).max(1)));
        }
        // A failure is often quick. Counting its latency would draw calls to the backend that is failing.
        let failures = report.refusals + report.timeouts + u32::from(report.lost);
        if failures > 0 {
            let known = latency.unwrap_or(WORST_PENALTY);
            latency = Some(((known + NOISE) * 2).min(WORST_PENALTY).max(known));
        }
        self.latency.store(latency.map_or(0, |latency| latency.as_nanos() as u64), Relaxed);
        self.streak.store(if report.successes > 0 { 0 } else { self.streak().saturating_add(failures) }, Relaxed);
    }
}
