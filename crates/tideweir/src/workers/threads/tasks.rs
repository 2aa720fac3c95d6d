//! A pool's workers as tasks, which follow a paused clock and run in a repeatable order.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Workers;

impl Workers {
    /// Each job keeps its worker for up to `lag`, as a handler that blocks would.
    pub(super) async fn work_as_task(self: Arc<Self>, lag: Duration) {
        while !self.state.lock().closed {
            let started = Instant::now();
            let next = self.next_job(&mut self.state.lock(), started);
            let Some((job, overdue)) = next else {
                self.state.lock().idle += 1;
                self.work_announced.notified().await;
                self.state.lock().rouse();
                continue;
            };
            self.notify();
            if overdue {
                job.refuse();
            } else {
                if fastrand::bool() {
                    sleep(lag.mul_f64(fastrand::f64())).await;
                }
                job.run();
                self.state.lock().time_job(started.elapsed());
            }
        }
    }
}
