//! Decoding that knows when it is too much work for an I/O thread.

use std::any::Any;

use bytes::Bytes;

use crate::protocol::{
    Cost, DecodeError, DecodeErrorKind, INLINE_EFFORT, INLINE_MEMORY, Input, Limits, Parse, Protocol, is_quick,
};

/// Decoding for another thread to do, which yields the value and the memory that it allocated. It hides its type, so
/// that the code that hands it over exists once.
pub(super) type Job = Box<dyn FnOnce() -> Result<(Box<dyn Any + Send>, usize), DecodeError> + Send>;

/// Decodes at once, and notes the `cost`. If that is much work it fails, and [`job`] then takes over.
#[inline(always)]
pub(super) fn attempt<P: Parse>(
    bytes: &Bytes,
    protocol: Protocol,
    limits: Limits,
    parse: &P,
    cost: &mut Cost,
) -> Result<P::Value, DecodeError> {
    let limits = Limits { memory: limits.memory.min(INLINE_MEMORY), ..limits };
    if !is_quick(bytes, protocol) {
        return Err(DecodeErrorKind::TooLarge { size: bytes.len(), limit: INLINE_EFFORT }.into());
    }
    protocol.read(parse, || Input::new(bytes, limits), cost)
}

/// The job that decodes in full what an [`attempt`] found too large. Any other `error` is final.
#[cold]
pub(super) fn job<P>(
    error: DecodeError,
    bytes: &Bytes,
    protocol: Protocol,
    limits: Limits,
    parse: P,
) -> Result<Job, DecodeError>
where
    P: Parse<Value: Send> + Send + 'static,
{
    let DecodeErrorKind::TooLarge { .. } = error.kind() else { return Err(error) };
    let bytes = bytes.clone();
    Ok(Box::new(move || {
        let mut cost = Cost::default();
        let value = protocol.read(&parse, || Input::new(&bytes, limits), &mut cost)?;
        Ok((Box::new(value), cost.memory))
    }))
}

/// The value that a [`Job`] made.
pub(super) fn unbox<T: 'static>(value: Box<dyn Any + Send>) -> T {
    *value.downcast().expect("a job returns the type that it was made for")
}
