//! THeader's compression. Each thread keeps its zlib state, which costs more to set up than a small call does.

use std::cell::RefCell;

use bytes::Bytes;
use tideweir::buffer::WriteBuf;
use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

use crate::WireError;
use crate::message::Outgoing;

/// The most bytes that one byte of deflated data can stand for.
const MAX_RATIO: usize = 1032;
const WINDOW_BITS: u8 = 15;
/// Level 1 uses fixed codes. From about this length on, the codes that level 2 makes are worth their table.
const OWN_CODES_FROM: usize = 512;
/// How much is inflated at a time when it is only counted.
const SCRATCH: usize = 32 << 10;

thread_local! {
    static DEFLATER: RefCell<Deflate> = RefCell::new(Deflate::new(1, true, WINDOW_BITS));
    static INFLATER: RefCell<Inflate> = RefCell::new(Inflate::new(true, WINDOW_BITS));
}

#[inline(never)]
pub(super) fn deflate(message: &Outgoing<'_>) -> Vec<u8> {
    let mut plain = WriteBuf::new();
    message.write(&mut plain);
    let plain = plain.into_bytes();
    let mut deflated = vec![0; zlib_rs::compress_bound(plain.len())];
    DEFLATER.with_borrow_mut(|deflater| {
        deflater.reset();
        let level = deflater.set_level(if plain.len() < OWN_CODES_FROM { 1 } else { 2 });
        let status = level.and_then(|_| deflater.compress(&plain, &mut deflated, DeflateFlush::Finish));
        assert_eq!(status, Ok(Status::StreamEnd), "zlib's bound leaves room for any input");
        deflated.truncate(deflater.total_out() as usize);
    });
    deflated.shrink_to_fit();
    deflated
}

/// What [`inflate_within`] made of a message.
#[derive(Clone)]
pub(crate) enum Inflated {
    Whole(Bytes),
    /// It did not fit, and has exactly this length.
    Needs(usize),
}

/// Inflates into at most `room` bytes, or else only counts. It gives up as soon as the message is longer than `limit`.
#[inline(never)]
pub(crate) fn inflate_within(deflated: &[u8], room: usize, limit: usize) -> Result<Inflated, WireError> {
    INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(true);
        let mut message = vec![0; room.min(limit).min(deflated.len().saturating_mul(MAX_RATIO))];
        let mut scratch = None;
        loop {
            let (read, len) = (inflater.total_in() as usize, inflater.total_out() as usize);
            let output = match message.get_mut(len..) {
                Some(rest @ [_, ..]) => rest,
                _ => &mut scratch.get_or_insert([0; SCRATCH])[..],
            };
            let status = inflater.decompress(&deflated[read..], output, InflateFlush::NoFlush);
            let (total, full) = (inflater.total_out() as usize, len + output.len());
            match status {
                _ if total > limit => return Err(WireError::TooLarge { size: limit as u64 + 1, exact: false, limit }),
                Ok(Status::StreamEnd) if total > message.len() => return Ok(Inflated::Needs(total)),
                Ok(Status::StreamEnd) => {
                    message.truncate(total);
                    message.shrink_to_fit();
                    return Ok(Inflated::Whole(message.into()));
                }
                Ok(_) if total == full => {}
                _ => return Err(WireError::Malformed("its zlib data is corrupt")),
            }
        }
    })
}

/// Gives up as soon as the message is longer than `limit`.
#[inline(never)]
pub(crate) fn inflate(deflated: &[u8], limit: usize) -> Result<Bytes, WireError> {
    INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(true);
        let mut message = Vec::new();
        loop {
            let len = message.len();
            let room = (deflated.len() * 4).max(len).max(64).min((limit - len).saturating_add(1));
            message.reserve_exact(room);
            message.resize(len + room, 0);
            let rest = &deflated[inflater.total_in() as usize..];
            let status = inflater.decompress(rest, &mut message[len..], InflateFlush::NoFlush);
            message.truncate(inflater.total_out() as usize);
            match status {
                _ if message.len() > limit => {
                    return Err(WireError::TooLarge { size: limit as u64 + 1, exact: false, limit });
                }
                Ok(Status::StreamEnd) => break,
                Ok(_) if message.len() == len + room => {}
                _ => return Err(WireError::Malformed("its zlib data is corrupt")),
            }
        }
        message.shrink_to_fit();
        Ok(message.into())
    })
}
