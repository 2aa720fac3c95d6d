use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// A client that takes less than this in a period has stalled.
const BRISK: usize = 32 << 10;
const PERIOD: Duration = Duration::from_secs(1);

/// How quickly a client takes the replies that wait for it.
pub struct Pace {
    pub taken: usize,
    period: Pin<Box<Sleep>>,
}

impl Pace {
    pub fn new() -> Self {
        Self { taken: 0, period: Box::pin(sleep(PERIOD)) }
    }

    /// Says at the end of each period whether the client had stalled in it.
    pub fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        ready!(self.period.as_mut().poll(cx));
        self.period.as_mut().reset(Instant::now() + PERIOD);
        Poll::Ready(mem::take(&mut self.taken) < BRISK)
    }
}
