//! The memory budget: calls reserve for their replies, and unclaimed replies stop the reading.

use futures_util::FutureExt;
use tideweir::Order;
use tideweir::client::{CallOptions, ErrorKind, Options, Pipelining};
use tokio::time::{sleep, timeout};

use crate::mock::*;

fn budget(bytes: usize) -> Options {
    Options::new().memory_budget(bytes).pipelining(Pipelining::Always)
}

#[tokio::test(start_paused = true)]
async fn submitted_calls_keep_their_order_and_outlive_their_requests() {
    let (connection, mut peer) = Peer::connected(Options::new()).await;
    let first = connection.submit(&"a".to_owned(), &PLAIN).await.unwrap();
    let second = connection.submit(&"b".to_owned(), &PLAIN).await.unwrap();
    assert_eq!([peer.read().await.unwrap(), peer.read().await.unwrap()], ["0 a", "1 b"]);
    peer.say("1 end\n0 one").await;
    assert_eq!(tokio::spawn(second).await.unwrap().unwrap(), None);
    assert_eq!(first.await.unwrap().unwrap(), "one");
}

#[tokio::test(start_paused = true)]
async fn calls_start_gradually_until_a_reply_shows_its_size() {
    for (options, sent) in [(budget(1 << 20), [8, 16, 32, 256]), (Options::new(), [256; 4])] {
        let server = Server::new(Order::Any);
        let client = server.client(options.pipelining(Pipelining::Always));
        let _calls: Vec<_> = (0..256).map(|_| spawn(&client, "@5000", &PLAIN)).collect();
        for (pause, sent) in [10, 50, 50, 150].into_iter().zip(sent) {
            sleep(ms(pause)).await;
            assert_eq!(server.calls(), sent);
        }
    }
    let client = Server::new(Order::Any).client(budget(1 << 20));
    assert!(offer(256, 256, |_| spawn(&client, "@5", &PLAIN)).await.iter().all(|took| *took <= ms(10)));
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_room_for_its_reply_and_small_calls_pass_it() {
    let (server, large) = (Server::new(Order::Any), format!("@100 {} method large", "x".repeat(30_000)));
    let client = server.client(budget(100_000));
    call(&client, &large).await.unwrap();
    let calls: Vec<_> = (0..10).map(|_| spawn(&client, &large, &PLAIN)).collect();
    settle().await;
    assert_eq!(server.calls(), 1 + 4, "three fit, and one has the lane's spare");
    assert_eq!(spawn(&client, "small", &PLAIN).await.unwrap().1, ms(0));
    client.send(&large, &PLAIN).await.unwrap();
    let error = client.call(&large, &CallOptions::new().timeout(ms(10))).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::TimedOut, false));
    for call in calls {
        assert_eq!(call.await.unwrap().0.unwrap(), large);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_does_not_wait_for_the_calls_that_wait_for_it() {
    let (server, large) = (Server::new(Order::Any), "x".repeat(30_000));
    let login = |fresh| async move { Ok(call(&fresh, "login").await.map(drop)?) };
    let client = connector(std::slice::from_ref(&server), budget(1)).on_connect(login).client("s0:1").unwrap();
    for _ in 0..10 {
        assert_eq!(call(&client, &large).await.unwrap(), large);
        server.close_connections();
        settle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn unclaimed_replies_of_any_size_stop_the_reading_only_under_a_budget() {
    for (count, len) in [(5, 70_000), (200, 2_000)] {
        for (options, stops) in [(budget(150_000), true), (Options::new(), false)] {
            let (connection, mut peer) = Peer::connected(options).await;
            let mut calls = Vec::new();
            for _ in 0..count {
                calls.push(connection.submit(&"a".to_owned(), &PLAIN).await.unwrap());
                peer.read().await;
            }
            let replies = vec![format!("- {}", "x".repeat(len)); count].join("\n");
            let mut saying = Box::pin(async { peer.say(&replies).await }.fuse());
            assert_eq!(timeout(ms(100), &mut saying).await.is_err(), stops);
            let claim = async {
                for call in calls {
                    assert_eq!(call.await.unwrap().unwrap().len(), len);
                }
            };
            tokio::join!(claim, async {
                if stops {
                    saying.await
                }
            });
        }
    }
}
