use std::time::Duration;

use tideweir::stats::Close;
use tideweir::{Pool, Running};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::lines::*;

const BUDGET: usize = 4 * MIB;

/// Runs `work`, and returns the most that the budget held meanwhile.
async fn peak_during(server: &Running, work: impl Future<Output = ()>) -> usize {
    let mut peak = 0;
    let watch = async {
        loop {
            peak = peak.max(stats(server).memory_held);
            settle().await;
        }
    };
    tokio::select! {
        () = work => peak,
        _ = watch => unreachable!(),
    }
}

async fn all_get(clients: Vec<Client>, expected: Vec<String>) {
    let mut readers = JoinSet::new();
    for mut client in clients {
        let count = expected.len();
        readers.spawn(async move { client.replies(count).await });
    }
    readers.join_all().await.into_iter().for_each(|replies| assert_eq!(replies, expected));
}

/// Lets the server see one reply to `line`, so that it knows how large such replies are.
async fn teach(server: &Running, line: &str) {
    Client::attach(server).call(line).await;
}

#[tokio::test(start_paused = true)]
async fn calls_wait_to_start_while_replies_behind_slow_calls_fill_the_budget() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    teach(&server, "sleep 1 200000").await;
    let clients = crowd(&server, 24, &("sleep 5000 200000\n".to_owned() + &"sleep 10 200000\n".repeat(4))).await;
    let peak = peak_during(&server, all_get(clients, numbered(5, "200000x"))).await;
    assert!((BUDGET / 4..BUDGET / 2 + 250_000).contains(&peak), "the peak was {peak}");
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn a_reply_far_past_its_guess_that_must_wait_and_fits_nowhere_fails_alone_and_is_counted() {
    let (server, probe) = start(|server| server.memory_budget(BUDGET));
    let mut client = crowd(&server, 1, &("wait\n".to_owned() + &"sleep 10 400000\n".repeat(16))).await.remove(0);
    sleep(millis(20)).await;
    assert!(stats(&server).memory_held < BUDGET + 500_000);
    probe.gate.add_permits(1);
    let replies = client.replies(17).await;
    let failed = replies.iter().filter(|reply| reply.ends_with("memory_budget had no room for its reply")).count();
    let whole = replies.iter().filter(|reply| reply.ends_with("400000x")).count();
    assert_eq!((whole, failed, stats(&server).dropped_replies), (10, 6, 6));
    assert_eq!(client.call("echo a").await, "a");
}

