//! 1,000 subscribers, of which some never read. Every message bears its number and when it was due to be sent.

use std::time::Duration;

use anyhow::{Result, ensure};
use tideweir::client::{CallOptions, Connector, Options};
use tideweir::codec::Lines;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::process::Server;

const SUBSCRIBERS: usize = 1000;
const SIZE: usize = 4000;

pub async fn run() -> Result<()> {
    for (pace, messages, gap) in [("50 a second", 400, 20), ("as fast as they are taken", 400, 0)] {
        println!("{messages} messages of {SIZE} bytes to {SUBSCRIBERS} subscribers, {pace}");
        for (policy, deaf) in [("skip", 0), ("skip", 10), ("close", 10)] {
            print!("  {policy:5} {deaf:2} never read: ");
            measure(policy, deaf, messages, Duration::from_millis(gap)).await?;
        }
    }
    Ok(())
}

async fn measure(policy: &str, deaf: usize, messages: u32, gap: Duration) -> Result<()> {
    let (server, epoch) = (Server::own(policy)?, Instant::now());
    let (mut idle, mut readers) = (Vec::new(), JoinSet::new());
    for _ in 0..SUBSCRIBERS {
        let mut stream = TcpStream::connect(server.address()).await?;
        stream.write_all(b"\n").await?;
        stream.read_u8().await?;
        if idle.len() < deaf { idle.push(stream) } else { _ = readers.spawn(read(stream, messages, epoch)) }
    }

    let publisher = Connector::new(Options::new(), Lines::client).client(server.address())?;
    let (start, mut last_reply, mut halfway) = (Instant::now(), Default::default(), 0.0);
    for number in 0..messages {
        let due = if gap.is_zero() { Instant::now() } else { start + gap * number };
        if !gap.is_zero() {
            sleep_until(due).await;
        }
        let message = format!("{:1$}", format!("{number:010}{:020}", (due - epoch).as_micros()), SIZE - 1);
        last_reply = publisher.call(&message.into(), &CallOptions::new()).await?;
        if number == messages / 2 {
            halfway = server.peak_memory()?;
        }
    }
    let mut delays = readers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let elapsed = start.elapsed();
    delays.sort_unstable();
    let [p50, p99, most] = [50, 99, 100].map(|percent| delays[(delays.len() - 1) * percent / 100]);
    print!("none lost in {elapsed:.1?}; delay p50 {p50:.0?}, p99 {p99:.0?}, max {most:.0?}; ");
    println!(
        "peak {halfway:.0} MiB halfway, {:.0} MiB in all; last: {}",
        server.peak_memory()?,
        last_reply.escape_ascii()
    );
    Ok(())
}

/// Checks that every message comes, in order, and returns how late each was.
async fn read(stream: TcpStream, messages: u32, epoch: Instant) -> Result<Vec<Duration>> {
    let (mut stream, mut message, mut delays) = (BufReader::with_capacity(64 << 10, stream), [0; SIZE], Vec::new());
    for expected in 0..messages {
        tokio::time::timeout(Duration::from_secs(10), stream.read_exact(&mut message)).await??;
        let (number, due) = str::from_utf8(&message[..30])?.split_at(10);
        ensure!(number.parse() == Ok(expected), "a healthy subscriber missed message {expected}");
        delays.push(epoch.elapsed() - Duration::from_micros(due.parse()?));
    }
    Ok(delays)
}
