//! `tideweir call`

mod batch;
mod output;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::anyhow;
use tideweir::client::{CallOptions, Endpoint};
use tideweir_thrift::dynamic::Method;
use tideweir_thrift::{Bytes, Client, ClientBuilder, ClientError, Reply};

use self::output::{Output, Verdict};
use crate::connect::{ConnectArgs, explain};
use crate::idl::IdlArgs;
use crate::terminal::misuse;
use crate::{arguments, daemon};

const EXAMPLES: &str = r#"Examples:
  tideweir call localhost:9090 blob '{"size": 4}' --idl demo.thrift
  tideweir describe demo.thrift items --template > args.json
  tideweir call localhost:9090 items @args.json --idl demo.thrift
  tideweir call localhost:9090 note --idl demo.thrift --pipeline 64 < notes.jsonl
  tideweir call metastore:9083 get_all_databases --idl hive_metastore.thrift --transport buffered
  tideweir call hive:10000 OpenSession '{"req": {}}' --idl TCLIService.thrift --user ada

In JSON, binary is base64, an enum is its name or number, and a map is an object or, if its keys are structs or
containers, an array of [key, value] pairs. A declared exception prints as {"exception": NAME, "value": FIELDS}.

Exit status: 0 if every call returned, 1 on an exception or failure, 2 if the request was wrong and nothing was sent."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The server: `host:port` or `unix:/path`
    #[arg(value_name = "ADDR")]
    endpoint: Endpoint,

    /// `method` or `Service.method`
    method: String,

    /// An object keyed by parameter name, `@file`, or `-` for JSON Lines on standard input
    ///
    /// Without it, standard input is read unless it is a terminal, and no input means {}.
    json: Option<String>,

    /// Keep up to this many calls of a batch in flight, instead of waiting for each
    #[arg(long, value_name = "DEPTH", default_value = "1", default_missing_value = "64", num_args = 0..=1)]
    pipeline: NonZeroUsize,

    /// Print each reply's headers to standard error
    #[arg(long)]
    show_headers: bool,

    #[command(flatten)]
    idl: IdlArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let method = args.idl.method(&args.method)?;
    let (protocol, json) = (args.connect.protocol, args.json.as_deref());
    let body = match json.or(io::stdin().is_terminal().then_some("{}")) {
        None | Some("-" | "@-") => None,
        Some(argument) => Some(method.encode_json(protocol, &arguments::inline_or_file(argument)?).map_err(misuse)?),
    };
    let target = Target {
        builder: args.connect.builder()?,
        endpoint: args.endpoint,
        method,
        options: args.connect.call_options(),
    };
    daemon::run(async {
        let input = match body {
            Some(body) => return once(&target, body, args.show_headers).await,
            None => batch::Input::spawn(target.method.clone(), protocol),
        };
        match input.unless_empty().await {
            Some(input) => batch::run(&target, input, args.pipeline.get(), Output::lines(args.show_headers)).await,
            None if json.is_some() => Ok(ExitCode::SUCCESS),
            None => once(&target, target.method.encode_json(protocol, b"{}").map_err(misuse)?, args.show_headers).await,
        }
    })
}

async fn once(target: &Target, body: Bytes, show_headers: bool) -> anyhow::Result<ExitCode> {
    let reply = target.call(&target.connect().await?, body).await.map_err(|error| anyhow!(explain(&error)))?;
    let mut output = Output::single(show_headers);
    let verdict = output.reply(&target.method, reply)?;
    output.flush()?;
    match verdict {
        Verdict::Returned => Ok(ExitCode::SUCCESS),
        Verdict::Threw => Ok(ExitCode::FAILURE),
        Verdict::Unreadable(problem) => Err(anyhow!(problem)),
    }
}

/// A method on a server.
struct Target {
    builder: ClientBuilder,
    endpoint: Endpoint,
    method: Method,
    options: CallOptions,
}

impl Target {
    /// Opens one connection, on which nothing is ever retried.
    async fn connect(&self) -> anyhow::Result<Client> {
        self.builder.connect(&self.endpoint).await.map_err(|error| anyhow!(explain(&error.into())))
    }

    async fn call(&self, client: &Client, body: Bytes) -> Result<Option<Reply>, ClientError> {
        if self.method.is_oneway() {
            client.oneway_with(self.method.name(), body.into(), &self.options).await.map(|()| None)
        } else {
            client.call_with(self.method.name(), body.into(), &self.options).await.map(Some)
        }
    }
}
