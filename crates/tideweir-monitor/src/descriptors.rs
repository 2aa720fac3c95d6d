use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Left for the list, the resolver, the admin page and the rest of the program.
const RESERVE: u64 = 256;

/// The file descriptors that connections may use.
pub(crate) struct Descriptors {
    free: Arc<Semaphore>,
    total: AtomicUsize,
    are_short: AtomicBool,
}

impl Descriptors {
    pub(crate) fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(0)), total: AtomicUsize::new(0), are_short: AtomicBool::new(false) }
    }

    /// Raises the process's limit to suit this many targets. If it cannot, it returns the limit that is needed.
    pub(crate) fn provide_for(&self, targets: usize) -> Option<u64> {
        let needed = targets as u64 + RESERVE;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        if current.is_some_and(|current| current < needed) {
            // Whether this worked shows below.
            let _ =
                setrlimit(Resource::Nofile, Rlimit { current: Some(needed.min(maximum.unwrap_or(needed))), maximum });
        }
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(needed).min(needed);
        let usable = (limit - RESERVE.min(limit / 2)) as usize;
        self.free.add_permits(usable.saturating_sub(self.total.fetch_max(usable, Relaxed)));
        self.are_short.store(usable < targets, Relaxed);
        if usable < targets {
            tracing::warn!(
                "{targets} targets need a limit of {needed} open files, but it is {limit} and cannot be raised: some \
                 will get a new connection for each probe, or be unknown (see `ulimit -Hn`, or systemd's LimitNOFILE)"
            );
        }
        (usable < targets).then_some(needed)
    }

    pub(crate) fn try_take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().ok()
    }

    pub(crate) async fn take(&self) -> OwnedSemaphorePermit {
        self.free.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Whether a connection may be kept. If there are too few for all, a quarter stay free for targets to share.
    pub(crate) fn can_spare(&self) -> bool {
        !self.are_short.load(Relaxed) || self.free.available_permits() > self.total.load(Relaxed) / 4
    }
}
