//! In-memory streams that delay, stall, read and write short, and reset.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::world::{World, millis_up_to, one_in, pick};

/// One direction of a connection.
#[derive(Clone, Default)]
pub struct Pipe(Arc<Mutex<Flow>>);

#[derive(Default)]
struct Flow {
    bytes: BytesMut,
    written: usize,
    writer_left: bool,
    reader_left: bool,
    is_reset: bool,
    waiting: [Option<Waker>; 2],
}

const READER: usize = 0;
const WRITER: usize = 1;

impl Pipe {
    pub fn written(&self) -> usize {
        self.0.lock().written
    }

    pub fn is_open(&self) -> bool {
        !self.0.lock().writer_left
    }

    fn change(&self, change: impl FnOnce(&mut Flow)) {
        let mut flow = self.0.lock();
        change(&mut flow);
        flow.waiting.iter_mut().filter_map(Option::take).for_each(Waker::wake);
    }
}

/// One end of a connection.
pub struct Socket {
    world: Arc<World>,
    incoming: Pipe,
    pub outgoing: Pipe,
    capacity: usize,
    /// The odds against each kind of trouble, at each read or write.
    delay_odds: u32,
    fault_odds: u32,
    delays: [Option<Pin<Box<Sleep>>>; 2],
}

impl Socket {
    pub fn pair(world: &Arc<World>) -> (Self, Self) {
        let (there, back) = (Pipe::default(), Pipe::default());
        let end = |incoming, outgoing| Self {
            world: world.clone(),
            incoming,
            outgoing,
            capacity: pick(&[world.largest / 4, world.largest * 2, 1 << 20]),
            delay_odds: pick(&[2, 10, 1000]),
            fault_odds: pick(&[30, 300, u32::MAX]),
            delays: [None, None],
        };
        (end(back.clone(), there.clone()), end(there, back))
    }

    /// Lets a read or write of up to `len` bytes go ahead, sooner or later, and says how many it may move.
    fn poll_passage(&mut self, cx: &mut Context<'_>, side: usize, len: usize) -> Poll<usize> {
        if self.delays[side].is_none() {
            let has_fault = self.world.is_faulty && one_in(self.fault_odds);
            if has_fault && fastrand::bool() {
                self.incoming.change(|flow| flow.is_reset = true);
                self.outgoing.change(|flow| flow.is_reset = true);
            } else if has_fault || one_in(self.delay_odds) {
                let longest = if has_fault { pick(&[300, 3000, 60_000]) } else { 3 };
                self.delays[side] = Some(Box::pin(sleep(millis_up_to(longest))));
            }
        }
        if let Some(delay) = &mut self.delays[side] {
            ready!(delay.as_mut().poll(cx));
        }
        self.delays[side] = None;
        self.world.stir();
        Poll::Ready(pick(&[len, len, len, fastrand::usize(1..=len), 1]))
    }
}

impl AsyncRead for Socket {
    /// As in the kernel, what arrived before a reset can still be read.
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut flow = self.incoming.0.lock();
        let len = match flow.bytes.len().min(buf.remaining()) {
            0 if flow.is_reset => return Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
            0 if flow.writer_left => return Poll::Ready(Ok(())),
            0 => {
                flow.waiting[READER] = Some(cx.waker().clone());
                return Poll::Pending;
            }
            len => len,
        };
        drop(flow);
        let len = ready!(self.poll_passage(cx, READER, len));
        self.incoming.change(|flow| {
            buf.put_slice(&flow.bytes[..len]);
            flow.bytes.advance(len);
        });
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut flow = self.outgoing.0.lock();
        if flow.is_reset || flow.reader_left {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let room = self.capacity - flow.bytes.len();
        if room == 0 {
            flow.waiting[WRITER] = Some(cx.waker().clone());
            return Poll::Pending;
        }
        drop(flow);
        let len = ready!(self.poll_passage(cx, WRITER, room.min(bytes.len())));
        self.outgoing.change(|flow| {
            flow.bytes.extend_from_slice(&bytes[..len]);
            flow.written += len;
        });
        Poll::Ready(Ok(len))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outgoing.change(|flow| flow.writer_left = true);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.world.check(!std::thread::panicking(), || "a connection's task panicked".to_owned());
        self.outgoing.change(|flow| flow.writer_left = true);
        self.incoming.change(|flow| flow.reader_left = true);
    }
}
