use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::AsyncWrite;

use super::pool::{Buffer, LARGEST_LOCAL};

const FIRST_SIZE: usize = 256;
const MAX_SLICES: usize = 64;

/// Bytes to send: small pieces are copied together, and large ones are linked in without a copy.
#[derive(Default)]
pub struct WriteBuf {
    /// What comes before `tail`. Boxed, because most buffers have none and are moved often.
    sealed: Option<Box<Sealed>>,
    tail: Buffer,
}

#[derive(Default)]
struct Sealed {
    /// Each piece with the memory that it keeps alive.
    pieces: VecDeque<(Bytes, usize)>,
    len: usize,
    memory: usize,
}

impl WriteBuf {
    /// A value this long is cheaper to link into a vectored write than to copy.
    pub const LINK_FROM: usize = 16 << 10;

    /// An empty buffer, which holds no memory.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a copy of `bytes`.
    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        if !self.tail.try_put(bytes) {
            self.grow_and_put(bytes);
        }
    }

    /// Appends `bytes`, without copying them if they are large.
    #[inline]
    pub fn put_shared(&mut self, bytes: &Bytes) {
        if bytes.len() < Self::LINK_FROM { self.put(bytes) } else { self.link(bytes.clone(), bytes.len()) }
    }

    /// Appends all of `other`, sharing its large pieces and copying the last.
    #[inline(always)]
    pub fn put_all(&mut self, other: &WriteBuf) {
        if let Some(sealed) = &other.sealed {
            self.put_pieces(sealed);
        }
        self.put(&other.tail);
    }

    /// Lets [`put_all`](Self::put_all) and `clone` share the last piece too, if it is large.
    #[inline]
    pub fn freeze(&mut self) {
        if self.tail.len() >= Self::LINK_FROM {
            self.seal();
        }
    }

    /// Moves all of `other` to the end.
    #[inline]
    pub fn append(&mut self, mut other: WriteBuf) {
        if self.is_empty() {
            *self = other;
        } else if other.sealed.is_none() && other.tail.len() < Self::LINK_FROM {
            self.put(&other.tail);
        } else {
            other.seal();
            for (piece, memory) in other.sealed.into_iter().flat_map(|sealed| sealed.pieces) {
                if piece.len() < Self::LINK_FROM { self.put(&piece) } else { self.link(piece, memory) }
            }
        }
    }

    /// The spare memory at the end, at least `len` bytes of it, for an encoder that writes there itself.
    #[inline(always)]
    pub fn room(&mut self, len: usize) -> &mut [MaybeUninit<u8>] {
        if self.tail.room() < len {
            self.grow(len);
        }
        self.tail.bytes_mut().map_or(&mut [], BytesMut::spare_capacity_mut)
    }

    /// Appends the first `len` bytes of the [`room`](Self::room).
    ///
    /// # Safety
    /// They must have been written since `room` returned them, with no other use of the buffer in between.
    #[inline(always)]
    #[allow(unsafe_code, reason = "encoders that write in place state their gain, and vouch for the bytes")]
    pub unsafe fn advance(&mut self, len: usize) {
        if let Some(tail) = self.tail.bytes_mut() {
            // SAFETY: the new bytes lie within the capacity and are initialised, as the caller promises.
            unsafe { tail.set_len(tail.len() + len) }
        }
    }

    /// Discards the contents, and keeps the last buffer for what comes next.
    #[inline]
    pub fn clear(&mut self) {
        self.sealed = None;
        self.tail.bytes_mut().into_iter().for_each(BytesMut::clear);
    }

    /// How many bytes there are to send.
    #[inline]
    pub fn len(&self) -> usize {
        self.tail.len() + self.sealed.as_ref().map_or(0, |sealed| sealed.len)
    }

    /// Whether there is nothing to send.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.sealed.is_none()
    }

    /// The memory held, in bytes.
    #[inline]
    pub fn memory(&self) -> usize {
        self.tail.size() + self.sealed.as_ref().map_or(0, |sealed| sealed.memory)
    }

    /// The memory of the pieces that hold the last `len` bytes.
    #[inline]
    pub(crate) fn memory_of_last(&self, len: usize) -> usize {
        let (mut left, mut memory) = (len.saturating_sub(self.tail.len()), self.tail.size());
        for (piece, size) in self.sealed.iter().flat_map(|sealed| sealed.pieces.iter().rev()) {
            // A piece that also holds earlier bytes counts only for these.
            memory += if left >= piece.len() { *size } else { return memory + left };
            left -= piece.len();
        }
        memory
    }

    /// The contents, in order, as the pieces that they are kept in.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let sealed = self.sealed.iter().flat_map(|sealed| &sealed.pieces).map(|(piece, _)| &piece[..]);
        sealed.chain(Some(&self.tail[..]).filter(|tail| !tail.is_empty()))
    }

    /// The contents in one piece, which takes a copy if they are in several.
    pub fn into_bytes(mut self) -> Bytes {
        match self.sealed.as_mut() {
            None => self.tail.split(),
            Some(sealed) if sealed.pieces.len() == 1 && self.tail.is_empty() => mem::take(&mut sealed.pieces[0].0),
            Some(_) => {
                let mut whole = Buffer::new(self.len());
                self.chunks().for_each(|chunk| whole.put(chunk));
                whole.split()
            }
        }
    }

    /// Writes once to `io`, drops what it took, and returns how many bytes that was.
    pub fn poll_write(&mut self, cx: &mut Context<'_>, io: &mut (impl AsyncWrite + Unpin)) -> Poll<io::Result<usize>> {
        let written = if self.sealed.is_none() {
            ready!(Pin::new(io).poll_write(cx, &self.tail))?
        } else {
            let mut slices = [IoSlice::new(&[]); MAX_SLICES];
            let count = slices.iter_mut().zip(self.chunks()).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count();
            ready!(Pin::new(io).poll_write_vectored(cx, &slices[..count]))?
        };
        if written == 0 && !self.is_empty() {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        self.discard(written);
        Poll::Ready(Ok(written))
    }

    fn discard(&mut self, mut len: usize) {
        if let Some(sealed) = &mut self.sealed {
            while let Some((piece, memory)) = sealed.pieces.front_mut() {
                let taken = len.min(piece.len());
                piece.advance(taken);
                sealed.len -= taken;
                len -= taken;
                if !piece.is_empty() {
                    return;
                }
                sealed.memory -= *memory;
                sealed.pieces.pop_front();
            }
            self.sealed = None;
        }
        if len == self.tail.len() { self.tail = Buffer::default() } else { self.tail.advance(len) }
    }

    #[inline(never)]
    fn grow_and_put(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let fills_tail = self.tail.len() + bytes.len() > LARGEST_LOCAL;
        let (first, rest) = bytes.split_at(if fills_tail { self.tail.room() } else { 0 });
        self.tail.put(first);
        self.grow(rest.len());
        self.tail.put(rest);
    }

    /// Small contents move to a larger buffer; past the largest class they stay put and another buffer follows.
    #[inline(never)]
    fn grow(&mut self, room: usize) {
        let needed = self.tail.len() + room;
        if self.tail.size() == 0 && room <= FIRST_SIZE {
            self.tail = Buffer::new(FIRST_SIZE);
        } else if needed <= LARGEST_LOCAL {
            let mut larger = Buffer::new(needed.max(self.tail.size() * 4).clamp(FIRST_SIZE, LARGEST_LOCAL));
            if !self.tail.is_empty() {
                larger.put(&self.tail);
            }
            self.tail = larger;
        } else {
            self.seal();
            self.tail = Buffer::new(room.max(LARGEST_LOCAL));
        }
    }

    fn put_pieces(&mut self, sealed: &Sealed) {
        for (piece, memory) in &sealed.pieces {
            if piece.len() < Self::LINK_FROM { self.put(piece) } else { self.link(piece.clone(), *memory) }
        }
    }

    fn link(&mut self, piece: Bytes, memory: usize) {
        self.seal();
        self.sealed.get_or_insert_default().push(piece, memory);
    }

    fn seal(&mut self) {
        let mut tail = mem::take(&mut self.tail);
        if !tail.is_empty() {
            self.sealed.get_or_insert_default().push(tail.split(), tail.size());
        }
    }
}

impl Sealed {
    fn push(&mut self, piece: Bytes, memory: usize) {
        self.len += piece.len();
        self.memory += memory;
        self.pieces.push_back((piece, memory));
    }
}

/// Large pieces are shared with the original; only the last, small one is copied.
impl Clone for WriteBuf {
    fn clone(&self) -> Self {
        let mut copy = Self::new();
        copy.put_all(self);
        copy
    }
}

impl From<Bytes> for WriteBuf {
    fn from(bytes: Bytes) -> Self {
        let mut out = Self::new();
        out.put_shared(&bytes);
        out
    }
}

/// For `write!`; it never fails.
impl io::Write for WriteBuf {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for WriteBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteBuf").field("len", &self.len()).finish_non_exhaustive()
    }
}
