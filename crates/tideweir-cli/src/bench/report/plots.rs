//! The three charts of a report.

use std::time::Duration;

use super::chart::{Axis, Chart, Line, Point};
use crate::bench::results::{Measurement, Micros, Percentiles, Results, Series};
use crate::bench::units::{Count, Short, Time, significant};

const OFFERED: &str = "offered load, calls a second";

pub fn goodput(results: &Results) -> Chart {
    let line = |(index, server): (usize, &Series)| {
        let points =
            server.runs.iter().map(|run| at_load(run, run.goodput, format!("{}/s served", Count(run.goodput))));
        Line { server: (index, server.name.clone()), name: "served".into(), dashes: "", points: points.collect() }
    };
    let best = results.runs().map(|run| run.goodput).fold(0.0, f64::max);
    let (x, y) = (load_axis(results), Axis::linear(best * 1.1, short));
    let corner = x.top().min(y.top());
    Chart {
        title: "Goodput",
        caption: "Calls served in time, a second".into(),
        is_wide: false,
        x_title: OFFERED,
        x,
        y,
        guide: Some(([(0.0, 0.0), (corner, corner)], "all served".into())),
        lines: results.servers.iter().enumerate().map(line).collect(),
    }
}

pub fn latency(results: &Results) -> Chart {
    let mut lines = Vec::new();
    for (index, server) in results.servers.iter().enumerate() {
        let p99: fn(Percentiles) -> Micros = |latency| latency.p99;
        for (name, dashes, pick) in [("p99", "", p99), ("p50", "dashed", |latency| latency.p50)] {
            let point = |run: &Measurement| {
                let Micros(time) = pick(run.latency?);
                Some(at_load(run, time.as_secs_f64(), format!("{name} {}", Time(time))))
            };
            let points = server.runs.iter().filter_map(point).collect();
            lines.push(Line { server: (index, server.name.clone()), name: name.into(), dashes, points });
        }
    }
    let (x, y) = (load_axis(results), time_axis(&lines));
    let slo = results.runs().next().map(|run| run.slo.0).filter(|slo| slo.as_secs_f64() < y.top());
    let guide = slo.map(|slo| ([0.0, x.top()].map(|x| (x, slo.as_secs_f64())), format!("late after {}", Time(slo))));
    let caption = "Of the calls that were neither refused nor failed".into();
    Chart { title: "Latency", caption, is_wide: false, x_title: OFFERED, x, y, guide, lines }
}

/// Latency by percentile, with as much room for each further nine as for the first.
pub fn distribution(results: &Results) -> Chart {
    let mut lines = Vec::new();
    for (index, server) in results.servers.iter().enumerate() {
        for (run, dashes) in telling_runs(&server.runs).into_iter().zip(["", "dashed", "dotted"]) {
            let point = |&(percentile, Micros(time)): &(f64, Micros)| Point {
                x: 100.0 / (100.0 - percentile),
                y: time.as_secs_f64(),
                tip: None,
                in_doubt: false,
            };
            let name = format!("at {}/s", Count(run.offered));
            let points = run.distribution.iter().map(point).collect();
            lines.push(Line { server: (index, server.name.clone()), name, dashes, points });
        }
    }
    let rarities = lines.iter().flat_map(|line| &line.points).map(|point| point.x);
    let x = Axis::logarithmic(rarities, |rarity| format!("{}%", significant(100.0 - 100.0 / rarity, 12)));
    let (caption, y) = ("The time within which each share of the calls returned".into(), time_axis(&lines));
    Chart { title: "Latency distribution", caption, is_wide: true, x_title: "percentile", x, y, guide: None, lines }
}

/// The heaviest load, the heaviest that was nearly all served, and the lightest.
fn telling_runs(runs: &[Measurement]) -> Vec<&Measurement> {
    let knee = runs.iter().rfind(|run| run.share(run.served) >= 0.99);
    let mut chosen: Vec<_> = [runs.last(), knee, runs.first()].into_iter().flatten().collect();
    chosen.dedup_by(|a, b| std::ptr::eq(*a, *b));
    chosen
}

fn at_load(run: &Measurement, y: f64, tip: String) -> Point {
    let tip = Some(format!("{}/s offered: {tip}", Count(run.offered)));
    Point { x: run.offered, y, tip, in_doubt: run.generator.is_bottleneck }
}

fn load_axis(results: &Results) -> Axis {
    Axis::linear(results.runs().map(|run| run.offered).fold(0.0, f64::max), short)
}

fn time_axis(lines: &[Line]) -> Axis {
    let times = lines.iter().flat_map(|line| &line.points).map(|point| point.y);
    Axis::logarithmic(times, |seconds| Time(Duration::from_secs_f64(seconds)).to_string())
}

fn short(value: f64) -> String {
    Short(value).to_string()
}
