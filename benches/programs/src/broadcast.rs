//! 1,000 subscribers, of which some never read. Every message bears its number and when it was due to be sent.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tideweir::client::{CallOptions, Connector, Options};
use tideweir::codec::Lines;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const SUBSCRIBERS: usize = 1000;
const MESSAGES: u32 = 400;
const SIZE: usize = 4000;

/// Publishes a message every `gap`, or else as fast as they are taken, and reports how late they came.
pub async fn publish(address: &str, deaf: usize, gap: Duration) -> Result<()> {
    let epoch = Instant::now();
    let (mut idle, mut readers) = (Vec::new(), JoinSet::new());
    for _ in 0..SUBSCRIBERS {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"\n").await?;
        stream.read_u8().await?;
        if idle.len() < deaf { idle.push(stream) } else { _ = readers.spawn(read(stream, epoch)) }
    }

    let publisher = Connector::new(Options::new(), Lines::client).client(address)?;
    let start = Instant::now();
    for number in 0..MESSAGES {
        let due = if gap.is_zero() { Instant::now() } else { start + gap * number };
        if !gap.is_zero() {
            sleep_until(due).await;
        }
        let message = format!("{:1$}", format!("{number:010}{:020}", (due - epoch).as_micros()), SIZE - 1);
        publisher.call(&message.into(), &CallOptions::new()).await?;
    }
    let mut delays = readers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let elapsed = start.elapsed();
    delays.sort_unstable();
    let [p50, p99, most] = [50, 99, 100].map(|percent| delays[(delays.len() - 1) * percent / 100].as_secs_f64() * 1e3);
    let rate = delays.len() as f64 / elapsed.as_secs_f64();
    println!("{}", json!({ "rate": rate, "p50_ms": p50, "p99_ms": p99, "max_ms": most }));
    Ok(())
}

/// Checks that every message comes, in order, and returns how late each was.
async fn read(stream: TcpStream, epoch: Instant) -> Result<Vec<Duration>> {
    let (mut stream, mut message, mut delays) = (BufReader::with_capacity(64 << 10, stream), [0; SIZE], Vec::new());
    for expected in 0..MESSAGES {
        tokio::time::timeout(Duration::from_secs(10), stream.read_exact(&mut message)).await??;
        let (number, due) = str::from_utf8(&message[..30])?.split_at(10);
        ensure!(number.parse() == Ok(expected), "a healthy subscriber missed message {expected}");
        delays.push(epoch.elapsed() - Duration::from_micros(due.parse()?));
    }
    Ok(delays)
}
