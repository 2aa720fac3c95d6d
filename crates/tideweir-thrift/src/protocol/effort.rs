//! How much work is too much for an I/O thread.

use bytes::Bytes;

use super::{BinaryReader, CompactReader, Input, Limits, Protocol, Reader, Type};

/// About how many bytes of real work an I/O thread does for one message. More moves to another thread.
pub(crate) const INLINE_EFFORT: usize = 1 << 20;
/// Values take about twice the memory that their bytes do.
pub(crate) const INLINE_MEMORY: usize = 2 * INLINE_EFFORT;
/// A long message with no more values than this is mostly `binary`, which costs nothing, or `string`, which shows in
/// its memory.
const FEW_VALUES: usize = 4096;

/// Whether an I/O thread may decode this struct, provided that it takes no more than [`INLINE_MEMORY`].
#[inline(always)]
pub(crate) fn is_quick(bytes: &Bytes, protocol: Protocol) -> bool {
    bytes.len() <= INLINE_EFFORT || has_few_values(bytes, protocol)
}

#[inline(never)]
fn has_few_values(bytes: &Bytes, protocol: Protocol) -> bool {
    let input = Input::new(bytes, Limits::default()).skipping_at_most(FEW_VALUES);
    match protocol {
        Protocol::Binary => BinaryReader::new(input).skip(Type::Struct).is_ok(),
        Protocol::Compact => CompactReader::new(input).skip(Type::Struct).is_ok(),
        Protocol::Json => false,
    }
}
