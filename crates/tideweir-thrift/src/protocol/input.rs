use bytes::Bytes;
use tideweir::buffer;

use super::{DecodeError, DecodeErrorKind};
use crate::types::Str;

/// What an allocation costs beyond its contents.
const ALLOCATION_OVERHEAD: usize = 16;
/// What the smallest copied `binary` costs: a pooled buffer and its reference count.
const SMALLEST_COPY: usize = 96;

/// What decoding one value may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How deep structs may nest. In a value that is skipped, containers count too. The default is 64.
    pub depth: usize,
    /// How many bytes the value may allocate. The default is 1 GiB.
    pub memory: usize,
}

impl Default for Limits {
    #[inline]
    fn default() -> Self {
        Self { depth: 64, memory: 1 << 30 }
    }
}

/// Bytes being decoded, with an account of the depth and memory spent on them.
#[derive(Clone, Debug)]
pub struct Input<'a> {
    whole: &'a Bytes,
    rest: &'a [u8],
    depth: usize,
    memory: usize,
    limits: Limits,
    skips_left: usize,
}

impl<'a> Input<'a> {
    /// Starts at the front of `bytes`. Large `binary` values will share their memory.
    #[inline]
    pub fn new(bytes: &'a Bytes, limits: Limits) -> Self {
        Self { whole: bytes, rest: bytes, depth: 0, memory: 0, limits, skips_left: usize::MAX }
    }

    /// Makes the input seem to end once this many values have been skipped.
    pub(crate) fn skipping_at_most(self, values: usize) -> Self {
        Self { skips_left: values, ..self }
    }

    /// The bytes not yet read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// How many bytes the values read so far have allocated.
    #[inline]
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Lends the input to a reader for the length of `read`.
    #[inline(always)]
    pub(crate) fn read_with<R: Into<Self>, T>(&mut self, reader: fn(Self) -> R, read: impl FnOnce(&mut R) -> T) -> T {
        let mut reader = reader(self.clone());
        let value = read(&mut reader);
        *self = reader.into();
        value
    }

    /// Removes the next `len` bytes.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        let Some((taken, rest)) = self.rest.split_at_checked(len) else { return Err(too_long(len, self.rest.len())) };
        self.rest = rest;
        Ok(taken)
    }

    /// Accounts for an allocation of `bytes`, before it is made.
    #[inline(always)]
    pub fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        if bytes == 0 {
            return Ok(());
        }
        self.memory = self.memory.saturating_add(bytes).saturating_add(ALLOCATION_OVERHEAD);
        if self.memory > self.limits.memory { Err(too_large(self.memory, self.limits.memory)) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let Some((taken, rest)) = self.rest.split_first_chunk() else { return Err(truncated()) };
        self.rest = rest;
        Ok(*taken)
    }

    #[inline(always)]
    pub(super) fn byte(&mut self) -> Result<u8, DecodeError> {
        self.array().map(|[byte]| byte)
    }

    /// Checks that `count` elements of at least `size` bytes can follow.
    #[inline(always)]
    pub(super) fn count(&self, count: usize, size: usize) -> Result<usize, DecodeError> {
        if count.saturating_mul(size) <= self.rest.len() { Ok(count) } else { Err(too_long(count, self.rest.len())) }
    }

    #[inline(always)]
    pub(super) fn count_skip(&mut self) -> Result<(), DecodeError> {
        self.skips_left = self.skips_left.checked_sub(1).ok_or_else(truncated)?;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn enter(&mut self) -> Result<(), DecodeError> {
        self.depth += 1;
        if self.depth > self.limits.depth { Err(too_deep(self.limits.depth)) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    #[inline(always)]
    pub(super) fn string(&mut self, bytes: &[u8]) -> Result<Str, DecodeError> {
        if bytes.len() > size_of::<Str>() {
            self.charge(bytes.len())?;
        }
        Ok(Str::new(utf8(bytes)?))
    }

    /// Returns `part`, which came from [`take`](Self::take), as an owned value.
    #[inline(always)]
    pub(super) fn binary(&mut self, part: &[u8]) -> Result<Bytes, DecodeError> {
        let bytes = buffer::share(self.whole, part);
        if bytes.as_ptr() != part.as_ptr() && !part.is_empty() {
            self.charge(part.len() + part.len() / 2 + SMALLEST_COPY)?;
        }
        Ok(bytes)
    }
}

#[inline(always)]
fn utf8(bytes: &[u8]) -> Result<&str, DecodeError> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| DecodeErrorKind::InvalidUtf8.into())
}

// Out of line, so that each of the many inlined reads carries only a call.

#[cold]
#[inline(never)]
pub(super) fn truncated() -> DecodeError {
    DecodeErrorKind::Truncated.into()
}

#[cold]
#[inline(never)]
fn too_long(length: usize, left: usize) -> DecodeError {
    DecodeErrorKind::TooLong { length, left }.into()
}

#[cold]
#[inline(never)]
fn too_large(size: usize, limit: usize) -> DecodeError {
    DecodeErrorKind::TooLarge { size, limit }.into()
}

#[cold]
#[inline(never)]
fn too_deep(limit: usize) -> DecodeError {
    DecodeErrorKind::TooDeep { limit }.into()
}
