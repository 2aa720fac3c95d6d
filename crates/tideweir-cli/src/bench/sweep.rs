//! Finds a server's capacity, and measures it on both sides of that.

use std::time::Duration;

use super::args::LoadArgs;
use super::generator::Load;
use super::results::{Capacity, Measurement};
use super::session::Session;
use super::units::{Count, significant};

/// Short probes triple the rate until the server falls behind. What it then answers is the first estimate.
const FIRST_PROBE: f64 = 20.0;
const PROBE_TIME: Duration = Duration::from_millis(500);
const PROBE_GROWTH: f64 = 3.0;
/// The loads to measure, as shares of the estimate.
const STEPS: [f64; 8] = [0.25, 0.5, 0.75, 0.9, 1.0, 1.2, 1.5, 2.0];
const STEP_TIME: Duration = Duration::from_secs(2);
/// If the estimate was too low, further steps grow by this much until two have overloaded the server.
const STEP_GROWTH: f64 = 1.5;
const LEAST_SLO: Duration = Duration::from_millis(100);

/// What a sweep goes by. A second server can be given the first one's, to be measured at the same rates.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub capacity: f64,
    pub slo: Duration,
}

/// Probes for the capacity. If the server serves nothing or the probing is interrupted, it gives the last probe instead.
pub async fn estimate(
    session: &mut Session<'_>,
    args: &LoadArgs,
    timeout: Duration,
) -> anyhow::Result<Result<Estimate, Measurement>> {
    let (mut rate, mut slo, mut best) = (args.rate.unwrap_or(FIRST_PROBE), args.slo, 0.0_f64);
    loop {
        let (stage, load) = (format!("probing {}/s", Count(rate)), Load::open(rate, PROBE_TIME));
        let probe = session.measure(&stage, load, slo.unwrap_or(timeout)).await?;
        best = best.max(probe.throughput);
        if best > 0.0 && !probe.is_overloaded() {
            session.recover().await?;
        }
        if session.interrupted || best == 0.0 {
            return Ok(Err(probe));
        }
        // The quickest call, since the median already counts time in the queue if the first probe is too much.
        let idle_latency = probe.latency.map_or(0.0, |latency| latency.min.0.as_secs_f64());
        let slo = *slo.get_or_insert(Duration::from_secs_f64(significant(4.0 * idle_latency, 2)).max(LEAST_SLO));
        if probe.is_overloaded() {
            return Ok(Ok(Estimate { capacity: significant(best, 2), slo }));
        }
        rate *= PROBE_GROWTH;
    }
}

/// Measures rising rates, and hands each run to `show` as it ends.
pub async fn steps(
    session: &mut Session<'_>,
    args: &LoadArgs,
    estimate: Estimate,
    show: impl Fn(&Measurement),
) -> anyhow::Result<Vec<Measurement>> {
    let further = (1..).map(|step| STEPS[STEPS.len() - 1] * STEP_GROWTH.powi(step));
    let mut runs: Vec<Measurement> = Vec::new();
    for share in STEPS.into_iter().chain(further) {
        let is_past_capacity = runs.iter().rev().take_while(|run| run.is_overloaded()).count() >= 2;
        if is_past_capacity && runs.len() >= STEPS.len() {
            break;
        }
        session.recover().await?;
        if session.interrupted {
            break;
        }
        let rate = significant(estimate.capacity * share, 3);
        let load = Load::open(rate, args.duration.unwrap_or(STEP_TIME));
        let run = session.measure(&format!("{}/s", Count(rate)), load, estimate.slo).await?;
        show(&run);
        runs.push(run);
    }
    Ok(runs)
}

pub fn capacity(runs: &[Measurement]) -> Capacity {
    Capacity {
        calls_per_second: runs.iter().map(|run| run.goodput).fold(0.0, f64::max),
        is_lower_bound: runs.iter().find(|run| run.is_overloaded()).is_none_or(|run| run.generator.is_bottleneck),
    }
}
