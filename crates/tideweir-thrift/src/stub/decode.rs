//! Decoding that knows when it is too much work for an I/O thread.

use std::any::Any;

use bytes::Bytes;

use super::INLINE_EFFORT;
use crate::protocol::{
    BinaryReader, CompactReader, DecodeError, DecodeErrorKind, Input, Limits, Parse, Protocol, Reader, Type,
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

/// Decodes at once if that is little work; if not, returns the job.
#[inline(always)]
pub(super) fn attempt<P>(bytes: &Bytes, protocol: Protocol, limits: Limits, parse: P) -> Result<Decoded<P::Value>, Job>
where
    P: Parse<Value: Send> + Send + 'static,
{
    if bytes.len() <= INLINE_EFFORT || has_few_values(bytes, protocol) {
        let inline = Limits { memory: limits.memory.min(INLINE_MEMORY), ..limits };
        match protocol.read(&parse, || Input::new(bytes, inline)) {
            (Ok(value), cost) => return Ok(Ok((value, cost.memory))),
            (Err(error), _) if inline != limits && matches!(error.kind(), DecodeErrorKind::TooLarge { .. }) => {}
            (Err(error), _) => return Ok(Err(error)),
        }
    }
    let bytes = bytes.clone();
    Err(Box::new(move || {
        let (value, cost) = protocol.read(&parse, || Input::new(&bytes, limits));
        Ok((Box::new(value?), cost.memory))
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
