use std::ops::Deref;
use std::pin::pin;
use std::task::{Context, Poll};
use std::{io, mem};

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::pool::{self, Buffer, LARGEST_LOCAL, LARGEST_SHARED};

const LINE: usize = 64;
/// A declared length is cut to this, so that rounding it up cannot overflow.
const LONGEST: usize = usize::MAX / 4;

/// Bytes that have arrived and that the codec has not yet consumed. It dereferences to `[u8]`.
#[derive(Default)]
pub struct ReadBuf {
    buffer: Buffer,
    /// How much of `buffer` is used up. Counting is cheaper than advancing the buffer for each message.
    consumed: usize,
    expected: usize,
}

impl ReadBuf {
    /// How much one read asks for, unless a larger message is under way.
    pub(crate) const READ_SIZE: usize = LARGEST_LOCAL;

    /// Removes the first `len` bytes and returns them, sharing the memory if they fill most of it.
    ///
    /// # Panics
    /// If fewer than `len` bytes are there.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Bytes {
        self.expected = 0;
        if len >= Self::READ_SIZE / 2 && len >= self.buffer.size() / 4 {
            self.drop_consumed();
            return self.buffer.split_to(len);
        }
        let bytes = pool::copy(&self[..len]);
        self.consumed += len;
        bytes
    }

    /// Discards the first `len` bytes.
    ///
    /// # Panics
    /// If fewer than `len` bytes are there.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        self.expected = 0;
        assert!(len <= self.len(), "cannot skip bytes that have not arrived");
        self.consumed += len;
    }

    /// Says that the message at the front will be `len` bytes long, which saves copies when it is large.
    /// Reading may wait for much of it, so `len` must not be too high by more than a few kilobytes.
    ///
    /// The length may come straight from the peer: memory is allocated within a budget, or else as bytes arrive.
    #[inline]
    pub fn expect(&mut self, len: usize) {
        self.expected = len;
    }

    /// Appends bytes, as if they had been read.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.drop_consumed();
        if self.buffer.room() < bytes.len() {
            self.buffer.enlarge((self.len() + bytes.len()).max(self.len() * 2));
        }
        self.buffer.put(bytes);
    }

    /// Reads once from `io`, and returns how many bytes came; zero means that the peer has closed.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, io: &mut (impl AsyncRead + Unpin)) -> Poll<io::Result<usize>> {
        self.grow_as_earned();
        self.poll_fill_up_to(cx, io, usize::MAX)
    }

    /// Gives back the memory that the bytes still here do not need. Call it before waiting.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            (self.buffer, self.consumed) = (Buffer::default(), 0);
        } else if self.len().max(self.expected) <= self.buffer.size() / 4 {
            self.drop_consumed();
            self.buffer.move_to(Buffer::new(self.len()));
        }
    }

    /// The memory held, in bytes.
    pub fn memory(&self) -> usize {
        self.buffer.size()
    }

    /// About how much memory a message of this length holds once it is taken.
    #[inline]
    pub(crate) fn memory_of(len: usize) -> usize {
        pool::round_up(len)
    }

    /// How many more bytes the message at the front is known to have.
    #[inline]
    pub(crate) fn missing(&self) -> usize {
        self.expected.saturating_sub(self.len())
    }

    /// The size of the larger buffer that the next read needs, if any. It is at least `least`.
    #[inline]
    pub(crate) fn size_for_next_read(&self, least: usize) -> Option<usize> {
        let (missing, room) = (self.missing(), self.buffer.room());
        if missing > 0 && self.expected > least {
            return (room < missing.min(least / 4)).then(|| pool::round_up(self.expected.min(LONGEST) + LINE));
        }
        let worthwhile = if missing > 0 { missing.min(least / 4) } else { least / 4 };
        (room < worthwhile).then(|| (self.len() + worthwhile).next_power_of_two().max(least))
    }

    /// Makes room for a read. A peer earns a buffer of the size that it declared by sending a part of the message.
    #[inline]
    pub(crate) fn grow_as_earned(&mut self) {
        let Some(size) = self.size_for_next_read(Self::READ_SIZE) else { return };
        let earned = (self.len() * 2).max(Self::READ_SIZE);
        let is_pooled = self.expected / 64 <= self.len() && size > earned;
        match is_pooled.then(|| Buffer::reuse(size)).flatten() {
            Some(pooled) => self.move_to(pooled),
            None => self.grow_to(if earned >= self.expected { size } else { earned }),
        }
    }

    pub(crate) fn grow_to(&mut self, size: usize) {
        // The allocator moves a huge buffer's pages as they are, so the gap at its front can stay.
        if self.consumed >= LINE || self.buffer.size() <= LARGEST_SHARED {
            self.drop_consumed();
        }
        match size > LARGEST_LOCAL && self.buffer.size() <= LARGEST_SHARED {
            true => self.move_to(Buffer::new(size)),
            false => self.buffer.enlarge(size),
        }
    }

    /// Reads once into the room that there is, and at most a [small buffer](Self::detach)'s worth past a message's end.
    #[inline]
    pub(crate) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        io: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        self.poll_fill_up_to(cx, io, Self::READ_SIZE)
    }

    /// Moves what is left into a small buffer, so that a large message that has been taken has its buffer to itself.
    pub(crate) fn detach(&mut self) {
        if self.buffer.size() > Self::READ_SIZE {
            *self = Self::from(&self[..]);
        }
    }

    #[inline]
    fn poll_fill_up_to(
        &mut self,
        cx: &mut Context<'_>,
        io: &mut (impl AsyncRead + Unpin),
        most: usize,
    ) -> Poll<io::Result<usize>> {
        // Stopping at the end of a large message leaves nothing behind it to copy.
        let limit = if self.expected > self.len().max(Self::READ_SIZE) { self.missing() } else { most };
        let buffer = self.buffer.bytes_mut().expect("an empty buffer must grow");
        pin!(io.read_buf(&mut buffer.limit(limit))).poll(cx)
    }

    fn drop_consumed(&mut self) {
        self.buffer.advance(mem::take(&mut self.consumed));
    }

    /// Puts the contents at the start of a cache line. glibc's large blocks start 16 bytes into a page, and at that
    /// distance from its source the kernel's copy runs at a third of its speed on AMD's processors.
    fn move_to(&mut self, mut larger: Buffer) {
        let gap = larger.as_ptr().addr().wrapping_neg() % LINE;
        larger.put(&[0; LINE][..gap]);
        larger.put(self);
        (self.buffer, self.consumed) = (larger, gap);
    }
}

impl Deref for ReadBuf {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }
}

impl From<&[u8]> for ReadBuf {
    fn from(bytes: &[u8]) -> Self {
        let mut input = Self::default();
        input.extend(bytes);
        input
    }
}
