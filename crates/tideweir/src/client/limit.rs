use std::time::Duration;

use tokio::time::Instant;

/// Stands for "no timeout", and can be added to any instant.
pub(super) const FOREVER: Duration = Duration::from_secs(30 * 365 * 86_400);

/// How long a call may take.
///
/// A timeout stays relative until somebody has read the clock. Usually that is the connection, once for a batch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Limit {
    For(Duration),
    Until(Instant),
}

impl Limit {
    /// Starts the clock at `now`, unless it is running, and returns the deadline.
    #[inline]
    pub(super) fn start(&mut self, now: Instant) -> Instant {
        let deadline = match *self {
            Self::For(timeout) => now + timeout.min(FOREVER),
            Self::Until(deadline) => deadline,
        };
        *self = Self::Until(deadline);
        deadline
    }

    /// The time left, if it has an end.
    #[inline]
    pub(super) fn remaining(self) -> Option<Duration> {
        let remaining = match self {
            Self::For(timeout) => timeout,
            Self::Until(deadline) => deadline.saturating_duration_since(Instant::now()),
        };
        (remaining < FOREVER / 2).then_some(remaining)
    }
}
