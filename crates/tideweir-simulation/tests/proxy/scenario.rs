//! One run: load, then rest, then the end of everything.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tideweir::Handle;
use tideweir::stats::Close;
use tideweir_simulation::{KIB, LEAST_RATE, LONGEST_SILENCE, NEVER, Outcome, REST};
use tideweir_simulation::{dawdle, millis_up_to, pick};
use tideweir_thrift::Protocol;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::backend::Backend;
use crate::client::Method::{Download, Note, Ping, Put, Scan, Upload};
use crate::client::{Client, Seen};
use crate::front::Front;
use crate::world::{Mode, World};

pub async fn play() -> Outcome {
    let (world, seen) = (World::new(), Arc::<Seen>::default());
    let (setting, backends) = (world.setting, [(); 2].map(|()| Backend::new(&world)));
    let front = Front::new(&world, &backends);
    let (mut tasks, mut watch) = (JoinSet::new(), JoinSet::new());
    watch.spawn(watch_memory(front.clone(), backends.clone()));

    let stopping = if setting.has_slow_peers { pick(&[0, 0, 1, 3]) } else { 0 };
    let load = async {
        let client = |rate| Client::new(&world, &seen, &front, rate);
        if !setting.is_cold {
            let first = client(None);
            first.call(Download).await;
            first.call(Scan).await;
        }
        for _ in 0..if world.is_heavy() || setting.has_slow_peers { pick(&[1, 2]) } else { pick(&[1, 3, 8, 16]) } {
            let client = client(None);
            (0..pick(&[1, 2, 5])).for_each(|_| _ = tasks.spawn(make_calls(client.clone())));
        }
        if setting.has_slow_peers {
            for _ in 0..fastrand::u32(1..if world.is_heavy() { 4 } else { 16 }) {
                let client = client(Some(LEAST_RATE * if world.is_heavy() { 16 } else { pick(&[1, 1, 4, 16]) }));
                for _ in 0..pick(&[1, 1, 2]) {
                    let (client, method) = (client.clone(), pick(&[Upload, Download, Download]));
                    tasks.spawn(async move { client.call(method).await });
                }
                world.note("a slow peer", 1);
            }
            (0..stopping).for_each(|_| _ = tasks.spawn(stop(world.clone(), front.clone())));
            tasks.spawn(stand_by(world.clone(), client(None)));
        }
        tasks.join_all().await;
    };
    let ended = timeout(NEVER, load).await.is_ok();
    world.check(ended, || "a call or a stopped peer's connection never ended".to_owned());
    drop(watch);
    world.note(["relaying", "translating", "sharing"][setting.mode as usize], 1);
    if !ended {
        return world.outcome(&setting);
    }

    sleep(REST).await;
    front.check_at_rest();
    backends.iter().for_each(|backend| backend.check_at_rest());
    for &key in seen.keys.lock().iter() {
        world.check(world.runs(key) == 1, || format!("a call ran {} times", world.runs(key)));
    }
    world.note("calls", seen.keys.lock().len() as u64);
    let dropped = front.handle().stats().dropped_replies;
    world.check(dropped == seen.no_rooms.load(Relaxed) as u64, || "dropped replies are miscounted".to_owned());

    let (by_proxy, by_backends) =
        (closes(&front.handle()), backends.iter().map(|it| closes(&it.handle())).sum::<u64>());
    let is_fair = match setting.mode {
        Mode::Relay => by_proxy == 0 && by_backends <= stopping,
        _ => by_proxy == stopping && by_backends == 0,
    };
    let describe =
        || format!("the wrong connections were closed: {by_proxy} and {by_backends}, for {stopping} that stop");
    world.check(is_fair, describe);

    let open = front.handle().stats().connections;
    world.check(open == 0, || format!("{open} connections outlived their clients"));
    drop((front, backends));
    sleep(REST).await;
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    world.check(tasks == 0, || format!("{tasks} tasks are left at the end"));
    world.outcome(&setting)
}

async fn make_calls(client: Arc<Client>) {
    for _ in 0..fastrand::u32(1..4) {
        dawdle().await;
        client.call(pick(&[Put, Put, Upload, Download, Download, Scan, Ping, Note])).await;
    }
}

/// Stops within a request, or takes no reply, and waits to be closed.
async fn stop(world: Arc<World>, front: Arc<Front>) {
    // This is a framed call of `download` with the key 0, which no other call has.
    let call: &[u8] = match world.setting.protocol {
        Protocol::Binary => b"\0\0\0\x1c\x80\x01\0\x01\0\0\0\x08download\0\0\0\0\x08\0\x01\0\0\0\0\0",
        _ => b"\0\0\0\x0f\x82\x21\0\x08download\x15\0\0",
    };
    let mut bytes = call.to_vec();
    if fastrand::bool() {
        bytes[..4].copy_from_slice(&(world.setting.blob as u32).to_be_bytes());
        bytes.resize(fastrand::usize(call.len()..world.setting.blob), 0);
    }
    world.note("a peer that stops", 1);
    *front.written_off.lock() += world.largest_message();
    // A relay has no timers, so it keeps a client that takes nothing until that client leaves.
    let patience = if world.setting.mode == Mode::Relay { REST } else { 2 * NEVER };
    let _ = timeout(patience, front.dial(Some(1000 * KIB)).send_and_stop(bytes)).await;
}

/// Makes small calls, and checks that each is answered at once.
async fn stand_by(world: Arc<World>, client: Arc<Client>) {
    for _ in 0..6 {
        sleep(millis_up_to(pick(&[2000, 20_000]))).await;
        let began = Instant::now();
        client.call(Ping).await;
        let took = began.elapsed();
        world.check(took <= LONGEST_SILENCE, || format!("slow peers delayed a small call for {took:?}"));
    }
}

/// How many connections a server has closed for some fault of their peer's.
fn closes(server: &Handle) -> u64 {
    let stats = server.stats();
    Close::ALL.iter().map(|&cause| stats.closes(cause)).sum()
}

/// Looks less and less often, since most of a long run is waiting.
async fn watch_memory(front: Arc<Front>, backends: [Arc<Backend>; 2]) {
    let mut interval = Duration::from_millis(2);
    loop {
        sleep(interval).await;
        front.check_memory();
        backends.iter().for_each(|backend| backend.check_memory());
        interval = interval.mul_f64(1.1);
    }
}
