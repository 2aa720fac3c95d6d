use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

/// Each call's number, whether it succeeded, and its latency.
pub struct Outcomes {
    rate: u32,
    calls: Vec<(u32, bool, Duration)>,
}

/// Starts `rate` calls a second whatever becomes of them, and times each from when it was due.
pub async fn offer<F>(rate: u32, duration: Duration, mut start: impl FnMut(u32) -> F) -> Outcomes
where
    F: Future<Output = bool> + Send + 'static,
{
    let (started, mut running) = (Instant::now(), JoinSet::new());
    for number in 0..rate * duration.as_secs() as u32 {
        let due = started + Duration::from_secs(number.into()) / rate;
        if Instant::now() < due {
            sleep_until(due).await;
        }
        let call = start(number);
        running.spawn(async move { (number, call.await, due.elapsed()) });
    }
    Outcomes { rate, calls: running.join_all().await }
}

impl Outcomes {
    /// The failures among all calls, and the latency of those that are `timed`.
    pub fn report(&self, timed: impl Fn(u32) -> bool) -> Value {
        let failed = self.calls.iter().filter(|(_, succeeded, _)| !succeeded).count();
        let mut latencies: Vec<_> = self.calls.iter().filter(|call| timed(call.0)).map(|call| call.2).collect();
        latencies.sort_unstable();
        let [p50, p99, p999] = [500, 990, 999].map(|rank| latencies[latencies.len() * rank / 1000].as_secs_f64() * 1e3);
        json!({ "rate": self.rate, "failed": failed, "p50_ms": p50, "p99_ms": p99, "p999_ms": p999 })
    }
}
