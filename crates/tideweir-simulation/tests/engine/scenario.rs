//! One run: load and restarts, then rest, then the end of everything.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tideweir_simulation::{NEVER, Outcome, REST, dawdle, millis_up_to, one_in, pick};
use tokio::runtime::Handle;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use crate::caller::Caller;
use crate::node::Node;
use crate::peers;
use crate::world::{HUGE, METHODS, Replies, Script, World};

pub async fn play() -> Outcome {
    let world = World::new();
    let setting = world.setting;
    let mut nodes: Vec<_> = (0..pick(&[1, 1, 2, 3])).map(|_| Node::new(&world, None)).collect();
    let mut front = nodes.clone();
    if setting.has_forwarder {
        front = vec![Node::new(&world, Some(Caller::new(&world, &nodes)))];
        nodes.extend(front.clone());
    }
    let mut callers: Vec<_> = (0..pick(&[1, 2, 4])).map(|_| Caller::new(&world, &front)).collect();
    if one_in(4) {
        callers.extend(Caller::new(&world, &front).session().await);
    }

    let mut tasks = JoinSet::new();
    if setting.has_slow_peers {
        let began = timeout(NEVER, peers::spawn(&world, &front[0], &mut tasks)).await;
        world.check(began.is_ok(), || "a call never ended".to_owned());
    }
    let ordinary_tasks = match (setting.has_slow_peers, setting.largest == HUGE) {
        // The bystander's calls are then large enough to queue behind ordinary ones.
        (true, true) => 0,
        (true, false) if setting.is_warm => 0,
        (true, false) => pick(&[0, 4]),
        (false, true) => 3,
        (false, false) if world.has_burst() => pick(&[0, 2, 10]),
        (false, false) => pick(&[2, 10, 30]),
    };
    for _ in 0..ordinary_tasks {
        tasks.spawn(make_calls(world.clone(), callers[fastrand::usize(..callers.len())].clone()));
    }
    if world.has_burst() || (setting.replies != Replies::Predictable && ordinary_tasks > 3 && one_in(3)) {
        tasks.spawn(burst(world.clone(), Caller::alone(&world, &front[0], None)));
    }
    for node in nodes.iter().filter(|_| setting.is_faulty && fastrand::bool()) {
        tasks.spawn(restart(node.clone()));
    }
    let mut watches = JoinSet::new();
    watches.spawn(watch_gauges(world.clone(), nodes.clone()));
    if !setting.has_pools && world.is_calm() {
        watches.spawn(watch_wake_ups(world.clone(), nodes.clone()));
    }
    let ended = timeout(NEVER, tasks.join_all()).await;
    world.check(ended.is_ok(), || "a call, a shutdown or a stopped peer's connection never ended".to_owned());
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
    let (tasks, holders) = (
        Handle::current().metrics().num_alive_tasks(),
        Arc::strong_count(&world) + Arc::strong_count(&world.referee) - 2,
    );
    world.check(tasks + holders == 0, || format!("{tasks} tasks and {holders} other values are left at the end"));
    world.verdict()
}

async fn make_calls(world: Arc<World>, caller: Arc<Caller>) {
    for _ in 0..fastrand::u32(1..7) {
        dawdle().await;
        let call = caller.call(world.script(), None);
        if world.setting.is_impatient && one_in(5) {
            let _ = timeout(Duration::from_millis(fastrand::u64(..15)), call).await;
        } else {
            call.await;
        }
    }
}

/// Teaches a server that a method's replies are small, and then has them be large for every call in flight.
async fn burst(world: Arc<World>, caller: Arc<Caller>) {
    let Script { venue, lock, .. } = pick(&[world.script(), Script::default()]);
    let script = Script { method: METHODS - 1, venue, lock, ..Script::default() };
    caller.call(script, None).await;
    // Calls that end at one instant all have their replies before the peer can take any.
    let together = fastrand::bool().then(|| millis_up_to(20));
    let takes = || together.unwrap_or_else(|| millis_up_to(20));
    let large = |_| Script { reply_size: world.setting.largest, takes: takes(), ..script };
    join_all((0..pick(&[6, 16, 60])).map(large).map(|script| caller.call(script, None))).await;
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
    for _ in 0..200 {
        sleep(Duration::from_millis(2)).await;
        for node in &nodes {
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
async fn watch_gauges(world: Arc<World>, nodes: Vec<Arc<Node>>) {
    let mut interval = Duration::from_millis(2);
    loop {
        sleep(interval).await;
        for node in &nodes {
            // A handler that ends on a pool changes the gauge only in its connection's next turn, at the same instant.
            let mut turns = 0..10;
            while node.fault_in_gauge().is_some() && turns.next().is_some() {
                yield_now().await;
            }
            world.check(!turns.is_empty(), || node.fault_in_gauge().unwrap_or_default());
        }
        interval = interval.mul_f64(1.05);
    }
}
