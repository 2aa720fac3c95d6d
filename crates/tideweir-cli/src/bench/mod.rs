//! `tideweir bench`

mod args;
mod generator;
mod report;
mod results;
mod session;
mod sweep;
mod text;
mod units;
mod workload;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::bail;
use tideweir::Watermarks;
use tideweir_idl::Schema;
use tideweir_thrift::dynamic::Method;

pub use self::args::Args;
use self::generator::{Generator, Load, MAX_IN_FLIGHT, Target};
use self::report::Report;
use self::results::{Measurement, Results, Series};
use self::session::Session;
use self::sweep::Estimate;
use self::units::Time;
use self::workload::Workload;
use crate::connect::Destination;
use crate::daemon::{self, StopSignals};
use crate::demo;
use crate::terminal::{misuse, printable};

/// What `--demo` calls unless it is told. A hundred threads sleep 20 ms each, so any machine serves 5,000 a second.
const DEMO_CALL: (&str, &str) = ("block", r#"{"micros": 20000}"#);
const DEMO_FIRST_PROBE: f64 = 2500.0;
const DEMO_MAX_WAIT: Duration = Duration::from_millis(50);

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let (destination, method, json) = if args.demo { demo_call(&mut args)? } else { named_call(&args)? };
    let load = args.load.single()?;
    let workload = Workload::new(method, &json, &args.connect)?;
    let report = args.report.as_deref().map(Report::create).transpose()?;
    let results = Results {
        method: format!("{}.{}", workload.method.service().name, workload.method.name()),
        oneway: workload.oneway,
        connections: args.load.connections.get(),
        threads: args.load.threads.get(),
        interrupted: false,
        servers: Vec::new(),
    };
    let mut bench = Bench { args: &args, load, workload: Arc::new(workload), estimate: None, results };
    daemon::raise_descriptor_limit();
    let runtime = generator::runtime()?;
    let measured = runtime.block_on(async {
        match destination {
            Some(destination) => bench.measure(destination.to_string(), destination).await,
            None => bench.measure_demos().await,
        }
    });
    // A name lookup that was interrupted must not hold up the exit.
    runtime.shutdown_background();
    measured?;

    let results = bench.results;
    if let Some(report) = report {
        eprintln!("The report is in {}", printable(report.write(&results)?.display()));
    } else if args.demo && !args.json {
        eprintln!("Add `--report overload.html` to see this as charts.");
    }
    if args.json {
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&results)?)?;
    }
    if results.runs().all(|run| run.served == 0) {
        bail!("no call was served");
    }
    Ok(ExitCode::SUCCESS)
}

/// The server, unless it is the demo, the method and the JSON.
type Call = (Option<Destination>, Method, String);

fn named_call(args: &Args) -> anyhow::Result<Call> {
    let (Some(address), Some(method), Some(idl)) = (&args.address, &args.method, &args.idl) else {
        return Err(misuse("give ADDR, METHOD and --idl, or --demo"));
    };
    let destination = address.parse().map_err(misuse)?;
    Ok((Some(destination), idl.method(method)?, args.arguments.clone().unwrap_or("{}".into())))
}

fn demo_call(args: &mut Args) -> anyhow::Result<Call> {
    // With no address, each positional argument is one place to the left.
    let (method, json) = match (&args.address, &args.method, &args.arguments) {
        (Some(method), json, None) if !method.contains(':') => (&**method, json.as_deref().unwrap_or("{}")),
        (Some(_), ..) => return Err(misuse("--demo takes the place of the address")),
        (None, ..) => {
            let load = &mut args.load;
            load.sweep |= load.rate.is_none() && load.calls.is_none() && load.depth.get() == 1;
            load.rate = load.rate.or(load.sweep.then_some(DEMO_FIRST_PROBE));
            DEMO_CALL
        }
    };
    Ok((None, Method::find(Schema::parse(demo::IDL)?, method).map_err(misuse)?, json.into()))
}

struct Bench<'a> {
    args: &'a Args,
    load: Load,
    workload: Arc<Workload>,
    estimate: Option<Estimate>,
    results: Results,
}

