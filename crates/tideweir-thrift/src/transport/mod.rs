//! How messages are delimited on a connection.

mod detect;
pub(crate) mod header;
pub(crate) mod http;
pub(crate) mod inflation;
mod reader;
pub(crate) mod sasl;
pub(crate) mod zlib;

use std::fmt;
use std::str::FromStr;

use tideweir::buffer::WriteBuf;

pub(crate) use reader::{Incoming, Reader};

use crate::message::Outgoing;

/// How messages are delimited on a connection. A client must use its server's; tideweir's servers detect it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// Each message follows its length.
    #[default]
    Framed,
    /// Messages follow each other with nothing between them. It is also called unframed.
    Buffered,
    /// Apache's THeader: frames with headers, a deadline and optional compression.
    ///
    /// The deadline is the header `client_timeout`, in milliseconds. Flag 1 allows replies in any order.
    ///
    /// A server inflates a compressed call of over 64 KiB off its I/O thread, once its memory budget has room, and
    /// never compresses replies. A client treats compressed replies in the same way.
    Header,
    /// The TTHeader of Kitex and Volo: frames with headers and a deadline.
    ///
    /// The deadline is key 12, in milliseconds. Flag 1 allows replies in any order. A multiplexed service's label is
    /// the header `isn`, and a reply with the header `crrst` retires its connection.
    ///
    /// Numbered keys appear as the headers `tt-log-id`, `tt-env`, `tt-from-service`, `tt-from-cluster`, `tt-from-idc`,
    /// `tt-from-method`, `tt-to-service`, `tt-to-cluster` and `tt-to-idc`.
    TtHeader,
    /// Frames, after a SASL exchange that authenticates the client.
    Sasl,
    /// Each call is an HTTP POST, and its reply the response.
    Http,
}

impl Transport {
    const NAMES: [(Self, &str); 6] = [
        (Self::Framed, "framed"),
        (Self::Buffered, "buffered"),
        (Self::Header, "header"),
        (Self::TtHeader, "ttheader"),
        (Self::Sasl, "sasl"),
        (Self::Http, "http"),
    ];

    /// Whether it has room for headers.
    #[inline]
    pub fn has_headers(self) -> bool {
        matches!(self, Self::Header | Self::TtHeader | Self::Http)
    }

    /// Like `write`, if that takes no more than a length. It returns whether it did.
    #[inline(always)]
    pub(crate) fn write_plain(self, message: &Outgoing<'_>, out: &mut WriteBuf) -> bool {
        match self {
            Self::Buffered => {}
            Self::Framed | Self::Sasl if message.len() <= MAX_FRAME => out.put(&(message.len() as u32).to_be_bytes()),
            _ => return false,
        }
        message.write(out);
        true
    }

    /// Writes a message, with `meta` if there is room for it. Nothing is written if it is too large for a frame.
    #[inline(always)]
    pub(crate) fn write(
        self,
        message: &Outgoing<'_>,
        meta: &header::Meta<'_>,
        out: &mut WriteBuf,
    ) -> Result<(), Unsendable> {
        match self {
            Self::Buffered | Self::Http => {}
            Self::Framed | Self::Sasl => out.put(&frame_len(message.len())?),
            Self::Header => return header::write::<header::THeader>(message, meta, out),
            Self::TtHeader => return header::write::<header::TtHeader>(message, meta, out),
        }
        message.write(out);
        Ok(())
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Transport {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = if text.eq_ignore_ascii_case("unframed") { "buffered" } else { text };
        let named = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(transport, _)| *transport).ok_or("expected framed, buffered, header, ttheader, sasl or http")
    }
}

/// Why a message does not fit its transport.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unsendable {
    #[error("a message of {0} bytes is over the limit of {MAX_FRAME} bytes for a frame")]
    Message(usize),
    #[error("headers of {0} bytes are over the limit of {limit} bytes", limit = header::MAX_HEADER)]
    Headers(usize),
    #[error("the name or value of the header \"{0}\" has a character that HTTP does not allow")]
    Field(String),
}

/// Longer frames would begin like text, and other libraries refuse them.
pub(crate) const MAX_FRAME: usize = 0x3fff_ffff;

#[inline(always)]
pub(crate) fn frame_len(len: usize) -> Result<[u8; 4], Unsendable> {
    if len <= MAX_FRAME { Ok((len as u32).to_be_bytes()) } else { Err(Unsendable::Message(len)) }
}
