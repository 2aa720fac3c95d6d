//! A connection's output: its replies in their order, pushed messages, and the writes that send them.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::Poll;

use bytes::Bytes;
use tokio::io::AsyncWrite;
use tokio::time::Instant;

use super::host::Host;
use super::turn::{Turn, poll_io};
use crate::buffer::WriteBuf;
use crate::codec::ServerCodec;
use crate::flow::{Pace, Place, Replies, Valve};
use crate::stats::Close;

#[derive(Default)]
pub(super) struct Writer {
    replies: Replies,
    unsent_valve: Valve,
    stream_valve: Valve,
    pushed: VecDeque<Bytes>,
    /// The stream has taken bytes that it has not passed on.
    is_unflushed: bool,
    /// When the stream last took anything, while it will take no more.
    blocked_since: Option<Instant>,
    pace: Option<Pace>,
    /// What it had written, for any connection, when it last had nothing to do.
    written_before: u64,
}

impl Writer {
    /// Where the codec encodes.
    #[inline(always)]
    pub(super) fn replies(&mut self) -> &mut Replies {
        &mut self.replies
    }

    #[inline]
    pub(super) fn has_output(&self) -> bool {
        self.replies.ready() > 0 || self.is_unflushed
    }

    #[inline]
    pub(super) fn blocked_since(&self) -> Option<Instant> {
        self.blocked_since
    }

    /// Whether the watermarks on unsent bytes let another call start.
    #[inline(always)]
    pub(super) fn takes_calls<S: Host>(&mut self, turn: &Turn<'_, '_, S>) -> bool {
        self.unsent_valve.is_open(self.replies.unsent(), turn.server.settings.unsent_bytes)
    }

    /// Whether they let a part or a push in. Held replies do not count: they may wait for the very call that streams.
    pub(super) fn takes_parts<S: Host>(&mut self, turn: &Turn<'_, '_, S>) -> bool {
        let ready = self.replies.ready();
        self.stream_valve.is_open(ready, turn.server.settings.unsent_bytes)
            && (ready == 0 || turn.server.memory.work.has_room())
    }

    /// Encodes the messages that have been pushed to the connection.
    pub(super) fn take_pushed<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>) {
        let Some(outbox) = turn.connection.outbox() else { return };
        outbox.take_pushed(&mut self.pushed);
        for message in self.pushed.drain(..) {
            let out = self.replies.open(Place::Front);
            let (len, start) = (message.len(), message.as_ptr());
            turn.codec.encode_part(None, message, out);
            // A large message was charged when it was pushed, once for all the connections that share it.
            let is_shared = len >= WriteBuf::LINK_FROM && out.chunks().any(|chunk| chunk.as_ptr() == start);
            self.replies.close(Place::Front);
            if is_shared {
                self.replies.cover(Place::Front, len, None);
            }
        }
    }

    /// Writes what the stream will take, and says whether that was anything.
    pub(super) fn flush<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>) -> io::Result<bool> {
        let (before, blocked_since) = (self.replies.written(), self.blocked_since.take());
        while self.has_output() {
            let outcome = match self.replies.ready() {
                0 => poll_io(turn.cx, |cx| Pin::new(&mut *turn.stream).poll_flush(cx)).map_ok(|()| 0),
                _ => poll_io(turn.cx, |cx| self.replies.poll_write(cx, turn.stream)),
            };
            let Poll::Ready(written) = outcome? else {
                let has_written = self.replies.written() > before;
                self.blocked_since = blocked_since.filter(|_| !has_written).or(Some(turn.clock.now()));
                return Ok(has_written);
            };
            self.is_unflushed = written > 0 && turn.stream.has_own_buffer();
            if self.replies.ready() > 0 && turn.clock.step() {
                break;
            }
        }
        self.pace = None;
        Ok(self.replies.written() > before)
    }

    /// Readies it for another connection.
    #[inline]
    pub(super) fn recycle(&mut self) {
        self.written_before = self.replies.written();
    }

    /// Drops all output, now and from now on.
    pub(super) fn abandon(&mut self) {
        self.replies.abandon();
        (self.is_unflushed, self.blocked_since, self.pace) = (false, None, None);
    }

    /// Says whether to give up on the peer: it has stalled, or is too slow while others wait for its memory.
    /// `holds_more` tells whether others wait for memory that the rest of the connection holds.
    pub(super) fn watch<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>, holds_more: impl Fn() -> bool) -> bool {
        if self.blocked_since.is_none() {
            return false;
        }
        // The kernel asks for more only when much has gone, so writes alone would make a slow peer look stalled.
        // It counts more than our bytes on a Unix socket or under TLS, which the offset leaves room for.
        let acknowledged = || (self.replies.written() + u64::from(u32::MAX)) - turn.stream.unacknowledged();
        let (now, timeout) = (turn.clock.now(), turn.server.settings.stall_timeout);
        let pace = self.pace.get_or_insert_with(|| {
            let position = acknowledged();
            Pace::new(position, now).after(position.saturating_sub(self.written_before + u64::from(u32::MAX)))
        });
        let next_look = pace.look(now, timeout, acknowledged);
        turn.clock.has_come(next_look);
        let is_wanted = || self.replies.is_wanted() || holds_more();
        if pace.is_stalled(timeout) && (!pace.may_be_reading() || is_wanted()) {
            let unsent = self.replies.unsent();
            turn.close_for(
                Close::StalledWrite,
                format_args!("it has taken none of {unsent} bytes for {timeout:?} or more"),
            );
        } else if pace.is_too_slow(timeout) && !pace.may_be_reading() && is_wanted() {
            let why = format_args!("it has taken under 4 KiB/s for {timeout:?}, and others wait for its memory");
            turn.close_for(Close::Memory, why);
        } else {
            return false;
        }
        true
    }
}
