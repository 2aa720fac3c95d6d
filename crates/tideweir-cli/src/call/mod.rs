//! `tideweir call`

mod batch;
mod input;
mod outlet;
mod output;
mod request;

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::value_parser;
use tideweir::client::{Backends, CallOptions, Endpoint};
use tideweir_thrift::dynamic::Method;
use tideweir_thrift::{Client, ClientBuilder, ClientError, Reply, Transport};
use tokio::sync::watch;

use self::input::Input;
use self::output::{Output, Verdict};
use self::request::{Encoder, Request};
use crate::connect::{ConnectArgs, Destination, failure};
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
  tideweir call hive:10000 - --idl TCLIService.thrift --user ada   several methods, one connection

In JSON, binary is base64, an enum is its name or number, and a map is an object
or, if its keys are structs or containers, an array of [key, value] pairs. A
declared exception prints as {"exception": NAME, "value": FIELDS}.

Exit status: 0 if every call returned, 1 on an exception or failure, 2 if the
request was wrong and nothing was sent."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The server: `host:port`, `unix:/path` or `http://host:port/path`
    #[arg(value_name = "ADDR")]
    destination: Destination,

    /// `method` or `Service.method`; with `-`, each line is {"method": NAME, "arguments": {...}}
    method: String,

    /// An object keyed by parameter name, `@file`, or `-` for JSON Lines on standard input
    ///
    /// Without it, standard input is read unless it is a terminal, and an empty pipe means {}.
    json: Option<String>,

    /// Keep up to this many calls of a batch in flight, instead of waiting for each
    #[arg(long, value_name = "DEPTH", default_value = "1", default_missing_value = "64", num_args = 0..=1)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pipeline: u16,

    /// Print each reply's headers to standard error
    #[arg(long)]
    show_headers: bool,

    #[command(flatten)]
    idl: IdlArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (protocol, json) = (args.connect.protocol, args.json.as_deref());
    let (mut encoder, json) = match &*args.method {
        "-" => (Encoder::Named(args.idl.schema()?.into(), HashMap::new(), protocol), json.or(Some("-"))),
        name => (Encoder::Fixed(args.idl.method(name)?, protocol), json),
    };
    let request = match json.or(io::stdin().is_terminal().then_some("{}")) {
        None | Some("-" | "@-") => None,
        Some(argument) => Some(request(&mut encoder, argument)?),
    };
    let transport = args.connect.transport(Some(&args.destination));
    if args.show_headers && !transport.has_headers() {
        return Err(misuse(format!("--show-headers needs --transport header, ttheader or http, not {transport}")));
    }
    let target = Target {
        builder: args.connect.builder(Some(&args.destination))?,
        endpoint: args.destination.endpoint,
        options: args.connect.call_options(),
        is_http: transport == Transport::Http,
    };
    // A file that is empty, as a failed export leaves it, is a batch of no calls.
    let is_batch = json.is_some() || Input::is_a_file();
    daemon::run(async {
        if let Some(request) = request {
            return once(&target, request, args.show_headers).await;
        }
        match Input::spawn(encoder.clone()).unless_empty(is_batch).await {
            Some(input) => batch::run(&target, input, args.pipeline.into(), Output::lines(args.show_headers)?).await,
            None if is_batch => {
                tracing::info!("standard input is empty, so no call was made");
                Ok(ExitCode::SUCCESS)
            }
            None => once(&target, encoder.encode(b"{}")?, args.show_headers).await,
        }
    })
}

/// The one call that an argument on the command line stands for.
fn request(encoder: &mut Encoder, argument: &str) -> anyhow::Result<Request> {
    let json = arguments::inline_or_file(argument)?;
    encoder.encode(&json).map_err(|mistake| {
        let values = serde_json::Deserializer::from_slice(&json).into_iter::<serde::de::IgnoredAny>();
        if values.take(2).flatten().count() == 2 {
            misuse("there are several JSON values; to make a call for each, give them on standard input")
        } else {
            arguments::mistaken(argument, mistake)
        }
    })
}

async fn once(target: &Target, request: Request, show_headers: bool) -> anyhow::Result<ExitCode> {
    let answer = target.call(&target.connect().await?, request).await.map_err(failure)?;
    let mut output = Output::single(show_headers)?;
    let verdict = output.answer(answer)?;
    output.flush().await?;
    match verdict {
        Verdict::Returned => Ok(ExitCode::SUCCESS),
        Verdict::Threw => Ok(ExitCode::FAILURE),
        Verdict::Failed(problem) => Err(anyhow!(problem)),
    }
}

/// A server, and how to talk to it.
struct Target {
    builder: ClientBuilder,
    endpoint: Endpoint,
    options: CallOptions,
    is_http: bool,
}

/// A reply and the method that it is for. A oneway call has none.
type Answer = Option<(Method, Reply)>;

impl Target {
    /// A client with one connection, which never retries a call.
    async fn connect(&self) -> anyhow::Result<Client> {
        let client = if self.is_http {
            // HTTP keeps no session on a connection, and its servers close them at will, so that one is reopened.
            // A channel leaves a name as it is, where a list would spread the calls over its addresses.
            let only = Backends::channel(watch::channel(vec![self.endpoint.clone()]).1);
            self.builder.clone().options(|options| options.max_connections(1).retries(0).eject_after(0)).build(only)
        } else {
            self.builder.connect(&self.endpoint).await
        };
        client.map_err(|error| failure(error.into()))
    }

    async fn call(&self, client: &Client, Request { method, body }: Request) -> Result<Answer, ClientError> {
        if method.is_oneway() {
            return client.oneway_with(method.name(), body.into(), &self.options).await.map(|()| None);
        }
        let reply = client.call_with(method.name(), body.into(), &self.options).await?;
        Ok(Some((method, reply)))
    }
}
