//! What the commands that keep running have in common.

use std::io;
use std::num::NonZeroUsize;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(clap::Args)]
pub struct DaemonArgs {
    /// How many I/O threads to run [default: the cores that the process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl DaemonArgs {
    pub fn threads(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
    }
}

/// Runs a command's main task. It has a thread to itself, so it stays responsive however busy the I/O threads are.
pub fn run<T>(main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    raise_descriptor_limit();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(main);
    runtime.shutdown_background();
    outcome
}

/// Raises the limit on open files as far as allowed, and returns it.
pub fn raise_descriptor_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// SIGTERM and SIGINT. Make it before listening, so that no signal finds the default handler.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// Runs `shutdown` to its end, unless another signal comes first.
    pub async fn unless_repeated(&mut self, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        tracing::info!("finishing the calls in flight; signal again to stop at once");
        tokio::select! {
            () = shutdown => Ok(()),
            () = self.next() => anyhow::bail!("stopped before the calls in flight had finished"),
        }
    }
}
