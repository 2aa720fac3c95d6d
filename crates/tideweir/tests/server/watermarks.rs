use std::sync::atomic::Ordering::SeqCst;

use tideweir::stats::Pause;
use tideweir::{Order, Watermarks};

use crate::lines::*;

#[tokio::test(start_paused = true)]
async fn a_connection_pauses_at_high_and_resumes_at_low() {
    let (server, probe) = start(|server| server.connection_calls(Watermarks::new(8, 4)));
    let mut client = Client::attach(&server);
    client.send("wait\n".repeat(100)).await;
    for (finish, started) in [(0, 8), (3, 8), (1, 12)] {
        probe.gate.add_permits(finish);
        settle().await;
        assert_eq!(probe.started(), started);
    }
    // The rest are already buffered, so no socket event will announce them.
    probe.gate.add_permits(96);
    assert_eq!(client.replies(100).await, numbered(100, "ok"));
    assert_eq!(probe.peak.load(SeqCst), 8);
    assert!(stats(&server).pauses(Pause::ConnectionCalls) > 0);
}

#[tokio::test(start_paused = true)]
async fn the_server_pauses_at_high_and_resumes_at_low() {
    let (server, probe) = start(|server| server.server_calls(Watermarks::new(8, 4)));
    let _client = crowd(&server, 1, &"wait\n".repeat(100)).await;
    for (finish, started) in [(0, 8), (3, 8), (1, 12)] {
        probe.gate.add_permits(finish);
        settle().await;
        assert_eq!(probe.started(), started);
    }
}

#[tokio::test(start_paused = true)]
async fn new_connections_do_not_slip_past_the_servers_watermark() {
    let (server, probe) = start(|server| server.server_calls(Watermarks::new(16, 8)));
    let clients = crowd(&server, 50, "sleep 10\nsleep 10\nsleep 10\n").await;
    for mut client in clients {
        assert_eq!(client.replies(3).await, numbered(3, "ok"));
    }
    assert_eq!(probe.peak.load(SeqCst), 16);
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn greedy_connections_are_paused_and_a_modest_one_is_not() {
    let (server, probe) = start(|server| server.server_calls(Watermarks::new(1024, 768)));
    // One reply ends the method's slow start.
    probe.gate.add_permits(1);
    Client::attach(&server).call("wait").await;
    let _greedy = crowd(&server, 20, &"wait\n".repeat(1000)).await;
    settle().await;
    assert!((960..1024).contains(&probe.running()), "{} are running", probe.running());
    assert_eq!(stats(&server).pauses(Pause::ServerCalls), 20);
    assert_eq!(Client::attach(&server).call("echo a").await, "a");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_is_paused_and_loses_nothing() {
    let (server, probe) = start(|server| server);
    let mut client = Client::attach(&server);
    client.send("blob 10000\n".repeat(500)).await;
    settle().await;
    let paused_at = probe.started();
    assert!((13..=15).contains(&paused_at), "{paused_at} calls ran");
    assert!(stats(&server).unsent_bytes < 128 * KIB + 10_010);
    assert_eq!(stats(&server).most_unsent_bytes, 128 * KIB);
    assert_eq!(stats(&server).pauses(Pause::Unsent), 1);

    let mut replies = client.replies(3).await;
    settle().await;
    assert_eq!(probe.started(), paused_at, "still above the low watermark");
    replies.extend(client.replies(6).await);
    settle().await;
    assert!(probe.started() > paused_at);
    replies.extend(client.replies(491).await);
    assert_eq!(replies, numbered(500, "10000x"));
}

#[tokio::test(start_paused = true)]
async fn replies_held_behind_a_slow_call_count_as_unsent() {
    let (server, probe) = start(|server| server);
    let mut client = Client::attach(&server);
    client.send(format!("wait 0 70000\n{}", "blob 70000\n".repeat(49))).await;
    settle().await;
    assert_eq!(probe.started(), 3);
    probe.gate.add_permits(1);
    assert_eq!(client.replies(50).await, numbered(50, "70000x"));
}

#[tokio::test(start_paused = true)]
async fn a_connection_paused_for_two_reasons_waits_for_both() {
    let (server, probe) = start(|server| server.order(Order::Any).connection_calls(Watermarks::new(4, 3)));
    let mut client = Client::attach(&server);
    client.send("wait 0 200000\n".repeat(4) + "echo a\n").await;
    settle().await;
    probe.gate.add_permits(1);
    settle().await;
    assert_eq!(probe.started(), 4, "calls are at their low watermark, but a large reply is unsent");
    assert_eq!(client.replies(2).await, ["1 200000x", "5 a"]);
}

/// Both ends would block on writing if the server's pause outlasted the client's first reads.
#[tokio::test]
async fn a_client_that_writes_far_ahead_over_tcp_gets_every_reply() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (server, _) = start(|server| server);
    let (mut reader, mut writer) = tokio::io::split(Client::connect(server.address()).await.0);
    let writing = tokio::spawn(async move {
        writer.write_all(format!("echo {}\n", "x".repeat(20_000)).repeat(1000).as_bytes()).await.unwrap();
        writer.shutdown().await.unwrap();
    });
    until(|| stats(&server).pauses(Pause::Unsent) > 0).await;
    let mut replies = String::new();
    reader.read_to_string(&mut replies).await.unwrap();
    writing.await.unwrap();
    assert!(replies.lines().eq(numbered(1000, &"x".repeat(20_000))));
}

#[tokio::test(start_paused = true)]
async fn a_freed_permit_goes_to_a_connection_that_has_none() {
    let (server, _) = start(|server| server.server_calls(Watermarks::new(4, 2)));
    let _hogs = crowd(&server, 4, &"sleep 10\n".repeat(1000)).await;
    settle().await;
    let (mut polite, began) = (Client::attach(&server), tokio::time::Instant::now());
    assert_eq!(polite.call("echo a").await, "a");
    assert!(began.elapsed() <= millis(50), "{:?}", began.elapsed());
}
