//! A 10 GB response to a reader that keeps to 500 MB a second, and stops for 3 s after the first gigabyte.

use std::time::Duration;

use anyhow::{Result, ensure};
use tideweir_http::{Client, Request};
use tokio::time::{Instant, sleep_until};

use crate::process::{Server, peak_memory};

pub const LENGTH: usize = 10_000_000_000;
const GIGABYTE: usize = 1_000_000_000;

pub async fn run() -> Result<()> {
    println!("10 GB streamed to a slow reader");
    let server = Server::own("stream")?;
    let mut response = Client::new(server.address())?.stream(&Request::default()).await?;
    let (start, mut received, mut marks) = (Instant::now(), 0, [100_000_000, GIGABYTE, LENGTH].into_iter().peekable());
    while let Some(piece) = response.body_mut().next().await? {
        received += piece.len();
        let due =
            start + Duration::from_nanos(2 * received as u64) + Duration::from_secs(3) * u32::from(received > GIGABYTE);
        if due > Instant::now() {
            sleep_until(due).await;
        }
        if let Some(mark) = marks.next_if(|mark| received >= *mark) {
            let (theirs, ours, gigabytes) =
                (server.peak_memory()?, peak_memory(std::process::id())?, mark as f64 / 1e9);
            println!(
                "  after {gigabytes:4} GB, {:4.1?}: peak memory {theirs:.1} MiB, client's {ours:.1} MiB",
                start.elapsed()
            );
        }
    }
    println!("  the server's CPU: {:.2} s a gigabyte", server.cpu()? / LENGTH as f64);
    ensure!(received == LENGTH, "{received} bytes came");
    Ok(())
}