impl Bench<'_> {
    async fn measure_demos(&mut self) -> anyhow::Result<()> {
        let with = format!("demo with max_wait {}", Time(DEMO_MAX_WAIT));
        for (name, max_wait) in [("demo without max_wait".into(), None), (with, Some(DEMO_MAX_WAIT))] {
            if !self.results.interrupted {
                let running = demo::server(max_wait).threads(1).bind("127.0.0.1:0")?;
                self.measure(name, running.address().to_string().parse()?).await?;
            }
        }
        Ok(())
    }

    /// Loads one server, and adds it to the results.
    async fn measure(&mut self, name: String, destination: Destination) -> anyhow::Result<()> {
        let Args { load: args, connect, .. } = self.args;
        let unlimited = Watermarks::new(MAX_IN_FLIGHT, MAX_IN_FLIGHT);
        let builder = connect.builder(Some(&destination))?;
        let connector = builder.options(|options| options.connection_calls(unlimited)).connector();
        let (endpoint, timeout, workload) = (destination.endpoint, connect.timeout, self.workload.clone());
        let target = Target { connector, endpoint, timeout, workload, is_proven: false.into() };
        let mut signals = StopSignals::new()?;
        let generator = tokio::select! {
            generator = Generator::connect(target, self.results.connections, self.results.threads) => generator?,
            () = signals.next() => bail!("interrupted while connecting"),
        };
        let mut session = Session::new(generator, self.results.connections, &mut signals);

        let slo = args.slo.unwrap_or(timeout);
        if let Some(warmup) = args.warmup {
            session.measure("warming up", self.load.lasting(warmup), slo).await?;
            if session.interrupted {
                bail!("interrupted while warming up");
            }
        }
        let name = printable(name);
        let series = if args.sweep {
            self.sweep(&mut session, name).await?
        } else {
            self.single(name, session.measure("measuring", self.load, slo).await?)
        };
        self.results.interrupted = session.interrupted;
        self.results.servers.push(series);
        Ok(())
    }

    fn single(&self, name: String, run: Measurement) -> Series {
        let Results { method, oneway, connections, .. } = &self.results;
        self.print(format_args!("{}\n{}\n", text::heading(method, &name), text::load(&run, *connections, false)));
        self.print(format_args!("{}\n", text::Summary { run: &run, oneway: *oneway }));
        run.warning().into_iter().for_each(warn);
        Series { name, capacity: None, runs: vec![run] }
    }

    async fn sweep(&mut self, session: &mut Session<'_>, name: String) -> anyhow::Result<Series> {
        let estimate = match self.estimate {
            Some(estimate) => estimate,
            None => match sweep::estimate(session, &self.args.load, self.args.connect.timeout).await? {
                Ok(estimate) => *self.estimate.insert(estimate),
                Err(last_probe) => return Ok(self.single(name, last_probe)),
            },
        };
        let Results { method, connections, .. } = &self.results;
        self.print(format_args!(
            "{}\n{}\n",
            text::heading(method, &name),
            text::sweep_head(estimate.slo, *connections)
        ));
        let show = |run: &Measurement| self.print(text::sweep_row(run, estimate.capacity));
        let runs = sweep::steps(session, &self.args.load, estimate, show).await?;
        let capacity = sweep::capacity(&runs);
        self.print(format_args!("{}\n", text::capacity(capacity)));
        if let Some(warning) = runs.iter().find_map(Measurement::warning) {
            warn(format!("in the steps marked *, {warning}"));
        }
        Ok(Series { name, capacity: Some(capacity), runs })
    }

    /// Prints results for people. A reader that has gone away must not cost the report.
    fn print(&self, text: impl Display) {
        if !self.args.json {
            let _ = write!(anstream::stdout(), "{text}");
        }
    }
}

fn warn(warning: String) {
    let style = AnsiColor::Yellow.on_default().bold();
    anstream::eprintln!("{style}warning{style:#}: {warning}");
}
