use std::time::Duration;

use tokio::time::Instant;

/// A peer that moves this many bytes a second is never closed for being slow.
const LEAST_RATE: f64 = 4096.0;

/// The progress of a peer that we are waiting for. It exists only during that wait, so our own pauses do not count.
pub(crate) struct Pace {
    position: u64,
    looked_at: Instant,
    /// How long the peer has moved nothing.
    silence: Duration,
    /// How far the peer is behind one that moves at the least rate. Unlike a mean over a window, this is fair to a
    /// peer whose kernel acknowledges in large, rare steps.
    lag: Duration,
}

impl Pace {
    /// `position` counts the bytes that the peer has moved so far.
    pub(crate) fn new(position: u64, now: Instant) -> Self {
        Self { position, looked_at: now, silence: Duration::ZERO, lag: Duration::ZERO }
    }

    /// Takes the peer's position if a look is due, and returns when the next one is.
    pub(crate) fn look(&mut self, now: Instant, timeout: Duration, position: impl FnOnce() -> u64) -> Instant {
        let interval = (timeout / 8).clamp(Duration::from_millis(1), Duration::from_secs(1));
        let next = |pace: &Self| pace.looked_at + interval.min(timeout.saturating_sub(pace.silence));
        if next(self) <= now {
            // If this process was stopped for a while, that is no fault of the peer's.
            let (waited, moved) = ((now - self.looked_at).min(2 * interval), position().saturating_sub(self.position));
            self.silence = if moved > 0 { Duration::ZERO } else { self.silence + waited };
            let earned = Duration::from_secs_f64(moved as f64 / LEAST_RATE);
            self.lag = (self.lag + waited).saturating_sub(earned).min(timeout);
            (self.position, self.looked_at) = (self.position + moved, now);
        }
        next(self)
    }

    /// Whether the peer has moved nothing for `timeout`.
    pub(crate) fn is_stalled(&self, timeout: Duration) -> bool {
        self.silence >= timeout
    }

    /// Whether the peer has averaged less than the least rate for at least `timeout`.
    pub(crate) fn is_too_slow(&self, timeout: Duration) -> bool {
        self.lag >= timeout
    }
}
