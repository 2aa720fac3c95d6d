//! What was measured. Serialized, it is the output of `--json`.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::generator::{Arrivals, Latencies, Load, Tally};
use super::units::{Count, Time};

/// A server keeps up with a load if it answers this share of it as fast as it comes.
const KEEPING_UP: f64 = 0.85;
/// So many missing replies may be chance, however few calls there were.
const STRAGGLERS: f64 = 3.0;
/// A thread that is busier than this cannot be trusted to keep the server busy.
const SATURATED: f64 = 0.9;
/// A lag below this is harmless in a thread that is not saturated.
const HARMLESS_LAG: Duration = Duration::from_millis(1);
/// A saturated thread that lags by more than this is not keeping up with its sockets.
const SWAMPED_LAG: Duration = Duration::from_millis(10);
/// How many points of a distribution there are for each nine in a percentile.
const POINTS_PER_NINE: u32 = 10;

#[derive(Serialize)]
pub struct Results {
    pub method: String,
    pub oneway: bool,
    pub connections: usize,
    pub threads: usize,
    pub interrupted: bool,
    /// One, or with `--demo` two.
    pub servers: Vec<Series>,
}

impl Results {
    pub fn runs(&self) -> impl Iterator<Item = &Measurement> {
        self.servers.iter().flat_map(|server| &server.runs)
    }
}

/// The runs against one server.
#[derive(Serialize)]
pub struct Series {
    pub name: String,
    /// What a sweep found.
    pub capacity: Option<Capacity>,
    pub runs: Vec<Measurement>,
}

#[derive(Serialize, Clone, Copy)]
pub struct Capacity {
    /// The best goodput.
    pub calls_per_second: f64,
    /// The sweep ended, or the generator gave out, before the server did.
    pub is_lower_bound: bool,
}

#[derive(Serialize)]
pub struct Measurement {
    /// Of an open loop.
    pub rate: Option<f64>,
    /// Of a closed loop.
    pub depth: Option<usize>,
    pub seconds: f64,
    #[serde(rename = "slo_us")]
    pub slo: Micros,
    pub sent: u64,
    pub served: u64,
    pub refused: u64,
    pub failed: u64,
    pub late: u64,
    pub cancelled: u64,
    /// Of those late, and of those timed out.
    pub timed_out: u64,
    pub unsent: u64,
    pub reconnects: u64,
    /// Calls a second: due, returned, and returned in time.
    pub offered: f64,
    pub throughput: f64,
    pub goodput: f64,
    #[serde(rename = "latency_us")]
    pub latency: Option<Percentiles>,
    #[serde(rename = "refused_latency_us")]
    pub refused_latency: Option<Percentiles>,
    #[serde(rename = "failed_latency_us")]
    pub failed_latency: Option<Percentiles>,
    /// Percentiles and their latencies, as far out as there are calls for.
    #[serde(rename = "distribution_us")]
    pub distribution: Vec<(f64, Micros)>,
    pub failures: Vec<Failure>,
    pub generator: Strain,
}

impl Measurement {
    pub fn new(load: Load, slo: Duration, tally: Tally, interrupted: bool) -> Self {
        let (rate, depth, sending) = match load {
            Load::Open { rate, .. } if !interrupted => (Some(rate), None, load.duration()),
            Load::Open { rate, .. } => (Some(rate), None, tally.sending.min(load.duration())),
            Load::Closed { depth, duration, .. } => (None, Some(depth), tally.sending.min(duration)),
        };
        let per_second = |arrivals: Arrivals| match (load, tally.answered.latest()) {
            (Load::Open { .. }, _) => arrivals.in_window as f64 / sending.as_secs_f64(),
            // Slow calls end in waves. The wait for one that the end cut off is no time without service.
            (Load::Closed { .. }, Some(latest)) => {
                let span = latest.max(sending.saturating_sub(tally.latency.quantile(0.5).min(latest)));
                arrivals.in_window as f64 / span.as_secs_f64()
            }
            (Load::Closed { .. }, None) => arrivals.count as f64 / tally.sending.as_secs_f64(),
        };
        let mut failures: Vec<_> =
            tally.reasons.iter().map(|(reason, &count)| Failure { reason: reason.clone(), count }).collect();
        failures.sort_by_key(|failure| Reverse(failure.count));
        Self {
            rate,
            depth,
            seconds: sending.as_secs_f64(),
            slo: Micros(slo),
            sent: tally.sent,
            served: tally.served.count,
            refused: tally.refused.count(),
            failed: tally.failed.count(),
            late: tally.answered.count - tally.served.count + tally.timed_out,
            cancelled: tally.cancelled,
            timed_out: tally.timed_out,
            unsent: tally.unsent,
            reconnects: tally.reconnects,
            offered: rate.unwrap_or(tally.sent as f64 / sending.as_secs_f64()),
            throughput: per_second(tally.answered),
            goodput: per_second(tally.served),
            latency: Percentiles::of(&tally.latency),
            refused_latency: Percentiles::of(&tally.refused),
            failed_latency: Percentiles::of(&tally.failed),
            distribution: distribution(&tally.latency),
            failures,
            generator: Strain::of(&tally),
        }
    }

