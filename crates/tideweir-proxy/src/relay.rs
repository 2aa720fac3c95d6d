//! Copies bytes between a client and its own backend connection, and looks at none of them.
//!
//! Each direction reads only when it has written all of its last read, so a slow side slows the other.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tideweir::Intercepted;
use tideweir::buffer::ReadBuf;
use tideweir::client::Tunnel;
use tideweir::net::Stream;
use tokio::io::AsyncWrite;
use tokio::time::sleep;

use crate::splice::Spliced;
use crate::state::{GOODBYE, QUIET, State};

/// After a read this long the next is spliced. Below it, copying costs no more.
const BULK: usize = 32 << 10;

pub async fn run(client: Intercepted, backend: Tunnel, state: &State) {
    let Intercepted { stream, input, .. } = client;
    let client_spoke_last = !input.is_empty();
    let (up, down) = (Flow::new(input), Flow::new(ReadBuf::default()));
    let mut relay = Relay { client: stream, backend, up, down, client_spoke_last, moved: false };

    // Until the client has finished or the proxy is stopping there is no timer, and nothing is polled but the streams.
    let mut closing = pin!(state.closing());
    let mut is_closing = false;
    poll_fn(|cx| {
        let is_over = relay.poll(cx).is_ready() || relay.up.ended;
        is_closing = !is_over && closing.as_mut().poll(cx).is_ready();
        if is_over || is_closing { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    Box::pin(relay.finish(is_closing)).await;
}

struct Relay {
    client: Stream,
    backend: Tunnel,
    up: Flow,
    down: Flow,
    client_spoke_last: bool,
    moved: bool,
}

impl Relay {
    /// It is ready when nothing more can reach either side.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let before = (self.up.copied, self.down.copied);
        let up = self.up.poll(cx, &mut self.client, &mut self.backend.stream);
        let down = self.down.poll(cx, &mut self.backend.stream, &mut self.client);
        if before != (self.up.copied, self.down.copied) {
            (self.moved, self.client_spoke_last) = (true, before.0 != self.up.copied);
        }
        // What a client sent before it left is still delivered.
        let has_left = up.is_ready() && (self.up.failed || self.down.discards);
        if down.is_ready() || has_left { Poll::Ready(()) } else { Poll::Pending }
    }

    async fn finish(mut self, is_closing: bool) {
        loop {
            self.moved = false;
            tokio::select! {
                () = poll_fn(|cx| self.poll(cx)) => break,
                () = sleep(QUIET) => {}
            }
            // A client that has closed for good, and not just finished sending, shows only as a reset.
            if self.up.ended && self.client.is_reset() {
                self.down.discards = true;
            }
            // Where calls end is unknown. A backend that is told of the end answers what it has, and then closes.
            if is_closing && !self.moved && !self.client_spoke_last {
                self.up.ended = true;
            }
        }
        tokio::join!(self.client.linger(GOODBYE), self.backend.stream.linger(GOODBYE));
    }
}

/// One direction.
struct Flow {
    buffer: ReadBuf,
    spliced: Option<Spliced>,
    is_bulk: bool,
    copied: u64,
    /// Nothing more will be read, and whether that is due to an error.
    ended: bool,
    failed: bool,
    /// The far side has gone.
    discards: bool,
    passed_on_end: bool,
}

impl Flow {
    fn new(buffer: ReadBuf) -> Self {
        let (spliced, is_bulk) = (None, false);
        Self { buffer, spliced, is_bulk, copied: 0, ended: false, failed: false, discards: false, passed_on_end: false }
    }

    /// It is ready once all that `from` sent, and its end, have gone to `to`.
    fn poll(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &mut Stream) -> Poll<()> {
        loop {
            while !self.buffer.is_empty() && !self.discards {
                match ready!(Pin::new(&mut *to).poll_write(cx, &self.buffer)) {
                    Ok(len @ 1..) => self.buffer.skip(len),
                    _ => self.discards = true,
                }
            }
            if let (Some(spliced), Some(to)) = (&mut self.spliced, to.as_tcp()) {
                self.discards = self.discards || ready!(spliced.poll_send_all(cx, to)).is_err();
                self.spliced = None;
            }
            self.buffer.skip(self.buffer.len());
            self.buffer.shrink();
            if self.ended {
                if !self.passed_on_end && !self.discards {
                    let _ = ready!(Pin::new(to).poll_shutdown(cx));
                }
                self.passed_on_end = true;
                return Poll::Ready(());
            }
            self.discards = self.discards || ready!(Pin::new(&mut *to).poll_flush(cx)).is_err();
            match ready!(self.poll_read(cx, from, to)) {
                Ok(len @ 1..) => (self.copied, self.is_bulk) = (self.copied + len as u64, len >= BULK),
                end => (self.ended, self.failed) = (true, end.is_err()),
            }
        }
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &Stream) -> Poll<io::Result<usize>> {
        if self.is_bulk
            && !self.discards
            && let (Some(from), Some(_)) = (from.as_tcp(), to.as_tcp())
            && let Some(spliced) = ready!(Spliced::poll_take(cx, from))?
        {
            return Poll::Ready(Ok(self.spliced.insert(spliced).len()));
        }
        let read = self.buffer.poll_read(cx, from);
        if read.is_pending() {
            self.buffer.shrink();
        }
        read
    }
}
