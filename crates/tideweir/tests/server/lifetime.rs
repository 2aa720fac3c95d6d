use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tideweir::Watermarks;
use tideweir::net::Address;
use tideweir::stats::{Close, Pause};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};

use crate::lines::*;

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_closed_and_a_busy_one_is_not() {
    let (server, _) = start(|server| server.idle_timeout(millis(1000)));
    let (mut client, began) = (Client::attach(&server), Instant::now());
    assert_eq!(client.call("sleep 5000").await, "ok");
    sleep(millis(900)).await;
    assert_eq!(client.call("echo a").await, "a");
    assert_eq!(client.next().await, None);
    assert_eq!(began.elapsed(), millis(6900));
    assert_eq!(stats(&server).closes(Close::Idle), 1);
}

#[tokio::test]
async fn a_half_closed_client_gets_all_its_replies() {
    let (server, probe) = start(|server| server.connection_calls(Watermarks::new(4, 2)));
    let mut client = Client::connect(server.address()).await;
    client.send("wait 0 100000\n".repeat(50)).await;
    client.0.shutdown().await.unwrap();
    until(|| probe.running() == 4).await;
    probe.gate.add_permits(50);
    assert_eq!(client.rest().await, numbered(50, "100000x"));
}

#[tokio::test]
async fn oneway_calls_run_even_if_their_sender_resets_at_once() {
    let (server, probe) = start(|server| server);
    let mut client = Client::rude(&server).await;
    assert_eq!(client.call("echo a").await, "a");
    client.send("note 1\necho unwanted\n".repeat(200)).await;
    drop(client);
    until(|| stats(&server).connections == 0).await;
    assert_eq!(probe.notes.load(SeqCst), 200);
}

#[tokio::test(start_paused = true)]
async fn oneway_calls_run_however_many_a_stream_that_is_no_socket_still_holds() {
    let (server, probe) = start(|server| server);
    drop(crowd(&server, 1, &format!("sleep 1\n{}", format!("note 1 0 {}\n", "x".repeat(5000)).repeat(200))).await);
    sleep(millis(2000)).await;
    assert_eq!((probe.notes.load(SeqCst), stats(&server).connections), (200, 0));
}

#[tokio::test]
async fn bad_bytes_close_the_connection_after_earlier_replies() {
    let (server, _) = start(|server| server);
    let mut client = Client::connect(server.address()).await;
    client.send("sleep 5 3000000\necho a\ngarbage\n".to_owned() + &"echo never\n".repeat(8000)).await;
    assert_eq!(client.rest().await, ["1 3000000x", "2 a", "goodbye"]);
    assert_eq!(stats(&server).closes(Close::Protocol), 1);
}

#[tokio::test(start_paused = true)]
async fn a_codec_or_a_handler_can_end_the_connection() {
    let (server, _) = start(|server| server);
    for ending in ["last", "quit"] {
        let mut client = crowd(&server, 1, &format!("sleep 10\n{ending}\necho never\n")).await.remove(0);
        assert_eq!(client.rest().await, numbered(2, "ok"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_is_closed_and_a_slow_one_is_not() {
    let (server, _) = start(|server| server);
    let _stalled = crowd(&server, 1, "blob 100000\n").await;
    let mut slow = crowd(&server, 1, &"blob 10000\n".repeat(10)).await.remove(0);
    for call in 1..=10 {
        sleep(Duration::from_secs(20)).await;
        assert_eq!(slow.replies(1).await, [format!("{call} 10000x")]);
    }
    assert_eq!((stats(&server).closes(Close::StalledWrite), stats(&server).connections), (1, 1));
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_message_is_closed_but_not_while_we_are_not_reading() {
    let (server, _) = start(|server| server.order(tideweir::Order::Serial));
    let began = Instant::now();
    let mut client = crowd(&server, 1, "sleep 100000\necho a\necho hal").await.remove(0);
    assert_eq!(client.rest().await, ["1 ok", "2 a"]);
    assert_eq!(began.elapsed(), Duration::from_secs(130));
    assert_eq!(stats(&server).closes(Close::StalledRead), 1);
}

#[tokio::test]
async fn clients_past_the_cap_wait_their_turn() {
    let (server, probe) = start(|server| server.max_connections(1));
    let (mut first, mut second) = (Client::connect(server.address()).await, Client::connect(server.address()).await);
    second.send("echo second\n").await;
    for _ in 0..20 {
        assert_eq!(first.call("echo first").await, "first");
    }
    assert_eq!(probe.started(), 20);
    drop(first);
    assert_eq!(second.replies(1).await, ["1 second"]);
}

#[tokio::test]
async fn shutdown_answers_what_has_arrived_and_takes_no_more() {
    let (server, probe) = start(|server| server.connection_calls(Watermarks::new(4, 2)));
    let (address, handle) = (server.address().clone(), server.handle());
    let (mut idle, mut busy) = (Client::connect(&address).await, Client::connect(&address).await);
    assert_eq!(idle.call("echo a").await, "a");
    busy.send("wait 0 200000\n".repeat(10)).await;
    until(|| handle.stats().pauses(Pause::ConnectionCalls) == 1).await;
    busy.send("wait 0 200000\n".repeat(10)).await;

    let shutdown = tokio::spawn(server.shutdown());
    assert_eq!(idle.next().await, None);
    assert!(!handle.is_serving());
    assert!(tokio::net::TcpStream::connect(address.to_string()).await.is_err());
    probe.gate.add_permits(20);
    // A client that goes on sending must not provoke a reset, which would destroy its replies.
    for call in 1..=20 {
        busy.send("echo too late\n").await;
        assert_eq!(busy.replies(1).await, [format!("{call} 200000x")]);
    }
    assert_eq!(busy.next().await, None);
    shutdown.await.unwrap();
    assert_eq!(handle.stats().connections, 0);
}

#[tokio::test(start_paused = true)]
async fn shutdown_gives_up_after_its_timeout() {
    let (server, probe) = start(|server| server.shutdown_timeout(millis(2000)));
    let mut client = crowd(&server, 1, "wait\n").await.remove(0);
    settle().await;
    let began = Instant::now();
    server.shutdown().await;
    assert_eq!(client.next().await, None);
    assert_eq!((began.elapsed(), probe.running()), (millis(2000), 0));
}

#[tokio::test]
async fn a_unix_socket_works_and_a_dead_one_is_replaced() {
    let path = std::env::temp_dir().join(format!("tideweir-test-{}.sock", std::process::id()));
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let address = Address::Unix(path.clone());
    let running = server().0.bind(&address).unwrap();
    assert_eq!(Client::connect(running.address()).await.call("peer").await, "local");
    let taken = server().0.bind(&address).unwrap_err();
    assert!(taken.to_string().starts_with(&format!("cannot listen on {address}: ")), "{taken}");
    std::fs::remove_file(path).unwrap();
}

#[tokio::test]
async fn shutdown_finishes_calls_that_the_kernel_has_and_the_runtime_has_not_heard_of() {
    let (near, far) = tokio::net::UnixStream::pair().unwrap();
    let (server, probe) = server();
    let server = server.start().unwrap();
    server.attach(tideweir::net::Stream::unix(far));
    let mut client = Client::over(near);
    assert_eq!(client.call("echo a").await, "a");
    client.send("note\necho b\n").await;
    server.shutdown().await;
    assert_eq!(client.rest().await, ["3 b"]);
    assert_eq!(probe.notes.load(SeqCst), 1);
}
