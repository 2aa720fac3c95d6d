//! Pooled buffers: what a codec reads from and writes to.
//!
//! Memory is borrowed from a pool when there are bytes to hold and goes back as soon as there are none, so an idle
//! connection holds nothing and a busy one allocates nothing.

mod pool;
mod read;
mod write;

use bytes::Bytes;

pub use read::ReadBuf;
pub use write::WriteBuf;

/// Copies `bytes` into pooled memory of about their size.
#[inline]
pub fn copy(bytes: &[u8]) -> Bytes {
    pool::copy(bytes)
}

/// Returns `part`, which lies within `whole`, as an owned value.
///
/// A part that is much smaller than the whole is copied, so that keeping it does not keep a large message alive.
#[inline]
pub fn share(whole: &Bytes, part: &[u8]) -> Bytes {
    if whole.len() <= 512 || part.len() >= whole.len() / 8 {
        whole.slice_ref(part)
    } else if whole.len() > pool::LARGEST_LOCAL && part.len() <= 512 {
        // There may be thousands, and a pool that has run dry makes three allocations for each.
        Bytes::copy_from_slice(part)
    } else {
        copy(part)
    }
}
