use std::time::Duration;

use tokio::time::Instant;

use crate::client::connection::Report;

/// How long a call may expect to wait behind others on its connection, beyond the time on the wire.
const TOLERATED: Duration = Duration::from_millis(1);
/// Calls that arrive this close together may always share a write. Otherwise a client that is slow because it
/// writes once for each call would blame the backend, and stay slow.
const COALESCED: f64 = 100e-6;
/// Deeper batches save little, and leave each side idle while the other works.
const DEEPEST: f64 = 128.0;
/// Seconds over which samples fade, and the weight of replies that is kept however old they are.
const MEMORY: f64 = 0.1;
const LEAST_WEIGHT: f64 = 32.0;

/// Learns how many calls can share a connection to a backend without waiting long for each other.
///
/// A server that runs one call at a time, or replies in order, makes a call wait for all those before it. The pace
/// is the time that a busy connection takes for each reply; the depth is how many fit in the tolerated wait.
#[derive(Default)]
pub(super) struct Pace {
    replies: f64,
    busy: f64,
    updated: Option<Instant>,
    /// The quickest dial, which stands for the time on the wire.
    round_trip: Option<Duration>,
    /// The lowest latency seen.
    pub(super) quickest: Option<Duration>,
    depth: usize,
    /// The backend replies in any order, so a slow call holds up no other.
    pub(super) reorders: bool,
}

impl Pace {
    #[inline]
    pub(super) fn depth(&self) -> usize {
        self.depth.max(1)
    }

    pub(super) fn is_known(&self) -> bool {
        self.updated.is_some()
    }

    /// How long a connection may go without a reply before it is taken to be stuck behind a slow call.
    pub(super) fn tolerance(&self) -> Duration {
        TOLERATED + self.round_trip.unwrap_or_default() * 2
    }

    pub(super) fn connected(&mut self, took: Duration) {
        self.round_trip = Some(took.min(self.round_trip.unwrap_or(took)));
    }

    pub(super) fn observe(&mut self, report: &Report, now: Instant) {
        let replies = f64::from(report.replies + report.refusals);
        if replies == 0.0 {
            return;
        }
        let age = now - self.updated.replace(now).unwrap_or(now);
        let kept = (-age.as_secs_f64() / MEMORY).exp().max(LEAST_WEIGHT / self.replies).min(1.0);
        self.replies = self.replies * kept + replies;
        self.busy = self.busy * kept + report.busy.as_secs_f64();
        self.reorders |= report.reordered;
        self.quickest = self.quickest.into_iter().chain(report.latency.checked_div(report.replies)).min();

        let fitting = self.tolerance().as_secs_f64() * self.replies / self.busy;
        let coinciding = self.replies / MEMORY * COALESCED;
        self.depth = fitting.max(coinciding).min(DEEPEST) as usize;
    }
}
