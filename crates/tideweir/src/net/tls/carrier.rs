use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::buffer;
use crate::net::Stream;

/// About the most that rustls holds of what it has read: one record.
const RECORD: usize = 17 << 10;

/// The stream under TLS. rustls asks for 4 KiB at a time, so this reads ahead to save system calls.
///
/// It reads no further than the reader above has room for, and so keeps next to nothing between reads.
pub(super) struct Carrier {
    pub(super) stream: Stream,
    ahead: buffer::ReadBuf,
    allowance: usize,
}

impl Carrier {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, ahead: buffer::ReadBuf::default(), allowance: 0 }
    }

    /// Notes that this many bytes of plain text are about to be asked for.
    pub(super) fn begin_read(&mut self, room: usize) {
        self.allowance = room.saturating_sub(RECORD + self.ahead.len());
    }

    pub(super) fn end_read(&mut self) {
        self.ahead.shrink();
    }
}

impl AsyncRead for Carrier {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, ahead, allowance } = self.get_mut();
        if ahead.is_empty() {
            if *allowance <= buf.remaining() {
                return Pin::new(stream).poll_read(cx, buf);
            }
            ahead.shrink();
            *allowance -= ready!(ahead.poll_read(cx, &mut stream.take(*allowance as u64)))?;
        }
        let len = ahead.len().min(buf.remaining());
        buf.put_slice(&ahead[..len]);
        ahead.skip(len);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Carrier {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match bufs {
            // `send` costs the kernel less than `writev`.
            [only] => self.poll_write(cx, only),
            _ => Pin::new(&mut self.stream).poll_write_vectored(cx, bufs),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
