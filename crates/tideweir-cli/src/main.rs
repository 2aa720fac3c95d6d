//! The `tideweir` command.

mod arguments;
mod bench;
mod call;
mod check;
mod completions;
mod connect;
mod console;
mod daemon;
mod demo;
mod describe;
mod file;
mod generate;
mod idl;
mod monitor;
mod proxy;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::terminal::one_of;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Serve, call, load-test, proxy and monitor Thrift services.
#[derive(Parser)]
#[command(name = "tideweir", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The least severe events to log
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL", ignore_case = true)]
    #[arg(value_parser = one_of::<Level>(["error", "warn", "info", "debug", "trace"]))]
    log: Level,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Serve a small Thrift service to try things on
    Demo(demo::Args),
    /// Find the mistakes in IDL files
    Check(check::Args),
    /// Generate Rust from IDL files
    Gen(generate::Args),
    /// List the services, methods and types in an IDL file
    Describe(describe::Args),
    /// Call a method with JSON arguments, and print the result as JSON
    Call(call::Args),
    /// Probe a fleet of servers, and report which stop working
    Monitor(monitor::Args),
    /// Load a service, and measure its throughput and latency
    Bench(bench::Args),
    /// Put flow control and balancing in front of Thrift servers
    Proxy(proxy::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    fn is_daemon(&self) -> bool {
        match self {
            Self::Demo(_) | Self::Proxy(_) => true,
            Self::Monitor(args) => !args.once,
            _ => false,
        }
    }
}

fn main() -> ExitCode {
    let Cli { command, log } = Cli::parse();
    let to_stderr = tracing_subscriber::fmt::layer().with_ansi(false).with_target(false).with_writer(|| console::Log);
    tracing_subscriber::registry().with(to_stderr).with(Targets::new().with_target("tideweir", log)).init();

    let _flush = console::FlushOnDrop;
    run(command).unwrap_or_else(terminal::report)
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    if command.is_daemon() {
        daemon::prepare()?;
    }
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Check(args) => check::run(args),
        Command::Gen(args) => generate::run(args),
        Command::Describe(args) => describe::run(args),
        Command::Call(args) => call::run(args),
        Command::Monitor(args) => monitor::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Proxy(args) => proxy::run(args),
        Command::Completions(args) => completions::run(args),
    }
}
