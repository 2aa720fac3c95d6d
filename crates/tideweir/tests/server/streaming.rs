use std::sync::atomic::Ordering::SeqCst;

use tideweir::{Broadcast, Disconnected, Order, Slow};
use tokio::time::sleep;

use crate::lines::*;

#[tokio::test(start_paused = true)]
async fn parts_leave_in_their_calls_turn() {
    let (server, _) = start(|server| server);
    let mut client = crowd(&server, 1, "sleep 10\nstream 2 1\nstream 1 2\nstream 2 3\necho a\n").await.remove(0);
    assert_eq!(
        client.replies(10).await,
        ["1 ok", "2 1x", "2 1x", "2 end", "3 2x", "3 end", "4 3x", "4 3x", "4 end", "5 a"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_method_that_says_it_streams_starts_only_when_its_parts_can_leave() {
    for (order, started) in [(Order::InOrder, 1), (Order::Any, 2)] {
        let (server, probe) = start(|server| server.order(order).streaming("blob"));
        let _client = crowd(&server, 1, "wait\nblob 1\n").await;
        settle().await;
        assert_eq!(probe.started(), started);
    }
}

#[tokio::test(start_paused = true)]
async fn a_broadcast_is_counted_once() {
    let ((server, probe), room) = (start(|server| server), Broadcast::new(Slow::Wait));
    let _deaf = crowd(&server, 20, "subscribe\n").await;
    settle().await;
    probe.pushers.lock().unwrap().iter().for_each(|pusher| assert!(room.subscribe(pusher.connection())));
    assert_eq!(room.send(vec![b'x'; MIB]).await, 20);
    settle().await;
    assert_eq!(stats(&server).memory_held, MIB);
}

#[tokio::test(start_paused = true)]
async fn a_stream_waits_for_its_reader_while_requests_still_flow() {
    let (server, probe) = start(|server| server);
    let mut client = crowd(&server, 1, "stream 1000 10000\nblob 200000\n").await.remove(0);
    settle().await;
    assert!(probe.parts.load(SeqCst) < 20);
    assert!(stats(&server).memory_held < MIB / 2);
    assert_eq!(client.replies(1000).await, vec!["1 10000x"; 1000]);
    assert_eq!(client.replies(2).await, ["1 end", "2 200000x"]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_when_its_reader_goes() {
    let (server, probe) = start(|server| server);
    let client = crowd(&server, 1, "stream 1000000 10000\n").await;
    settle().await;
    drop(client);
    settle().await;
    assert_eq!((probe.running(), stats(&server).connections), (0, 0));
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn pushes_wait_on_the_watermarks_and_keep_a_connection_from_idling() {
    let (server, probe) = start(|server| server.idle_timeout(millis(100)));
    let mut client = Client::attach(&server);
    assert_eq!(client.call("subscribe").await, "ok");
    let pusher = probe.pushers.lock().unwrap().remove(0);
    sleep(millis(1000)).await;
    let pushing = tokio::spawn(async move {
        for index in 0..500 {
            pusher.send(format!("{index} {}", "x".repeat(10_000))).await.unwrap();
        }
    });
    settle().await;
    assert!(!pushing.is_finished() && stats(&server).memory_held < MIB / 2);
    assert_eq!(client.rest().await, (0..500).map(|index| format!("0 {index} 10000x")).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn an_offer_is_skipped_only_for_a_peer_that_is_behind() {
    let (server, probe) = start(|server| server);
    let mut client = Client::attach(&server);
    assert_eq!(client.call("subscribe").await, "ok");
    let pusher = probe.pushers.lock().unwrap().remove(0);
    let mut sent = 0;
    while pusher.offer(vec![b'x'; 10_000]).await.unwrap() {
        sent += 1;
    }
    assert!((13..50).contains(&sent), "{sent} were taken");
    assert_eq!(client.replies(sent).await, vec!["0 10000x"; sent]);
    assert_eq!(pusher.offer("more").await, Ok(true));

    pusher.connection().abort();
    pusher.connection().closed().await;
    assert_eq!(pusher.send("late").await, Err(Disconnected));
}

#[tokio::test(start_paused = true)]
async fn a_oneway_call_sends_no_parts() {
    let (server, _) = start(|server| server);
    let mut client = crowd(&server, 1, "note 0 3\nnotes\n").await.remove(0);
    assert_eq!(client.replies(1).await, ["2 1"]);
}
