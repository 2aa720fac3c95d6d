use super::{Dialect, Found, Meta, Sink, ZLIB, check_protocol};
use crate::WireError;
use crate::message::{Short, varint};

/// The header in which fbthrift's clients send their timeout, in milliseconds. Apache's libraries define none.
const TIMEOUT: &[u8] = b"client_timeout";
const PAIRS: u8 = 1;

/// Apache's header: varints, and strings that follow their length.
pub(crate) struct THeader;

impl Dialect for THeader {
    const MAGIC: [u8; 2] = [0x0f, 0xff];
    const MAY_FRAME: bool = false;

    #[inline]
    fn read(mut header: &[u8], found: &mut Found<'_>) -> Result<bool, WireError> {
        let header = &mut header;
        check_protocol(varint::read(header)?)?;
        let mut zlib = false;
        for _ in 0..varint::read(header)? {
            match varint::read(header)? {
                id if id == u32::from(ZLIB) && !zlib => zlib = true,
                id => return Err(WireError::Transform(id)),
            }
        }
        // Padding, or a block of an unknown kind, ends the header.
        while header.split_off_first() == Some(&PAIRS) {
            for _ in 0..varint::read(header)? {
                match (read_string(header)?, read_string(header)?) {
                    (TIMEOUT, millis) => found.timeout(millis),
                    (name, value) => found.pair(name, value)?,
                }
            }
        }
        Ok(zlib)
    }

    #[inline]
    fn write(protocol: u8, meta: &Meta<'_>, millis: Option<&str>, out: &mut impl Sink) {
        out.put(&[protocol, meta.style.zlib.into()]);
        if meta.style.zlib {
            out.put(&[ZLIB]);
        }
        let count = meta.headers.iter().len() + usize::from(millis.is_some());
        if count == 0 {
            return;
        }
        out.put(&[PAIRS]);
        varint::write(count as u32, |byte| out.put(&[byte]));
        if let Some(millis) = millis {
            write_string(TIMEOUT, out);
            write_string(millis.as_bytes(), out);
        }
        for (name, value) in meta.headers.iter() {
            write_string(name, out);
            write_string(value, out);
        }
    }
}

#[inline]
fn read_string<'a>(header: &mut &'a [u8]) -> Result<&'a [u8], Short> {
    let len = varint::read(header)?;
    header.split_off(..len as usize).ok_or(Short::Incomplete)
}

#[inline(always)]
fn write_string(text: &[u8], out: &mut impl Sink) {
    varint::write(text.len() as u32, |byte| out.put(&[byte]));
    out.put(text);
}
