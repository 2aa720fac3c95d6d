//! The client against slow, uneven and dying backends.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tideweir::client::Pipelining;
use tideweir_thrift::{Client, Transport};

use crate::gateway::{GatewayClient, StoreClient};
use crate::handler::LockedReader;
use crate::offer::offer;

const RUN: Duration = Duration::from_secs(7);

/// The gateway's two calls, made without it.
pub async fn directly(locks: &str, store: &str) -> Result<()> {
    let backends = Arc::new(LockedReader::new(locks, store)?);
    let outcomes = offer(20_000, RUN, |call| {
        let backends = backends.clone();
        async move { backends.locks.acquire(key(call)).await.is_ok() && backends.store.get(key(call)).await.is_ok() }
    });
    println!("{}", outcomes.await.report(|call| key(call) == "fast"));
    Ok(())
}

pub async fn through_gateway(address: &str) -> Result<()> {
    let settings = Client::builder().transport(Transport::Header).options(|o| o.pipelining(Pipelining::Always));
    let client = GatewayClient::from(settings.build(address)?);
    let outcomes = offer(20_000, RUN, |call| {
        let client = client.clone();
        async move { client.fetch(key(call)).await.is_ok_and(|value| value.ends_with(key(call).as_bytes())) }
    });
    println!("{}", outcomes.await.report(|call| key(call) == "fast"));
    Ok(())
}

/// The gateway's work, done by 100 threads that each wait for their call.
pub fn threads(locks: &str, store: &str) -> Result<()> {
    let backends = LockedReader::new(locks, store)?;
    let (locks, store, started) = (backends.locks.blocking(), backends.store.blocking(), Instant::now());
    let work = |thread: u32| -> Vec<_> {
        let keys = (thread..).map(key).take_while(|_| started.elapsed() < RUN * 2);
        keys.map(|key| locks.acquire(key).is_ok() && store.get(key).is_ok()).collect()
    };
    let outcomes: Vec<bool> = thread::scope(|scope| {
        let threads: Vec<_> = (0..100).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let failed = outcomes.iter().filter(|succeeded| !**succeeded).count();
    println!("{}", json!({ "rate": outcomes.len() as f64 / (RUN * 2).as_secs_f64(), "failed": failed }));
    Ok(())
}

/// The best that can be had from a serial backend: every call finds an idle connection.
pub async fn connection_each(store: &str) -> Result<()> {
    let mut free = Vec::new();
    for _ in 0..450 {
        free.push(StoreClient::from(Client::builder().connect(&store.parse()?).await?));
    }
    let free = Arc::new(Mutex::new(free));
    let outcomes = offer(2000, RUN, |call| {
        let (free, connection) = (free.clone(), free.lock().unwrap().pop().unwrap());
        async move {
            let succeeded = connection.get(key(call)).await.is_ok();
            free.lock().unwrap().push(connection);
            succeeded
        }
    });
    println!("{}", outcomes.await.report(|call| key(call) != "slow value"));
    Ok(())
}

pub async fn cold_pool(store: &str) -> Result<()> {
    let client = StoreClient::new(store)?;
    let mut report = offer(2000, RUN, |call| get(&client, key(call))).await.report(|call| key(call) != "slow value");
    report["connections"] = client.raw().engine().stats().backends[0].connections.into();
    println!("{report}");
    Ok(())
}

/// Reports a client that does not hedge, and then one that did at the same time.
pub async fn hedging(store: &str) -> Result<()> {
    let run = async |hedging| -> Result<_> {
        let settings = Client::builder().transport(Transport::Header).options(|options| options.hedging(hedging));
        let client = StoreClient::from(settings.build(store)?).with_idempotent();
        let mut report = offer(4000, RUN, |_| get(&client, "sometimes slow")).await.report(|_| true);
        report["hedges"] = client.raw().engine().stats().hedges.into();
        Ok(report)
    };
    let (plain, hedged) = tokio::try_join!(run(false), run(true))?;
    println!("{plain}\n{hedged}");
    Ok(())
}

/// Three seconds of calls that may be retried.
pub async fn balanced(stores: &str) -> Result<()> {
    let client = StoreClient::new(stores)?.with_idempotent();
    let mut report = offer(10_000, Duration::from_secs(3), |_| get(&client, "fast")).await.report(|_| true);
    report["retries"] = client.raw().engine().stats().retries.into();
    println!("{report}");
    Ok(())
}

/// One call in a hundred is slow at each backend.
fn key(call: u32) -> &'static str {
    match call % 100 {
        20 => "slow lock",
        70 => "slow value",
        _ => "fast",
    }
}

fn get(client: &StoreClient, key: &'static str) -> impl Future<Output = bool> + use<> {
    let client = client.clone();
    async move { client.get(key).await.is_ok() }
}
