//! `tideweir demo`: the service of `demo.thrift`, on generated code and the public API alone.

mod handler;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use tideweir::net::Address;
use tideweir::{Order, Pool, Server, Service};
use tideweir_admin::Admin;

use self::handler::{Handler, demo::DemoService};
use crate::console;
use crate::daemon::{self, DaemonArgs, StopSignals};
use crate::terminal::one_of;

pub const IDL: &str = include_str!("../../demo.thrift");

/// How many `block` calls may hold a thread at once.
const BLOCKING_THREADS: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tideweir demo
  tideweir demo --print-idl > demo.thrift
  tideweir demo --listen unix:/tmp/demo.sock --order any --max-wait 50ms")]
pub struct Args {
    /// Where to listen: host:port or unix:/path
    #[arg(long, default_value = "127.0.0.1:9090", value_name = "ADDR")]
    listen: Address,

    /// How the calls of one connection overlap
    #[arg(long, default_value = "in-order", value_parser = one_of::<Order>(["serial", "in-order", "any"]))]
    order: Order,

    /// Refuse calls that cannot start within this time, such as 50ms [default: wait]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    max_wait: Option<Duration>,

    /// Close connections that have been idle for this long
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    idle_timeout: Duration,

    /// The memory for calls and replies, in MiB [default: 256, or a quarter of the cgroup's limit if that is less]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    memory_budget_mib: Option<u32>,

    /// Refuse a call that takes more memory than this once it is decoded, in MiB [default: four times the budget]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_decoded_size_mib: Option<u32>,

    /// Refuse a call whose values nest more deeply than this
    #[arg(long, default_value_t = 128, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    max_depth: u16,

    /// Print the service's IDL, and exit
    #[arg(long)]
    print_idl: bool,

    #[command(flatten)]
    daemon: DaemonArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.print_idl {
        io::stdout().write_all(IDL.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    daemon::run(async {
        let mut signals = StopSignals::new()?;
        let bytes = |mib: u32| (mib as usize).saturating_mul(1 << 20);
        let budget = args.memory_budget_mib.map(bytes).unwrap_or_else(daemon::default_memory_budget);
        daemon::keep_resident_near(budget);
        let server = server(args.max_wait).order(args.order).idle_timeout(args.idle_timeout).memory_budget(budget);
        let server = server.max_decoded_size(args.max_decoded_size_mib.map_or(budget.saturating_mul(4), bytes));
        let running = server.max_depth(args.max_depth.into()).threads(args.daemon.threads()).bind(&args.listen)?;
        let _page = args.daemon.admin(Admin::new("tideweir demo").server("demo", running.handle()))?;
        announce(running.address());
        signals.next().await;
        signals.unless_repeated(running.shutdown()).await?;
        Ok(ExitCode::SUCCESS)
    })
}

pub fn server(max_wait: Option<Duration>) -> Server<impl Service> {
    let server = Server::new(DemoService::new(Handler::default()))
        .run_on("burn", Pool::new("burn"))
        .run_on("block", Pool::new("block").threads(BLOCKING_THREADS));
    max_wait.into_iter().fold(server, Server::max_wait)
}

fn announce(address: &Address) {
    let command = std::env::args().next().unwrap_or_default();
    console::print(format_args!("listening on {address}"));
    console::eprint(format_args!(
        "
Any Thrift client can call it; the protocol and transport are detected.
In another terminal, try:

  {command} demo --print-idl > demo.thrift
  {command} describe demo.thrift
  {command} call {address} fail '{{\"reason\": \"just testing\"}}' --idl demo.thrift
  {command} bench {address} notes --idl demo.thrift

Ctrl-C stops it."
    ));
}
