use std::fmt;
use std::time::SystemTime;

use super::{Escaped, plots};
use crate::bench::results::{Measurement, Percentiles, Results, Series};
use crate::bench::text;
use crate::bench::units::{Count, Percent, Time};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

const COLUMNS: [&str; 12] =
    ["offered/s", "goodput/s", "sent", "served", "refused", "failed", "late", "p50", "p90", "p99", "p99.9", "max"];

pub struct Page<'a>(pub &'a Results);

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (results, method) = (self.0, Escaped(&self.0.method));
        writeln!(f, "{HEAD}\n<title>{method} under load</title>\n<style>{}</style>", include_str!("page.css"))?;
        write!(f, r#"<main class="{}">"#, if results.servers.len() > 1 { "compared" } else { "" })?;
        writeln!(f, "<header><h1><code>{method}</code> under load</h1><p>{}</p></header>", Escaped(&self.setup()))?;
        self.notices(f)?;
        writeln!(f, r#"<section class="cards">"#)?;
        results.servers.iter().enumerate().try_for_each(|(index, server)| card(f, index, server))?;
        writeln!(f, "</section>")?;

        let by_load =
            format!(r#"<section class="pair">{}{}</section>"#, plots::goodput(results), plots::latency(results));
        let distribution = format!("<section>{}</section>", plots::distribution(results));
        if self.is_sweep() { writeln!(f, "{by_load}{distribution}") } else { writeln!(f, "{distribution}{by_load}") }?;
        results.servers.iter().try_for_each(|server| table(f, server))?;

        let (version, now) = (env!("CARGO_PKG_VERSION"), humantime::format_rfc3339_seconds(SystemTime::now()));
        writeln!(f, "<footer>tideweir bench {version}, {now}</footer></main></html>")
    }
}

impl Page<'_> {
    fn is_sweep(&self) -> bool {
        self.0.servers.iter().any(|server| server.capacity.is_some())
    }

    fn setup(&self) -> String {
        let Some(run) = self.0.runs().next() else { return String::new() };
        let since = if run.rate.is_some() { "was due" } else { "was made" };
        let load = text::load(run, self.0.connections, self.is_sweep());
        format!("{load}. Latency counts from when a call {since}; after {} it is late.", Time(run.slo.0))
    }

    fn notices(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let strained = self.0.runs().find_map(Measurement::warning);
        let notices = [
            self.0.interrupted.then(|| "The run was interrupted. These are the results so far.".into()),
            self.0.oneway.then(|| "A oneway call has no reply, so it counts as served once it is written.".into()),
            strained.map(|warning| format!("At the hollow points, {warning}.")),
        ];
        notices.iter().flatten().try_for_each(|notice| writeln!(f, r#"<p class="notice">{}</p>"#, Escaped(notice)))
    }
}

/// A server's headline figures.
fn card(f: &mut fmt::Formatter<'_>, index: usize, server: &Series) -> fmt::Result {
    let Some(last) = server.runs.last() else { return Ok(()) };
    let goodput = format!("{}/s", Count(last.goodput));
    let [p50, _, p99, ..] = times(last.latency);
    let figures = match server.capacity {
        Some(capacity) => {
            let name = if capacity.is_lower_bound { "capacity, at least" } else { "capacity" };
            let at = format!("at {}/s", Count(last.offered));
            let capacity = format!("{}/s", Count(capacity.calls_per_second));
            vec![(name.into(), capacity), (format!("goodput {at}"), goodput), (format!("p99 {at}"), p99)]
        }
        None => {
            let served = Percent(last.share(last.served)).to_string();
            vec![("goodput".into(), goodput), ("served".into(), served), ("p50".into(), p50), ("p99".into(), p99)]
        }
    };
    write!(f, r#"<article class="s{index}"><h2>{}</h2><dl>"#, Escaped(&server.name))?;
    for (name, value) in figures {
        write!(f, "<div><dt>{name}</dt><dd>{}</dd></div>", Escaped(&value))?;
    }
    writeln!(f, "</dl></article>")
}

fn table(f: &mut fmt::Formatter<'_>, server: &Series) -> fmt::Result {
    let head = COLUMNS.join("<th>");
    writeln!(f, r#"<section class="runs"><h2>{}</h2><table><tr><th>{head}"#, Escaped(&server.name))?;
    for run in &server.runs {
        write!(f, "<tr><td>{}<td>{}", Count(run.offered), Count(run.goodput))?;
        for (count, class) in
            [(run.sent, ""), (run.served, ""), (run.refused, "shed"), (run.failed, "bad"), (run.late, "bad")]
        {
            write!(f, r#"<td class="{}">{}"#, if count == 0 { "none" } else { class }, Count::from(count))?;
        }
        writeln!(f, "<td>{}", times(run.latency).join("<td>"))?;
        for failure in &run.failures {
            let (span, count, reason) = (COLUMNS.len(), Count::from(failure.count), Escaped(&failure.reason));
            writeln!(f, r#"<tr><td class="reason" colspan="{span}">{count} failed: {reason}"#)?;
        }
    }
    writeln!(f, "</table></section>")
}

fn times(latency: Option<Percentiles>) -> [String; 5] {
    let Some(Percentiles { p50, p90, p99, p999, max, .. }) = latency else { return ["–"; 5].map(String::from) };
    [p50, p90, p99, p999, max].map(|time| Time(time.0).to_string())
}
