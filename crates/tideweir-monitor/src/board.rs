use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tideweir::client::DiscoveryError;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::builder::Rules;
use crate::descriptors::Descriptors;
use crate::pulse::Pulse;
use crate::{Change, Probes, State, Status, TargetStatus};

const MOST_QUEUED_CHANGES: usize = 65_536;

/// What the targets' tasks share with each other and with those who watch.
pub(crate) struct Board {
    pub(crate) rules: Rules,
    pub(crate) pulse: Arc<Pulse>,
    pub(crate) descriptors: Descriptors,
    pub(crate) probes: Mutex<Probes>,
    listing: Mutex<Listing>,
    changes: Mutex<Changes>,
    changed: Notify,
}

pub(crate) type Record = Arc<Mutex<TargetStatus>>;

#[derive(Default, Clone)]
struct Listing {
    records: Arc<[Record]>,
    edition: u64,
    discovery_error: Option<DiscoveryError>,
    descriptors_needed: Option<u64>,
}

#[derive(Default)]
struct Changes {
    queue: Vec<Change>,
    /// Each target's newest change since the queue filled.
    overflow: HashMap<Arc<str>, Change>,
}

impl Board {
    pub(crate) fn new(rules: Rules) -> Self {
        let (pulse, descriptors) = (Arc::new(Pulse::new(rules)), Descriptors::new());
        let (probes, listing, changes, changed) = Default::default();
        Self { rules, pulse, descriptors, probes, listing, changes, changed }
    }

    pub(crate) fn list(&self, records: Arc<[Record]>) {
        let descriptors_needed = self.descriptors.provide_for(records.len());
        let mut listing = self.listing.lock();
        *listing = Listing { records, edition: listing.edition + 1, discovery_error: None, descriptors_needed };
    }

    pub(crate) fn list_is_stale(&self, error: DiscoveryError) {
        self.listing.lock().discovery_error = Some(error);
    }

    pub(crate) fn forget(&self, target: &str) {
        self.changes.lock().overflow.remove(target);
    }

    pub(crate) fn announce(&self, change: Change) {
        let mut changes = self.changes.lock();
        if changes.queue.len() < MOST_QUEUED_CHANGES {
            changes.queue.push(change);
        } else {
            changes.overflow.insert(change.target.clone(), change);
        }
        self.changed.notify_one();
    }

    pub(crate) async fn take_changes(&self) -> Vec<Change> {
        loop {
            let Changes { mut queue, overflow } = mem::take(&mut *self.changes.lock());
            let queued = queue.len();
            if queued > 0 {
                queue.extend(overflow.into_values());
                queue[queued..].sort_by_key(|change| change.time);
                return queue;
            }
            self.changed.notified().await;
        }
    }

    /// How much time the monitor may lose before what it knew is too old to trust.
    pub(crate) fn longest_absence(&self) -> Duration {
        (self.rules.interval * 2).max(Duration::from_millis(500))
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.pulse.overdue(Instant::now()) >= self.longest_absence()
    }

    pub(crate) fn status(&self) -> Status {
        let Listing { records, edition, discovery_error, descriptors_needed } = self.listing.lock().clone();
        let mut targets: Vec<_> = records.iter().map(|record| record.lock().clone()).collect();
        if !self.rules.once && self.is_stuck() {
            let reason = Arc::<str>::from("the monitor is not running");
            for target in &mut targets {
                (target.state, target.reason) = (State::Unknown, reason.clone());
            }
        }
        let (interval, probes) = (self.rules.interval, self.probes.lock().clone());
        Status { targets, edition, interval, probes, discovery_error, descriptors_needed }
    }
}
