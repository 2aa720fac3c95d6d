use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tideweir::client::{CallOptions, ErrorKind, Options, Pipelining};
use tideweir::{Order, Watermarks};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::mock::*;

/// 100 ms, and 5 s for one call in a hundred.
fn uneven(index: usize) -> &'static str {
    if index % 100 == 37 { "@5000" } else { "@100" }
}

fn fast_p99(latencies: Vec<Duration>) -> Duration {
    let mut fast: Vec<_> = (0..).zip(latencies).filter(|(index, _)| uneven(*index) == "@100").map(|(_, l)| l).collect();
    fast.sort();
    fast[fast.len() * 99 / 100]
}

#[tokio::test(start_paused = true)]
async fn it_is_lazy_and_a_quick_backend_needs_few_connections() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new());
    settle().await;
    assert_eq!(server.facts().dials, 0);
    offer(1000, 1000, |_| spawn(&client, "a", &PLAIN)).await;
    assert!(server.facts().dials <= 8, "{}", server.facts().dials);
}

#[tokio::test(start_paused = true)]
async fn slow_calls_delay_no_others_on_a_backend_that_keeps_order() {
    for order in [Order::Serial, Order::InOrder] {
        let client = Server::new(order).client(Options::new());
        let latencies = offer(12_000, 2, |index| spawn(&client, uneven(index), &PLAIN)).await;
        assert!(fast_p99(latencies) <= ms(102));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_reorders_gets_pipelined_calls() {
    let server = Server::new(Order::Any);
    let client = server.client(Options::new().max_connections(32).idle_timeout(ms(6000)));
    let latencies = offer(14_000, 1, |index| spawn(&client, uneven(index), &PLAIN)).await;
    assert!(fast_p99(latencies) <= ms(102));
    assert!(server.facts().open <= 2, "{}", server.facts().open);
}

#[tokio::test(start_paused = true)]
async fn a_rare_slow_call_on_a_quick_backend_is_bypassed() {
    let client = Server::new(Order::Serial).client(Options::new());
    offer(500, 10, |_| spawn(&client, "a", &PLAIN)).await;
    let _slow = spawn(&client, "@5000", &PLAIN);
    sleep(ms(3)).await;
    assert!(offer(500, 10, |_| spawn(&client, "a", &PLAIN)).await.iter().all(Duration::is_zero));
}

#[tokio::test(start_paused = true)]
async fn a_slow_first_call_does_not_keep_later_ones_from_a_new_connection() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new());
    let _slow = spawn(&client, "@6000", &PLAIN);
    sleep(ms(2000)).await;
    assert!(offer(1, 1, |_| spawn(&client, "a", &PLAIN)).await[0] < ms(10));
    assert_eq!(server.facts().dials, 2);
}

