use tideweir::Order;
use tideweir::client::{CallOptions, Connector, ErrorKind, Options, Pipelining};
use tokio::time::{sleep, timeout};

use crate::mock::*;

/// Says numbered lines of 1 KB until the client stops reading, and returns how many got through.
async fn flood(peer: &mut Peer, prefix: &str) -> usize {
    for count in 0..10_000 {
        if timeout(ms(10), peer.say(&format!("{prefix} {count:0>1000}"))).await.is_err() {
            return count;
        }
    }
    panic!("the client never stopped reading");
}

#[tokio::test(start_paused = true)]
async fn parts_arrive_in_order_and_may_outlast_the_timeout() {
    let (client, mut peer) = Peer::session(Options::new().timeout(ms(100))).await;
    tokio::spawn(async move {
        peer.read().await;
        for line in ["- part a", "- part b", "- part c", "- end"] {
            sleep(ms(60)).await;
            peer.say(line).await;
        }
    });
    let mut replies = client.stream(&"list".to_owned(), &PLAIN).await.unwrap();
    for expected in [Some("a"), Some("b"), Some("c"), None, None] {
        assert_eq!(replies.next().await.unwrap().as_deref(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_of_parts_slows_the_server() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let request = "list".to_owned();
    let (replies, sent) = tokio::join!(client.stream(&request, &PLAIN), async {
        peer.read().await;
        flood(&mut peer, "- part").await
    });
    assert!((100..200).contains(&sent), "{sent}");
    let mut replies = replies.unwrap();
    for count in 0..sent {
        assert_eq!(replies.next().await.unwrap().unwrap().parse(), Ok(count));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stalls_times_out_and_one_that_is_dropped_closes_its_connection() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let (request, options) = ("list".to_owned(), CallOptions::new().timeout(ms(50)));
    let (replies, ()) = tokio::join!(client.stream(&request, &options), async {
        peer.read().await;
        peer.say("- part a").await;
    });
    let mut replies = replies.unwrap();
    replies.next().await.unwrap();
    assert_eq!(replies.next().await.unwrap_err().kind(), ErrorKind::TimedOut);
    drop(replies);
    assert_eq!(peer.read().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_plain_call_does_not_lose_parts_silently() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let pending = spawn(&client, "list", &PLAIN);
    peer.read().await;
    peer.say("- part a\n- last").await;
    assert_eq!(pending.await.unwrap().0.unwrap_err().kind(), ErrorKind::Protocol);
}

#[tokio::test(start_paused = true)]
async fn pushes_slow_the_server_and_survive_its_close() {
    let (connection, mut peer) = Peer::connected(Options::new()).await;
    let sent = flood(&mut peer, "- push").await;
    assert!((100..200).contains(&sent), "{sent}");
    drop(peer);
    for count in 0..sent {
        assert_eq!(connection.pushed().await.unwrap().parse(), Ok(count));
    }
    assert_eq!(connection.pushed().await.unwrap_err().kind(), ErrorKind::ConnectionLost);
}

#[tokio::test(start_paused = true)]
async fn in_a_pool_a_stream_shares_its_connection_with_no_other_call() {
    let server = Server::new(Order::Any);
    let client = server.client(Options::new().pipelining(Pipelining::Always));
    let before = spawn(&client, "@50", &PLAIN);
    settle().await;
    let _endless = client.stream(&"part one".to_owned(), &PLAIN).await.unwrap();
    call(&client, "after").await.unwrap();
    before.await.unwrap().0.unwrap();
    assert_eq!(server.facts().calls.iter().map(|call| call.0).collect::<Vec<_>>(), [1, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_untaken_parts_of_a_stream_that_has_ended_do_not_stop_the_next() {
    let (options, mut peer) = Peer::behind(Options::new());
    let client = Connector::new(options, |_| Line).client("peer:1").unwrap();
    tokio::spawn(async move {
        while peer.read().await.is_some() {
            peer.say(&(format!("- part {}\n", "x".repeat(1000)).repeat(100) + "- end")).await;
        }
    });
    let earlier = client.stream(&"list".to_owned(), &PLAIN).await.unwrap();
    settle().await;
    let later = client.stream(&"list".to_owned(), &PLAIN).await.unwrap();
    settle().await;
    for mut replies in [later, earlier] {
        for _ in 0..100 {
            assert_eq!(replies.next().await.unwrap().unwrap().len(), 1000);
        }
        assert_eq!(replies.next().await.unwrap(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_connection_holds_none_of_the_memory_budget() {
    let (options, large) = (Options::new().memory_budget(64 << 10), "x".repeat(300_000));
    let (kept, mut peer) = Peer::connected(options.clone()).await;
    tokio::io::AsyncWriteExt::write_all(&mut peer.output, large.as_bytes()).await.unwrap();
    kept.call(&"never answered".to_owned(), &PLAIN).await.unwrap_err();
    kept.closed().await;
    assert_eq!(call(&Server::new(Order::Any).client(options), &large).await.unwrap(), large);
}
