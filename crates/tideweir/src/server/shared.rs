use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit, oneshot};
use tokio::time::{Instant, timeout};

use super::routes::Routes;
use super::settings::Settings;
use crate::buffer::ReadBuf;
use crate::codec::{Chore, ProtocolError};
use crate::flow::{Admission, Memory, Waiters};
use crate::net::Peer;
use crate::stats::Recorder;
use crate::workers::Workers;

pub(super) type RunningChore = Pin<Box<dyn Future<Output = Result<ReadBuf, ProtocolError>> + Send>>;

/// The pool behind [`Context::offload`](super::Context::offload).
pub(super) const OFFLOAD_POOL: &str = "offload";
/// Enough for logins that wait on the network, and few enough that those that compute leave the I/O threads a share.
const CHORES_AT_ONCE: usize = 16;
const WARNINGS_PER_WINDOW: u64 = 20;
const WARNING_WINDOW: Duration = Duration::from_secs(10);

/// What the connections of one server have in common.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) routes: Routes,
    pub(crate) pools: Vec<Arc<Workers>>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) recorder: Recorder,
    /// Every connection's task, to be told when the phase changes.
    pub(super) connections: Waiters,
    /// Turns at the [chores](Chore) of codecs.
    chores: Arc<Semaphore>,
    offload: Option<(Arc<Workers>, Semaphore)>,
    phase: AtomicU8,
    open: AtomicUsize,
    accepted: AtomicU64,
    /// Signalled when the phase changes or a connection closes.
    changed: Notify,
    advanced: Notify,
    /// When the current window of warnings began, and how many there have been in it.
    warnings: Mutex<(Instant, u64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// Finishing what has been read.
    Draining,
    Stopped,
}

impl Shared {
    pub(super) fn new(settings: Settings, routes: Routes, pools: Vec<Arc<Workers>>) -> Arc<Self> {
        let offload = routes.pools.iter().zip(&pools).find(|(pool, _)| pool.name == OFFLOAD_POOL);
        let offload = offload.map(|(_, workers)| (workers.clone(), Semaphore::new(workers.threads())));
        let recorder = Recorder::new(routes.names().len());
        let memory = Memory::new(settings.memory_budget, routes.names().len());
        Arc::new(Self {
            offload,
            chores: Arc::new(Semaphore::new(CHORES_AT_ONCE)),
            admission: Arc::new(Admission::new(settings.server_calls)),
            memory,
            recorder,
            connections: Waiters::default(),
            phase: AtomicU8::new(Phase::Serving as u8),
            open: AtomicUsize::new(0),
            accepted: AtomicU64::new(0),
            changed: Notify::new(),
            advanced: Notify::new(),
            warnings: Mutex::new((Instant::now(), 0)),
            settings,
            routes,
            pools,
        })
    }

    pub(super) fn detached() -> Arc<Self> {
        Self::new(Settings::default(), Routes::new(Vec::new()), Vec::new())
    }

    /// Waits until fewer handlers have work on the offload pool than it has threads.
    pub(super) async fn offload_turn(&self) -> Option<SemaphorePermit<'_>> {
        self.offload.as_ref()?.1.acquire().await.ok()
    }

    /// Starts `work` on the offload pool. If the server stops first, the future never ends.
    pub(super) fn offload<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = thread::Result<T>> + Send + use<T, F> {
        let (result, outcome) = oneshot::channel();
        let job = move || drop(result.send(catch_unwind(AssertUnwindSafe(work))));
        match &self.offload {
            Some((pool, _)) => {
                pool.resume(Box::new(job));
                pool.notify();
            }
            None => job(),
        }
        async move {
            let Ok(result) = outcome.await else { return std::future::pending().await };
            result
        }
    }

    /// Starts a chore, which hands `input` back. One that may block stays off the pools, where it would hold up calls.
    pub(super) fn start_chore(&self, chore: Chore, input: ReadBuf) -> RunningChore {
        const PANICKED: &str = "its codec panicked";
        let may_block = chore.may_block();
        let work = move || {
            chore.run(&input);
            input
        };
        if !may_block {
            let computing = self.offload(work);
            return Box::pin(async move { computing.await.map_err(|_| PANICKED.into()) });
        }
        let (turns, patience) = (self.chores.clone(), self.settings.stall_timeout);
        let running = async move {
            let turn = turns.acquire_owned().await;
            // The turn comes back with the result, so that it lasts as long as the work even if the connection does not.
            tokio::task::spawn_blocking(move || (work(), turn)).await
        };
        Box::pin(async move {
            let late = |_| format!("its codec has been busy for {patience:?}, as with a password check that hangs");
            timeout(patience, running).await.map_err(late)?.map(|(input, _)| input).map_err(|_| PANICKED.into())
        })
    }

    #[inline]
    pub(super) fn phase(&self) -> Phase {
        [Phase::Serving, Phase::Draining, Phase::Stopped][usize::from(self.phase.load(SeqCst))]
    }

    pub(super) fn advance_to(&self, phase: Phase) {
        self.phase.fetch_max(phase as u8, SeqCst);
        self.connections.wake_all();
        self.changed.notify_waiters();
        self.advanced.notify_waiters();
        if phase == Phase::Stopped {
            self.pools.iter().for_each(|pool| pool.close());
        }
    }

    /// Waits for `phase`. Unlike `until`, it is not woken by every close, so any number of tasks may wait.
    pub(super) async fn reached(&self, phase: Phase) {
        loop {
            let advanced = self.advanced.notified();
            if self.phase() >= phase {
                return;
            }
            advanced.await;
        }
    }

    /// Waits for a condition on the phase and the number of connections.
    pub(super) async fn until(&self, condition: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(self) {
                return;
            }
            changed.await;
        }
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.open.load(SeqCst)
    }

    /// Counts a new connection, and returns its number.
    pub(super) fn next_id(&self) -> u64 {
        self.accepted.fetch_add(1, Relaxed)
    }

    pub(crate) fn accepted(&self) -> u64 {
        self.accepted.load(Relaxed)
    }

    /// Logs a warning that peers can cause, unless there have been many lately. What they sent stays text.
    pub(super) fn warn(&self, peer: Option<Peer>, what: impl Display) {
        let now = Instant::now();
        let mut warnings = self.warnings.lock();
        let mut left_out = 0;
        if now - warnings.0 >= WARNING_WINDOW {
            left_out = warnings.1.saturating_sub(WARNINGS_PER_WINDOW);
            *warnings = (now, 0);
        }
        warnings.1 += 1;
        let wanted = warnings.1 <= WARNINGS_PER_WINDOW;
        drop(warnings);
        if left_out > 0 {
            tracing::warn!("left {left_out} warnings out of the log");
        }
        if wanted {
            let text: String =
                what.to_string().chars().take(500).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
            tracing::warn!(peer = peer.map(tracing::field::display), "{text}");
        }
    }
}

/// Counts a connection as open, from when it is accepted until this is dropped.
pub(super) struct Seat {
    pub(super) server: Arc<Shared>,
    /// The count of the I/O thread that it is on.
    thread_load: Option<Arc<AtomicUsize>>,
}

impl Seat {
    pub(super) fn new(server: Arc<Shared>, thread_load: Option<Arc<AtomicUsize>>) -> Self {
        server.open.fetch_add(1, SeqCst);
        thread_load.iter().for_each(|load| _ = load.fetch_add(1, Relaxed));
        Self { server, thread_load }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.thread_load.iter().for_each(|load| _ = load.fetch_sub(1, Relaxed));
        self.server.open.fetch_sub(1, SeqCst);
        self.server.changed.notify_waiters();
    }
}
