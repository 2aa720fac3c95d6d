use std::time::Duration;

use tokio::time::Instant;

use crate::client::connection::Report;
use crate::client::method::{Method, Methods, PerMethod};

/// How long a call may expect to wait behind others on its connection, beyond the time on the wire.
const TOLERATED: Duration = Duration::from_millis(1);
/// Calls that arrive this close together may always share a write. Otherwise a client that is slow because it
/// writes once for each call would blame the backend, and stay slow.
const COALESCED: f64 = 100e-6;
/// How many times the tolerated wait a batch can lose on a busy machine, through no fault of its calls.
const HICCUP: u32 = 6;
/// Deeper batches save little, and leave each side idle while the other works.
const DEEPEST: f64 = 128.0;
/// Seconds over which samples fade, and the weight of replies that is kept however old they are.
const MEMORY: f64 = 0.1;
const LEAST_WEIGHT: f64 = 32.0;
/// How long a method's first reply is awaited before the method is taken to be slow.
const FIRST_REPLY: Duration = Duration::from_millis(5);

/// Learns how many calls can share a connection to a backend without waiting long for each other.
///
/// A server that runs one call at a time, or replies in order, makes a call wait for all those before it. A method's
/// pace is the time that a busy connection takes for each reply; its depth is how many fit in the tolerated wait.
#[derive(Default)]
pub(super) struct Pace {
    methods: PerMethod<Samples>,
    /// The methods that other calls may be sent behind.
    pub(super) quick: Methods,
    /// The quickest dial, which stands for the time on the wire.
    round_trip: Option<Duration>,
    /// The lowest latency seen.
    pub(super) quickest: Option<Duration>,
    /// The backend replies in any order, so a slow call holds up no other.
    pub(super) reorders: bool,
}

#[derive(Default)]
struct Samples {
    replies: f64,
    busy: f64,
    updated: Option<Instant>,
    depth: usize,
    first_reply_due: Option<Instant>,
}

impl Pace {
    #[inline]
    pub(super) fn depth(&self, method: Method) -> usize {
        self.methods.get(method).map_or(1, |samples| samples.depth.max(1))
    }

    /// Until when a method that has had no reply yet may still prove quick, and so need no more connections.
    pub(super) fn in_doubt_until(&mut self, method: Method, now: Instant) -> Option<Instant> {
        let samples = self.methods.entry(method);
        let due = *samples.first_reply_due.get_or_insert(now + FIRST_REPLY);
        (samples.updated.is_none() && now < due).then_some(due)
    }

    /// How long a connection may go without a reply before it is taken to be stuck behind a slow call.
    pub(super) fn tolerance(&self) -> Duration {
        TOLERATED + self.round_trip.unwrap_or_default() * 2
    }

    pub(super) fn connected(&mut self, took: Duration) {
        self.round_trip = Some(took.min(self.round_trip.unwrap_or(took)));
    }

    /// Methods that shared a slow connection all take the blame. That parts them, and the quick ones then recover.
    pub(super) fn observe(&mut self, report: &Report, now: Instant) {
        self.reorders |= report.reordered;
        self.quickest = self.quickest.into_iter().chain(report.latency.checked_div(report.replies)).min();
        let tolerance = self.tolerance();
        for method in report.methods.iter() {
            let samples = self.methods.entry(method);
            samples.add(report, tolerance, now);
            self.quick.set(method, samples.depth > 1);
        }
    }
}

impl Samples {
    fn add(&mut self, report: &Report, tolerance: Duration, now: Instant) {
        let age = now - self.updated.replace(now).unwrap_or(now);
        let kept = (-age.as_secs_f64() / MEMORY).exp().max(LEAST_WEIGHT / self.replies).min(1.0);
        let replies = report.replies + report.refusals;
        // Replies that come together after a short time did not wait for each other, but for a scheduler or for us.
        // Blaming the backend would make the batches smaller, and so both sides slower still.
        let is_batch = replies > 1 && report.busy < tolerance * HICCUP;
        let busy = if is_batch { report.busy.min(tolerance / 2) } else { report.busy };
        self.replies = self.replies * kept + f64::from(replies);
        self.busy = self.busy * kept + busy.as_secs_f64();

        let fitting = tolerance.as_secs_f64() * self.replies / self.busy;
        let coinciding = self.replies / MEMORY * COALESCED;
        self.depth = fitting.max(coinciding).min(DEEPEST) as usize;
    }
}
