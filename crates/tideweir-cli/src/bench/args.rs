use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;

use super::generator::{Load, MAX_IN_FLIGHT};
use crate::connect::ConnectArgs;
use crate::idl::IdlArgs;
use crate::terminal::misuse;

const EXAMPLES: &str = r#"Examples:
  tideweir bench --demo --report overload.html        the overload curve, with and without max_wait
  tideweir bench localhost:9090 notes --idl demo.thrift
  tideweir bench localhost:9090 blob '{"size": 64}' --idl demo.thrift --connections 64 --depth 32
  tideweir bench localhost:9090 items @calls.jsonl --idl demo.thrift \
    --rate 20k --duration 1m --warmup 5s
  tideweir bench localhost:9090 burn '{"micros": 500}' --idl demo.thrift \
    --sweep --slo 50ms --report burn.html
  tideweir bench metastore:9083 get_all_databases --idl hive_metastore.thrift \
    --transport buffered --json

Without --rate or --sweep, each reply starts the next call, which finds the top
speed. With them, calls go out on schedule whatever the server does and latency
counts from when each was due, which is what its callers would see.

A call is served, refused ("overloaded, not run"), failed (an exception or a
lost connection) or late (answered after --slo, or never). None is retried.
Ctrl-C prints the results so far.

Exit status: 0 if any call was served, 1 if none was, 2 if the request was wrong
and nothing was sent."#;

const LONGEST: Duration = Duration::from_secs(30 * 86_400);

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    override_usage = "tideweir bench [OPTIONS] --idl <FILE> <ADDR> <METHOD> [JSON]\n       \
                      tideweir bench [OPTIONS] --demo [METHOD] [JSON]",
    mut_arg("idl", |idl| idl.required(false).required_unless_present("demo")),
    mut_group("IdlArgs", |group| group.arg("idl"))
)]
pub struct Args {
    /// The server: `host:port`, `unix:/path` or `http://host:port/path`
    #[arg(value_name = "ADDR", required_unless_present = "demo")]
    pub address: Option<String>,

    /// `method` or `Service.method`
    #[arg(required_unless_present = "demo")]
    pub method: Option<String>,

    /// An object keyed by parameter name, or JSON Lines to use in turn from `@file` or `-` [default: {}]
    #[arg(value_name = "JSON")]
    pub arguments: Option<String>,

    /// Start the demo service in place of ADDR, and load it without and then with max_wait
    #[arg(long)]
    pub demo: bool,

    #[command(flatten)]
    pub load: LoadArgs,

    /// Print the results as one JSON object
    #[arg(long, help_heading = "Output")]
    pub json: bool,

    /// Also write them, with charts, to a self-contained HTML page
    #[arg(long, help_heading = "Output", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,

    #[command(flatten)]
    pub idl: Option<IdlArgs>,

    #[command(flatten)]
    pub connect: ConnectArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Load")]
#[group(id = "bench_load")]
pub struct LoadArgs {
    /// How many connections to open
    #[arg(short, long, value_name = "N", default_value = "16")]
    pub connections: NonZeroUsize,

    /// How many calls to keep in flight on each connection
    #[arg(long, value_name = "N", default_value = "1", conflicts_with_all = ["rate", "sweep"])]
    pub depth: NonZeroUsize,

    /// Send this many calls a second in all, such as 500 or 20k, whatever the server does
    #[arg(short, long, value_name = "N", value_parser = rate)]
    pub rate: Option<f64>,

    /// Find the capacity, starting from --rate if given, and measure from a quarter of it to twice as much
    #[arg(long)]
    pub sweep: bool,

    /// How long to send for [default: 10s, or 2s at each rate of a sweep]
    #[arg(short, long, value_name = "DURATION", value_parser = duration)]
    pub duration: Option<Duration>,

    /// Send this many calls, however long that takes
    #[arg(short = 'n', long, value_name = "N", conflicts_with_all = ["duration", "sweep"])]
    pub calls: Option<NonZeroU64>,

    /// First send calls for this long without counting them
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub warmup: Option<Duration>,

    /// Count a reply that takes longer as late [default: --timeout; in a sweep, 100ms or four times the idle latency]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub slo: Option<Duration>,

    /// How many threads share the connections; each may use a whole core
    #[arg(long, value_name = "N", default_value = "1")]
    pub threads: NonZeroUsize,
}

impl LoadArgs {
    /// The load of a run that is not a sweep.
    pub fn single(&self) -> anyhow::Result<Load> {
        let (connections, depth, threads) = (self.connections.get(), self.depth.get(), self.threads.get());
        if threads > connections {
            return Err(misuse(format!("--threads {threads} needs at least as many --connections")));
        }
        if connections.div_ceil(threads).saturating_mul(depth) > MAX_IN_FLIGHT {
            return Err(misuse(format!("--connections times --depth may be {MAX_IN_FLIGHT} for each of --threads")));
        }
        let duration = self.duration.unwrap_or(Duration::from_secs(10));
        match (self.rate, self.calls.map(u64::from)) {
            (None, None) => Ok(Load::Closed { depth, duration, calls: u64::MAX }),
            (None, Some(calls)) => Ok(Load::Closed { depth, duration: LONGEST, calls }),
            (Some(rate), None) if rate * duration.as_secs_f64() < 0.5 && !self.sweep => {
                Err(misuse("--rate times --duration is less than one call"))
            }
            (Some(rate), None) => Ok(Load::open(rate, duration)),
            (Some(rate), Some(calls)) if calls as f64 / rate > LONGEST.as_secs_f64() => {
                Err(misuse("--calls at this --rate would take more than 30 days"))
            }
            (Some(rate), Some(calls)) => Ok(Load::Open { rate, calls }),
        }
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let text = text.strip_suffix("/s").unwrap_or(text);
    let number = text.replace(['k', 'K'], "e3").replace('M', "e6").parse::<f64>();
    let rate = number.ok().filter(|rate| (0.001..=1e9).contains(rate));
    rate.ok_or("write calls a second, from 0.001 to 1000M, such as 500, 20k or 1.5M")
}

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        duration if duration.is_zero() || duration > LONGEST => Err("it must be above 0, and at most 30 days".into()),
        duration => Ok(duration),
    }
}
