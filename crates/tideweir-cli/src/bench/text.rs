//! Results for a terminal.

use std::fmt::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};

use super::results::{Capacity, Measurement, Percentiles};
use super::units::{Count, Percent, Time};
use crate::idl::count;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
/// How many cells of a sweep's bar stand for the estimated capacity.
const BAR_CELLS: f64 = 16.0;

pub fn heading(method: &str, server: &str) -> String {
    format!("{BOLD}{method}{BOLD:#} on {BOLD}{server}{BOLD:#}")
}

/// What load a run was, in words.
pub fn load(run: &Measurement, connections: usize, is_sweep: bool) -> String {
    let (time, connections) = (Time(Duration::from_secs_f64(run.seconds)), count(connections, "connection"));
    match run.depth {
        Some(depth) => format!("closed loop, {connections} with {depth} in flight on each, for {time}"),
        None if is_sweep => format!("open loop over {connections}, for {time} at each rate"),
        None => format!("open loop, {} calls/s over {connections}, for {time}", Count(run.offered)),
    }
}

/// One run in full.
pub struct Summary<'a> {
    pub run: &'a Measurement,
    pub oneway: bool,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = self.run;
        let written = if self.oneway { " written; a oneway call has no reply" } else { "" };
        let served = format!("{BOLD}{} calls/s{BOLD:#}{written}", Count(run.goodput));
        writeln!(f, "\n  sent      {:>13}", Count::from(run.sent))?;
        for (name, count, style, note) in [
            ("served", run.served, GREEN, served),
            ("refused", run.refused, YELLOW, String::new()),
            ("failed", run.failed, RED, String::new()),
            ("late", run.late, YELLOW, lateness(run)),
            ("cancelled", run.cancelled, YELLOW, "in flight when interrupted".into()),
        ] {
            let (style, share) = (if count == 0 { DIM } else { style }, Percent(run.share(count)));
            if count > 0 {
                let line = format!("  {style}{name:<10}{:>13}{style:#} {share:>7}   {note}", Count::from(count));
                writeln!(f, "{}", line.trim_end())?;
            } else if name != "cancelled" {
                writeln!(f, "  {style}{name:<10}{count:>13}{style:#}")?;
            }
        }
        if run.reconnects > 0 {
            writeln!(f, "  reconnects{:>13}", Count::from(run.reconnects))?;
        }
        let names = ["mean", "p50", "p90", "p99", "p99.9", "p99.99", "max"].map(|name| format!("{name:>9}"));
        let rows = [("latency", run.latency), ("refusals", run.refused_latency), ("failures", run.failed_latency)];
        if rows.iter().any(|(_, row)| row.is_some()) {
            writeln!(f, "\n{DIM}{:12}{}{DIM:#}", "", names.concat())?;
        }
        for (name, row) in rows {
            if let Some(Percentiles { mean, p50, p90, p99, p999, p9999, max, .. }) = row {
                let times = [mean, p50, p90, p99, p999, p9999, max].map(|time| format!("{:>9}", Time(time.0)));
                writeln!(f, "  {name:<10}{}", times.concat())?;
            }
        }
        if run.failures.is_empty() { Ok(()) } else { write!(f, "\n{}", failures(run)) }
    }
}

pub fn sweep_head(slo: Duration, connections: usize) -> String {
    let connections = count(connections, "connection");
    format!(
        "open loop over {connections}; a reply is late after {}\n\n{DIM}  offered/s  goodput/s  refused  failed    late      p50      p99{DIM:#}",
        Time(slo)
    )
}

/// One step of a sweep, with its goodput as a bar, so that the rows draw the curve.
pub fn sweep_row(run: &Measurement, capacity: f64) -> String {
    let mut row = format!("  {:>9} {:>10} ", Count(run.offered), Count(run.goodput));
    for (count, style) in [(run.refused, YELLOW), (run.failed, RED), (run.late, YELLOW)] {
        let style = if count == 0 { DIM } else { style };
        let _ = write!(row, "{style}{:>8}{style:#}", Percent(run.share(count)));
    }
    for time in [run.latency.map(|latency| latency.p50), run.latency.map(|latency| latency.p99)] {
        let _ = write!(row, "{:>9}", time.map_or("-".into(), |time| Time(time.0).to_string()));
    }
    let bar = "█".repeat((run.goodput / capacity * BAR_CELLS).round().min(2.0 * BAR_CELLS) as usize);
    let mark = if run.generator.is_bottleneck { " *" } else { "" };
    format!("{row}  {GREEN}{bar}{GREEN:#}{mark}\n{}", failures(run))
}

pub fn capacity(capacity: Capacity) -> String {
    let bound = if capacity.is_lower_bound { "at least" } else { "about" };
    format!("\n  capacity: {BOLD}{bound} {} calls/s{BOLD:#}\n", Count(capacity.calls_per_second))
}

fn lateness(run: &Measurement) -> String {
    let slow = format!("took over {}", Time(run.slo.0));
    let kinds = [
        (run.late - run.timed_out, &*slow),
        (run.timed_out - run.unsent, "timed out"),
        (run.unsent, "could not be sent in time"),
    ];
    let kinds = kinds.iter().filter(|(count, _)| *count > 0);
    kinds.map(|(count, kind)| format!("{} {kind}", Count::from(*count))).collect::<Vec<_>>().join(", ")
}

fn failures(run: &Measurement) -> String {
    let lines =
        run.failures.iter().map(|it| format!("  {RED}{} failed{RED:#}: {}\n", Count::from(it.count), it.reason));
    lines.collect()
}
