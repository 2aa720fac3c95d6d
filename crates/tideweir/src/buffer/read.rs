use std::ops::Deref;
use std::pin::pin;
use std::task::{Context, Poll};
use std::{io, mem};

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::pool::{self, Buffer, LARGEST_LOCAL, LARGEST_SHARED};

const LINE: usize = 64;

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
    /// The length may come straight from the peer: memory is allocated only as bytes arrive.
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
        if self.must_grow() {
            self.grow();
        }
        // Stopping at the end of a large message leaves nothing behind it to copy.
        let limit =
            if self.expected > self.len().max(Self::READ_SIZE) { self.expected - self.len() } else { usize::MAX };
        let buffer = self.buffer.bytes_mut().expect("an empty buffer must grow");
        pin!(io.read_buf(&mut buffer.limit(limit))).poll(cx)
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

    /// Whether the next read takes a larger buffer.
    pub fn must_grow(&self) -> bool {
        let missing = self.missing();
        let worthwhile = if missing > 0 { missing.min(Self::READ_SIZE / 4) } else { Self::READ_SIZE / 4 };
        self.buffer.room() < worthwhile
    }

    fn drop_consumed(&mut self) {
        self.buffer.advance(mem::take(&mut self.consumed));
    }

    fn grow(&mut self) {
        // The allocator moves a huge buffer's pages as they are, so the gap at its front can stay.
        if self.consumed >= LINE || self.buffer.size() <= LARGEST_SHARED {
            self.drop_consumed();
        }
        let doubled = (self.len() * 2).max(Self::READ_SIZE);
        let (mut size, mut pooled) = (doubled, None);
        if self.expected > self.len().max(Self::READ_SIZE) {
            let whole = self.expected.saturating_add(LINE);
            // A peer earns a pooled buffer of the declared size by sending a part of it.
            pooled = (self.expected / 64 <= self.len()).then(|| Buffer::reuse(whole)).flatten();
            size = if doubled >= self.expected { whole } else { doubled };
        }
        match pooled {
            Some(pooled) => self.move_to(pooled),
            None if size > LARGEST_LOCAL && self.buffer.size() <= LARGEST_SHARED => self.move_to(Buffer::new(size)),
            None => self.buffer.enlarge(size),
        }
    }

    /// Puts the contents at the start of a cache line. glibc's large blocks start 16 bytes into a page, and at that
    /// distance from its source the kernel's copy runs at a third of its speed on AMD's processors.
    fn move_to(&mut self, mut larger: Buffer) {
        let gap = larger.as_ptr().addr().wrapping_neg() % LINE;
        larger.put(&[0; LINE][..gap]);
        larger.put(self);
        (self.buffer, self.consumed) = (larger, gap);
    }

    /// The size of the larger buffer that the next read needs, if any.
    pub(crate) fn size_for_next_read(&self, least: usize) -> Option<usize> {
        let doubled = (self.len() * 2).max(least);
        let is_last = self.expected > self.len().max(least) && doubled >= self.expected;
        self.must_grow().then(|| pool::round_up(if is_last { self.expected + LINE } else { doubled }))
    }

    /// Moves to a buffer of the size that `size_for_next_read` gave.
    pub(crate) fn grow_to(&mut self, _size: usize) {
        self.grow();
    }

    /// Reads once, without growing.
    pub(crate) fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        io: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        self.poll_read(cx, io)
    }

    /// Moves what is left into a small buffer, after a large message has been taken.
    pub(crate) fn detach(&mut self) {
        *self = if self.is_empty() { Self::default() } else { Self::from(&self[..]) };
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
