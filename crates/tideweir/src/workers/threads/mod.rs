#[cfg(test)]
mod models;
#[cfg(feature = "simulation")]
mod tasks;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::Pool;
use super::fair::FairQueue;
use crate::flow::{Ticket, Waiters};
use crate::placement;
use crate::stats::{Histogram, PoolStats};
use crate::sync::{Condvar, Mutex, MutexGuard};

/// For this long after it last shed a call, a pool refuses at once the calls that it expects to shed.
const OVERLOAD_MEMORY: Duration = Duration::from_secs(1);

/// Work for a pool. Exactly one of its methods is called, unless the pool closes first.
pub(crate) trait Job: Send {
    fn run(self: Box<Self>);
    fn refuse(self: Box<Self>);
}

impl<F: FnOnce() + Send> Job for F {
    fn run(self: Box<Self>) {
        self();
    }

    fn refuse(self: Box<Self>) {}
}

/// On what terms a job waits.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// The connection that it comes from.
    pub(crate) flow: u64,
    pub(crate) queued_at: Instant,
    pub(crate) start_by: Option<Instant>,
    /// It runs even if its caller has gone.
    pub(crate) oneway: bool,
}

pub(crate) enum NoRoom {
    /// The queue is full. The caller is woken when that may have changed.
    Full,
    /// The job would not start in time.
    Hopeless,
}

/// A running [`Pool`].
pub(crate) struct Workers {
    name: String,
    threads: usize,
    capacity: usize,
    state: Mutex<State>,
    work_arrived: Condvar,
    #[cfg(feature = "simulation")]
    work_announced: tokio::sync::Notify,
    room: Waiters,
}

#[derive(Default)]
struct State {
    queue: FairQueue<(Box<dyn Job>, Terms)>,
    /// Jobs that are past admission, and bounded by it: they go first.
    resumed: VecDeque<Box<dyn Job>>,
    idle: usize,
    /// One thread is woken at a time and wakes the next, so a batch of quick jobs costs one wake-up.
    waking: bool,
    closed: bool,
    typical_job: Duration,
    last_shed: Option<Instant>,
    wait: Histogram,
}

/// Room for one job in a pool's queue.
pub(crate) struct Vacancy<'a> {
    state: MutexGuard<'a, State>,
    terms: Terms,
    is_behind: bool,
}

impl Vacancy<'_> {
    pub(crate) fn fill(mut self, job: Box<dyn Job>) {
        self.state.queue.push(self.terms.flow, (job, self.terms), self.is_behind);
    }
}

impl Workers {
    /// Starts the threads, inside the current runtime so that handlers can use its timers and sockets.
    pub(crate) fn start(pool: &Pool, cores: &[usize]) -> io::Result<Arc<Self>> {
        let threads =
            pool.threads.unwrap_or_else(|| if cores.is_empty() { placement::parallelism() } else { cores.len() });
        let workers = Self::new(pool, threads);
        for index in 0..threads {
            #[cfg(feature = "simulation")]
            if let Some(lag) = pool.lag {
                tokio::spawn(workers.clone().work_as_task(lag));
                continue;
            }
            let (worker, runtime) = (workers.clone(), Handle::current());
            placement::spawn(format!("{}-{index}", pool.name.escape_debug()), cores, move || {
                let _entered = runtime.enter();
                worker.work();
            })
            .inspect_err(|_| workers.close())?;
        }
        Ok(workers)
    }

    fn new(pool: &Pool, threads: usize) -> Arc<Self> {
        Arc::new(Self {
            name: pool.name.clone(),
            threads,
            capacity: pool.queue,
            state: Mutex::default(),
            work_arrived: Condvar::default(),
            #[cfg(feature = "simulation")]
            work_announced: tokio::sync::Notify::new(),
            room: Waiters::default(),
        })
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Asks for room in the queue. No thread is woken until [`notify`](Self::notify).
    pub(crate) fn admit(&self, terms: Terms, ticket: &mut Ticket, waker: &Waker) -> Result<Vacancy<'_>, NoRoom> {
        let mut state = self.state.lock();
        let (queued, has_backlog) = state.queue.standing(terms.flow);
        let overloaded = state.last_shed.is_some_and(|shed| terms.queued_at < shed + OVERLOAD_MEMORY);
        if let (true, Some(start_by)) = (overloaded, terms.start_by) {
            let wait = state.typical_job.mul_f64(state.queue.ahead_of(queued) as f64 / self.threads as f64);
            if terms.queued_at + wait > start_by {
                state.last_shed = Some(terms.queued_at);
                return Err(NoRoom::Hopeless);
            }
        }
        // No flow may hold more than is left free, and the last eighth is for flows that are not falling behind.
        let is_behind = has_backlog || ticket.is_issued();
        let usable = self.capacity - if is_behind { self.capacity / 8 } else { 0 };
        if queued >= usable.saturating_sub(state.queue.len()) {
            state.queue.set_behind(terms.flow);
            self.room.join(ticket, waker);
            return Err(NoRoom::Full);
        }
        self.room.leave(ticket);
        Ok(Vacancy { state, terms, is_behind })
    }

