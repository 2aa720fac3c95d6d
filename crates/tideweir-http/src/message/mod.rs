//! What requests and responses share: where a head ends, what its fields say of the body, and where that ends.
//!
//! A message stays in the read buffer until all of it is there, where the engine's budget and timeouts can see it.

mod chunked;
mod fields;
mod head;

use bytes::Bytes;
use http::StatusCode;
use tideweir::buffer::ReadBuf;

pub(crate) use chunked::{Chunks, Piece, write_chunk};
pub(crate) use fields::{Fields, has_token, is_framing, write_field, write_length};
pub(crate) use head::{HeadSearch, MAX_FIELDS, MAX_HEAD, head_error, header_map, recycle};

/// Why a message is refused, and the status that tells a client so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Violation {
    pub(crate) status: StatusCode,
    pub(crate) reason: &'static str,
}

impl Violation {
    pub(crate) const fn new(status: StatusCode, reason: &'static str) -> Self {
        Self { status, reason }
    }

    pub(crate) const fn bad(reason: &'static str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }
}

pub(crate) const TOO_LARGE: Violation =
    Violation::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than max_message_size allows");

/// How the end of a body is found, and how far the search has come.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Extent {
    Length(u64),
    Chunked {
        chunks: Chunks,
        scanned: usize,
    },
    /// Only a response may end with its connection.
    UntilClose,
}

impl Extent {
    pub(crate) fn chunked() -> Self {
        Self::Chunked { chunks: Chunks::default(), scanned: 0 }
    }

    /// Whether all of the body that begins at `start` has arrived. `limit` counts the chunks' framing too.
    #[inline]
    pub(crate) fn has_arrived(&mut self, input: &mut ReadBuf, start: usize, limit: usize) -> Result<bool, Violation> {
        let available = input.len() - start;
        match self {
            Self::Length(len) if *len > limit as u64 => Err(TOO_LARGE),
            Self::Length(len) if *len <= available as u64 => Ok(true),
            Self::Length(len) => {
                input.expect(start.saturating_add(*len as usize));
                Ok(false)
            }
            Self::Chunked { chunks, scanned } => scan_chunks(chunks, scanned, &input[start..], limit),
            Self::UntilClose if available > limit => Err(TOO_LARGE),
            Self::UntilClose => Ok(false),
        }
    }

    /// Removes the body, which has arrived, from the front of `input`.
    #[inline]
    pub(crate) fn take(self, input: &mut ReadBuf) -> Bytes {
        match self {
            Self::Length(0) => Bytes::new(),
            Self::Length(len) => input.take(len as usize),
            Self::Chunked { scanned, .. } => join_chunks(input, scanned),
            Self::UntilClose => input.take(input.len()),
        }
    }
}

fn scan_chunks(chunks: &mut Chunks, scanned: &mut usize, body: &[u8], limit: usize) -> Result<bool, Violation> {
    while let Some(piece) = chunks.next(&body[*scanned..])? {
        *scanned += piece.len();
        if chunks.owed().saturating_add(*scanned as u64) > limit as u64 {
            return Err(TOO_LARGE);
        }
    }
    Ok(chunks.have_ended())
}

fn join_chunks(input: &mut ReadBuf, len: usize) -> Bytes {
    let (mut chunks, mut rest, mut body) = (Chunks::default(), &input[..len], Vec::with_capacity(len));
    while let Ok(Some(piece)) = chunks.next(rest) {
        if let Piece::Data(len) = piece {
            body.extend_from_slice(&rest[..len]);
        }
        rest = &rest[piece.len()..];
    }
    input.skip(len);
    body.into()
}
