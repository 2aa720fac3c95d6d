//! Peers that are slow or stop, and a bystander whom they must not delay.

use std::sync::Arc;
use std::time::Duration;

use tideweir::buffer::WriteBuf;
use tideweir_simulation::{KIB, LEAST_RATE, LONGEST_SILENCE, NEVER, millis_up_to, one_in, pick};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::caller::Caller;
use crate::node::Node;
use crate::protocol::Frame;
use crate::world::{HUGE, METHODS, Script, Venue, World};

/// Lets slow and stopping peers loose on `node`.
pub async fn spawn(world: &Arc<World>, node: &Arc<Node>, tasks: &mut JoinSet<()>) {
    if world.setting.is_warm {
        let teacher = Caller::alone(world, node, None);
        let venues = [Venue::IoThread, Venue::Pool(0), Venue::Pool(1)];
        for venue in venues.into_iter().take(if world.setting.has_pools { 3 } else { 1 }) {
            let script = Script { method: METHODS - 1, reply_size: world.setting.largest, venue, ..Script::default() };
            teacher.call(script, None).await;
        }
    }
    let is_huge = world.setting.largest == HUGE;
    for _ in 0..fastrand::u32(1..if is_huge { 4 } else { 7 }) {
        let rate = LEAST_RATE * if is_huge { pick(&[8, 64]) } else { pick(&[1, 1, 4, 16]) };
        let caller = Caller::alone(world, node, Some(rate));
        for _ in 0..pick(&[1, 1, 2]) {
            let (caller, script) = (caller.clone(), large_script(world));
            tasks.spawn(async move { _ = caller.call(script, None).await });
        }
        world.note("a slow peer", 1);
    }
    for _ in 0..pick(&[0, 0, 1, 3]) {
        tasks.spawn(stop(world.clone(), node.clone()));
    }
    // A forwarder's own client has limits that every call shares, whatever its size.
    if !world.setting.has_forwarder {
        tasks.spawn(stand_by(world.clone(), Caller::alone(world, node, None)));
    }
}

/// An upload or a download of the largest size.
fn large_script(world: &World) -> Script {
    let Script { venue, lock, takes, .. } = world.script();
    let (script, size) = (Script { venue, lock, takes, ..Script::default() }, world.setting.largest);
    if one_in(3) {
        Script { request_size: size, ..script }
    } else {
        Script { method: METHODS - 1, reply_size: size, ..script }
    }
}

/// Stops within a request, or takes no reply, and waits to be closed.
async fn stop(world: Arc<World>, node: Arc<Node>) {
    let (script, mut bytes) = (large_script(&world), WriteBuf::new());
    let key = world.enter(script);
    let len = Frame { id: 0, key, word: 0, size: script.request_size }.write(&mut bytes);
    let sent = if script.request_size > 0 { fastrand::usize(1..len) } else { len };
    *node.stopping_peers.lock() += 1;
    world.note("a peer that stops", 1);
    let socket = node.dial(Some(1000 * KIB)).expect("nothing restarts");
    let is_closed = timeout(NEVER / 2, socket.send_and_stop(bytes.into_bytes()[..sent].to_vec())).await.is_ok();
    // An error in place of the reply fits in the socket, and then the peer holds nothing.
    let holds_nothing = world.call(key).found_no_room;
    world.check(is_closed || holds_nothing, || "a peer that had stopped was never closed".to_owned());
}

/// Makes calls of a smaller lane than the slow peers', and checks that each is answered at once.
async fn stand_by(world: Arc<World>, caller: Arc<Caller>) {
    let size = if world.setting.largest == HUGE { 40 * KIB } else { pick(&[10, 2 * KIB]) };
    let script = Script { method: METHODS, request_size: size, reply_size: size, ..Script::default() };
    for _ in 0..8 {
        sleep(millis_up_to(pick(&[2000, 20_000]))).await;
        let (began, takes) = (Instant::now(), pick(&[Duration::ZERO, millis_up_to(5)]));
        caller.call(Script { takes, ..script }, None).await;
        let took = began.elapsed();
        let peers = if world.setting.is_warm { "slow peers" } else { "slow peers with replies of unforeseen sizes" };
        world.check(took <= LONGEST_SILENCE, || format!("{peers} delayed a call of {size} bytes for {took:?}"));
    }
}
