//! In-memory streams that delay, stall, crawl, read and write short, and reset.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::{KIB, Referee, millis_up_to, one_in, pick};

/// What a connection is like.
#[derive(Debug, Clone, Copy)]
pub struct Link {
    /// The size of the largest message, which the buffers are chosen around.
    pub largest: usize,
    /// It may stall for up to a minute, or reset.
    pub is_faulty: bool,
    /// The dialling end reads and writes no more than this many bytes a second, and the buffers are small.
    pub rate: Option<usize>,
}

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
    is_read_out: bool,
    waiting: [Option<Waker>; 2],
}

const READER: usize = 0;
const WRITER: usize = 1;

impl Pipe {
    /// How many bytes have gone in.
    pub fn written(&self) -> usize {
        self.0.lock().written
    }

    /// How many bytes have come out.
    pub fn read(&self) -> usize {
        let flow = self.0.lock();
        flow.written - flow.bytes.len()
    }

    /// Whether the reader has been told that nothing more will come.
    pub fn is_read_out(&self) -> bool {
        self.0.lock().is_read_out
    }

    /// Whether more may be written.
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
    referee: Arc<Referee>,
    /// What this end reads.
    pub incoming: Pipe,
    /// What this end writes.
    pub outgoing: Pipe,
    capacity: usize,
    /// The odds against each kind of trouble, at each read or write.
    delay_odds: u32,
    fault_odds: Option<u32>,
    delays: [Option<Pin<Box<Sleep>>>; 2],
    throttle: Option<Throttle>,
}

/// A slow end moves `step` bytes in each direction, and then rests for `interval`.
struct Throttle {
    step: usize,
    interval: Duration,
    left: [usize; 2],
}

impl Socket {
    /// Returns the dialling end and the accepted one.
    pub fn pair(referee: &Arc<Referee>, link: Link) -> (Self, Self) {
        let (there, back) = (Pipe::default(), Pipe::default());
        let capacities = match link.rate {
            Some(_) => [4 * KIB, 16 * KIB, 64 * KIB],
            None => [link.largest / 4, link.largest * 2, 1 << 20],
        };
        let end = |incoming, outgoing, throttle| Self {
            referee: referee.clone(),
            incoming,
            outgoing,
            capacity: pick(&capacities),
            delay_odds: pick(&[2, 10, 1000]),
            fault_odds: pick(&[Some(30), Some(300), None]).filter(|_| link.is_faulty),
            delays: [None, None],
            throttle,
        };
        let throttle = link.rate.map(|rate| {
            let seconds = pick(&[1, 2, 8]);
            Throttle { step: rate * seconds, interval: Duration::from_secs(seconds as u64), left: [0; 2] }
        });
        (end(back.clone(), there.clone(), throttle), end(there, back, None))
    }

    /// Plays a peer that sends `bytes` and then neither writes nor reads. It returns when the other end has closed.
    pub async fn send_and_stop(mut self, bytes: Vec<u8>) {
        let incoming = self.incoming.clone();
        let closed = poll_fn(|cx| {
            let mut flow = incoming.0.lock();
            flow.waiting[READER] = Some(cx.waker().clone());
            if flow.writer_left { Poll::Ready(()) } else { Poll::Pending }
        });
        let _ = self.write_all(&bytes).await;
        closed.await;
    }

    /// Lets a read or write of up to `len` bytes go ahead, sooner or later, and says how many it may move.
    fn poll_passage(&mut self, cx: &mut Context<'_>, side: usize, len: usize) -> Poll<usize> {
        if let Some(Throttle { step, interval, left }) = &mut self.throttle {
            if left[side] == 0 {
                ready!(self.delays[side].get_or_insert_with(|| Box::pin(sleep(*interval))).as_mut().poll(cx));
                (self.delays[side], left[side]) = (None, *step);
            }
            let len = len.min(left[side]);
            left[side] -= len;
            self.referee.stir();
            return Poll::Ready(len);
        }
        if self.delays[side].is_none() {
            let has_fault = self.fault_odds.is_some_and(one_in);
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
        self.referee.stir();
        Poll::Ready(pick(&[len, len, len, fastrand::usize(1..=len), 1]))
    }
}

impl AsyncRead for Socket {
    /// As in the kernel, what arrived before a reset can still be read.
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut flow = self.incoming.0.lock();
        flow.is_read_out = flow.bytes.is_empty() && (flow.is_reset || flow.writer_left);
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
        self.referee.check(!std::thread::panicking(), || "a connection's task panicked".to_owned());
        self.outgoing.change(|flow| flow.writer_left = true);
        self.incoming.change(|flow| flow.reader_left = true);
    }
}
