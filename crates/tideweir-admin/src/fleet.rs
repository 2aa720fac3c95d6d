//! A monitor's fleet as metrics and as JSON.

use std::collections::HashMap;
use std::fmt;
use std::time::SystemTime;

use prometheus_client::encoding::DescriptorEncoder;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tideweir_monitor::{State, Status, TargetStatus};

use crate::json::histogram;
use crate::metrics::Rows;

pub(crate) fn metrics(out: &mut DescriptorEncoder<'_>, status: &Status) -> fmt::Result {
    let states = State::ALL.map(|state| ([("state", state.label())], state));
    Rows::new(out, states).gauge("tideweir_monitor_targets", "Targets in each state.", |state| status.count(state))?;

    let probes = &status.probes;
    let results = [
        ("passed", probes.passed),
        ("failed", probes.failed),
        ("inconclusive", probes.inconclusive),
        ("missed", probes.missed),
    ];
    let results = results.map(|(result, count)| ([("result", result)], count));
    Rows::new(out, results).counter("tideweir_monitor_probes", "Probes, by result.", |count| count)?;
    Rows::new(out, [([], status)])
        .counter("tideweir_monitor_late_probes", "Probes that started behind schedule.", |_| probes.late)?
        .histogram("tideweir_monitor_probe_duration_seconds", "How long probes took to pass.", |_| &probes.latency)?
        .gauge("tideweir_monitor_list_stale", "Whether discovery is failing.", |it| it.discovery_error.is_some())?
        .gauge("tideweir_monitor_descriptors_short", "Whether ulimit is too low.", |it| {
            it.descriptors_needed.is_some()
        })?;

    let known = status.targets.iter().filter(|target| target.state != State::Unknown);
    let known = known.map(|target| ([("target", &*target.target)], target.state == State::Up));
    Rows::new(out, known).gauge("tideweir_monitor_target_up", "1 if up, 0 if down; absent if unknown.", |up| up)?;
    Ok(())
}

/// The targets are written straight from the snapshot, since there may be tens of thousands.
#[derive(Serialize)]
pub(crate) struct Json<'a> {
    #[serde(flatten)]
    summary: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    targets: Option<Vec<Target<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    map: Option<Map<'a>>,
}

impl<'a> Json<'a> {
    /// The query `map=EDITION` asks for the live page's compact form in place of `targets`.
    pub(crate) fn new(status: &'a Status, query: Option<&str>) -> Self {
        let probes = &status.probes;
        let summary = json!({
            "interval": status.interval.as_secs_f64(),
            "up": status.count(State::Up),
            "down": status.count(State::Down),
            "unknown": status.count(State::Unknown),
            "discovery_error": status.discovery_error.as_ref().map(ToString::to_string),
            "descriptors_needed": status.descriptors_needed,
            "probes": {
                "passed": probes.passed,
                "failed": probes.failed,
                "inconclusive": probes.inconclusive,
                "missed": probes.missed,
                "late": probes.late,
                "latency": histogram(&probes.latency),
            },
        });
        let map = query.and_then(|query| query.strip_prefix("map=")).map(|known| Map::new(status, known));
        let targets = map.is_none().then(|| status.targets.iter().map(Target::new).collect());
        Self { summary, targets, map }
    }
}

#[derive(Serialize)]
struct Target<'a> {
    target: &'a str,
    state: &'static str,
    since: Time,
    reason: &'a str,
    latency: Option<f64>,
    last_error: Option<&'a str>,
    last_error_time: Option<Time>,
}

impl<'a> Target<'a> {
    fn new(status: &'a TargetStatus) -> Self {
        Self {
            target: &status.target,
            state: status.state.label(),
            since: Time(status.since),
            reason: &status.reason,
            latency: status.latency.map(|latency| latency.as_micros() as f64 / 1e6),
            last_error: status.last_error.as_ref().map(|(_, error)| &**error),
            last_error_time: status.last_error.as_ref().map(|(time, _)| Time(*time)),
        }
    }
}

struct Time(SystemTime);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_rfc3339_millis(self.0))
    }
}

/// A tenth of the size: each text is sent once, and the names only if the page does not have this edition of them.
#[derive(Serialize)]
struct Map<'a> {
    edition: u64,
    names: Option<Vec<&'a str>>,
    texts: Vec<&'a str>,
    /// State, its age in seconds, reason, latency in microseconds, last error and its age. Words index `texts`.
    rows: Vec<Row>,
}

type Row = (usize, u64, usize, Option<u128>, Option<usize>, Option<u64>);

impl<'a> Map<'a> {
    fn new(status: &'a Status, known_edition: &str) -> Self {
        let (mut texts, mut indexes, now) = (Vec::new(), HashMap::new(), SystemTime::now());
        let mut index = |text: &'a str| {
            *indexes.entry(text).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            })
        };
        let age = |time| now.duration_since(time).unwrap_or_default().as_secs();
        let row = |it: &'a TargetStatus| {
            let (error, error_age) = it.last_error.as_ref().map(|(time, error)| (index(error), age(*time))).unzip();
            let latency = it.latency.map(|latency| latency.as_micros());
            (index(it.state.label()), age(it.since), index(&it.reason), latency, error, error_age)
        };
        let rows = status.targets.iter().map(row).collect();
        let is_new = known_edition.parse() != Ok(status.edition);
        let names = is_new.then(|| status.targets.iter().map(|it| &*it.target).collect());
        Self { edition: status.edition, names, texts, rows }
    }
}
