use std::fmt;

use bytes::Bytes;
use tideweir::buffer;

use super::{DecodeError, DecodeErrorKind};
use crate::types::Str;

/// What an allocation costs beyond its contents.
const ALLOCATION_OVERHEAD: usize = 16;

/// What decoding one value may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How deep structs may nest. In a value that is skipped, containers count too. The default is 128.
    pub depth: usize,
    /// How many bytes the value may allocate. The default is 1 GiB.
    pub memory: usize,
}

impl Default for Limits {
    #[inline]
    fn default() -> Self {
        Self { depth: 128, memory: 1 << 30 }
    }
}

/// Where reading a value left an [`Input`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub unread: usize,
    pub memory: usize,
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
    grow: Option<Grow<'a>>,
}

/// Is told how much memory is needed when that passes the limit, and returns a new limit.
#[derive(Clone, Copy)]
struct Grow<'a>(&'a (dyn Fn(usize) -> usize + Sync));

impl fmt::Debug for Grow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Grow")
    }
}

impl<'a> Input<'a> {
    /// Starts at the front of `bytes`. Large `binary` values will share their memory.
    #[inline]
    pub fn new(bytes: &'a Bytes, limits: Limits) -> Self {
        Self { whole: bytes, rest: bytes, depth: 0, memory: 0, limits, skips_left: usize::MAX, grow: None }
    }

    /// Has `grow` asked for a higher limit on memory before a value is refused.
    pub(crate) fn growing(self, grow: &'a (dyn Fn(usize) -> usize + Sync)) -> Self {
        Self { grow: Some(Grow(grow)), ..self }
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

    /// Moves on to where a copy of this input has got.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, cost: Cost) {
        (self.rest, self.memory) = (&self.rest[self.rest.len() - cost.unread..], cost.memory);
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
        if self.memory > self.limits.memory {
            self.limits.memory = raise(self.limits.memory, self.memory, self.grow)?;
        }
        Ok(())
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
        if bytes.len() <= size_of::<Str>()
            && let Some(text) = short_ascii(bytes)
        {
            return Ok(Str::new(text));
        }
        self.other_string(bytes)
    }

    #[inline(never)]
    fn other_string(&mut self, bytes: &[u8]) -> Result<Str, DecodeError> {
        if bytes.len() > size_of::<Str>() {
            self.charge(bytes.len())?;
        }
        let text = short_ascii(bytes).or_else(|| simdutf8::basic::from_utf8(bytes).ok());
        text.map(Str::new).ok_or_else(|| DecodeErrorKind::InvalidUtf8.into())
    }

    /// Returns `part`, which came from [`take`](Self::take), as an owned value.
    #[inline(always)]
    pub(super) fn binary(&mut self, part: &[u8]) -> Result<Bytes, DecodeError> {
        let (bytes, memory) = buffer::share(self.whole, part);
        if memory > 0 {
            self.charge(memory)?;
        }
        Ok(bytes)
    }
}

/// Looks at a word from each end, which together cover the bytes, and so needs no loop.
#[inline(always)]
#[allow(unsafe_code, reason = "`str::from_utf8` takes 2.7 times as long on strings of 3 to 23 bytes")]
fn short_ascii(bytes: &[u8]) -> Option<&str> {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> bool {
        let (Some(first), Some(last)) = (bytes.first_chunk::<N>(), bytes.last_chunk::<N>()) else { return false };
        first.iter().zip(last).fold(0, |all, (a, b)| all | a | b) < 0x80
    }
    let is_ascii = match bytes.len() {
        0 => true,
        len @ 1..4 => bytes[0] | bytes[len / 2] | bytes[len - 1] < 0x80,
        4..8 => ends::<4>(bytes),
        8..16 => ends::<8>(bytes),
        16..32 => ends::<16>(bytes),
        32..64 => ends::<32>(bytes),
        _ => false,
    };
    // SAFETY: each arm looks at every byte, since a length is less than twice its word. ASCII is UTF-8.
    is_ascii.then(|| unsafe { str::from_utf8_unchecked(bytes) })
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
fn raise(limit: usize, size: usize, grow: Option<Grow<'_>>) -> Result<usize, DecodeError> {
    let raised = grow.map(|grow| grow.0(size)).filter(|raised| *raised >= size);
    raised.ok_or_else(|| DecodeErrorKind::TooLarge { size, limit }.into())
}

#[cold]
#[inline(never)]
fn too_deep(limit: usize) -> DecodeError {
    DecodeErrorKind::TooDeep { limit }.into()
}
