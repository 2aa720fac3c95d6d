//! One run: load and restarts, then rest, then the end of everything.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use crate::caller::Caller;
use crate::node::Node;
use crate::world::{Kind, Script, Venue, World, dawdle, millis_up_to, one_in, pick};

/// On the paused clock, what has not happened in this time never will.
const NEVER: Duration = Duration::from_secs(3600);
/// Long enough for every stall and timeout to pass.
const REST: Duration = Duration::from_secs(1000);
const VENUES: [Venue; 5] = [Venue::IoThread, Venue::Offload, Venue::Pool(0), Venue::Pool(0), Venue::Pool(1)];

pub async fn play(seed: u64) -> Result<u64, String> {
    let world = World::new(seed);
    let mut nodes: Vec<_> = (0..pick(&[1, 1, 2, 3])).map(|_| Node::new(&world, None)).collect();
    let mut front = nodes.clone();
    if world.has_forwarder {
        front = vec![Node::new(&world, Some(Caller::new(&world, &nodes)))];
        nodes.extend(front.clone());
    }
    let mut callers: Vec<_> = (0..pick(&[1, 2, 4])).map(|_| Caller::new(&world, &front)).collect();
    if one_in(4) {
        callers.extend(Caller::new(&world, &front).session().await);
    }

    let mut tasks = JoinSet::new();
    for _ in 0..pick(&[2, 10, 40]) {
        tasks.spawn(make_calls(world.clone(), callers[fastrand::usize(..callers.len())].clone()));
    }
    for node in nodes.iter().filter(|_| world.is_faulty && fastrand::bool()) {
        tasks.spawn(restart(node.clone()));
    }
    let mut watches = JoinSet::new();
    watches.spawn(watch_memory(nodes.clone()));
    if let Some((forwarder, backends)) = nodes.split_last().filter(|_| world.has_forwarder) {
        let (forwarder, backends) = (forwarder.clone(), backends.to_vec());
        watches.spawn(world.clone().watch_for_jam(move || forwarder.is_clogged(&backends)));
    }
    if !world.has_pools {
        watches.spawn(watch_wake_ups(world.clone(), nodes.clone()));
    }
    let ended = timeout(NEVER, tasks.join_all()).await;
    world.check(ended.is_ok(), || "a call or a shutdown never ended".to_owned());
    drop(watches);
    if ended.is_err() {
        return world.verdict();
    }

    // Oneway calls must survive a sender that leaves at once.
    callers.retain(|_| fastrand::bool());
    sleep(REST).await;
    nodes.iter().for_each(|node| node.check_at_rest(true));
    callers.iter().chain(nodes.iter().flat_map(|node| &node.onward)).for_each(|caller| caller.check_at_rest());

    drop((callers, front));
    while let Some(node) = nodes.pop() {
        world.check(timeout(NEVER, node.shut_down()).await.is_ok(), || "the last shutdown never ended".to_owned());
        node.check_at_rest(false);
    }
    sleep(REST).await;
    let (tasks, holders) = (Handle::current().metrics().num_alive_tasks(), Arc::strong_count(&world) - 1);
    world.check(tasks + holders == 0, || format!("{tasks} tasks and {holders} other values are left at the end"));
    world.verdict()
}

async fn make_calls(world: Arc<World>, caller: Arc<Caller>) {
    for _ in 0..fastrand::u32(1..8) {
        dawdle().await;
        let call = caller.call(script(&world), None);
        if world.is_impatient && one_in(5) {
            let _ = timeout(Duration::from_millis(fastrand::u64(..15)), call).await;
        } else {
            call.await;
        }
    }
}

fn script(world: &World) -> Script {
    let size = || pick(&[0, fastrand::usize(..40), fastrand::usize(..=world.largest), world.largest]);
    let streamed = Kind::Streamed { parts: fastrand::u32(..8) };
    let longest = if world.is_faulty && one_in(20) { 5000 } else { 20 };
    Script {
        kind: pick(&[Kind::Plain, Kind::Plain, Kind::Plain, Kind::Plain, Kind::Plain, Kind::Oneway, streamed]),
        request_size: size(),
        reply_size: size(),
        takes: pick(&[Duration::ZERO, millis_up_to(longest)]),
        panics: one_in(20),
        is_idempotent: one_in(3),
        venue: pick(if world.has_pools { &VENUES } else { &VENUES[..1] }),
    }
}

async fn restart(node: Arc<Node>) {
    let mut draining = JoinSet::new();
    for _ in 0..fastrand::u32(1..3) {
        sleep(millis_up_to(pick(&[10, 100, 2000]))).await;
        if fastrand::bool() {
            node.kill();
        } else {
            draining.spawn(node.shut_down());
        }
        sleep(millis_up_to(pick(&[2, 500]))).await;
        node.start();
    }
    draining.join_all().await;
}

/// Finds a lost wake-up even when another one, or a timer, would soon make up for it.
async fn watch_wake_ups(world: Arc<World>, nodes: Vec<Arc<Node>>) {
    for _ in 0..500 {
        sleep(Duration::from_millis(2)).await;
        for node in nodes.iter().filter(|_| world.is_calm()) {
            let Some(call) = node.idle_call() else { continue };
            // The clock stands still while tasks that have been woken run.
            let mut turns = 0..1000;
            while node.idle_call() == Some(call) && turns.next().is_some() {
                yield_now().await;
            }
            world.check(!turns.is_empty(), || format!("nothing holds back call {call:?}, and it has not started"));
        }
    }
}

/// Looks less and less often, since most of a long run is waiting.
async fn watch_memory(nodes: Vec<Arc<Node>>) {
    let mut interval = Duration::from_millis(2);
    loop {
        sleep(interval).await;
        nodes.iter().for_each(|node| node.check_memory());
        interval = interval.mul_f64(1.1);
    }
}
