use std::fmt;
use std::time::Duration;

const STEPS_PER_DOUBLING: usize = 4;
/// Enough for four minutes; the last bucket takes all that is longer.
const BUCKETS: usize = 27 * STEPS_PER_DOUBLING;

/// Counts of durations, in buckets that are at most a quarter as wide as their value.
#[derive(Clone, Default)]
pub struct Histogram {
    /// Empty until first used, since most methods of a large service are never called.
    buckets: Vec<u64>,
    sum_micros: u64,
}

impl Histogram {
    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// Their total.
    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.sum_micros)
    }

    /// A bound that this fraction of them is below; zero if there are none.
    pub fn quantile(&self, fraction: f64) -> Duration {
        let mut wanted = (self.count() as f64 * fraction).ceil().max(1.0) as u64;
        let mut buckets = self.buckets();
        let found = buckets.find(|(_, count)| {
            wanted = wanted.saturating_sub(*count);
            wanted == 0
        });
        found.map_or(Duration::ZERO, |(bound, _)| bound)
    }

    /// Each bucket's upper bound and count, in rising order. Every power of two in microseconds is a bound.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        (0..BUCKETS).map(|index| {
            let (doublings, step) = (index / STEPS_PER_DOUBLING, index % STEPS_PER_DOUBLING);
            let micros = if doublings == 0 { step + 1 } else { (STEPS_PER_DOUBLING + step + 1) << (doublings - 1) };
            (Duration::from_micros(micros as u64), self.buckets.get(index).copied().unwrap_or(0))
        })
    }

    /// What was recorded after `earlier`, a past snapshot of the same histogram.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut recent = self.clone();
        recent.buckets.iter_mut().zip(&earlier.buckets).for_each(|(count, old)| *count = count.saturating_sub(*old));
        recent.sum_micros = recent.sum_micros.wrapping_sub(earlier.sum_micros);
        recent
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), 0);
        self.buckets.iter_mut().zip(&other.buckets).for_each(|(count, more)| *count += more);
        self.sum_micros = self.sum_micros.wrapping_add(other.sum_micros);
    }

    /// Adds `count` durations of this length.
    pub fn record(&mut self, duration: Duration, count: u64) {
        let micros = duration.as_micros() as u64;
        let shift = (micros | STEPS_PER_DOUBLING as u64).ilog2() - STEPS_PER_DOUBLING.ilog2();
        let index = shift as usize * STEPS_PER_DOUBLING + (micros >> shift) as usize;
        if self.buckets.is_empty() {
            self.buckets = vec![0; BUCKETS];
        }
        self.buckets[index.min(BUCKETS - 1)] += count;
        self.sum_micros = self.sum_micros.wrapping_add(micros.wrapping_mul(count));
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut summary = f.debug_struct("Histogram");
        summary.field("count", &self.count()).field("p50", &self.quantile(0.5)).field("p99", &self.quantile(0.99));
        summary.finish()
    }
}
