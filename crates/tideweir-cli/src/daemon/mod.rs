//! What the commands that keep running have in common.

mod budget;
mod purge;

use std::io;
use std::net::Ipv4Addr;
use std::num::NonZeroUsize;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tideweir::net::{Address, AddressError, Listen};
use tideweir::restart::Handover;
use tideweir_admin::{Admin, Page};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::budget::default_memory_budget;
pub use self::purge::keep_resident_near;
use crate::console;

#[derive(clap::Args)]
pub struct DaemonArgs {
    /// How many I/O threads to run [default: the cores that the process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Serve a live page, /metrics, /healthz, /readyz and /state.json here: host:port, or a port on loopback
    #[arg(long, value_name = "ADDR", value_parser = admin_address)]
    admin: Option<Address>,

    /// Let an admin page on loopback answer to this name too, as it must behind a reverse proxy (repeatable)
    #[arg(long, value_name = "NAME")]
    admin_host: Vec<String>,
}

impl DaemonArgs {
    pub fn threads(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
    }

    /// Serves `admin` if `--admin` asks for it, until the page is dropped.
    pub fn admin(&self, admin: Admin) -> io::Result<Option<Page>> {
        self.admin.as_ref().map(|address| self.admin_on(admin, address)).transpose()
    }

    /// Like [`admin`](Self::admin), on a socket that outlives a restart.
    pub fn lasting_admin(&self, admin: Admin, handover: &mut Handover) -> io::Result<Option<Page>> {
        self.admin.as_ref().map(|address| self.admin_on(admin, handover.listen(address)?)).transpose()
    }

    fn admin_on(&self, admin: Admin, on: impl Listen) -> io::Result<Page> {
        let own_name = if let Some(Address::Host(name, _)) = &self.admin { Some(name) } else { None };
        let help = "Log lines that were dropped because standard error did not take them.";
        let admin = admin.counter("tideweir_log_dropped_lines", help, console::dropped_lines);
        let page = self.admin_host.iter().chain(own_name).fold(admin, Admin::allow_host).bind(on)?;
        match page.address() {
            Address::Unix(_) => tracing::info!("the admin page is on {}", page.address()),
            address => tracing::info!("the admin page is at http://{address}/"),
        }
        Ok(page)
    }
}

fn admin_address(text: &str) -> Result<Address, AddressError> {
    match text.trim_start_matches(':').parse() {
        Ok(port) => Ok(Address::Ip((Ipv4Addr::LOCALHOST, port).into())),
        Err(_) => text.parse(),
    }
}

/// Starts the threads that write a daemon's output and return its unused memory. Call it once, before any output.
pub fn prepare() -> io::Result<()> {
    console::detach()?;
    purge::start()
}

/// Runs a command's main task. It has a thread to itself, so it stays responsive however busy the I/O threads are.
pub fn run<T>(main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    run_on(&mut Builder::new_current_thread(), main)
}

/// Like [`run`], on a runtime of the command's choosing.
pub fn run_on<T>(runtime: &mut Builder, main: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    raise_descriptor_limit();
    let runtime = runtime.enable_all().build()?;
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
