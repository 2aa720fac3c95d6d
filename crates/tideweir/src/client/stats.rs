use std::time::Duration;

use super::{DiscoveryError, Endpoint, Error};

/// A snapshot of a [`Client`](super::Client). Counters run from its creation.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The current backends.
    pub backends: Vec<BackendStats>,
    /// Attempts that were charged to the retry budget.
    pub retries: u64,
    /// Second copies of slow calls.
    pub hedges: u64,
    /// Why the list of backends may be stale.
    pub discovery_error: Option<DiscoveryError>,
}

/// A snapshot of one backend. Calls made in sessions are not counted.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BackendStats {
    /// Which backend it is.
    pub endpoint: Endpoint,
    /// Open connections, sessions included.
    pub connections: usize,
    /// Calls that were sent and are not answered.
    pub in_flight: usize,
    /// Calls that wait to be sent.
    pub waiting: usize,
    /// How many calls of the latest method the pool lets share a connection before it opens another.
    pub depth: usize,
    /// What the balancer takes its latency to be: the recent mean, made worse by failures.
    pub latency: Option<Duration>,
    /// It gets no calls for now, because too many failed in a row.
    pub ejected: bool,
    /// Why the last dial failed, if it has no connection.
    pub unreachable: Option<Error>,
    /// Attempts that have ended, in any way.
    pub calls: u64,
    /// Attempts that it refused.
    pub refusals: u64,
    /// Attempts that timed out in flight.
    pub timeouts: u64,
    /// Failed dials, and connections lost with calls in flight.
    pub failures: u64,
}

impl BackendStats {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            connections: 0,
            in_flight: 0,
            waiting: 0,
            depth: 1,
            latency: None,
            ejected: false,
            unreachable: None,
            calls: 0,
            refusals: 0,
            timeouts: 0,
            failures: 0,
        }
    }
}
