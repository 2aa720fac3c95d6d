//! Clients that misbehave.

use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use crate::dawdle;

/// Asks for more than any socket holds and reads none of it, sometimes for longer than the server's stall timeout.
pub async fn never_read(address: SocketAddr, end: Instant) -> anyhow::Result<()> {
    while Instant::now() < end {
        let mut stream = TcpStream::connect(address).await?;
        // A proxy closes the connection if its backend has been killed.
        let _ = stream.write_all(&blob_call(50_000).repeat(200)).await;
        let _ = timeout_at(end, dawdle(40_000)).await;
    }
    Ok(())
}

/// Connects again and again, and leaves within a call or before its reply, with a reset or without.
pub async fn break_off(address: SocketAddr, end: Instant) -> anyhow::Result<()> {
    let calls = blob_call(1000).repeat(3);
    while Instant::now() < end {
        let mut stream = TcpStream::connect(address).await?;
        if fastrand::bool() {
            stream.set_zero_linger()?;
        }
        let _ = stream.write_all(&calls[..fastrand::usize(..=calls.len())]).await;
        dawdle(100).await;
    }
    Ok(())
}

/// A framed, binary call of `blob`.
fn blob_call(size: i32) -> Vec<u8> {
    let message = [b"\x80\x01\0\x01\0\0\0\x04blob\0\0\0\0\x08\0\x01", &size.to_be_bytes()[..], b"\0"].concat();
    [&(message.len() as u32).to_be_bytes()[..], &message].concat()
}
