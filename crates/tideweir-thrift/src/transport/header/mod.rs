//! What THeader and TTHeader share: a fixed prefix, a padded header of their own, and then a whole message.

mod theader;
mod ttheader;

use std::time::Duration;

use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

pub(crate) use theader::THeader;
pub(crate) use ttheader::{RETIRE, SERVICE, TtHeader};

use super::{Unsendable, frame_len, zlib};
use crate::message::{Outgoing, Short, take};
use crate::{Protocol, WireError};

/// The longest header that every library reads.
pub(super) const MAX_HEADER: usize = 65_532;
/// Each costs far more memory than the two bytes that it may take on the wire.
const MAX_PAIRS: usize = 1024;
const ANY_ORDER: u16 = 1;
const ZLIB: u8 = 1;

/// The details of a frame that its reply mirrors.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Style {
    /// The frame's sequence id, which need not be its message's.
    pub(crate) id: i32,
    /// The client matches replies by id.
    pub(crate) any_order: bool,
    pub(crate) zlib: bool,
    /// The message has a length of its own, as TTHeader allows.
    pub(crate) framed: bool,
}

impl Style {
    pub(super) fn of_prefix(frame: &[u8]) -> Self {
        let [_, _, _, flags, id @ ..] = frame.first_chunk::<8>().copied().unwrap_or_default();
        Self { id: i32::from_be_bytes(id), any_order: u16::from(flags) & ANY_ORDER != 0, ..Self::default() }
    }
}

/// What goes into a header.
pub(crate) struct Meta<'a> {
    pub(crate) style: Style,
    pub(crate) timeout: Option<Duration>,
    pub(crate) headers: &'a Headers,
    /// The service that is called, where the header names it.
    pub(crate) service: Option<&'a str>,
}

/// The part in which the two transports differ.
pub(crate) trait Dialect {
    const MAGIC: [u8; 2];
    /// Whether the message may have a length of its own.
    const MAY_FRAME: bool;

    /// Reads the header, and returns whether the message is compressed.
    fn read(header: &[u8], found: &mut Found<'_>) -> Result<bool, WireError>;

    /// Writes the header, without padding. `millis` is the timeout as text.
    fn write(protocol: u8, meta: &Meta<'_>, millis: Option<&str>, out: &mut impl Sink);
}

/// Takes the prefix and the header off a frame, and leaves the message.
#[inline]
pub(super) fn read<D: Dialect>(
    frame: &mut &[u8],
    timeout: &mut Option<Duration>,
    headers: &mut Headers,
) -> Result<Style, WireError> {
    let prefix = take::<10>(frame)?;
    if prefix[..2] != D::MAGIC {
        return Err(WireError::Malformed("a frame lacks the magic number of the connection's header transport"));
    }
    let words = u16::from_be_bytes([prefix[8], prefix[9]]);
    let header = frame.split_off(..usize::from(words) * 4).ok_or(Short::Incomplete)?;
    let zlib = D::read(header, &mut Found { timeout, headers })?;
    // No message begins with a byte from 1 to 0x3f, and only one in the old binary style with 0.
    let framed = D::MAY_FRAME && matches!(frame, [..0x40, _, _, _, 0 | 0x80 | 0x82, ..]);
    if framed {
        take::<4>(frame)?;
    }
    Ok(Style { zlib, framed, ..Style::of_prefix(&prefix) })
}

/// Whether the start of a frame holds all that [`read`] looks at.
pub(super) fn has_arrived(frame: &[u8]) -> bool {
    frame
        .first_chunk::<10>()
        .is_some_and(|&[.., high, low]| frame.len() >= 10 + usize::from(u16::from_be_bytes([high, low])) * 4 + 5)
}

#[inline]
pub(super) fn write<D: Dialect>(message: &Outgoing<'_>, meta: &Meta<'_>, out: &mut WriteBuf) -> Result<(), Unsendable> {
    let protocol = if message.protocol == Protocol::Compact { 2 } else { 0 };
    let mut digits = itoa::Buffer::new();
    // Zero would mean no deadline.
    let millis = meta.timeout.map(|timeout| digits.format(timeout.as_millis().clamp(1, i32::MAX as u128) as u32));
    let mut header_len = 0;
    D::write(protocol, meta, millis, &mut header_len);
    if header_len > MAX_HEADER {
        return Err(Unsendable::Headers(header_len));
    }
    let words = header_len.div_ceil(4);
    let deflated = meta.style.zlib.then(|| zlib::deflate(message));
    let len = deflated.as_ref().map_or_else(|| message.len(), Vec::len);

    let mut prefix = [0; 14];
    prefix[..4].copy_from_slice(&frame_len(10 + words * 4 + usize::from(meta.style.framed) * 4 + len)?);
    prefix[4..6].copy_from_slice(&D::MAGIC);
    prefix[6..8].copy_from_slice(&(u16::from(meta.style.any_order) * ANY_ORDER).to_be_bytes());
    prefix[8..12].copy_from_slice(&meta.style.id.to_be_bytes());
    prefix[12..].copy_from_slice(&(words as u16).to_be_bytes());
    out.put(&prefix);
    D::write(protocol, meta, millis, out);
    (header_len..words * 4).for_each(|_| out.put(&[0]));
    if meta.style.framed {
        out.put(&(len as u32).to_be_bytes());
    }
    match deflated {
        Some(deflated) => out.put_shared(&deflated.into()),
        None => message.write(out),
    }
    Ok(())
}

/// Where a header's contents go.
pub(crate) struct Found<'a> {
    timeout: &'a mut Option<Duration>,
    headers: &'a mut Headers,
}

impl Found<'_> {
    fn pair(&mut self, name: &[u8], value: &[u8]) -> Result<(), WireError> {
        if self.headers.iter().len() == MAX_PAIRS {
            return Err(WireError::Malformed("it has more than 1,024 headers"));
        }
        self.headers.push(tideweir::buffer::copy(name), tideweir::buffer::copy(value));
        Ok(())
    }

    /// Zero, and whatever is not a number, means no deadline.
    #[inline]
    fn timeout(&mut self, millis: &[u8]) {
        let digit = |sum: u32, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?);
        let millis = millis.iter().try_fold(0, digit).filter(|millis| *millis > 0);
        *self.timeout = millis.map(|millis| Duration::from_millis(millis.into()));
    }
}

#[inline]
fn check_protocol(id: u32) -> Result<(), WireError> {
    if matches!(id, 0 | 2) { Ok(()) } else { Err(WireError::HeaderProtocol(id)) }
}

/// A header is written twice: first to a count, since its length comes before it.
pub(crate) trait Sink {
    fn put(&mut self, bytes: &[u8]);
}

impl Sink for usize {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        *self += bytes.len();
    }
}

impl Sink for WriteBuf {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        WriteBuf::put(self, bytes);
    }
}
