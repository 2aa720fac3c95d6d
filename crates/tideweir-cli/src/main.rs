//! The `tideweir` command.
#![allow(dead_code, unreachable_code, unused_variables)]

mod daemon;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Serve, call, load-test, proxy and monitor Thrift services.
#[derive(Parser)]
#[command(name = "tideweir", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The least severe events to log: error, warn, info, debug or trace.
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL")]
    log: Level,
}

#[derive(Subcommand)]
enum Command {}

fn main() -> ExitCode {
    let Cli { command, log } = Cli::parse();
    let to_stderr = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(to_stderr).with(Targets::new().with_target("tideweir", log)).init();

    let outcome: anyhow::Result<ExitCode> = match command {};
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