    /// Whether the load was more than the server, or the generator, could take.
    pub fn is_overloaded(&self) -> bool {
        self.throughput < self.offered * KEEPING_UP && (self.offered - self.throughput) * self.seconds > STRAGGLERS
    }

    /// The share of the calls that were due, from 0 to 1.
    pub fn share(&self, count: u64) -> f64 {
        count as f64 / (self.sent + self.unsent).max(1) as f64
    }

    /// Why the figures may be the generator's rather than the server's.
    pub fn warning(&self) -> Option<String> {
        let Strain { busy, lag_p99, is_bottleneck } = self.generator;
        let evidence = match lag_p99 {
            Some(Micros(lag)) => {
                format!("at {} calls/s it started 1% of them {} or more behind time", Count(self.offered), Time(lag))
            }
            None => format!("it was busy, or waiting for a core, {:.0}% of the time", busy * 100.0),
        };
        is_bottleneck.then(|| {
            format!("bench was itself a bottleneck: {evidence}. The server may be faster; give bench free cores and more --threads")
        })
    }
}

#[derive(Serialize)]
pub struct Failure {
    pub reason: String,
    pub count: u64,
}

#[derive(Serialize, Clone, Copy)]
pub struct Percentiles {
    pub min: Micros,
    pub mean: Micros,
    pub p50: Micros,
    pub p90: Micros,
    pub p99: Micros,
    pub p999: Micros,
    pub p9999: Micros,
    pub max: Micros,
}

impl Percentiles {
    fn of(latencies: &Latencies) -> Option<Self> {
        let [min, p50, p90, p99, p999, p9999, max] =
            [0.0, 0.5, 0.9, 0.99, 0.999, 0.9999, 1.0].map(|fraction| Micros(latencies.quantile(fraction)));
        (!latencies.is_empty()).then(|| Self { min, mean: Micros(latencies.mean()), p50, p90, p99, p999, p9999, max })
    }
}

/// How hard the generator had to work.
#[derive(Serialize, Clone, Copy)]
pub struct Strain {
    pub busy: f64,
    #[serde(rename = "lag_p99_us")]
    pub lag_p99: Option<Micros>,
    pub is_bottleneck: bool,
}

impl Strain {
    fn of(tally: &Tally) -> Self {
        let lag = (!tally.lag.is_empty()).then(|| tally.lag.quantile(0.99));
        let latency = tally.latency.quantile(0.99).max(tally.failed.quantile(0.99));
        Self::judge(tally.busy, lag, latency)
    }

    /// An open loop may be busy and still on time, so what counts is whether its lag shows in the latency. But replies
    /// that it is too slow to read pile up without limit, and beside their latency any lag is small.
    fn judge(busy: f64, lag: Option<Duration>, latency: Duration) -> Self {
        let is_saturated = busy > SATURATED;
        let shows = |lag| lag * 4 > latency && (is_saturated || lag > HARMLESS_LAG);
        let is_bottleneck = lag.map_or(is_saturated, |lag| shows(lag) || (is_saturated && lag > SWAMPED_LAG));
        Self { busy, lag_p99: lag.map(Micros), is_bottleneck }
    }
}

/// A duration that is serialized as microseconds.
#[derive(Clone, Copy)]
pub struct Micros(pub Duration);

impl Serialize for Micros {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0.as_nanos() as f64 / 1e3)
    }
}

fn distribution(latencies: &Latencies) -> Vec<(f64, Micros)> {
    let tails = (0..).map(|step| 0.1_f64.powf(f64::from(step) / f64::from(POINTS_PER_NINE)));
    let tails = tails.take_while(|tail| tail * latencies.count() as f64 >= 0.999);
    tails.map(|tail| ((1.0 - tail) * 100.0, Micros(latencies.quantile(1.0 - tail)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_loop_is_blamed_only_for_lag_that_matters() {
        for (busy, lag_micros, latency_millis, is_blamed) in [
            (0.99, 50_000, 3000, true),
            (0.99, 500, 1, true),
            (0.2, 5000, 6, true),
            (0.99, 1500, 23, false),
            (0.2, 5000, 3000, false),
            (0.2, 500, 1, false),
        ] {
            let (lag, latency) = (Duration::from_micros(lag_micros), Duration::from_millis(latency_millis));
            assert_eq!(Strain::judge(busy, Some(lag), latency).is_bottleneck, is_blamed, "{busy} {lag:?} {latency:?}");
        }
    }
}