#[tokio::test(start_paused = true)]
async fn a_first_guess_keeps_such_replies_from_being_made_all_at_once() {
    let (server, _) = start(|server| server.memory_budget(BUDGET).first_reply_guess(400_000));
    let clients = crowd(&server, 1, &("sleep 5000 400000\n".to_owned() + &"sleep 10 400000\n".repeat(16))).await;
    all_get(clients, numbered(17, "400000x")).await;
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_of_a_new_method_waits_to_learn_how_large_its_replies_are() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let clients = crowd(&server, 1, &("sleep 5000 30000\n".to_owned() + &"sleep 10 30000\n".repeat(500))).await;
    all_get(clients, numbered(501, "30000x")).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_doubles_while_no_reply_comes() {
    let (server, probe) = start(|server| server.slow_start(4));
    let _clients = crowd(&server, 40, "wait\n").await;
    sleep(millis(100)).await;
    for running in [4, 8, 16, 32, 40] {
        assert_eq!(probe.running(), running);
        sleep(millis(250)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn handlers_that_share_a_lock_go_on_while_memory_is_short() {
    let (server, _) = start(|server| server.memory_budget(MIB));
    let mut holder = crowd(&server, 1, "lock 0\n").await.remove(0);
    let _ballast = crowd(&server, 1, "wait 1100000\n").await;
    sleep(millis(10)).await;
    let mut waiter = crowd(&server, 1, &format!("lock 0 0 {}\n", "x".repeat(200 * KIB))).await.remove(0);
    let began = Instant::now();
    assert_eq!([holder.replies(1).await, waiter.replies(1).await], [["1 ok"], ["1 ok"]]);
    assert!(began.elapsed() < millis(200), "it took {:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn an_oldest_call_that_waits_for_all_the_later_ones_is_answered_at_once() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let clients = crowd(&server, 1, &("lock 50 40000\n".to_owned() + &"lock 1 40000\n".repeat(8))).await;
    settle().await;
    let (_ballast, began) = (crowd(&server, 1, &format!("wait {BUDGET}\n")).await, Instant::now());
    all_get(clients, numbered(9, "40000x")).await;
    assert!(began.elapsed() < millis(910), "it took {:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn replies_that_are_suddenly_large_for_every_call_in_flight_are_made_as_they_can_leave() {
    let (server, probe) = start(|server| server.memory_budget(BUDGET));
    teach(&server, "sleep 1").await;
    let clients = crowd(&server, 40, "sleep 10 300000\n").await;
    sleep(millis(20)).await;
    assert!(probe.running() > 30 && stats(&server).memory_held < BUDGET / 2 + 350_000);
    let began = Instant::now();
    assert_eq!((Client::attach(&server).call("echo a").await, began.elapsed()), ("a".to_owned(), Duration::ZERO));
    all_get(clients, numbered(1, "300000x")).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_larger_than_the_whole_budget_runs() {
    let (server, _) = start(|server| server.memory_budget(MIB));
    all_get(crowd(&server, 3, &format!("echo {}\n", "x".repeat(3 * MIB))).await, numbered(1, "3145728x")).await;
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_shares_its_request_keeps_the_request_counted() {
    let service = tideweir::service(tideweir::codec::Lines::server, async |_, line| line.slice(..100_000));
    let server = tideweir::Server::new(service).start().unwrap();
    let _deaf = crowd(&server, 1, &format!("{}\n", "x".repeat(1_500_000))).await;
    settle().await;
    assert!(stats(&server).memory_held > 1_500_000);
}

#[tokio::test(start_paused = true)]
async fn large_messages_that_do_not_fit_together_all_finish() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let clients = crowd(&server, 10, &format!("echo {}\n", "x".repeat(900_000))).await;
    let peak = peak_during(&server, all_get(clients, numbered(1, "900000x"))).await;
    assert!(peak < BUDGET + 2 * MIB, "the peak was {peak}");
    assert_eq!(stats(&server).closes(Close::Memory), 0);
}

#[tokio::test(start_paused = true)]
async fn deaf_clients_with_large_replies_behind_a_slow_call_stay_within_the_budget() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let _deaf = crowd(&server, 60, &("sleep 3000\n".to_owned() + &"blob 300000\n".repeat(5))).await;
    let others_are_served = async {
        for _ in 0..20 {
            sleep(millis(400)).await;
            assert_eq!(Client::attach(&server).call("echo a").await, "a");
        }
    };
    let peak = peak_during(&server, others_are_served).await;
    assert!(peak < BUDGET + MIB, "the peak was {peak}");
}

#[tokio::test]
async fn workers_do_not_run_ahead_of_the_budget() {
    let (server, probe) = start(|server| server.memory_budget(BUDGET).run_on("block", Pool::new("one").threads(1)));
    let mut client = Client::attach(&server);
    client.send("wait 0 500000\n".to_owned() + &"block 0 500000\n".repeat(40)).await;
    until(|| stats(&server).calls_in_flight == 41).await;
    probe.unblock(40);
    until(|| probe.started() > 2 && stats(&server).pools[0].queued + stats(&server).pools[0].busy == 0).await;
    assert!(probe.started() <= 9, "{} calls ran", probe.started());
    probe.gate.add_permits(1);
    assert_eq!(client.replies(41).await, numbered(41, "500000x"));
}

#[tokio::test]
async fn workers_do_not_run_ahead_of_a_busy_io_thread() {
    let (server, probe) = start(|server| server.memory_budget(BUDGET).run_on("block", Pool::new("one").threads(1)));
    let mut client = Client::attach(&server);
    client.send("block 0 500000\n".repeat(40)).await;
    until(|| stats(&server).calls_in_flight == 40).await;
    probe.unblock(40);
    while stats(&server).pools[0].queued > 0 {
        std::thread::yield_now();
    }
    assert!(probe.started() <= 8, "{} calls ran", probe.started());
    assert_eq!(client.replies(40).await, numbered(40, "500000x"));
}

#[tokio::test(start_paused = true)]
async fn what_a_handler_holds_is_counted_and_comes_back_after_a_panic() {
    let (server, _) = start(|server| server);
    let mut client = Client::attach(&server);
    client.send("panic 10 5000000\n").await;
    settle().await;
    assert!(stats(&server).memory_held >= 5_000_000);
    assert_eq!(client.replies(1).await, ["1 the handler panicked"]);
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn what_a_dropped_handler_held_comes_back() {
    let (server, probe) = start(|server| server);
    drop(crowd(&server, 1, "echo a\nwait 5000000\n").await);
    sleep(Duration::from_secs(29)).await;
    assert_eq!(probe.running(), 1, "a handler is given time to finish");
    sleep(Duration::from_secs(2)).await;
    assert_eq!(probe.running(), 0);
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_holds_no_buffer() {
    let (server, _) = start(|server| server);
    let mut client = Client::attach(&server);
    assert_eq!(client.call(&format!("echo {}", "x".repeat(300_000))).await, "300000x");
    settle().await;
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn an_endless_message_is_cut_off() {
    let (server, _) = start(|server| server.max_message_size(100_000));
    let mut client = crowd(&server, 1, &format!("echo a\necho {}", "x".repeat(MIB))).await.remove(0);
    assert_eq!(client.rest().await, ["1 a"]);
    assert_eq!(stats(&server).closes(Close::Protocol), 1);
}
