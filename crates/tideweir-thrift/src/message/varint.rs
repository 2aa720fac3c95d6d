//! The unsigned 32-bit varints of compact message heads and of THeader.

use super::Short;

/// Takes a varint off the front of `bytes`. Like Apache's C++ library, it accepts ten bytes and keeps 32 bits.
#[inline(always)]
pub(crate) fn read(bytes: &mut &[u8]) -> Result<u32, Short> {
    let mut value = 0u64;
    for shift in (0..70).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(Short::Incomplete)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value as u32);
        }
    }
    Err(Short::Malformed("a varint is longer than ten bytes"))
}

#[inline(always)]
pub(crate) fn write(mut value: u32, mut put: impl FnMut(u8)) {
    while value >= 0x80 {
        put(value as u8 | 0x80);
        value >>= 7;
    }
    put(value as u8);
}

#[inline(always)]
pub(crate) fn len(value: u32) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}
