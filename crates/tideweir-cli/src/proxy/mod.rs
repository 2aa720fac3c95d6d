//! `tideweir proxy`: the flags, files, signals and handover around `tideweir_proxy`.

mod flags;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use tideweir::Running;
use tideweir::restart::Handover;
use tideweir_admin::Admin;
use tideweir_proxy::Proxy;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

pub use self::flags::Args;
use crate::daemon::{self, StopSignals};
use crate::terminal::{misuse, printable_lines};

/// How long the calls in flight get once connections have been told to close.
const DRAIN: Duration = Duration::from_secs(30);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let handover = Handover::inherit().context("cannot take over the listening sockets")?;
    let proxy = args.load(Proxy::new)?;
    if args.check {
        writeln!(io::stdout(), "the settings are valid: {proxy}")?;
        return Ok(ExitCode::SUCCESS);
    }
    daemon::run(serve(args, proxy, handover))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(args: Args, proxy: Proxy, mut handover: Handover) -> anyhow::Result<()> {
    let mut stop = StopSignals::new()?;
    let (mut reload, mut restart) = (signal(SignalKind::hangup())?, signal(SignalKind::user_defined2())?);
    // Replies from backends have half as much memory again.
    daemon::keep_resident_near(proxy.memory_budget() / 2 * 3);
    let mut running = proxy.server().threads(args.daemon.threads()).start()?;
    let mut page = args.daemon.lasting_admin(admin(&running, proxy.clone()), &mut handover)?;
    listen(&mut running, &proxy, &mut handover)?;
    if let Some(path) = &args.pid_file {
        write_pid(path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    handover.ready().context("cannot report being ready")?;

    let linger = loop {
        tokio::select! {
            () = stop.next() => break Duration::ZERO,
            _ = reload.recv() => match args.load(|settings| proxy.reload(settings)) {
                Ok(()) => tracing::info!("reloaded"),
                Err(error) => tracing::error!("cannot reload, so the old settings stay: {}", printable_lines(&error)),
            },
            _ = restart.recv() => match handover.start_successor().await {
                Ok(successor) => {
                    tracing::info!("handed over to process {successor}");
                    drop(page.take());
                    break proxy.linger();
                }
                Err(error) => tracing::error!("cannot restart, so this process carries on: {error}"),
            },
        }
    };
    drop(handover);
    wind_down(running, &proxy, linger, stop).await
}

fn admin(running: &Running, proxy: Proxy) -> Admin {
    Admin::new("tideweir proxy").server("proxy", running.handle()).clients(move || proxy.backends())
}

fn listen(running: &mut Running, proxy: &Proxy, handover: &mut Handover) -> anyhow::Result<()> {
    let mut listeners = handover.activated()?;
    if listeners.is_empty() {
        listeners =
            proxy.listen_addresses().iter().map(|address| handover.listen(address)).collect::<Result<_, _>>()?;
    }
    if listeners.is_empty() {
        return Err(misuse("there is nowhere to listen: give --listen ADDR, or `listen` in the file"));
    }
    for listener in listeners {
        let address = running.listen(listener)?;
        // After a restart, whoever read the first process's output may have gone.
        let _ = writeln!(io::stdout(), "listening on {address}");
    }
    proxy.announce();
    Ok(())
}

/// Stops accepting and closes shared connections. The others, which may hold sessions, are left alone for `linger`.
async fn wind_down(running: Running, proxy: &Proxy, linger: Duration, mut stop: StopSignals) -> anyhow::Result<()> {
    let mut shutdown = std::pin::pin!(running.shutdown());
    if !linger.is_zero() {
        tokio::select! {
            () = &mut shutdown => return Ok(()),
            () = sleep(linger) => {}
            () = stop.next() => {}
        }
    }
    proxy.close_connections();
    match timeout(DRAIN, stop.unless_repeated(shutdown)).await {
        Ok(outcome) => outcome,
        Err(_) => bail!("stopped with connections still busy after {DRAIN:?}"),
    }
}

/// Replaces the file in one step, since a script may read it at any moment.
fn write_pid(path: &Path) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    std::fs::write(&draft, format!("{}\n", std::process::id()))?;
    std::fs::rename(draft, path)
}
