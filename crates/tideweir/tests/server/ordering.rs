use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use tideweir::Order;
use tideweir::net::Stream;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;

use crate::lines::*;

async fn run(order: Order, lines: &str) -> (Vec<String>, u128) {
    let (server, _) = start(|server| server.order(order).barrier("blob"));
    let (mut client, began) = (Client::attach(&server), Instant::now());
    client.send(lines).await;
    let replies = client.replies(lines.lines().filter(|line| !line.starts_with("note ")).count()).await;
    (replies, began.elapsed().as_millis())
}

const UNEVEN: &str = "sleep 300\nsleep 100\necho a\nsleep 200\n";

#[tokio::test(start_paused = true)]
async fn serial_runs_one_call_at_a_time() {
    let (replies, took) = run(Order::Serial, UNEVEN).await;
    assert_eq!(replies, ["1 ok", "2 ok", "3 a", "4 ok"]);
    assert_eq!(took, 600);
}

#[tokio::test(start_paused = true)]
async fn in_order_overlaps_calls_and_keeps_replies_in_order() {
    let (replies, took) = run(Order::InOrder, UNEVEN).await;
    assert_eq!(replies, ["1 ok", "2 ok", "3 a", "4 ok"]);
    assert_eq!(took, 300);
}

#[tokio::test(start_paused = true)]
async fn any_order_replies_as_calls_finish() {
    let (replies, took) = run(Order::Any, UNEVEN).await;
    assert_eq!(replies, ["3 a", "2 ok", "4 ok", "1 ok"]);
    assert_eq!(took, 300);
}

#[tokio::test(start_paused = true)]
async fn a_barrier_waits_for_earlier_calls() {
    let (replies, took) = run(Order::Any, "sleep 200\nsleep 100\nblob 1\nsleep 50\necho a\n").await;
    assert_eq!(replies, ["2 ok", "1 ok", "3 1x", "5 a", "4 ok"]);
    assert_eq!(took, 250);
}

#[tokio::test(start_paused = true)]
async fn later_calls_wait_for_a_oneway_barrier() {
    assert_eq!(run(Order::Any, "note 100\nnotes\n").await, (vec!["2 1".to_owned()], 100));
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_only_its_own_call() {
    let (replies, _) = run(Order::InOrder, "sleep 20\npanic\npanic 10\necho a\n").await;
    assert_eq!(replies, ["1 ok", "2 the handler panicked", "3 the handler panicked", "4 a"]);
}

#[tokio::test(start_paused = true)]
async fn replies_of_seeded_mixed_sizes_and_delays_keep_their_order() {
    let mut state = 7u64;
    let mut draw = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % below
    };
    let (mut lines, mut expected) = (String::new(), Vec::new());
    for call in 1..=1500 {
        let limit = [20, 20, 20, 3000, 40_000][draw(5) as usize];
        let size = 1 + draw(limit);
        lines += &if draw(3) == 0 {
            format!("echo {}\n", "x".repeat(size as usize))
        } else {
            format!("sleep {} {size}\n", draw(50))
        };
        expected.push(format!("{call} {size}x"));
    }
    assert_eq!(run(Order::InOrder, &lines).await.0, expected);
}

#[tokio::test(start_paused = true)]
async fn a_request_may_arrive_a_byte_at_a_time() {
    let (server, _) = start(|server| server);
    let mut client = Client::attach(&server);
    for byte in b"echo one\necho two\n" {
        client.send([*byte]).await;
        settle().await;
    }
    assert_eq!(client.replies(2).await, ["1 one", "2 two"]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_of_replies_takes_one_write() {
    struct CountWrites(Arc<AtomicUsize>);

    impl AsyncWrite for CountWrites {
        fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
            self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
        }

        fn poll_write_vectored(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            slices: &[IoSlice<'_>],
        ) -> Poll<std::io::Result<usize>> {
            self.0.fetch_add(1, SeqCst);
            Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
            self.poll_flush(cx)
        }
    }

    let (server, probe) = start(|server| server);
    let (writes, (mut client, requests)) = (Arc::new(AtomicUsize::new(0)), tokio::io::duplex(MIB));
    server.attach(Stream::other(tokio::io::join(requests, CountWrites(writes.clone()))));
    client.write_all("echo a\n".repeat(500).as_bytes()).await.unwrap();
    settle().await;
    assert_eq!((probe.started(), writes.load(SeqCst)), (500, 1));
}

#[tokio::test(start_paused = true)]
async fn a_busy_connection_does_not_starve_another() {
    let (server, probe) = start(|server| server);
    let _busy = crowd(&server, 1, &"note\n".repeat(100_000)).await;
    let seen: usize = Client::attach(&server).call("notes").await.parse().unwrap();
    assert!(seen < 10_000, "the quiet connection waited for {seen} calls");
    settle().await;
    assert_eq!(probe.notes.load(SeqCst), 100_000);
}
