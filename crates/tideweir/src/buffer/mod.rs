//! Pooled buffers: what a codec reads from and writes to.
//!
//! Memory is borrowed from a pool when there are bytes to hold and goes back as soon as there are none, so an idle
//! connection holds nothing and a busy one allocates nothing.

mod pool;
mod read;
mod write;

use bytes::Bytes;

pub use pool::release_idle;
pub use read::ReadBuf;
pub use write::WriteBuf;

/// What the smallest pooled copy costs: a buffer and its reference count.
const SMALLEST_COPY: usize = 96;

/// Copies `bytes` into pooled memory of about their size.
#[inline]
pub fn copy(bytes: &[u8]) -> Bytes {
    pool::copy(bytes)
}

/// Returns `part`, which lies within `whole`, as an owned value, and about how much more memory that takes.
///
/// A part that is much smaller than the whole is copied, so that keeping it does not keep a large message alive.
#[inline]
pub fn share(whole: &Bytes, part: &[u8]) -> (Bytes, usize) {
    if whole.len() <= 512 || part.len() >= whole.len() / 8 {
        (whole.slice_ref(part), 0)
    } else if whole.len() > pool::LARGEST_LOCAL && part.len() <= 512 {
        // There may be thousands, and a pool that has run dry makes three allocations for each.
        (Bytes::copy_from_slice(part), part.len())
    } else {
        (copy(part), if part.is_empty() { 0 } else { part.len() + part.len() / 2 + SMALLEST_COPY })
    }
}
