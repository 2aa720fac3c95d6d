use std::sync::atomic::Ordering::SeqCst;

use tideweir::{Order, Watermarks};
use tokio::time::{Instant, sleep};

use crate::lines::*;

const REFUSED: &str = "overloaded, not run";

#[tokio::test(start_paused = true)]
async fn nothing_is_refused_by_default() {
    let (server, _) = start(|server| server.connection_calls(Watermarks::new(2, 1)));
    let mut client = crowd(&server, 1, &"sleep 10000\n".repeat(50)).await.remove(0);
    assert_eq!(client.replies(50).await, numbered(50, "ok"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_start_in_time_is_refused_in_its_place() {
    let (server, probe) = start(|server| server.order(Order::Serial).max_wait(millis(50)));
    let mut client = crowd(&server, 1, "sleep 40\nsleep 40\necho late\nnote\n").await.remove(0);
    assert_eq!(client.replies(3).await, ["1 ok", "2 ok", &format!("3 {REFUSED}")]);
    assert_eq!(client.call("notes").await, "1", "a oneway call is never shed");
    assert_eq!(probe.started(), 4);
    assert_eq!(stats(&server).method("echo").map(|echo| (echo.calls, echo.refused)), Some((0, 1)));
}

#[tokio::test(start_paused = true)]
async fn the_refusal_does_not_wait_for_room() {
    let (server, _) = start(|server| server.server_calls(Watermarks::new(1, 0)).max_wait(millis(50)).exempt("health"));
    let _hog = crowd(&server, 1, "wait\n").await;
    settle().await;
    let (mut client, began) = (Client::attach(&server), Instant::now());
    assert_eq!(client.call("health").await, "ok");
    assert_eq!(client.call("echo a").await, REFUSED);
    assert_eq!(began.elapsed(), millis(50));
}

#[tokio::test(start_paused = true)]
async fn a_callers_deadline_sheds_without_max_wait() {
    let (server, _) = start(|server| server.order(Order::Serial));
    let mut client = crowd(&server, 1, "sleep 100\nwithin 50: echo a\nwithin 500: deadline\n").await.remove(0);
    assert_eq!(client.replies(3).await, ["1 ok", &format!("2 {REFUSED}"), "3 Some(400ms)"]);
}

#[tokio::test(start_paused = true)]
async fn time_spent_unread_counts_as_waiting() {
    let (server, probe) = start(|server| server.max_wait(millis(50)));
    let mut client = crowd(&server, 1, "blob 500000\n").await.remove(0);
    settle().await;
    client.send("echo stale\n").await;
    sleep(millis(1000)).await;
    assert_eq!(client.replies(2).await, ["1 500000x", &format!("2 {REFUSED}")]);
    assert_eq!(client.call("echo fresh").await, "fresh");
    assert_eq!(probe.started(), 2);
}

#[tokio::test]
async fn calls_are_not_started_for_a_caller_that_has_gone() {
    let (server, probe) = start(|server| server.order(Order::Serial));
    let mut client = Client::rude(&server).await;
    client.send("watch\necho a\nnote\necho b\n").await;
    until(|| probe.running() == 1).await;
    // The connection is paused, so it is not reading when the reset comes.
    drop(client);
    until(|| stats(&server).connections == 0).await;
    assert_eq!((probe.cancelled.load(SeqCst), probe.notes.load(SeqCst), probe.started()), (1, 1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_comes_late_in_a_long_pause_is_not_taken_to_be_old() {
    let (near, far) = tokio::net::UnixStream::pair().unwrap();
    let (server, probe) = start(|server| server.order(Order::Serial));
    server.attach(tideweir::net::Stream::unix(far));
    let mut client = Client::over(near);
    client.send("wait\nwithin 60000: echo a\n").await;
    until(|| probe.running() == 1).await;
    client.send("within 1000: echo stale\n").await;
    sleep(millis(5000)).await;
    client.send("within 1000: echo fresh\n").await;
    probe.gate.add_permits(1);
    until(|| stats(&server).method("echo").is_some_and(|echo| echo.calls + echo.refused == 3)).await;
    assert_eq!(client.replies(4).await, ["1 ok", "2 a", &format!("3 {REFUSED}"), "4 fresh"]);
}
