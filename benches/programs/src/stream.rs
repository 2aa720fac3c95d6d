//! A 10 GB response to a reader that keeps to 500 MB a second, and stops for 3 s after the first gigabyte.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tideweir_http::{Client, Request};
use tokio::time::{Instant, sleep_until};

pub const LENGTH: usize = 10_000_000_000;
const GIGABYTE: usize = 1_000_000_000;

/// Reports at 0.1, 1 and 10 GB, and then stays so that its memory can be read.
pub async fn read(address: &str) -> Result<()> {
    let mut response = Client::new(address)?.stream(&Request::default()).await?;
    let (start, mut received, mut marks) = (Instant::now(), 0, [100_000_000, GIGABYTE, LENGTH].into_iter().peekable());
    while let Some(piece) = response.body_mut().next().await? {
        received += piece.len();
        let due =
            start + Duration::from_nanos(2 * received as u64) + Duration::from_secs(3) * u32::from(received > GIGABYTE);
        if due > Instant::now() {
            sleep_until(due).await;
        }
        if let Some(mark) = marks.next_if(|mark| received >= *mark) {
            println!("{}", json!({ "bytes": mark }));
        }
    }
    ensure!(received == LENGTH, "{received} bytes came");
    std::future::pending().await
}
