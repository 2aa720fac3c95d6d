//! THeader's compression.

use bytes::Bytes;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit};
use tideweir::buffer::WriteBuf;

use crate::WireError;
use crate::message::Outgoing;

/// The most bytes that one byte of deflated data can stand for.
pub(crate) const MAX_RATIO: usize = 1032;

#[inline(never)]
pub(super) fn deflate(message: &Outgoing<'_>) -> Vec<u8> {
    let mut plain = WriteBuf::new();
    message.write(&mut plain);
    miniz_oxide::deflate::compress_to_vec_zlib(&plain.into_bytes(), 1)
}

/// Gives up as soon as the message is longer than `limit`.
#[inline(never)]
pub(crate) fn inflate(deflated: &[u8], limit: usize) -> Result<Bytes, WireError> {
    let mut message = decompress_to_vec_zlib_with_limit(deflated, limit).map_err(|error| match error.status {
        TINFLStatus::HasMoreOutput => WireError::TooLarge { size: limit as u64 + 1, exact: false, limit },
        _ => WireError::Malformed("its zlib data is corrupt"),
    })?;
    message.shrink_to_fit();
    Ok(message.into())
}
