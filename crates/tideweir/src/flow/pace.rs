use std::time::Duration;

use tokio::time::Instant;

/// A peer that moves this many bytes a second is never closed for being slow.
const LEAST_RATE: f64 = 4096.0;
/// What such a peer reads within the default timeout, and the most that its kernel is taken to hold for it.
const READ_PER_TIMEOUT: f64 = 30.0 * LEAST_RATE;
const MOST_UNREAD: f64 = (4 << 20) as f64;

/// The progress of a peer that we are waiting for. It exists only during that wait, so our own pauses do not count.
pub(crate) struct Pace {
    position: u64,
    looked_at: Instant,
    /// How long the peer has moved nothing.
    silence: Duration,
    /// How far the peer is behind one that moves at the least rate. Unlike a mean over a window, this is fair to a
    /// peer whose kernel acknowledges in large, rare steps.
    lag: Duration,
    /// What a peer that reads at the least rate would have left of the bytes that its kernel has acknowledged.
    unread: f64,
}

impl Pace {
    /// `position` counts the bytes that the peer has moved so far.
    pub(crate) fn new(position: u64, now: Instant) -> Self {
        Self { position, looked_at: now, silence: Duration::ZERO, lag: Duration::ZERO, unread: 0.0 }
    }

    /// For a peer that reads, and has acknowledged `bytes` before this wait.
    pub(crate) fn after(self, bytes: u64) -> Self {
        Self { unread: MOST_UNREAD.min(bytes as f64), ..self }
    }

    /// Takes the peer's position if a look is due, and returns when the next one is.
    pub(crate) fn look(&mut self, now: Instant, timeout: Duration, position: impl FnOnce() -> u64) -> Instant {
        let interval = (timeout / 8).clamp(Duration::from_millis(1), Duration::from_secs(1));
        let next = |pace: &Self| {
            let until_stalled = timeout.checked_sub(pace.silence).filter(|left| !left.is_zero());
            pace.looked_at + until_stalled.map_or(interval, |left| left.min(interval))
        };
        if next(self) <= now {
            // If this process was stopped for a while, that is no fault of the peer's.
            let (waited, moved) = ((now - self.looked_at).min(2 * interval), position().saturating_sub(self.position));
            self.silence = if moved > 0 { Duration::ZERO } else { self.silence + waited };
            let earned = Duration::from_secs_f64(moved as f64 / LEAST_RATE);
            self.lag = (self.lag + waited).saturating_sub(earned).min(timeout);
            let read = READ_PER_TIMEOUT * waited.div_duration_f64(timeout.max(interval));
            self.unread = (self.unread + moved as f64 - read).clamp(0.0, MOST_UNREAD);
            (self.position, self.looked_at) = (self.position + moved, now);
        }
        next(self)
    }

    /// Whether the peer has moved nothing for `timeout`.
    pub(crate) fn is_stalled(&self, timeout: Duration) -> bool {
        self.silence >= timeout
    }

    /// Whether the peer may be working through its receive buffer, which shows nothing until much of that is free.
    pub(crate) fn may_be_reading(&self) -> bool {
        self.unread > 0.0
    }

    /// Whether the peer has averaged less than the least rate for at least `timeout`.
    pub(crate) fn is_too_slow(&self, timeout: Duration) -> bool {
        self.lag >= timeout
    }
}
