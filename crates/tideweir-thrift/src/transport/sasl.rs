//! The frames of the exchange that opens a SASL connection.

use bytes::Bytes;
use tideweir::buffer::{ReadBuf, WriteBuf};

use crate::WireError;

/// Above the largest Kerberos tickets, and small enough that strangers cannot hold much memory.
const MAX_PAYLOAD: usize = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Start = 1,
    Ok = 2,
    /// Understood, and refused.
    Bad = 3,
    /// Not understood.
    Error = 4,
    Complete = 5,
}

/// The status and the length.
pub(crate) const PREFIX: usize = 5;

/// Takes the next frame off `input`.
pub(crate) fn read(input: &mut ReadBuf) -> Result<Option<(Status, Bytes)>, WireError> {
    let Some((status, len)) = peek(input)?.map(|(status, payload)| (status, payload.len())) else { return Ok(None) };
    input.skip(PREFIX);
    Ok(Some((status, input.take(len))))
}

/// The frame at the front of `input`, once it has all arrived.
pub(crate) fn peek(input: &[u8]) -> Result<Option<(Status, &[u8])>, WireError> {
    let Some((&[status, len @ ..], rest)) = input.split_first_chunk::<PREFIX>() else { return Ok(None) };
    let known = [Status::Start, Status::Ok, Status::Bad, Status::Error, Status::Complete];
    let Some(status) = known.into_iter().find(|known| *known as u8 == status) else {
        return Err(WireError::Malformed("a SASL frame has an unknown status"));
    };
    let len = u32::from_be_bytes(len) as usize;
    if len > MAX_PAYLOAD {
        return Err(WireError::TooLarge { size: len as u64, exact: true, limit: MAX_PAYLOAD });
    }
    Ok(rest.get(..len).map(|payload| (status, payload)))
}

pub(crate) fn write(status: Status, payload: &[u8], out: &mut WriteBuf) {
    out.put(&[status as u8]);
    out.put(&(payload.len() as u32).to_be_bytes());
    out.put(payload);
}
