use std::fmt;
use std::sync::Arc;

use tokio::task::JoinHandle;

use crate::board::Board;
use crate::roster::Roster;
use crate::{Change, Status};

/// A monitor that has started. Dropping it stops the probes.
#[derive(Debug)]
#[must_use = "dropping a monitor stops it"]
pub struct Running {
    fleet: Fleet,
    roster: JoinHandle<()>,
}

impl Running {
    pub(crate) fn new(roster: Roster) -> Self {
        Self { fleet: Fleet(roster.board().clone()), roster: tokio::spawn(roster.follow()) }
    }

    /// Waits until targets have changed state, and takes those changes, oldest first. Cancelling it loses none.
    ///
    /// The probes never wait for the reader. Once 65,536 changes are untaken, only each target's newest is added.
    pub async fn changes(&self) -> Vec<Change> {
        self.fleet.0.take_changes().await
    }

    /// A view of the monitor for other tasks and threads.
    pub fn fleet(&self) -> Fleet {
        self.fleet.clone()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.roster.abort();
    }
}

/// A cheap, cloneable view of a [`Running`] monitor.
#[derive(Clone)]
pub struct Fleet(Arc<Board>);

impl Fleet {
    /// Takes a snapshot. If the monitor has stopped or is stuck, every target in it is unknown.
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// Whether the monitor is running, and not far behind its schedule.
    pub fn is_probing(&self) -> bool {
        !self.0.is_stuck()
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("rules", &self.0.rules).finish_non_exhaustive()
    }
}
