//! Decoding a call's arguments before its middleware and handler start, within memory that the engine reserves.

use std::any::Any;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use tideweir::codec::Room;

use crate::protocol::{Cost, DecodeErrorKind, INLINE_MEMORY, Input, Limits, Whole, is_quick};
use crate::{Decode, DecodeError, Protocol};

/// Decoded arguments, whose type only their method knows.
pub(crate) type Arguments = Result<Box<dyn Any + Send>, DecodeError>;
pub(crate) type Decoder = fn(Protocol, &Input<'_>, &mut Cost) -> Arguments;

pub(crate) fn decoder<A: Decode + Send + 'static>() -> Decoder {
    |protocol, input, cost| Ok(Box::new(protocol.read(&Whole::<A>::NEW, || input.clone(), cost)?))
}

/// A request's place for its decoded arguments. A clone is empty, so its handler decodes for itself.
#[derive(Default)]
pub(crate) struct Packed(Option<Box<(Decoder, Mutex<Option<Arguments>>)>>);

impl Packed {
    #[inline(never)]
    pub(super) fn new(decoder: Decoder) -> Self {
        Self(Some(Box::new((decoder, Mutex::new(None)))))
    }

    #[inline(always)]
    pub(super) fn is_some(&self) -> bool {
        self.0.is_some()
    }

    /// Does what [`ServerCodec::unpack`](tideweir::codec::ServerCodec::unpack) asks. An error is kept for the handler.
    pub(super) fn unpack(&mut self, bytes: &Bytes, protocol: Protocol, room: &mut Room<'_>) -> Option<usize> {
        let Some((decoder, place)) = self.0.as_deref_mut() else { return Some(0) };
        if room.is_io_thread && !is_quick(bytes, protocol) {
            return None;
        }
        let (most, max_size) = (if room.is_io_thread { INLINE_MEMORY } else { usize::MAX }, room.max_size);
        let (limits, room) = (Limits { depth: room.max_depth, memory: room.size().min(most) }, Mutex::new(room));
        let grow = |bytes: usize| {
            let mut room = room.lock().unwrap_or_else(PoisonError::into_inner);
            if bytes <= most && room.reserve(bytes) { room.size().min(most) } else { 0 }
        };
        let mut cost = Cost::default();
        let mut arguments = decoder(protocol, &Input::new(bytes, limits).growing(&grow), &mut cost);
        if let Err(error) = &arguments
            && let DecodeErrorKind::TooLarge { size, .. } = *error.kind()
        {
            if size <= max_size {
                return None;
            }
            arguments = Err(DecodeErrorKind::TooLarge { size, limit: max_size }.into());
        }
        let memory = if arguments.is_ok() { cost.memory } else { 0 };
        *place = Mutex::new(Some(arguments));
        Some(memory)
    }

    #[inline(always)]
    pub(crate) fn take(&self) -> Option<Arguments> {
        self.0.as_ref()?.1.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Clone for Packed {
    fn clone(&self) -> Self {
        Self(None)
    }
}