#[tokio::test(start_paused = true)]
async fn the_cap_holds_whether_calls_share_connections_or_wait() {
    for (pipelining, slowest) in [(Pipelining::Auto, 100..=110), (Pipelining::Never, 1000..=1000)] {
        let server = Server::new(Order::InOrder);
        let client = server.client(Options::new().max_connections(4).pipelining(pipelining));
        let latencies = offer(40, 40, |_| spawn(&client, "@100", &PLAIN)).await;
        assert!(slowest.contains(&latencies.iter().max().unwrap().as_millis()), "{latencies:?}");
        assert_eq!(server.facts().dials, 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_with_one_thread_serves_every_call() {
    let server = Server::new(Order::Serial);
    server.facts().threads = Some(Arc::new(Semaphore::new(1)));
    let client = server.client(Options::new());
    for _ in 0..3 {
        let latencies = offer(50, 50, |_| spawn(&client, "@10", &PLAIN)).await;
        assert!(latencies.iter().all(|latency| *latency < ms(2000)), "{latencies:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_backend_is_dialled_one_at_a_time_with_backoff() {
    let server = Server::new(Order::Serial);
    server.kill();
    let client = server.client(Options::new());
    for call in (0..500).map(|_| spawn(&client, "a", &PLAIN)).collect::<Vec<_>>() {
        let error = call.await.unwrap().0.unwrap_err();
        assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Connect, false));
        assert_eq!(error.io_error().unwrap().kind(), std::io::ErrorKind::ConnectionRefused);
    }
    assert!(server.facts().dials <= 8);
    for _ in 0..1000 {
        call(&client, "a").await.unwrap_err();
        sleep(ms(10)).await;
    }
    assert!((8..=22).contains(&server.facts().dials), "{}", server.facts().dials);

    server.facts().down = false;
    sleep(ms(2000)).await;
    call(&client, "a").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_server_that_accepts_and_closes_is_not_dialled_in_a_loop() {
    let dials = Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let counted = dials.clone();
    let options = Options::new().dialer(move |_| {
        counted.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        std::future::ready(Ok(tideweir::net::Stream::other(tokio::io::duplex(1).0)))
    });
    let client = tideweir::client::Connector::new(options, |_| Line).client("s:1").unwrap();
    assert_eq!(call(&client, "a").await.unwrap_err().kind(), ErrorKind::Connect);
    assert!(dials.load(std::sync::atomic::Ordering::Relaxed) <= 8);
}

#[tokio::test(start_paused = true)]
async fn connections_closed_while_idle_fail_no_call() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new().retries(0));
    for _ in 0..3 {
        call(&client, "a").await.unwrap();
        server.close_connections();
        tokio::task::yield_now().await;
    }
    assert_eq!((server.facts().dials, client.stats().backends[0].failures), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn the_hook_runs_first_on_every_connection() {
    let server = Server::new(Order::Serial);
    let connector = connector(std::slice::from_ref(&server), Options::new());
    let login = |fresh| async move { Ok(call(&fresh, "@3 login").await.map(drop)?) };
    let client = connector.clone().on_connect(login).client("s0:1").unwrap();
    offer(20, 20, |_| spawn(&client, "@50", &PLAIN)).await;
    call(&client.session().await.unwrap(), "in a session").await.unwrap();
    let calls = server.facts().calls.clone();
    for (connection, _) in &calls {
        assert_eq!(calls.iter().find(|(other, _)| other == connection).unwrap().1, "@3 login");
    }

    let denied = connector.on_connect(|_| async { Err("wrong password".into()) }).client("s0:1").unwrap();
    assert_eq!(call(&denied, "a").await.unwrap_err().to_string(), "cannot connect to s0:1: wrong password");
    assert_eq!(server.calls(), calls.len());
}

#[tokio::test(start_paused = true)]
async fn a_session_has_its_own_connection_and_never_gets_another() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new());
    let session = client.session().await.unwrap();
    for (who, text) in [(&session, "mine"), (&client, "shared"), (&session, "mine")] {
        call(who, text).await.unwrap();
    }
    assert_eq!(server.facts().calls.iter().map(|call| call.0).collect::<Vec<_>>(), [1, 2, 1]);

    server.close_connections();
    settle().await;
    let error = session.call(&"mine".to_owned(), &IDEMPOTENT).await.unwrap_err();
    assert_eq!((error.kind(), server.facts().dials), (ErrorKind::ConnectionLost, 2));
    call(&client, "shared").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn sessions_count_against_the_cap() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new().max_connections(1));
    call(&client, "a").await.unwrap();
    let session = client.session().await.unwrap();
    assert_eq!(client.session().await.unwrap_err().kind(), ErrorKind::Refused);
    let waiting = spawn(&client, "b", &PLAIN);
    sleep(ms(50)).await;
    assert_eq!(server.facts().open, 1);
    drop(session);
    assert_eq!(waiting.await.unwrap().1, ms(50));
}

#[tokio::test(start_paused = true)]
async fn running_out_of_descriptors_is_not_held_against_the_backend() {
    for (code, failures) in [(libc::EMFILE, 0), (libc::ENFILE, 0), (libc::ECONNREFUSED, 2)] {
        let options = Options::new().dialer(move |_| std::future::ready(Err(std::io::Error::from_raw_os_error(code))));
        let client = tideweir::client::Connector::new(options, |_| Line).client("s:1").unwrap();
        for error in [client.session().await.unwrap_err(), client.tunnel().await.unwrap_err()] {
            assert_eq!(error.io_error().unwrap().raw_os_error(), Some(code));
        }
        let backend = &client.stats().backends[0];
        assert_eq!((backend.failures, backend.unreachable.is_some()), (failures, failures > 0));
    }
}

#[tokio::test(start_paused = true)]
async fn callers_take_turns_under_a_limit() {
    let server = Server::new(Order::Any);
    let client = server.client(Options::new().max_in_flight(2));
    let greedy: Vec<_> = (0..100).map(|_| spawn(&client, "@10", &CallOptions::new().caller(1))).collect();
    sleep(ms(105)).await;
    assert_eq!(client.stats().backends[0].in_flight, 2);
    assert!(spawn(&client, "@10", &CallOptions::new().caller(2)).await.unwrap().1 <= ms(30));
    let mut latencies = Vec::new();
    for call in greedy {
        latencies.push(call.await.unwrap().1);
    }
    assert!(latencies.is_sorted() && (ms(500)..=ms(520)).contains(&latencies[99]), "{latencies:?}");
}

#[tokio::test(start_paused = true)]
async fn calls_that_nobody_polls_do_not_hold_up_the_line() {
    let server = Server::new(Order::Any);
    let options = Options::new().max_connections(1).connection_calls(Watermarks::new(1, 0));
    let pooled = server.client(options.clone());
    for client in [server.client(options).session().await.unwrap(), pooled] {
        let _running = spawn(&client, "@100", &PLAIN);
        settle().await;
        let mut neglected: Vec<_> = (0..50).map(|_| Box::pin(call(&client, "late"))).collect();
        assert!(neglected.iter_mut().all(|call| call.now_or_never().is_none()));
        let (outcome, took) = spawn(&client, "a", &PLAIN).await.unwrap();
        assert!(outcome.is_ok() && took < ms(100), "{outcome:?} after {took:?}");
        for call in neglected {
            assert_eq!(call.await.unwrap(), "late");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn max_wait_turns_waiting_into_a_refusal() {
    let server = Server::new(Order::Any);
    let client = server.client(Options::new().max_in_flight(1).max_wait(ms(20)));
    let _running = spawn(&client, "@100", &PLAIN);
    let (outcome, took) = spawn(&client, "a", &PLAIN).await.unwrap();
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run(), took), (ErrorKind::Refused, false, ms(20)));
    assert_eq!(server.calls(), 1);
}

#[test]
fn contradictory_settings_are_named() {
    let error = connector(&[], Options::new().max_connections(0)).client("s0:1").unwrap_err();
    assert_eq!(error.to_string(), "cannot make the call: max_connections is 0");
}

#[tokio::test(start_paused = true)]
async fn a_oneway_call_is_not_put_behind_a_slow_one() {
    let server = Server::new(Order::Any);
    let client = server.client(Options::new().pipelining(Pipelining::Always));
    let _slow = spawn(&client, "@5000", &PLAIN);
    settle().await;
    for _ in 0..2 {
        client.send(&"oneway".to_owned(), &PLAIN).await.unwrap();
        call(&client, "a").await.unwrap();
    }
    assert_eq!(server.facts().calls.iter().map(|call| call.0).collect::<Vec<_>>(), [1, 2, 1, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_quick_method_does_not_vouch_for_a_slow_one() {
    let client = Server::new(Order::Serial).client(Options::new());
    offer(200, 50, |_| spawn(&client, "@0 method ping", &PLAIN)).await;
    for _ in 0..2 {
        let mixed = |index| spawn(&client, ["@100 method report", "@0 method ping"][index % 2], &PLAIN);
        for pair in offer(100, 100, mixed).await.chunks(2) {
            assert!(pair[0] <= ms(110) && pair[1] <= ms(10), "{pair:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_be_encoded_leaves_its_connection_free() {
    let client = Server::new(Order::Any).client(Options::new().max_connections(1).pipelining(Pipelining::Always));
    assert_eq!(client.send(&"two\nlines".to_owned(), &PLAIN).await.unwrap_err().kind(), ErrorKind::Invalid);
    let mut replies = client.stream(&"a".to_owned(), &PLAIN).await.unwrap();
    assert_eq!(replies.next().await.unwrap().unwrap(), "a");
}
