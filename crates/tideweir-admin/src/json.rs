//! A snapshot as JSON. Counts run from the start, and durations are in seconds.

use serde::Serialize;
use serde_json::{Map, Value, json};
use tideweir::stats::{Close, Histogram, MethodStats, Pause, PoolStats, Stats};
use tideweir::{Watermarks, client};

use crate::snapshot::Snapshot;

#[derive(Serialize)]
struct State<'a> {
    title: &'a str,
    version: &'a str,
    uptime: f64,
    ready: bool,
    servers: Vec<Value>,
    clients: Vec<Value>,
    numbers: Vec<Value>,
    #[cfg(feature = "monitor")]
    #[serde(skip_serializing_if = "Option::is_none")]
    monitor: Option<crate::fleet::Json<'a>>,
}

#[cfg_attr(not(feature = "monitor"), expect(unused_variables))]
pub(crate) fn encode(snapshot: &Snapshot, query: Option<&str>) -> Vec<u8> {
    let numbers = snapshot.numbers.iter().map(|(it, value)| json!({"name": it.name, "help": it.help, "value": value}));
    let state = State {
        title: &snapshot.title,
        version: env!("CARGO_PKG_VERSION"),
        uptime: snapshot.uptime.as_secs_f64(),
        ready: snapshot.is_ready,
        servers: snapshot.servers.iter().map(server).collect(),
        clients: snapshot.clients.iter().map(client).collect(),
        numbers: numbers.collect(),
        #[cfg(feature = "monitor")]
        monitor: snapshot.fleet.as_ref().map(|status| crate::fleet::Json::new(status, query)),
    };
    serde_json::to_vec(&state).expect("every key is a string")
}

fn server((name, stats): &(String, Stats)) -> Value {
    let marks = |Watermarks { high, low }| json!({"high": high, "low": low});
    let pauses = Pause::ALL.iter().map(|&cause| (cause.label().to_owned(), stats.pauses(cause).into()));
    let closes = Close::ALL.iter().map(|&cause| (cause.label().to_owned(), stats.closes(cause).into()));
    json!({
        "name": name,
        "connections": stats.connections,
        "accepted": stats.accepted,
        "calls_in_flight": stats.calls_in_flight,
        "call_watermarks": marks(stats.call_watermarks),
        "unsent_bytes": stats.unsent_bytes,
        "most_unsent_bytes": stats.most_unsent_bytes,
        "unsent_watermarks": marks(stats.unsent_watermarks),
        "memory_bytes": stats.memory_held,
        "memory_budget": stats.memory_budget,
        "dropped_replies": stats.dropped_replies,
        "pauses": pauses.collect::<Map<_, _>>(),
        "closes": closes.collect::<Map<_, _>>(),
        "methods": stats.methods.iter().map(method).collect::<Value>(),
        "pools": stats.pools.iter().map(pool).collect::<Value>(),
    })
}

fn method(MethodStats { name, calls, errors, refused, latency, .. }: &MethodStats) -> Value {
    json!({"name": name, "calls": calls, "errors": errors, "refused": refused, "latency": histogram(latency)})
}

fn pool(PoolStats { name, threads, busy, queued, capacity, wait, .. }: &PoolStats) -> Value {
    let wait = histogram(wait);
    json!({"name": name, "threads": threads, "busy": busy, "queued": queued, "capacity": capacity, "wait": wait})
}

fn client((name, stats): &(String, client::Stats)) -> Value {
    json!({
        "name": name,
        "retries": stats.retries,
        "hedges": stats.hedges,
        "discovery_error": stats.discovery_error.as_ref().map(ToString::to_string),
        "backends": stats.backends.iter().map(backend).collect::<Value>(),
    })
}

fn backend(stats: &client::BackendStats) -> Value {
    json!({
        "name": stats.endpoint.to_string(),
        "ejected": stats.ejected,
        "unreachable": stats.unreachable.as_ref().map(ToString::to_string),
        "connections": stats.connections,
        "in_flight": stats.in_flight,
        "waiting": stats.waiting,
        "latency": stats.latency.map(|latency| latency.as_secs_f64()),
        "calls": stats.calls,
        "refusals": stats.refusals,
        "timeouts": stats.timeouts,
        "failures": stats.failures,
    })
}

/// `[upper bound, count]` for each bucket that is not empty.
pub(crate) fn histogram(histogram: &Histogram) -> Value {
    let used = histogram.buckets().filter(|&(_, count)| count > 0);
    used.map(|(bound, count)| json!([bound.as_micros() as f64 / 1e6, count])).collect()
}
