//! `tideweir demo`: the service of `demo.thrift`, on generated code and the public API alone.

mod handler;

use std::process::ExitCode;
use std::time::Duration;

use tideweir::net::Address;
use tideweir::{Order, Pool, Server, Service};
use tideweir_admin::Admin;

use self::handler::{Handler, demo::DemoService};
use crate::daemon::{self, DaemonArgs, StopSignals};

pub const IDL: &str = include_str!("../../demo.thrift");

/// How many `block` calls may hold a thread at once.
const BLOCKING_THREADS: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tideweir demo
  tideweir demo --listen unix:/tmp/demo.sock --order any --max-wait 50ms")]
pub struct Args {
    /// Where to listen: host:port or unix:/path
    #[arg(long, default_value = "127.0.0.1:9090", value_name = "ADDR")]
    listen: Address,

    /// How the calls of one connection overlap: serial, in-order or any
    #[arg(long, default_value = "in-order")]
    order: Order,

    /// Refuse calls that cannot start within this time, such as 50ms [default: wait]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    max_wait: Option<Duration>,

    /// Close connections that have been idle for this long
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "TIME")]
    idle_timeout: Duration,

    #[command(flatten)]
    daemon: DaemonArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    daemon::run(async {
        let mut signals = StopSignals::new()?;
        let server = server(args.max_wait).order(args.order).idle_timeout(args.idle_timeout);
        let running = server.threads(args.daemon.threads()).bind(&args.listen)?;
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
    let idl = "crates/tideweir-cli/demo.thrift";
    println!("listening on {address}");
    eprintln!(
        "
Any Thrift client can call it; the protocol and transport are detected.
From the repository, in another terminal, try:

  {command} describe {idl}
  {command} call {address} fail '{{\"reason\": \"just testing\"}}' --idl {idl}
  {command} bench {address} notes --idl {idl}

Ctrl-C stops it."
    );
}
