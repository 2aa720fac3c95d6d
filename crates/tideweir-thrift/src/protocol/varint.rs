//! Integers as groups of seven bits, the lowest first; the top bit of a byte says that more follow.
//!
//! Up to eight groups are handled as one word, so that a mix of lengths costs no mispredicted branches.

use super::{DecodeError, DecodeErrorKind, Input, Output};

const MORE: u64 = 0x8080_8080_8080_8080;

#[inline(always)]
pub(super) fn read(input: &mut Input<'_>) -> Result<u64, DecodeError> {
    if let Some(byte @ ..0x80) = input.rest().first().copied() {
        input.take(1)?;
        return Ok(byte.into());
    }
    if let Some(word) = input.rest().first_chunk().map(|&word| u64::from_le_bytes(word))
        && let ends @ 1.. = !word & MORE
    {
        input.take(ends.trailing_zeros() as usize / 8 + 1)?;
        return Ok(gather(word & (ends ^ (ends - 1))));
    }
    let (value, len) = read_bytewise(input.rest())?;
    input.take(len)?;
    Ok(value)
}

#[inline(never)]
fn read_bytewise(bytes: &[u8]) -> Result<(u64, usize), DecodeError> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(DecodeErrorKind::IntegerOverflow.into());
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(DecodeErrorKind::Truncated.into())
}

#[inline(always)]
pub(super) fn write(output: &mut Output<'_>, value: u64) {
    if value < 0x80 {
        output.put([value as u8]);
    } else if value < 1 << 56 {
        let groups = spread(value);
        // Without a newer target CPU, counting leading zeros is the slower instruction.
        let unused = groups.swap_bytes().trailing_zeros() / 8;
        output.put_first((groups | MORE >> 8 >> (8 * unused)).to_le_bytes(), 8 - unused as usize);
    } else {
        output.put((spread(value) | MORE).to_le_bytes());
        output.put_first([(value >> 56) as u8, 1], 1 + (value >> 63) as usize);
    }
}

/// Gives each of the low eight groups a byte.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let value = value & 0x0000_0000_0fff_ffff | value << 4 & 0x0fff_ffff_0000_0000;
    let value = value & 0x0000_3fff_0000_3fff | value << 2 & 0x3fff_0000_3fff_0000;
    value & 0x007f_007f_007f_007f | value << 1 & 0x7f00_7f00_7f00_7f00
}

/// Joins the low seven bits of each byte.
#[inline(always)]
fn gather(word: u64) -> u64 {
    let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
    word & 0x0000_0000_0fff_ffff | (word & 0x0fff_ffff_0000_0000) >> 4
}

/// Maps integers near zero, of either sign, to small ones.
#[inline(always)]
pub(super) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub(super) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
