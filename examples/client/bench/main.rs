//! The client against slow, uneven and dying backends, on Linux with two cores.
//!
//! `cargo bench -p client-examples --bench client [-- gateway blocking serial hedging kill]`

#[path = "../gateway/handler.rs"]
mod handler;
mod load;
mod servers;
#[path = "../gateway/stand_in.rs"]
mod stand_in;

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tideweir::client::Pipelining;
use tideweir_thrift::{Client, Transport};

use self::gateway::{GatewayClient, StoreClient};
use self::handler::LockedReader;
use self::load::offer;
use self::servers::Process;

tideweir_thrift::include_thrift!("gateway");

const SCENARIOS: [&str; 5] = ["gateway", "blocking", "serial", "hedging", "kill"];
const RUN: Duration = Duration::from_secs(7);

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if let ["serve", role @ ..] = &words[..] {
        return runtime.block_on(servers::serve(role));
    }
    servers::pin(std::process::id(), 1);
    for scenario in if words.is_empty() { &SCENARIOS } else { &words[..] } {
        println!("{scenario}");
        match *scenario {
            "gateway" => runtime.block_on(through_the_gateway()),
            "blocking" => blocking_threads(),
            "serial" => runtime.block_on(serial_backend()),
            "hedging" => runtime.block_on(hedging()),
            "kill" => runtime.block_on(kill_one_of_three()),
            _ => panic!("the scenarios are {SCENARIOS:?}"),
        }
    }
}

/// One call in a hundred is slow at each backend.
fn key(call: u32) -> &'static str {
    match call % 100 {
        20 => "slow lock",
        70 => "slow value",
        _ => "fast",
    }
}

/// The gateway has a core to itself. Its backends and the load share the other.
async fn through_the_gateway() {
    let (locks, store) = (Process::start(1, &["locks"]), Process::start(1, &["store"]));
    let is_fast = |call| key(call) == "fast";

    let backends = Arc::new(LockedReader::new(&locks.address, &store.address).unwrap());
    let direct = offer(20_000, RUN, |call| {
        let backends = backends.clone();
        async move { backends.locks.acquire(key(call)).await.is_ok() && backends.store.get(key(call)).await.is_ok() }
    });
    direct.await.print("both backends, directly", is_fast);

    for role in ["gateway", "gateway that must learn"] {
        let gateway = Process::start(0, &[role, &locks.address, &store.address]);
        let settings = Client::builder().transport(Transport::Header).options(|o| o.pipelining(Pipelining::Always));
        let client = GatewayClient::from(settings.build(&gateway.address).unwrap());
        let relayed = offer(20_000, RUN, |call| {
            let client = client.clone();
            async move { client.fetch(key(call)).await.is_ok_and(|value| value.ends_with(key(call).as_bytes())) }
        });
        let relayed = relayed.await;
        relayed.print(role, is_fast);
        relayed.print("  after its first second", |call| call >= 20_000 && is_fast(call));
        println!("    it used {:.0}% of its core", gateway.cpu_time().div_duration_f64(RUN) * 100.0);
    }
}

/// The gateway's work, done by 100 threads that each wait for their call.
fn blocking_threads() {
    let (locks, store) = (Process::start(1, &["locks"]), Process::start(1, &["store"]));
    let backends = LockedReader::new(&locks.address, &store.address).unwrap();
    let (locks, store, started) = (backends.locks.blocking(), backends.store.blocking(), Instant::now());
    let work = |thread: u32| {
        let keys = (thread..).map(key).take_while(|_| started.elapsed() < RUN * 2);
        keys.filter(|key| locks.acquire(key).is_ok() && store.get(key).is_ok()).count()
    };
    let calls: usize = thread::scope(|scope| {
        let threads: Vec<_> = (0..100).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("  100 threads: {:.0} calls/s", calls as f64 / (RUN * 2).as_secs_f64());
}

async fn serial_backend() {
    let store = Process::start(0, &["serial-store"]);
    let is_fast = |call| key(call) != "slow value";

    let mut free = Vec::new();
    for _ in 0..450 {
        free.push(StoreClient::from(Client::builder().connect(&store.address.parse().unwrap()).await.unwrap()));
    }
    let free = Arc::new(Mutex::new(free));
    let own = offer(2000, RUN, |call| {
        let (free, connection) = (free.clone(), free.lock().unwrap().pop().unwrap());
        async move {
            let succeeded = connection.get(key(call)).await.is_ok();
            free.lock().unwrap().push(connection);
            succeeded
        }
    });
    own.await.print("an open connection each", is_fast);
    drop(free);

    let client = StoreClient::new(&store.address).unwrap();
    offer(2000, RUN, |call| get(&client, key(call))).await.print("the pool, from cold", is_fast);
    println!("  it opened {} connections", client.raw().engine().stats().backends[0].connections);
}

async fn hedging() {
    let store = Process::start(0, &["store"]);
    let run = async |hedging| {
        let settings = Client::builder().transport(Transport::Header).options(|options| options.hedging(hedging));
        let client = StoreClient::from(settings.build(&store.address).unwrap()).with_idempotent();
        let outcomes = offer(4000, RUN, |_| get(&client, "sometimes slow")).await;
        outcomes.print(if hedging { "hedging" } else { "no hedging" }, |_| true);
        println!("  {:.2}% more calls", client.raw().engine().stats().hedges as f64 * 100.0 / outcomes.len() as f64);
    };
    tokio::join!(run(false), run(true));
}

async fn kill_one_of_three() {
    let mut stores = Vec::from([(); 3].map(|()| Process::start(0, &["store"])));
    let addresses: Vec<_> = stores.iter().map(|store| store.address.as_str()).collect();
    let client = StoreClient::new(addresses.join(",")).unwrap().with_idempotent();
    let outcomes = offer(10_000, Duration::from_secs(3), |call| {
        stores.truncate(if call < 15_000 { 3 } else { 2 });
        get(&client, "fast")
    });
    outcomes.await.print("one killed half-way", |_| true);
    println!("  {} retries", client.raw().engine().stats().retries);
}

fn get(client: &StoreClient, key: &'static str) -> impl Future<Output = bool> + use<> {
    let client = client.clone();
    async move { client.get(key).await.is_ok() }
}
