//! A few bytes can stand for a hundred megabytes, so a large message waits for the budget and for another thread.

use std::ops::Range;

use bytes::Bytes;

use super::zlib::{self, Inflated};
use crate::WireError;
use crate::deferred::Deferred;

/// The most that is inflated on the I/O thread, which is as much as one read brings.
const INLINE: usize = 64 << 10;
/// The first chore has room for this ratio. If that is too little it measures the message, and a second inflates it.
const USUAL_RATIO: usize = 8;

/// A message that is being inflated by a chore.
pub(crate) type Inflation = Deferred<Result<Inflated, WireError>>;

/// Inflates the bytes at `range` of `input`, or returns `None` and leaves a chore for that in `pending`.
#[inline(never)]
pub(crate) fn inflate(
    pending: &mut Option<Inflation>,
    input: &[u8],
    range: Range<usize>,
    limit: usize,
) -> Result<Option<Bytes>, WireError> {
    let room = match pending.as_ref().map(|inflation| inflation.get().cloned()) {
        None => match zlib::inflate(&input[range.clone()], limit.min(INLINE)) {
            Err(WireError::TooLarge { .. }) if limit > INLINE => range.len().saturating_mul(USUAL_RATIO).min(limit),
            inflated => return inflated.map(Some),
        },
        Some(None) => return Ok(None),
        Some(Some(outcome)) => {
            *pending = None;
            match outcome? {
                Inflated::Whole(message) => return Ok(Some(message)),
                Inflated::Needs(size) => size,
            }
        }
    };
    let work = move |input: &[u8]| zlib::inflate_within(input.get(range).unwrap_or_default(), room, limit);
    *pending = Some(Deferred::compute(room, work));
    Ok(None)
}
