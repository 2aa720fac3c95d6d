//! What a monitor reports. A reason may quote a server, so treat it as outside text.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tideweir::client::DiscoveryError;
use tideweir::stats::Histogram;

/// What the monitor holds to be true of a target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    /// It passes its probes.
    Up,
    /// It is new, or the monitor itself has been unable to probe it properly.
    Unknown,
    /// It fails its probes.
    Down,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 3] = [Self::Up, Self::Down, Self::Unknown];

    /// `up`, `down` or `unknown`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Unknown => "unknown",
            Self::Down => "down",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

/// A target's move to another [`State`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Change {
    /// When it happened.
    pub time: SystemTime,
    /// The target's address.
    pub target: Arc<str>,
    /// The new state.
    pub state: State,
    /// What the last probe found, or what is wrong with the monitor. It may quote the server.
    pub reason: Arc<str>,
}

/// A snapshot of a monitor.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Status {
    /// The targets, in the order of their source.
    pub targets: Vec<TargetStatus>,
    /// A number that changes whenever the list does.
    pub edition: u64,
    /// How often each target is probed.
    pub interval: Duration,
    /// The probes since the start.
    pub probes: Probes,
    /// Why the list may be stale.
    pub discovery_error: Option<DiscoveryError>,
    /// The limit on open files that the process would need to keep every connection, if its own is lower.
    pub descriptors_needed: Option<u64>,
}

impl Status {
    /// How many targets are in this state.
    pub fn count(&self, state: State) -> usize {
        self.targets.iter().filter(|target| target.state == state).count()
    }
}

/// A snapshot of one target.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TargetStatus {
    /// Its address.
    pub target: Arc<str>,
    /// Its state.
    pub state: State,
    /// When it entered that state.
    pub since: SystemTime,
    /// The latest finding that agrees with the state. It may quote the server.
    pub reason: Arc<str>,
    /// How long its last probe took, if that one passed.
    pub latency: Option<Duration>,
    /// When and why a probe last failed, even if it has recovered since.
    pub last_error: Option<(SystemTime, Arc<str>)>,
}

/// Counts of probes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Probes {
    /// Those that passed.
    pub passed: u64,
    /// Those that failed.
    pub failed: u64,
    /// Those that proved nothing, because the monitor was late or short of something.
    pub inconclusive: u64,
    /// Those that were never made, because the monitor was a whole interval late.
    pub missed: u64,
    /// Those that were made, but over a twentieth of the interval late.
    pub late: u64,
    /// How long those took that passed.
    pub latency: Histogram,
}
