use std::time::Duration;

use tideweir::codec::Lines;
use tideweir::{Broadcast, Running, Server, Slow, service};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::pipe;

const MESSAGES: usize = 8000;

type Subscriber = BufReader<DuplexStream>;

/// `leave` unsubscribes. Anything else subscribes, and is answered with how many messages the caller has missed.
fn serve(news: &Broadcast) -> Running {
    let news = news.clone();
    let commands = service(Lines::server, async move |cx, line| {
        if line == "leave" {
            news.unsubscribe(cx.connection())
        } else {
            news.subscribe(cx.connection())
        };
        news.skipped_by(cx.connection()).to_string().into()
    });
    Server::new(commands).start().unwrap()
}

async fn ask(subscriber: &mut Subscriber, line: &str) -> usize {
    let mut reply = String::new();
    subscriber.write_all(line.as_bytes()).await.unwrap();
    subscriber.read_line(&mut reply).await.unwrap();
    reply.trim().parse().unwrap()
}

async fn subscribe(server: &Running) -> Subscriber {
    let mut subscriber = BufReader::new(pipe(server));
    ask(&mut subscriber, "join\n").await;
    subscriber
}

/// Reads numbers until a close or a long silence, and pauses for `millis` after each hundred.
fn read(mut subscriber: Subscriber, millis: u64) -> JoinHandle<(Vec<usize>, Subscriber)> {
    tokio::spawn(async move {
        let (mut numbers, mut line) = (Vec::new(), String::new());
        while timeout(Duration::from_secs(100), subscriber.read_line(&mut line)).await.is_ok() && line.ends_with('\n') {
            numbers.push(std::mem::take(&mut line).trim().parse().unwrap());
            if numbers.len() % 100 == 0 {
                sleep(Duration::from_millis(millis)).await;
            }
        }
        (numbers, subscriber)
    })
}

/// Sends 8 MB as fast as it can, and returns how many milliseconds that took.
async fn publish(news: &Broadcast) -> u128 {
    let start = Instant::now();
    for number in 0..MESSAGES {
        news.send(format!("{number:1000}")).await;
    }
    start.elapsed().as_millis()
}

async fn assert_whole(reader: JoinHandle<(Vec<usize>, Subscriber)>) {
    assert!(reader.await.unwrap().0.into_iter().eq(0..MESSAGES));
}

#[tokio::test(start_paused = true)]
async fn with_wait_the_slowest_sets_the_pace_and_nobody_misses_anything() {
    let news = Broadcast::new(Slow::Wait);
    let server = serve(&news);
    let (quick, slow) = (read(subscribe(&server).await, 0), read(subscribe(&server).await, 2000));
    assert!(publish(&news).await > 140_000);
    assert_whole(quick).await;
    assert_whole(slow).await;
}

#[tokio::test(start_paused = true)]
async fn with_skip_what_is_missed_is_counted_and_the_healthy_miss_nothing() {
    let news = Broadcast::new(Slow::Skip);
    let server = serve(&news);
    let (healthy, deaf) = (read(subscribe(&server).await, 1), subscribe(&server).await);
    let trickling = read(subscribe(&server).await, 200);
    assert!(publish(&news).await < 2500);
    assert!(server.handle().stats().memory_held < 1 << 20);

    let mut missed = 0;
    for reader in [read(deaf, 0), trickling] {
        let (numbers, mut subscriber) = reader.await.unwrap();
        assert!(numbers.is_sorted() && numbers.len() < MESSAGES / 2);
        assert_eq!(ask(&mut subscriber, "how many?\n").await, MESSAGES - numbers.len());
        missed += MESSAGES - numbers.len();
    }
    assert_eq!(news.skipped(), missed as u64);
    assert_whole(healthy).await;
}

#[tokio::test(start_paused = true)]
async fn with_close_the_slow_see_no_gap_and_the_healthy_miss_nothing() {
    let news = Broadcast::new(Slow::Close);
    let server = serve(&news);
    let (healthy, deaf) = (read(subscribe(&server).await, 1), subscribe(&server).await);
    let trickling = read(subscribe(&server).await, 200);
    assert!(publish(&news).await < 2500);
    assert_eq!((news.subscribers(), news.skipped()), (1, 0));
    for reader in [read(deaf, 0), trickling] {
        let (numbers, _) = reader.await.unwrap();
        assert!(numbers.len() < MESSAGES / 2 && numbers.iter().copied().eq(0..numbers.len()));
    }
    assert_whole(healthy).await;
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_stopped_long_ago_holds_nobody_up() {
    let news = Broadcast::new(Slow::Close);
    let server = serve(&news);
    let _deaf = subscribe(&server).await;
    news.send(vec![b'~'; 100_000]).await;
    sleep(Duration::from_secs(2)).await;
    assert_eq!((publish(&news).await, news.is_empty()), (0, true));
}

#[tokio::test(start_paused = true)]
async fn connections_of_several_servers_come_and_go() {
    let news = Broadcast::new(Slow::Wait);
    let servers = [serve(&news), serve(&news)];
    let (mut leaving, closing) = (subscribe(&servers[0]).await, subscribe(&servers[1]).await);
    ask(&mut leaving, "join\n").await;
    assert_eq!(news.subscribers(), 2);
    ask(&mut leaving, "leave\n").await;
    assert_eq!(news.send("news").await, 1);
    drop(closing);
    sleep(Duration::from_secs(1)).await;
    assert_eq!((news.send("news").await, news.subscribers()), (0, 0));
}
