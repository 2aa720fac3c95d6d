//! Decoding that knows when it is too much work for an I/O thread.

use std::any::Any;

use bytes::Bytes;

use super::INLINE_EFFORT;
use crate::protocol::{
    BinaryReader, CompactReader, DecodeError, DecodeErrorKind, Input, Limits, Protocol, Reader, Type,
};

/// Values take about twice the memory that their bytes do.
const INLINE_MEMORY: usize = 2 * INLINE_EFFORT;
/// A long message with no more values than this is mostly `binary`, which costs nothing, or `string`, which shows in
/// its memory.
const FEW_VALUES: usize = 4096;

/// A decoded value and the memory that it allocated.
pub(super) type Decoded<T> = Result<(T, usize), DecodeError>;

/// Decoding for another thread to do. It hides its type, so that the code that hands it over exists once.
pub(super) type Job = Box<dyn FnOnce() -> Decoded<Box<dyn Any + Send>> + Send>;

/// Decodes with `read` at once if that is little work; if not, returns the job.
#[inline(always)]
pub(super) fn attempt<T: Send + 'static>(
    bytes: Bytes,
    protocol: Protocol,
    limits: Limits,
    read: impl Fn(&mut Input<'_>) -> Result<T, DecodeError> + Send + 'static,
) -> Result<Decoded<T>, Job> {
    if bytes.len() <= INLINE_EFFORT || has_few_values(&bytes, protocol) {
        let mut input = Input::new(&bytes, Limits { memory: limits.memory.min(INLINE_MEMORY), ..limits });
        match read(&mut input) {
            Ok(value) => return Ok(Ok((value, input.memory()))),
            Err(error) if limits.memory > INLINE_MEMORY && matches!(error.kind(), DecodeErrorKind::TooLarge { .. }) => {
            }
            Err(error) => return Ok(Err(error)),
        }
    }
    Err(Box::new(move || {
        let mut input = Input::new(&bytes, limits);
        Ok((Box::new(read(&mut input)?), input.memory()))
    }))
}

/// The value that a [`Job`] made.
pub(super) fn unbox<T: 'static>(value: Box<dyn Any + Send>) -> T {
    *value.downcast().expect("a job returns the type that it was made for")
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
