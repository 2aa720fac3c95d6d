//! `tideweir monitor`: the command line of `tideweir_monitor`.

mod etcd;
mod output;
mod probe;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::ValueHint;
use tideweir::client::Backends;
use tideweir_admin::Admin;
use tideweir_monitor::{Error, Monitor, Shard, State};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use self::etcd::EtcdArgs;
use self::output::Format;
use self::probe::ProbeArgs;
use crate::connect::ConnectArgs;
use crate::daemon::{self, DaemonArgs, StopSignals};
use crate::idl::count;
use crate::terminal::misuse;

#[derive(clap::Args)]
#[command(
    after_help = "\
Examples:
  tideweir monitor --targets fleet.txt --admin 9091
  tideweir monitor --targets fleet.txt --http /healthz --json
  tideweir monitor --targets hive-1:9083,hive-2:9083 --transport buffered --once
  tideweir monitor --targets fleet.txt --idl calc.thrift --method add \\
    --arguments '{\"a\": 1, \"b\": 2}' --expect 3",
    mut_arg("timeout", |arg| {
        let help = "How long a probe may take [default: one interval]";
        arg.value_parser(humantime::parse_duration).default_value("0s").hide_default_value(true).help(help)
    }),
    mut_arg("max_reply", |arg| arg.default_value("1")),
    mut_arg("threads", |arg| arg.help("How many threads make probes [default: the cores that the process may use]"))
)]
pub struct Args {
    /// A file with one host:port a line, re-read when it changes; or a:1,b:2, dns:NAME:PORT or etcd://HOST:PORT/PREFIX
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    targets: String,

    /// How often to probe each target
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    interval: Duration,

    /// Call a target down after this many failures in a row
    #[arg(long, default_value_t = 3, value_name = "N", conflicts_with = "once")]
    down_after: u32,

    /// Call a target up after this many successes in a row
    #[arg(long, default_value_t = 2, value_name = "N", conflicts_with = "once")]
    up_after: u32,

    /// Watch only the Ith of N parts of the fleet
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// Probe each target once, print a table, and exit with 1 unless all are up
    #[arg(long, conflicts_with = "admin")]
    pub once: bool,

    /// Print one JSON object a line
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    daemon: DaemonArgs,

    #[command(flatten)]
    probe: ProbeArgs,

    #[command(flatten)]
    connect: ConnectArgs,

    #[command(flatten)]
    etcd: EtcdArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (monitor, format) = (args.monitor()?, if args.json { Format::Json } else { Format::Text });
    let mut runtime = match args.daemon.threads() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    daemon::run_on(runtime.worker_threads(args.daemon.threads()), async {
        if args.once {
            let status = monitor.once().await.map_err(explain)?;
            format.print_table(&status)?;
            return Ok(ExitCode::from(u8::from(status.count(State::Up) < status.targets.len())));
        }
        let mut signals = StopSignals::new()?;
        tokio::select! {
            error = watch(monitor, &args, format) => error,
            () = signals.next() => Ok(ExitCode::SUCCESS),
        }
    })
}

impl Args {
    fn monitor(&self) -> anyhow::Result<Monitor> {
        let is_file = !self.targets.contains(':') || Path::new(&self.targets).exists();
        let monitor = match self.etcd.backends(&self.targets)? {
            Some(backends) => Monitor::new(backends),
            None if is_file => Monitor::new(Backends::file(&self.targets)),
            None => Monitor::new(&self.targets),
        };
        let timeout = Some(self.connect.timeout).filter(|timeout| !timeout.is_zero()).unwrap_or(self.interval);
        let monitor = monitor.probe(self.probe.build(&self.connect)?).interval(self.interval).timeout(timeout);
        Ok(self.shard.into_iter().fold(monitor, Monitor::shard).down_after(self.down_after).up_after(self.up_after))
    }
}

/// Prints each change, and returns only if something fails.
async fn watch(monitor: Monitor, args: &Args, format: Format) -> anyhow::Result<ExitCode> {
    let running = monitor.start().await.map_err(explain)?;
    let _page = args.daemon.admin(Admin::new("tideweir monitor").monitor(running.fleet()))?;
    tracing::info!("probing {} every {:?}", count(running.fleet().status().targets.len(), "target"), args.interval);
    loop {
        let changes = running.changes().await;
        // A reader that is slow must not hold up the probes.
        spawn_blocking(move || format.print_changes(&changes)).await??;
    }
}

fn explain(error: Error) -> anyhow::Error {
    if matches!(error, Error::Invalid(_)) { misuse(error) } else { error.into() }
}
