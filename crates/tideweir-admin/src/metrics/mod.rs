//! A snapshot as Prometheus metrics.

mod family;

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use tideweir::client::BackendStats;
use tideweir::stats::{Close, Pause, Stats};
use tideweir::{Watermarks, client};

pub(crate) use self::family::Rows;
use crate::snapshot::Snapshot;

pub(crate) fn encode(snapshot: Snapshot) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(snapshot));
    prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    text
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let out = &mut encoder;
        let version = [([("version", env!("CARGO_PKG_VERSION"))], ())];
        Rows::new(out, version)
            .gauge("tideweir_build_info", "Always 1; the label has tideweir's version.", |()| true)?;
        Rows::new(out, [([], self)]).gauge("tideweir_ready", "Whether /readyz succeeds.", |it| it.is_ready)?;
        servers(out, &self.servers)?;
        methods_and_pools(out, &self.servers)?;
        clients(out, &self.clients)?;
        #[cfg(feature = "monitor")]
        self.fleet.iter().try_for_each(|status| crate::fleet::metrics(out, status))?;
        for (meaning, value) in &self.numbers {
            let mut row = Rows::new(out, [([], *value)]);
            match meaning.is_counter {
                true => row.counter(meaning.name, meaning.help, |value| value as u64)?,
                false => row.gauge(meaning.name, meaning.help, |value| value)?,
            };
        }
        Ok(())
    }
}

fn servers(out: &mut DescriptorEncoder<'_>, servers: &[(String, Stats)]) -> fmt::Result {
    let each = || servers.iter().map(|(name, stats)| (("server", &**name), stats));
    Rows::new(out, each().map(|(server, stats)| ([server], stats)))
        .gauge("tideweir_server_connections", "Open connections.", |it| it.connections)?
        .counter("tideweir_server_accepted_connections", "Connections accepted.", |it| it.accepted)?
        .gauge("tideweir_server_calls_in_flight", "Calls admitted and not finished.", |it| it.calls_in_flight)?
        .gauge("tideweir_server_unsent_bytes", "Unsent replies, over all connections.", |it| it.unsent_bytes)?
        .gauge("tideweir_server_most_unsent_bytes", "Those of the fullest connection.", |it| it.most_unsent_bytes)?
        .gauge("tideweir_server_memory_bytes", "Memory counted against the budget.", |it| it.memory_held)?
        .gauge("tideweir_server_memory_budget_bytes", "The memory budget.", |it| it.memory_budget)?
        .counter("tideweir_server_dropped_replies", "Replies that fitted nowhere.", |it| it.dropped_replies)?;

    let levels = |Watermarks { high, low }| [("high", high), ("low", low)];
    let marks = |of: fn(&Stats) -> Watermarks| {
        each().flat_map(move |(server, it)| levels(of(it)).map(|(level, mark)| ([server, ("level", level)], mark)))
    };
    Rows::new(out, marks(|it| it.call_watermarks)).gauge(
        "tideweir_server_calls_watermark",
        "The watermarks on calls in flight.",
        |mark| mark,
    )?;
    Rows::new(out, marks(|it| it.unsent_watermarks)).gauge(
        "tideweir_server_unsent_watermark_bytes",
        "The watermarks on each connection's replies.",
        |mark| mark,
    )?;

    let pauses = each().flat_map(|(server, it)| {
        Pause::ALL.iter().map(move |&cause| ([server, ("cause", cause.label())], it.pauses(cause)))
    });
    Rows::new(out, pauses).counter("tideweir_server_pauses", "Times that a connection stopped reading.", |n| n)?;
    let closes = each().flat_map(|(server, it)| {
        Close::ALL.iter().map(move |&cause| ([server, ("cause", cause.label())], it.closes(cause)))
    });
    Rows::new(out, closes).counter("tideweir_server_closes", "Connections that the server closed.", |n| n)?;
    Ok(())
}

fn methods_and_pools(out: &mut DescriptorEncoder<'_>, servers: &[(String, Stats)]) -> fmt::Result {
    let methods = servers.iter().flat_map(|(server, stats)| {
        stats.methods.iter().map(move |method| ([("server", &**server), ("method", &*method.name)], method))
    });
    Rows::new(out, methods.clone())
        .counter("tideweir_server_calls", "Calls that ran.", |it| it.calls)?
        .counter("tideweir_server_call_errors", "Calls that ran and failed.", |it| it.errors)?
        .counter("tideweir_server_refusals", "Calls that were refused and did not run.", |it| it.refused)?;
    // Most methods of a large service are never called, and a histogram is two dozen series.
    Rows::new(out, methods.filter(|(_, method)| method.calls > 0)).histogram(
        "tideweir_server_call_duration_seconds",
        "From a call's arrival to its reply.",
        |it| &it.latency,
    )?;

    let pools = servers.iter().flat_map(|(server, stats)| {
        stats.pools.iter().map(move |pool| ([("server", &**server), ("pool", &*pool.name)], pool))
    });
    Rows::new(out, pools)
        .gauge("tideweir_pool_threads", "Threads in the pool.", |it| it.threads)?
        .gauge("tideweir_pool_busy_threads", "Threads that are working.", |it| it.busy)?
        .gauge("tideweir_pool_queued_calls", "Calls that wait for a thread.", |it| it.queued)?
        .gauge("tideweir_pool_queue_capacity", "How many calls may wait.", |it| it.capacity)?
        .histogram("tideweir_pool_wait_seconds", "How long calls waited for a thread.", |it| &it.wait)?;
    Ok(())
}

fn clients(out: &mut DescriptorEncoder<'_>, clients: &[(String, client::Stats)]) -> fmt::Result {
    Rows::new(out, clients.iter().map(|(name, stats)| ([("client", &**name)], stats)))
        .counter("tideweir_client_retries", "Attempts charged to the retry budget.", |it| it.retries)?
        .counter("tideweir_client_hedges", "Second copies of slow calls.", |it| it.hedges)?
        .gauge("tideweir_client_list_stale", "Whether discovery is failing.", |it| it.discovery_error.is_some())?;

    let backends: Vec<(&str, String, &BackendStats)> = (clients.iter())
        .flat_map(|(client, stats)| stats.backends.iter().map(|it| (&**client, it.endpoint.address().to_string(), it)))
        .collect();
    let backends = backends.iter().map(|(client, name, it)| ([("client", *client), ("backend", &**name)], *it));
    Rows::new(out, backends)
        .gauge("tideweir_backend_up", "0 if ejected or unreachable.", |it| !it.ejected && it.unreachable.is_none())?
        .gauge("tideweir_backend_connections", "Open connections.", |it| it.connections)?
        .gauge("tideweir_backend_calls_in_flight", "Calls sent and not answered.", |it| it.in_flight)?
        .gauge("tideweir_backend_waiting_calls", "Calls that wait to be sent.", |it| it.waiting)?
        .gauge("tideweir_backend_latency_seconds", "The balancer's estimate.", |it| it.latency.unwrap_or_default())?
        .counter("tideweir_backend_calls", "Attempts that have ended.", |it| it.calls)?
        .counter("tideweir_backend_refusals", "Attempts that were refused.", |it| it.refusals)?
        .counter("tideweir_backend_timeouts", "Attempts that timed out in flight.", |it| it.timeouts)?
        .counter("tideweir_backend_failures", "Failed dials, and connections lost in use.", |it| it.failures)?;
    Ok(())
}