    pub(crate) fn stop_waiting(&self, ticket: &mut Ticket) {
        self.room.leave(ticket);
    }

    /// Queues a job that needs no admission. No thread is woken until [`notify`](Self::notify).
    pub(crate) fn resume(&self, job: Box<dyn Job>) {
        let mut state = self.state.lock();
        if !state.closed {
            state.resumed.push_back(job);
        }
    }

    /// Sets the threads to work on what has been queued.
    pub(crate) fn notify(&self) {
        let wake = self.state.lock().claim_wake();
        if wake {
            self.wake_one();
        }
    }

    /// Refuses the queued jobs of `flow` that are overdue, and returns when the next one will be.
    pub(crate) fn shed_overdue(&self, flow: u64, now: Instant) -> Option<Instant> {
        let mut next: Option<Instant> = None;
        let shed = self.withdraw(flow, |terms| {
            let overdue = terms.start_by.is_some_and(|start_by| start_by <= now);
            next = next.into_iter().chain(terms.start_by.filter(|_| !overdue)).min();
            overdue
        });
        if shed > 0 {
            self.state.lock().last_shed = Some(now);
        }
        next
    }

    /// Refuses the queued jobs of `flow` that are `unwanted`, and returns how many they were.
    pub(crate) fn withdraw(&self, flow: u64, mut unwanted: impl FnMut(&Terms) -> bool) -> usize {
        let jobs = self.state.lock().queue.extract(flow, |(_, terms)| unwanted(terms));
        let count = jobs.len();
        jobs.into_iter().for_each(|(job, _)| job.refuse());
        self.room.wake(count);
        count
    }

    /// Drops what is queued. Each thread ends when its current job does.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let queued = (std::mem::take(&mut state.queue), std::mem::take(&mut state.resumed));
        drop(state);
        drop(queued);
        self.work_arrived.notify_all();
        #[cfg(feature = "simulation")]
        self.work_announced.notify_waiters();
    }

    pub(crate) fn stats(&self) -> PoolStats {
        let state = self.state.lock();
        PoolStats {
            name: self.name.clone(),
            threads: self.threads,
            busy: self.threads - state.idle,
            queued: state.queue.len() + state.resumed.len(),
            capacity: self.capacity,
            wait: state.wait.clone(),
        }
    }

    fn wake_one(&self) {
        self.work_arrived.notify_one();
        #[cfg(feature = "simulation")]
        self.work_announced.notify_one();
    }

    fn work(&self) {
        let mut state = self.state.lock();
        let mut now = Instant::now();
        while !state.closed {
            let Some((job, overdue)) = self.next_job(&mut state, now) else {
                state.idle += 1;
                self.work_arrived.wait(&mut state);
                state.rouse();
                now = Instant::now();
                continue;
            };
            let wake_another = state.claim_wake();
            let started = now;
            now = MutexGuard::unlocked(&mut state, || {
                if wake_another {
                    self.wake_one();
                }
                if overdue {
                    job.refuse()
                } else {
                    job.run()
                }
                Instant::now()
            });
            if !overdue {
                state.time_job(now - started);
            }
        }
    }

    fn next_job(&self, state: &mut State, now: Instant) -> Option<(Box<dyn Job>, bool)> {
        if let Some(job) = state.resumed.pop_front() {
            return Some((job, false));
        }
        let (job, terms) = state.queue.pop()?;
        self.room.wake(if state.queue.len() == 0 { usize::MAX } else { 1 });
        let overdue = terms.start_by.is_some_and(|start_by| start_by < now);
        if overdue {
            state.last_shed = Some(now);
        } else {
            state.wait.record(now - terms.queued_at, 1);
        }
        Some((job, overdue))
    }
}

impl State {
    fn claim_wake(&mut self) -> bool {
        let wake = !self.waking && self.idle > 0 && self.queue.len() + self.resumed.len() > 0;
        self.waking |= wake;
        wake
    }

    fn rouse(&mut self) {
        (self.idle, self.waking) = (self.idle - 1, false);
    }

    fn time_job(&mut self, took: Duration) {
        self.typical_job = (self.typical_job * 7 + took) / 8;
    }
}
