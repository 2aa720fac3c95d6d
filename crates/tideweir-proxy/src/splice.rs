//! Moves bytes from one socket to another inside the kernel, which saves copying them out and in again.

use std::io::{self, ErrorKind, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::io::Interest;
use tokio::net::TcpStream;

/// Each pipe takes two descriptors, and a peer that does not read keeps one. Flows that find none are copied.
const MOST_PIPES: usize = 32;
const PIPE_SIZE: usize = 512 << 10;

static POOL: Mutex<Pool> = Mutex::new(Pool { empty: Vec::new(), lent: 0 });

struct Pool {
    empty: Vec<(PipeReader, PipeWriter)>,
    lent: usize,
}

/// Bytes on their way through a pipe.
pub struct Spliced {
    /// It is there until this is dropped.
    pipe: Option<(PipeReader, PipeWriter)>,
    len: usize,
}

impl Spliced {
    /// Takes what has arrived on `from`. After `None`, only an ordinary read can tell whether there is anything:
    /// there may be no pipe to spare, and `splice` stops at TCP's urgent data as if that were the end.
    pub fn poll_take(cx: &mut Context<'_>, from: &TcpStream) -> Poll<io::Result<Option<Self>>> {
        ready!(from.poll_read_ready(cx))?;
        let mut spliced = Self::borrow();
        let Some(Self { pipe: Some((_, inlet)), len }) = &mut spliced else { return Poll::Ready(Ok(None)) };
        *len = match splice(from, inlet, PIPE_SIZE) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            moved => moved?,
        };
        Poll::Ready(Ok(spliced.filter(|spliced| spliced.len > 0)))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn poll_send_all(&mut self, cx: &mut Context<'_>, to: &TcpStream) -> Poll<io::Result<()>> {
        while let (Some((outlet, _)), 1..) = (&self.pipe, self.len) {
            ready!(to.poll_write_ready(cx))?;
            match to.try_io(Interest::WRITABLE, || splice(outlet, to, self.len)) {
                Ok(0) => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                sent => self.len -= sent?,
            }
        }
        Poll::Ready(Ok(()))
    }

    fn borrow() -> Option<Self> {
        let mut pool = pool();
        let pipe = pool.empty.pop().or_else(|| (pool.lent < MOST_PIPES).then(open_pipe)?)?;
        pool.lent += 1;
        Some(Self { pipe: Some(pipe), len: 0 })
    }
}

impl Drop for Spliced {
    fn drop(&mut self) {
        // A pipe that still holds one connection's bytes must never serve another.
        let empty = self.pipe.take().filter(|_| self.len == 0);
        let mut pool = pool();
        pool.lent -= 1;
        pool.empty.extend(empty);
    }
}

/// Closes the pipes that no flow is using. They are opened again when they are needed.
pub fn close_spare_pipes() {
    pool().empty.clear();
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

cfg_select! {
    target_os = "linux" => {
        /// A pipe that may not be enlarged would be slower than copying.
        fn open_pipe() -> Option<(PipeReader, PipeWriter)> {
            io::pipe().ok().filter(|(outlet, _)| rustix::pipe::fcntl_setpipe_size(outlet, PIPE_SIZE).is_ok())
        }

        fn splice(from: impl AsFd, to: impl AsFd, len: usize) -> io::Result<usize> {
            Ok(rustix::pipe::splice(from, None, to, None, len, rustix::pipe::SpliceFlags::NONBLOCK)?)
        }
    }
    _ => {
        fn open_pipe() -> Option<(PipeReader, PipeWriter)> {
            None
        }

        fn splice(_from: impl AsFd, _to: impl AsFd, _len: usize) -> io::Result<usize> {
            Err(ErrorKind::Unsupported.into())
        }
    }
}
