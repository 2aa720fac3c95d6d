//! Writing many small pieces.
//!
//! Through [`WriteBuf::put`], each piece reloads the buffer's length, since the compiler cannot know that the last
//! store left it alone. [`Output`] keeps its position to itself, where it can stay in a register.
#![allow(unsafe_code, reason = "it makes encoding 1.4 to 3 times as fast; `Output` states what makes it sound")]

use std::{hint, ptr};

use bytes::Bytes;
use tideweir::buffer::WriteBuf;

/// Room for the head of a field and any number, or the head of a string or container.
pub(super) const FIELD_ROOM: usize = 16;
/// How many bytes of a list of numbers are converted at a time.
const BATCH: usize = 4096;

/// Where a [`Writer`](super::Writer) puts its bytes. They reach the buffer when it is dropped.
//
// Soundness: `start` is the front of the slice that `buf.room()` last returned. The bytes from there to `at` have been
// written, and `left` more belong to the slice. `buf` is borrowed exclusively, and touched only after `commit`.
#[derive(Debug)]
pub struct Output<'a> {
    at: *mut u8,
    left: usize,
    start: *mut u8,
    buf: &'a mut WriteBuf,
    /// How many more bytes are worth copying, or `None` once writing has been given up.
    effort: Option<usize>,
}

impl<'a> Output<'a> {
    /// Appends to `buf`.
    #[inline(always)]
    pub fn new(buf: &'a mut WriteBuf) -> Self {
        Self::within(buf, usize::MAX)
    }

    /// Appends to `buf`, until about `effort` bytes have been copied.
    #[inline(always)]
    pub(super) fn within(buf: &'a mut WriteBuf, effort: usize) -> Self {
        let room = buf.room(1);
        let (left, start) = (room.len(), room.as_mut_ptr().cast());
        Self { at: start, left, start, buf, effort: Some(effort) }
    }

    /// Whether everything so far has been written.
    #[inline(always)]
    pub(super) fn is_complete(&self) -> bool {
        self.effort.is_some()
    }

    /// Whether to go on and copy `bytes` more. After one refusal, the answer stays no.
    #[inline]
    pub(super) fn affords(&mut self, bytes: usize) -> bool {
        self.effort = self.effort.filter(|&left| bytes <= left);
        self.is_complete()
    }

