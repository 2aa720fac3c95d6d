use std::time::Duration;

use tideweir::Order;
use tideweir::client::{CallOptions, ErrorKind, Options, fan_out};
use tokio::time::{Instant, sleep};

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn a_call_that_may_have_run_is_repeated_only_if_idempotent() {
    for (options, runs) in [(&PLAIN, 1), (&IDEMPOTENT, 2)] {
        let server = Server::new(Order::Serial);
        let pending = spawn(&server.client(Options::new().hedging(true)), "@50", options);
        sleep(ms(10)).await;
        server.close_connections();
        let outcome = pending.await.unwrap().0;
        assert_eq!(outcome.is_err_and(|error| error.may_have_run()), runs == 1);
        assert_eq!(server.calls(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_retry_remembers_that_the_first_attempt_may_have_run() {
    let server = Server::new(Order::Serial);
    let pending = spawn(&server.client(Options::new()), "@50", &IDEMPOTENT);
    sleep(ms(10)).await;
    server.kill();
    let error = pending.await.unwrap().0.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Connect, true));
}

#[tokio::test(start_paused = true)]
async fn all_attempts_share_one_deadline() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new().timeout(ms(100)));
    call(&client, "warm").await.unwrap();
    let pending = spawn(&client, "@80 $timeout", &IDEMPOTENT);
    sleep(ms(60)).await;
    server.close_connections();
    let (outcome, took) = pending.await.unwrap();
    assert_eq!((outcome.unwrap_err().kind(), took), (ErrorKind::TimedOut, ms(100)));
    assert_eq!(server.facts().calls[2].1, "@80 40");
}

#[tokio::test(start_paused = true)]
async fn refusals_are_retried_within_the_budget() {
    let server = Server::new(Order::Serial);
    server.facts().refusing = true;
    let client = server.client(Options::new());
    let error = call(&client, "a").await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run(), server.calls()), (ErrorKind::Refused, false, 3));
    for _ in 1..2000 {
        call(&client, "a").await.unwrap_err();
    }
    assert!((495..=500).contains(&client.stats().retries), "{}", client.stats().retries);
}

#[tokio::test(start_paused = true)]
async fn killing_one_of_three_backends_fails_no_idempotent_call() {
    let servers = servers::<3>();
    let client = client_of(&servers, Options::new());
    offer(6000, 4, |index| {
        if index == 2000 {
            servers[1].kill();
        }
        spawn(&client, "@50", &IDEMPOTENT)
    })
    .await;
    assert!(client.stats().retries > 0);
}

#[tokio::test(start_paused = true)]
async fn hedging_cuts_the_tail_for_few_more_calls() {
    let server = Server::new(Order::Serial);
    let client = server.client(Options::new().hedging(true));
    let mut random = fastrand::Rng::with_seed(7);
    server.facts().delays = Some(Box::new(move || ms(if random.u32(..100) == 0 { 5000 } else { random.u64(20..60) })));
    offer(1000, 1, |_| spawn(&client, "warm", &IDEMPOTENT)).await;
    let mut latencies = offer(10_000, 1, |_| spawn(&client, "a", &IDEMPOTENT)).await;
    latencies.sort();
    assert!(latencies[9990] < ms(500), "{:?}", &latencies[9980..]);
    assert!(server.calls() <= 11_550, "{}", server.calls());

    let before = server.calls();
    offer(500, 1, |_| spawn(&client, "not idempotent", &PLAIN)).await;
    assert_eq!(server.calls(), before + 500);
}

#[tokio::test(start_paused = true)]
async fn fan_out_gives_results_as_they_come_and_partial_ones_at_the_deadline() {
    let servers = servers::<5>();
    for (server, latency) in servers.iter().zip([5000, 30, 10, 40, 50]) {
        server.facts().latency = ms(latency);
    }
    let shards = client_of(&servers, Options::new()).each_backend().await.unwrap();
    assert_eq!(shards[3].endpoint().unwrap().to_string(), "s3:1");
    let started = Instant::now();
    let mut results = fan_out(shards.iter().map(|shard| call(shard, "a")), 2, ms(100));
    let mut arrivals: Vec<(usize, Duration)> = Vec::new();
    while let Some((shard, reply)) = results.next().await {
        reply.unwrap();
        arrivals.push((shard, started.elapsed()));
    }
    assert_eq!(arrivals, [(1, ms(30)), (2, ms(40)), (3, ms(80))]);
    assert_eq!((results.unfinished(), started.elapsed()), (vec![0, 4], ms(100)));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_not_retried() {
    let servers = servers::<2>();
    let options = CallOptions::new().idempotent(true).timeout(ms(10));
    spawn(&client_of(&servers, Options::new()), "@50", &options).await.unwrap().0.unwrap_err();
    assert_eq!(servers[0].calls() + servers[1].calls(), 1);
}
