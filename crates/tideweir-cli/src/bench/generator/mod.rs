//! Threads that make calls and count what becomes of them.

mod idle;
mod lane;
mod ledger;
mod run;
mod tally;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tideweir::client::{Connector, Endpoint};
use tideweir_thrift::ClientCodec;
use tokio::runtime::{Builder, LocalRuntime};
use tokio::sync::{mpsc, oneshot};

use self::lane::Lane;
use self::run::{Run, Share};
pub use self::tally::{Arrivals, Latencies, Tally};
use super::workload::Workload;
use crate::connect::failure;

/// The most calls that one thread has in flight, which bounds its memory.
pub const MAX_IN_FLIGHT: usize = 1 << 17;
/// How many connections a thread opens at once. More could overflow a server's backlog.
const CONNECTING: usize = 16;
/// How many tasks run between two looks at the sockets, if there are so many.
const EVENT_INTERVAL: u32 = 4096;

/// When calls are made.
#[derive(Clone, Copy)]
pub enum Load {
    /// Each reply starts the next call, until the time is up or so many have been made.
    Closed { depth: usize, duration: Duration, calls: u64 },
    /// Calls are due at even intervals, whatever the server does.
    Open { rate: f64, calls: u64 },
}

impl Load {
    pub fn open(rate: f64, duration: Duration) -> Self {
        Self::Open { rate, calls: ((rate * duration.as_secs_f64()).round() as u64).max(1) }
    }

    /// The same load for another time.
    pub fn lasting(self, duration: Duration) -> Self {
        match self {
            Self::Closed { depth, .. } => Self::Closed { depth, duration, calls: u64::MAX },
            Self::Open { rate, .. } => Self::open(rate, duration),
        }
    }

    /// The longest that it sends for.
    pub fn duration(self) -> Duration {
        match self {
            Self::Closed { duration, .. } => duration,
            Self::Open { rate, calls } => Duration::from_secs_f64(calls as f64 / rate),
        }
    }

    /// The most calls that it makes.
    pub fn calls(self) -> u64 {
        let (Self::Closed { calls, .. } | Self::Open { calls, .. }) = self;
        calls
    }
}

/// A server, and what to ask of it.
pub struct Target {
    pub connector: Connector<ClientCodec>,
    pub endpoint: Endpoint,
    pub timeout: Duration,
    pub workload: Arc<Workload>,
    /// It has answered some call of some run, so the flags and the IDL suit it.
    pub is_proven: AtomicBool,
}

/// One run, as all its threads and the progress bar see it.
pub struct Job {
    pub load: Load,
    pub slo: Duration,
    pub start: Instant,
    pub stop: AtomicBool,
    /// Counts that trail the threads' own by a moment.
    pub sent: AtomicU64,
    pub finished: AtomicU64,
    pub served: AtomicU64,
}

impl Job {
    pub fn new(load: Load, slo: Duration) -> Arc<Self> {
        let (stop, sent, finished, served) = Default::default();
        Arc::new(Self { load, slo, start: Instant::now(), stop, sent, finished, served })
    }
}

/// Threads with their connections open, which end when it is dropped. The first is the caller's, on its [`runtime`].
pub struct Generator {
    threads: Vec<mpsc::Sender<(Arc<Job>, Answer<Tally>)>>,
}

type Answer<T> = oneshot::Sender<anyhow::Result<T>>;

impl Generator {
    pub async fn connect(target: Target, connections: usize, threads: usize) -> anyhow::Result<Self> {
        let target = Arc::new(target);
        let start = async |index| {
            let (share, target) = (Share { index, of: threads as u64 }, target.clone());
            let ((jobs, inbox), (ready, is_ready)) = (mpsc::channel(1), oneshot::channel());
            let connections = connections as u64;
            if index == 0 {
                // System calls are cheaper in a process that has one thread.
                tokio::task::spawn_local(work(target, share, connections, ready, inbox));
            } else {
                std::thread::Builder::new().name("bench".into()).spawn(move || match runtime() {
                    Ok(runtime) => runtime.block_on(work(target, share, connections, ready, inbox)),
                    Err(error) => drop(ready.send(Err(error))),
                })?;
            }
            is_ready.await?.map(|()| jobs)
        };
        Ok(Self { threads: try_join_all((0..threads as u64).map(start)).await? })
    }

    pub async fn run(&self, job: &Arc<Job>) -> anyhow::Result<Tally> {
        let tallies = self.threads.iter().map(async |thread| {
            let (answer, tally) = oneshot::channel();
            let _ = thread.send((job.clone(), answer)).await;
            tally.await.context("a thread has stopped")?
        });
        Ok(try_join_all(tallies).await?.into_iter().fold(Tally::new(), Tally::merge))
    }
}

/// A runtime that suits a thread of a [`Generator`].
pub fn runtime() -> anyhow::Result<LocalRuntime> {
    let mut builder = Builder::new_current_thread();
    builder
        .enable_all()
        .event_interval(EVENT_INTERVAL)
        .build_local(Default::default())
        .context("cannot start a runtime")
}

async fn work(
    target: Arc<Target>,
    share: Share,
    connections: u64,
    ready: Answer<()>,
    mut inbox: mpsc::Receiver<(Arc<Job>, Answer<Tally>)>,
) {
    let opening = stream::iter(0..share.count(connections)).map(|_| Lane::open(&target));
    let lanes: Rc<[Lane]> = match opening.buffer_unordered(CONNECTING).try_collect::<Vec<_>>().await {
        Ok(lanes) => lanes.into(),
        Err(error) => return drop(ready.send(Err(failure(error.into())))),
    };
    let _ = ready.send(Ok(()));
    while let Some((job, answer)) = inbox.recv().await {
        let _ = answer.send(Run::new(job, share, target.clone(), lanes.clone()).pace().await);
    }
}
