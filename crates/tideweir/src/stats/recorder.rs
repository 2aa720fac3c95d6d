use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Close, MethodStats, Pause, Stats};
use crate::placement;
use crate::server::Shared;

/// Four to each doubling, so that the fullest connection can be found without visiting any.
const BACKLOG_CLASSES: usize = 4 * usize::BITS as usize;

static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD: usize = THREADS_SEEN.fetch_add(1, Relaxed);
}

/// A server's counters. Those that change with every batch are spread over shards, so that threads do not contend.
pub(crate) struct Recorder {
    shards: Box<[Shard]>,
    unsent: AtomicUsize,
    /// How many connections have unsent bytes of each class of size.
    backlogs: [AtomicUsize; BACKLOG_CLASSES],
    pauses: [AtomicU64; Pause::ALL.len()],
    closes: [AtomicU64; Close::ALL.len()],
    dropped_replies: AtomicU64,
}

#[repr(align(128))]
struct Shard(Mutex<Vec<MethodStats>>);

/// The calls that finished in one batch. Like calls that arrived together share an entry.
#[derive(Default)]
pub(crate) struct Tally(Vec<Run>);

pub(crate) struct Run {
    method: u32,
    arrived: Instant,
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    pub(crate) refused: u64,
}

impl Tally {
    #[inline]
    pub(crate) fn run(&mut self, method: u32, arrived: Instant) -> &mut Run {
        if !self.0.last().is_some_and(|run| run.method == method && run.arrived == arrived) {
            self.0.push(Run { method, arrived, calls: 0, errors: 0, refused: 0 });
        }
        self.0.last_mut().expect("pushed above")
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Recorder {
    pub(crate) fn new(methods: usize) -> Self {
        let shard = |_| Shard(Mutex::new(vec![MethodStats::default(); methods]));
        let (unsent, pauses, closes, dropped_replies) = Default::default();
        let backlogs = [const { AtomicUsize::new(0) }; _];
        Self {
            shards: (0..placement::parallelism()).map(shard).collect(),
            unsent,
            backlogs,
            pauses,
            closes,
            dropped_replies,
        }
    }

    pub(crate) fn record(&self, tally: &mut Tally, now: Instant) {
        let mut methods = self.shards[THREAD.with(|thread| thread % self.shards.len())].0.lock();
        for run in tally.0.drain(..) {
            let method = &mut methods[run.method as usize];
            method.calls += run.calls;
            method.errors += run.errors;
            method.refused += run.refused;
            method.latency.record(now - run.arrived, run.calls);
        }
    }

    pub(crate) fn paused(&self, cause: Pause) {
        self.pauses[cause as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn closed(&self, cause: Close) {
        self.closes[cause as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn dropped_reply(&self) {
        self.dropped_replies.fetch_add(1, Relaxed);
    }

    /// Moves one connection's part of the unsent bytes from `reported` to `now`.
    #[inline]
    pub(crate) fn report_unsent(&self, reported: &mut usize, now: usize) {
        if now != *reported {
            self.unsent.fetch_add(now.wrapping_sub(*reported), Relaxed);
            let (from, to) = (backlog_class(*reported), backlog_class(now));
            if from != to {
                to.map(|class| self.backlogs[class].fetch_add(1, Relaxed));
                from.map(|class| self.backlogs[class].fetch_sub(1, Relaxed));
            }
            *reported = now;
        }
    }

    pub(crate) fn snapshot(&self, server: &Shared) -> Stats {
        let named = |name: &str| MethodStats { name: name.to_owned(), ..MethodStats::default() };
        let mut methods: Vec<_> = server.routes.names().map(named).collect();
        for shard in &self.shards {
            for (total, part) in methods.iter_mut().zip(shard.0.lock().iter()) {
                total.calls += part.calls;
                total.errors += part.errors;
                total.refused += part.refused;
                total.latency.merge(&part.latency);
            }
        }
        Stats {
            methods,
            pools: server.pools.iter().map(|pool| pool.stats()).collect(),
            connections: server.open_connections(),
            accepted: server.accepted(),
            calls_in_flight: server.admission.in_flight(),
            call_watermarks: server.settings.server_calls,
            unsent_bytes: self.unsent.load(Relaxed),
            most_unsent_bytes: self
                .backlogs
                .iter()
                .rposition(|count| count.load(Relaxed) > 0)
                .map_or(0, least_of_class),
            unsent_watermarks: server.settings.unsent_bytes,
            memory_held: server.memory.used(),
            dropped_replies: self.dropped_replies.load(Relaxed),
            memory_budget: server.settings.memory_budget,
            pauses: self.pauses.each_ref().map(|count| count.load(Relaxed)),
            closes: self.closes.each_ref().map(|count| count.load(Relaxed)),
        }
    }
}

fn backlog_class(bytes: usize) -> Option<usize> {
    let doublings = bytes.checked_ilog2()?;
    Some(doublings as usize * 4 + ((bytes << 2 >> doublings) & 3))
}

fn least_of_class(class: usize) -> usize {
    (4 + class % 4) << (class / 4) >> 2
}
