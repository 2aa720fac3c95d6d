//! The reply to a call that admission refused: a `TApplicationException` with one more field.
//!
//! Stock libraries skip the field, and [`ApplicationException`](crate::ApplicationException) has no room for it. So a
//! handler that passes a backend's refusal up, in any language, sends an ordinary failure.

use bytes::Bytes;
use tideweir::codec::Failure;

use crate::protocol::{Reader, Type, Writer};
use crate::{Decode, DecodeError, Encode, ExceptionKind, Protocol};

const MARK: i16 = 100;

pub(crate) struct NotRun(pub(crate) bool);

impl NotRun {
    pub(crate) fn marks(protocol: Protocol, exception: &Bytes) -> bool {
        matches!(protocol.deserialize(exception), Ok(Self(true)))
    }
}

impl Encode for NotRun {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        let (message, code) = (Failure::Overloaded.to_string(), ExceptionKind::INTERNAL_ERROR.0);
        writer.write_struct().field(1, &message).field(2, &code).field(MARK, &self.0).finish();
    }
}

impl Decode for NotRun {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let mut mark = None;
        reader.read_struct("TApplicationException", |reader, field| match field.id {
            MARK => reader.read_field(field, &mut mark),
            _ => reader.skip(field.ty),
        })?;
        Ok(Self(mark.unwrap_or(false)))
    }
}
