//! Decoding a call's arguments before its middleware and handler start, within memory that the engine reserves.

use std::any::Any;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use compact_str::CompactString;
use tideweir::codec::Room;

use crate::protocol::{Cost, DecodeErrorKind, INLINE_MEMORY, Input, Limits, Whole, is_quick};
use crate::{Decode, DecodeError, Protocol};

/// Decoded arguments, whose type only their method knows.
pub(crate) type Arguments = Result<Box<dyn Any + Send>, DecodeError>;
pub(crate) type Decoder = fn(Protocol, &Input<'_>, &mut Cost) -> Arguments;

pub(crate) fn decoder<A: Decode + Send + 'static>() -> Decoder {
    |protocol, input, cost| Ok(Box::new(protocol.read(&Whole::<A>::NEW, || input.clone(), cost)?))
}

/// What a request knows besides its bytes. The two cases share their room, which keeps a request within a cache line.
pub(crate) enum Subject {
    Name(CompactString),
    Packed(Box<Packed>),
}

/// A method's name, and the place for its decoded arguments.
pub(crate) struct Packed {
    name: CompactString,
    decoder: Decoder,
    arguments: Mutex<Option<Arguments>>,
}

impl Subject {
    #[inline(never)]
    pub(super) fn packed(name: CompactString, decoder: Decoder) -> Self {
        Self::Packed(Box::new(Packed { name, decoder, arguments: Mutex::new(None) }))
    }

    #[inline(always)]
    pub(super) fn is_packed(&self) -> bool {
        matches!(self, Self::Packed(_))
    }

    #[inline]
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Packed(packed) => &packed.name,
        }
    }

    pub(super) fn rename(&mut self, new: CompactString) {
        match self {
            Self::Name(name) => *name = new,
            Self::Packed(packed) => packed.name = new,
        }
    }

    /// Does what [`ServerCodec::unpack`](tideweir::codec::ServerCodec::unpack) asks. An error is kept for the handler.
    pub(super) fn unpack(&mut self, bytes: &Bytes, protocol: Protocol, room: &mut Room<'_>) -> Option<usize> {
        let Self::Packed(packed) = self else { return Some(0) };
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
        let mut arguments = (packed.decoder)(protocol, &Input::new(bytes, limits).growing(&grow), &mut cost);
        if let Err(error) = &arguments
            && let DecodeErrorKind::TooLarge { size, .. } = *error.kind()
        {
            if size <= max_size {
                return None;
            }
            arguments = Err(DecodeErrorKind::TooLarge { size, limit: max_size }.into());
        }
        let memory = if arguments.is_ok() { cost.memory } else { 0 };
        packed.arguments = Mutex::new(Some(arguments));
        Some(memory)
    }

    #[inline(always)]
    pub(crate) fn take_arguments(&self) -> Option<Arguments> {
        let Self::Packed(packed) = self else { return None };
        packed.arguments.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// A clone has no decoded arguments, so its handler decodes for itself.
impl Clone for Subject {
    fn clone(&self) -> Self {
        Self::Name(self.name().into())
    }
}
