use std::time::Duration;

use tideweir::stats::Close;
use tideweir::{Pool, Running, Watermarks};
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

#[tokio::test(start_paused = true)]
async fn the_oldest_calls_finish_when_later_replies_have_filled_the_budget() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let clients = crowd(&server, 12, &("sleep 5000 400000\n".to_owned() + &"sleep 10 400000\n".repeat(4))).await;
    let peak = peak_during(&server, all_get(clients, numbered(5, "400000x"))).await;
    assert!((BUDGET / 2..BUDGET + MIB).contains(&peak), "the peak was {peak}");
    assert!(holds_nothing(&server));
}

#[tokio::test(start_paused = true)]
async fn a_call_held_for_memory_does_not_keep_a_lock_from_the_oldest() {
    let (server, probe) = start(|server| server.memory_budget(BUDGET));
    let mut client = Client::attach(&server);
    client.send(format!("lock 50\nlock 1\nwait {}\n", BUDGET * 7 / 8)).await;
    assert_eq!(client.replies(2).await, numbered(2, "ok"));
    assert_eq!(probe.running(), 1);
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
async fn a_message_that_could_not_start_leaves_the_overdraft_to_one_that_can() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let _ballast = crowd(&server, 1, &format!("wait {}\n", BUDGET * 3 / 4)).await;
    let large = format!("echo {}\n", "x".repeat(MIB));
    let _behind_a_slow_call = crowd(&server, 1, &format!("sleep 5000\n{large}")).await;
    settle().await;
    let began = Instant::now();
    all_get(crowd(&server, 1, &large).await, numbered(1, "1048576x")).await;
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn compressed_calls_that_were_read_before_a_pause_are_not_all_inflated_at_once() {
    let (server, _) = start(|server| server.memory_budget(BUDGET).unsent_bytes(Watermarks::new(1, 0)));
    let clients = crowd(&server, 40, &format!("blob 10000\ninflate {MIB}\n")).await;
    settle().await;
    let peak = peak_during(&server, all_get(clients, vec!["1 10000x".to_owned(), "2 ok".to_owned()])).await;
    assert!((BUDGET..BUDGET + 3 * MIB).contains(&peak), "the peak was {peak}");
}

#[tokio::test(start_paused = true)]
async fn half_sent_messages_do_not_keep_others_out() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let _stalled = crowd(&server, 10, &format!("echo {}", "x".repeat(700_000))).await;
    settle().await;
    let (mut client, began) = (Client::attach(&server), Instant::now());
    assert_eq!(client.call("echo small").await, "small");
    assert_eq!(began.elapsed(), Duration::ZERO);

    let large = async { assert_eq!(client.call(&format!("echo {}", "x".repeat(MIB))).await, "1048576x") };
    assert!(peak_during(&server, large).await < BUDGET + 2 * MIB);
    assert!(began.elapsed() < Duration::from_secs(10), "well before the stall timeout");
    assert!(stats(&server).closes(Close::Memory) > 0);
}

#[tokio::test(start_paused = true)]
async fn the_largest_stalled_holder_is_closed_first() {
    let (server, _) = start(|server| server.memory_budget(BUDGET));
    let mut small = crowd(&server, 1, "blob 200000\n").await;
    let mut large = crowd(&server, 1, "blob 3000000\n").await;
    sleep(millis(1000)).await;
    assert_eq!(stats(&server).connections, 2, "nobody needs the memory yet");
    let needy = crowd(&server, 1, "sleep 5000\nblob 1\n").await;
    all_get(needy, vec!["1 ok".to_owned(), "2 1x".to_owned()]).await;
    assert_eq!(large[0].next().await, None);
    assert_eq!(small[0].replies(1).await, ["1 200000x"]);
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
    for held in 1..=7 {
        probe.unblock(1);
        until(|| stats(&server).unsent_bytes > held * 500_000).await;
    }
    probe.unblock(33);
    until(|| stats(&server).pools[0].queued + stats(&server).pools[0].busy == 0).await;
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
    assert!(stats(&server).memory_held > 5_000_000);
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

#[tokio::test(start_paused = true)]
async fn the_call_on_the_overdraft_may_wait_for_one_that_is_held_back() {
    let (server, _) = start(|server| server.memory_budget(MIB));
    let mut holder = crowd(&server, 1, "lock 0\n").await.remove(0);
    let _ballast = crowd(&server, 1, "wait 1100000\n").await;
    sleep(millis(10)).await;
    let mut waiter = crowd(&server, 1, &format!("lock 0 0 {}\n", "x".repeat(200 * KIB))).await.remove(0);
    let began = Instant::now();
    assert_eq!([holder.replies(1).await, waiter.replies(1).await], [["1 ok"], ["1 ok"]]);
    assert!(began.elapsed() < millis(220), "it took {:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_reply_made_on_the_pass_does_not_hold_back_the_call_that_it_waits_for() {
    let (server, _) = start(|server| server.memory_budget(MIB));
    let mut client = crowd(&server, 1, "sleep 500\nsleep 100 100000\n").await.remove(0);
    settle().await;
    let _ballast = crowd(&server, 1, "wait 1100000\n").await;
    settle().await;
    let _overdrawn = crowd(&server, 1, &format!("wait 0 0 {}\n", "x".repeat(200 * KIB))).await;
    let began = Instant::now();
    assert_eq!(client.replies(2).await, ["1 ok", "2 100000x"]);
    assert!(began.elapsed() < millis(510), "it took {:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn calls_whose_oldest_waits_for_them_all_spend_the_reserve_or_are_closed() {
    for (reply_size, is_answered) in [(40_000, true), (400_000, false)] {
        let (server, _) = start(|server| server.memory_budget(BUDGET));
        let mut client =
            crowd(&server, 1, &("lock 50\n".to_owned() + &format!("lock 1 {reply_size}\n").repeat(8))).await;
        settle().await;
        let _ballast = crowd(&server, 1, &format!("wait {}\n", BUDGET * 3 / 4)).await;
        assert_eq!(client[0].next().await.is_some(), is_answered);
        assert_eq!(stats(&server).closes(Close::Memory), u64::from(!is_answered));
    }
}