    #[inline(always)]
    pub(super) fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.put_first(bytes, N);
    }

    /// Appends the first `len` of `bytes`.
    #[inline(always)]
    pub(super) fn put_first<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        self.reserve(N);
        // SAFETY: there is room for N bytes, and no more than that are counted as written.
        unsafe { self.fill(len.min(N), |to| to.cast::<[u8; N]>().write(bytes)) }
    }

    #[inline(always)]
    pub(super) fn put_slice(&mut self, bytes: &[u8]) {
        if bytes.len() > self.left {
            return self.put_elsewhere(bytes);
        }
        // SAFETY: there is room for the bytes, which are borrowed and so no part of it, and `copy` writes them all.
        unsafe { self.fill(bytes.len(), |to| copy(bytes, to)) }
    }

    /// Appends `head` and `bytes`, with one check for room.
    #[inline(always)]
    pub(super) fn put_after<const N: usize>(&mut self, head: [u8; N], bytes: &[u8]) {
        if N + bytes.len() > self.left {
            return self.put_both_elsewhere(head, bytes);
        }
        // SAFETY: as in `put_slice`, with room for the head too.
        unsafe {
            self.fill(N + bytes.len(), |to| {
                to.cast::<[u8; N]>().write(head);
                copy(bytes, to.add(N));
            });
        }
    }

    /// Appends the `N` bytes of each item, in a loop that the compiler can vectorise.
    #[inline(always)]
    pub(super) fn put_each<T: Copy, const N: usize>(&mut self, items: &[T], bytes: impl Fn(T) -> [u8; N]) {
        for batch in items.chunks(BATCH / N) {
            self.reserve(batch.len() * N);
            // SAFETY: there is room for the batch, and the loop writes all of it.
            unsafe {
                self.fill(batch.len() * N, |to| {
                    for (index, &item) in batch.iter().enumerate() {
                        to.cast::<[u8; N]>().add(index).write(bytes(item));
                    }
                });
            }
        }
    }

    #[inline(always)]
    pub(super) fn put_shared(&mut self, bytes: &Bytes) {
        if bytes.len() < WriteBuf::LINK_FROM {
            self.put_slice(bytes);
        } else {
            self.link(bytes);
        }
    }

    /// Makes room for `len` bytes. Done ahead of several small puts, it lets the compiler drop their own checks.
    #[inline(always)]
    pub(super) fn reserve(&mut self, len: usize) {
        if self.left < len {
            self.grow(len);
        }
        // SAFETY: `grow` checks that the room it takes has at least this size.
        unsafe { hint::assert_unchecked(self.left >= len) }
    }

    /// # Safety
    /// `len` bytes must be left. `write` must set them all, and nothing beyond the room.
    #[inline(always)]
    unsafe fn fill(&mut self, len: usize, write: impl FnOnce(*mut u8)) {
        // Read before the write and stored after it, so that the next put need not load them.
        let (at, left) = (self.at, self.left);
        write(at);
        (self.at, self.left) = (at.wrapping_add(len), left - len);
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, len: usize) {
        self.with_buf(len, |_| {});
    }

    #[cold]
    #[inline(never)]
    fn put_elsewhere(&mut self, bytes: &[u8]) {
        self.effort = self.effort.and_then(|left| left.checked_sub(bytes.len()));
        if self.is_complete() {
            self.with_buf(0, |buf| buf.put(bytes));
        }
    }

    #[cold]
    #[inline(never)]
    fn put_both_elsewhere<const N: usize>(&mut self, head: [u8; N], bytes: &[u8]) {
        self.put(head);
        self.put_slice(bytes);
    }

    #[inline(never)]
    fn link(&mut self, bytes: &Bytes) {
        self.with_buf(0, |buf| buf.put_shared(bytes));
    }

    /// Lets `change` use the buffer, then takes a room of at least `len` bytes.
    fn with_buf(&mut self, len: usize, change: impl FnOnce(&mut WriteBuf)) {
        self.effort = self.effort.and_then(|left| left.checked_sub(self.at.addr() - self.start.addr()));
        self.commit();
        change(self.buf);
        let room = self.buf.room(len);
        assert!(room.len() >= len, "`reserve` relies on this");
        (self.left, self.start) = (room.len(), room.as_mut_ptr().cast());
        self.at = self.start;
    }

    /// Hands the written bytes to the buffer, and leaves no room.
    #[inline(always)]
    fn commit(&mut self) {
        // SAFETY: these bytes, at the front of the buffer's room, have been written.
        unsafe { self.buf.advance(self.at.addr() - self.start.addr()) };
        (self.start, self.left) = (self.at, 0);
    }
}

impl Drop for Output<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.commit();
    }
}

/// A short slice takes two moves, which is quicker than a call to `memcpy`.
///
/// # Safety
/// `to` must have room for `bytes`, and lie outside them.
#[inline(always)]
unsafe fn copy(bytes: &[u8], to: *mut u8) {
    let (from, len) = (bytes.as_ptr(), bytes.len());
    // SAFETY: each arm stays within the first `len` bytes, since `len` is at least the width that it uses.
    unsafe {
        let both_ends = |width: usize| {
            ptr::copy_nonoverlapping(from, to, width);
            ptr::copy_nonoverlapping(from.add(len - width), to.add(len - width), width);
        };
        if len < 8 {
            if len >= 4 {
                both_ends(4);
            } else if len > 0 {
                both_ends(1);
                *to.add(len / 2) = bytes[len / 2];
            }
        } else if len <= 16 {
            both_ends(8);
        } else if len <= 32 {
            both_ends(16);
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

/// A length as Thrift writes it.
#[inline(always)]
pub(super) fn length(len: usize) -> u32 {
    assert!(len <= i32::MAX as usize, "Thrift cannot express a length above 2,147,483,647");
    len as u32
}
