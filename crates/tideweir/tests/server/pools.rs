use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;

use tideweir::stats::Pause;
use tideweir::{Order, Pool};

use crate::lines::*;

fn one_thread() -> Pool {
    Pool::new("slow").threads(1)
}

#[tokio::test]
async fn a_blocked_pool_holds_up_neither_other_pools_nor_the_io_thread() {
    let (server, probe) =
        start(|server| server.run_on("block", one_thread()).run_on("thread", Pool::new("quick").threads(1)));
    let mut blocked = crowd(&server, 1, &"block\n".repeat(10)).await.remove(0);
    let mut client = Client::attach(&server);
    assert_eq!(client.call("thread").await, "quick-0");
    assert_eq!(client.call("echo a").await, "a");
    probe.unblock(10);
    assert_eq!(blocked.replies(10).await, numbered(10, "ok"));
    assert_eq!(stats(&server).pools[0].wait.count(), 10);
}

#[tokio::test]
async fn a_pool_can_be_chosen_by_size() {
    let (server, _) = start(|server| server.run_when(|call| call.size > 100, one_thread()));
    let mut client = Client::attach(&server);
    assert_eq!(client.call(&format!("thread {}", "x".repeat(100))).await, "slow-0");
    assert_eq!(client.call("thread").await, std::thread::current().name().unwrap());
    assert!(client.call("offload").await.starts_with("offload-"));
}

#[tokio::test]
async fn a_pooled_handler_that_awaits_gives_up_its_thread() {
    let (server, probe) = start(|server| server.run_when(|_| true, one_thread()));
    let mut client = crowd(&server, 1, &("wait\n".repeat(5) + "sleep 1\npanic\n")).await.remove(0);
    until(|| probe.started() == 7).await;
    probe.gate.add_permits(5);
    assert_eq!(client.replies(6).await, numbered(6, "ok"));
    assert_eq!(client.replies(1).await, ["7 the handler panicked"]);
}

#[tokio::test]
async fn a_full_queue_pauses_the_sender_and_lets_a_polite_caller_go_first() {
    let (server, probe) = start(|server| server.run_on("block", one_thread().queue(64)));
    let flooders = crowd(&server, 4, &"block\n".repeat(200)).await;
    until(|| stats(&server).pauses(Pause::Pool) >= 4).await;
    probe.unblock(20);
    until(|| probe.started() == 21).await;
    assert!(stats(&server).pools[0].queued <= 64);

    // The barrier is reached once the call before it has been queued.
    let mut polite = crowd(&server, 1, "block\nnote\n").await.remove(0);
    until(|| stats(&server).pauses(Pause::Barrier) == 1).await;
    probe.unblock(8);
    assert_eq!(polite.replies(1).await, ["1 ok"]);

    probe.unblock(800);
    for mut flooder in flooders {
        assert_eq!(flooder.replies(200).await, numbered(200, "ok"));
    }
}

#[tokio::test]
async fn a_short_burst_does_not_put_a_polite_caller_behind_a_flood() {
    let (server, probe) = start(|server| server.run_on("block", one_thread()));
    let _flooders = crowd(&server, 100, &"block\n".repeat(256)).await;
    until(|| stats(&server).pauses(Pause::Pool) > 80).await;
    for finished in (50..=1000).step_by(50) {
        probe.unblock(50);
        until(|| stats(&server).method("block").unwrap().calls == finished).await;
    }

    let mut polite = crowd(&server, 1, &("block\n".repeat(4) + "note\n")).await.remove(0);
    until(|| stats(&server).pauses(Pause::Barrier) == 1).await;
    probe.unblock(10);
    until(|| probe.notes.load(SeqCst) == 1).await;
    assert_eq!(polite.replies(4).await, numbered(4, "ok"));
    drop(server);
    probe.unblock(1);
}

#[tokio::test]
async fn queued_calls_are_shed_while_every_thread_is_stuck() {
    let (server, probe) = start(|server| server.order(Order::Any).run_on("block", one_thread()));
    let mut client = crowd(&server, 1, "block\nwithin 20: block\nblock\nwithin 10: block\n").await.remove(0);
    let mut refused = client.replies(2).await;
    refused.sort();
    assert_eq!(refused, ["2 overloaded, not run", "4 overloaded, not run"]);
    probe.unblock(2);
    assert_eq!(client.replies(2).await, ["1 ok", "3 ok"]);
    assert_eq!(probe.started(), 2);
}

#[tokio::test]
async fn queued_calls_of_a_caller_that_has_gone_are_not_run() {
    let (server, probe) = start(|server| server.run_on("block", one_thread()));
    let mut client = Client::rude(&server).await;
    client.send("block\n".repeat(10)).await;
    until(|| probe.running() == 1 && stats(&server).calls_in_flight == 10).await;
    drop(client);
    until(|| stats(&server).calls_in_flight == 1).await;
    probe.unblock(10);
    until(|| stats(&server).connections == 0).await;
    assert_eq!(probe.started(), 1);
}

#[tokio::test]
async fn connections_are_spread_evenly_over_the_servers_own_threads() {
    let (server, _) = start(|server| server.threads(3));
    let (mut clients, mut counts) = (Vec::new(), HashMap::<String, usize>::new());
    for _ in 0..12 {
        let mut client = Client::connect(server.address()).await;
        *counts.entry(client.call("thread").await).or_default() += 1;
        clients.push(client);
    }
    assert_eq!(counts, (0..3).map(|index| (format!("tideweir-io-{index}"), 4)).collect());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_call_is_answered_once_when_threads_race() {
    let (server, _) = start(|server| {
        let marks = tideweir::Watermarks::new(64, 32);
        server.server_calls(marks).run_when(|call| call.size % 2 == 0, Pool::new("some").threads(3).queue(8))
    });
    let clients = crowd(&server, 16, &"echo ok\nsleep 0\nsleep 00\nhealth\n".repeat(250)).await;
    for mut client in clients {
        assert_eq!(client.replies(1000).await, numbered(1000, "ok"));
    }
    until(|| holds_nothing(&server)).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn threads_stay_on_their_cores() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let mut cores: Vec<usize> = (0..1024).filter(|core| allowed.is_set(*core)).collect();
    let last = cores.pop().unwrap();
    let is_padded = |call: &tideweir::CallInfo<'_>| call.size > "cores\n".len();
    let (pinned, _) = start(|server| server.pin_threads([last]).run_when(is_padded, one_thread().cores([last])));
    let (reserving, _) = start(|server| server.threads(1).reserve_cores(cores).run_when(is_padded, one_thread()));
    for server in [pinned, reserving] {
        let mut client = Client::connect(server.address()).await;
        assert_eq!(
            [client.call("cores").await, client.call("cores on the pool").await],
            [last.to_string(), last.to_string()]
        );
    }
}
