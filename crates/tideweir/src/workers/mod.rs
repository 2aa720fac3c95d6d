//! Thread pools for handlers that block or compute.

mod fair;
mod threads;

pub(crate) use threads::{Job, NoRoom, Terms, Vacancy, Workers};

/// A named set of threads with a bounded queue, for work that must stay off the I/O threads.
///
/// A handler on a pool may block. If it awaits instead, it gives its thread up meanwhile. The queue serves connections
/// in turn, and when it is full they are paused, not refused.
///
/// ```no_run
/// # use tideweir::{Pool, Server, Service};
/// # fn route<S: Service>(server: Server<S>) -> Server<S> {
/// server.run_on("query", Pool::new("database").threads(32))
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pool {
    pub(crate) name: String,
    pub(crate) threads: Option<usize>,
    pub(crate) queue: usize,
    pub(crate) cores: Vec<usize>,
    #[cfg(feature = "simulation")]
    lag: Option<std::time::Duration>,
}

impl Pool {
    /// A pool with a thread for each core and a queue of 4,096 calls. On one server, a name is one pool.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            threads: None,
            queue: 4096,
            cores: Vec::new(),
            #[cfg(feature = "simulation")]
            lag: None,
        }
    }

    /// Sets the number of threads. Work that blocks needs as many as should wait at once.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Sets how many calls may wait for a thread. One connection can fill at most half of the queue.
    pub fn queue(mut self, calls: usize) -> Self {
        self.queue = calls;
        self
    }

    /// Keeps the threads on these cores (Linux only).
    pub fn cores(mut self, cores: impl IntoIterator<Item = usize>) -> Self {
        self.cores = cores.into_iter().collect();
        self
    }

    /// Makes the workers tasks of the current runtime, each of whose jobs takes a random time of up to `lag`.
    #[cfg(feature = "simulation")]
    #[doc(hidden)]
    pub fn simulated(mut self, lag: std::time::Duration) -> Self {
        self.lag = Some(lag);
        self
    }
}
