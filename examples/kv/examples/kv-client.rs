//! `cargo run --example kv-client 127.0.0.1:6379 SET tide high`
//!
//! Commands that are separated by `,` are pipelined. After a `SUBSCRIBE`, it prints messages until it is stopped.

use std::process::ExitCode;

use futures_util::future::join_all;
use kv::{ClientCodec, Command};
use tideweir::client::{CallOptions, Connector, Options};
use tideweir::codec::ProtocolError;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((address, words)) = arguments.split_first().filter(|(_, words)| !words.is_empty()) else {
        eprintln!("usage: kv-client ADDR COMMAND [ARGUMENT]... [, COMMAND [ARGUMENT]...]...");
        return ExitCode::from(2);
    };
    run(address, words)
        .await
        .inspect_err(|error| eprintln!("kv-client: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(address: &str, words: &[String]) -> Result<(), ProtocolError> {
    let connection = Connector::new(Options::new(), |_| ClientCodec::default()).connect(&address.parse()?).await?;
    let commands: Vec<Command> = words.split(|word| word == ",").map(Command::new).collect();
    let options = CallOptions::new();
    for reply in join_all(commands.iter().map(|command| connection.call(command, &options))).await {
        println!("{}", reply?);
    }
    while commands.iter().any(Command::subscribes) {
        println!("{}", connection.pushed().await?);
    }
    Ok(())
}
