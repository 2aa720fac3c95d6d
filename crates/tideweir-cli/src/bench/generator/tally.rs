use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

/// A server chooses the text of its errors, so there are limits to how many are kept and how much of each.
const MOST_REASONS: usize = 10;
const LONGEST_REASON: usize = 300;
/// In nanoseconds: about 39 hours.
const LONGEST_LATENCY: u64 = 1 << 47;

/// What became of the calls of a run.
pub struct Tally {
    pub sent: u64,
    /// The calls that returned, and those of them that did so in time.
    pub answered: Arrivals,
    pub served: Arrivals,
    /// Calls that got no reply in time, those never sent included.
    pub timed_out: u64,
    pub unsent: u64,
    /// Calls that were in flight when the run was interrupted.
    pub cancelled: u64,
    pub reconnects: u64,
    /// Of the calls that returned or timed out. Leaving those out would hide the worst.
    pub latency: Latencies,
    pub refused: Latencies,
    pub failed: Latencies,
    pub reasons: BTreeMap<String, u64>,
    /// How long after they were due the calls of an open loop started.
    pub lag: Latencies,
    /// How long the load lasted, and for what share of the sending the busiest thread had work.
    pub sending: Duration,
    pub busy: f64,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            sent: 0,
            answered: Arrivals::default(),
            served: Arrivals::default(),
            timed_out: 0,
            unsent: 0,
            cancelled: 0,
            reconnects: 0,
            latency: Latencies::new(),
            refused: Latencies::new(),
            failed: Latencies::new(),
            reasons: BTreeMap::new(),
            lag: Latencies::new(),
            sending: Duration::ZERO,
            busy: 0.0,
        }
    }

    #[inline]
    pub(super) fn answer(&mut self, now: Instant, latency: Duration, is_in_time: bool) {
        self.latency.record(latency);
        self.answered.note(now);
        if is_in_time {
            self.served.note(now);
        }
    }

    pub(super) fn time_out(&mut self, waited: Duration, count: u64) {
        self.timed_out += count;
        if count > 0 {
            self.latency.0.saturating_record_n(nanoseconds(waited), count);
        }
    }

    pub(super) fn fail(&mut self, latency: Duration, mut reason: String) {
        self.failed.record(latency);
        if reason.len() > LONGEST_REASON {
            reason = format!("{}…", &reason[..reason.floor_char_boundary(LONGEST_REASON)]);
        }
        self.blame(reason, 1);
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.sent += other.sent;
        self.answered.merge(other.answered);
        self.served.merge(other.served);
        self.timed_out += other.timed_out;
        self.unsent += other.unsent;
        self.cancelled += other.cancelled;
        self.reconnects += other.reconnects;
        self.latency.0 += other.latency.0;
        self.refused.0 += other.refused.0;
        self.failed.0 += other.failed.0;
        self.lag.0 += other.lag.0;
        other.reasons.into_iter().for_each(|(reason, count)| self.blame(reason, count));
        Self { sending: self.sending.max(other.sending), busy: self.busy.max(other.busy), ..self }
    }

    fn blame(&mut self, reason: String, count: u64) {
        let has_room = self.reasons.len() < MOST_REASONS || self.reasons.contains_key(&reason);
        *self.reasons.entry(if has_room { reason } else { "other reasons".into() }).or_default() += count;
    }
}

/// A count of replies, and of those that came within a window as long as the sending.
///
/// The window gives their rate, which neither a backlog nor a few stragglers can then distort.
#[derive(Default, Clone, Copy)]
pub struct Arrivals {
    pub count: u64,
    pub in_window: u64,
    window: Duration,
    closes: Option<Instant>,
    /// The last reply in the window.
    latest: Option<Instant>,
}

impl Arrivals {
    /// Unless the window `opens` at a given time, it does with the first reply, so that latency costs no rate.
    pub(super) fn within(window: Duration, opens: Option<Instant>) -> Self {
        Self { count: 0, in_window: 0, window, closes: opens.map(|opens| opens + window), latest: None }
    }

    /// How far into the window its last reply came.
    pub fn latest(&self) -> Option<Duration> {
        Some(self.window.saturating_sub(self.closes? - self.latest?))
    }

    #[inline]
    fn note(&mut self, now: Instant) {
        self.count += 1;
        if now <= *self.closes.get_or_insert_with(|| now + self.window) {
            self.in_window += 1;
            self.latest = Some(now);
        }
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.in_window += other.in_window;
        if other.latest() > self.latest() {
            (self.window, self.closes, self.latest) = (other.window, other.closes, other.latest);
        }
    }
}

/// An HDR histogram of durations, exact to three digits.
pub struct Latencies(Histogram<u64>);

impl Latencies {
    fn new() -> Self {
        Self(Histogram::new_with_max(LONGEST_LATENCY, 3).expect("the bounds are valid"))
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.0.mean() as u64)
    }

    pub fn quantile(&self, fraction: f64) -> Duration {
        Duration::from_nanos(self.0.value_at_quantile(fraction))
    }

    #[inline]
    pub(super) fn record(&mut self, duration: Duration) {
        self.0.saturating_record(nanoseconds(duration));
    }
}

#[inline]
fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::generator::Load;
    use crate::bench::results::Measurement;

    #[test]
    fn a_closed_loop_s_rate_does_not_depend_on_where_its_duration_cuts_a_call() {
        let (start, latency) = (Instant::now(), Duration::from_secs(1));
        for duration in [100, 1100, 1900, 2500].map(Duration::from_millis) {
            let (arrivals, calls) = (Arrivals::within(duration, Some(start)), duration.as_secs() as u32 + 1);
            let mut tally = Tally { answered: arrivals, served: arrivals, sending: latency * calls, ..Tally::new() };
            (1..=calls).for_each(|call| tally.answer(start + latency * call, latency, true));
            let load = Load::Closed { depth: 1, duration, calls: u64::MAX };
            let goodput = Measurement::new(load, latency, tally, false).goodput;
            assert!((0.99..1.01).contains(&goodput), "{goodput} calls a second over {duration:?}");
        }
    }
}
