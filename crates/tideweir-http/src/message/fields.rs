use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, StatusCode, Version};
use tideweir::buffer::WriteBuf;

use super::{Extent, Violation};

/// What the header fields of a message say about its framing and its connection.
#[derive(Debug, Default)]
pub(crate) struct Fields<'a> {
    length: Option<u64>,
    /// How many transfer codings are listed, if the field is there at all.
    codings: Option<usize>,
    chunked: bool,
    close: bool,
    keep_alive: bool,
    pub(crate) hosts: usize,
    pub(crate) host: &'a [u8],
    pub(crate) expects_continue: bool,
    pub(crate) expects_other: bool,
}

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn read(headers: &[httparse::Header<'a>]) -> Result<Self, Violation> {
        let mut fields = Self::default();
        for &httparse::Header { name, value } in headers {
            if name.eq_ignore_ascii_case("host") {
                (fields.hosts, fields.host) = (fields.hosts + 1, value);
            } else if name.eq_ignore_ascii_case("content-length") {
                fields.add_length(value)?;
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                fields.add_codings(value)?;
            } else if name.eq_ignore_ascii_case("connection") {
                fields.close |= has_token(value, "close");
                fields.keep_alive |= has_token(value, "keep-alive");
            } else if name.eq_ignore_ascii_case("expect") {
                fields.expects_continue |= has_token(value, "100-continue");
                fields.expects_other |= tokens(value).any(|token| !token.eq_ignore_ascii_case(b"100-continue"));
            }
        }
        Ok(fields)
    }

    /// How the body is delimited, if the fields say.
    #[inline]
    pub(crate) fn extent(&self, version: Version) -> Result<Option<Extent>, Violation> {
        Err(match self.codings {
            None => return Ok(self.length.map(Extent::Length)),
            Some(_) if self.length.is_some() => Violation::bad("it has both Content-Length and Transfer-Encoding"),
            Some(_) if version == Version::HTTP_10 => Violation::bad("HTTP/1.0 has no Transfer-Encoding"),
            Some(_) if !self.chunked => Violation::bad("Transfer-Encoding does not end in chunked"),
            Some(1) => return Ok(Some(Extent::chunked())),
            Some(_) => Violation::new(StatusCode::NOT_IMPLEMENTED, "chunked is the only supported transfer coding"),
        })
    }

    /// Whether the connection ends with this exchange.
    #[inline]
    pub(crate) fn closes(&self, version: Version) -> bool {
        self.close || (version == Version::HTTP_10 && !self.keep_alive)
    }

    /// One length may be repeated, as some proxies do.
    fn add_length(&mut self, value: &[u8]) -> Result<(), Violation> {
        for digits in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
                return Err(Violation::bad("Content-Length is not a number"));
            }
            let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            let length = length.ok_or(Violation::bad("Content-Length does not fit in 64 bits"))?;
            if self.length.replace(length).is_some_and(|other| other != length) {
                return Err(Violation::bad("it has Content-Length values that differ"));
            }
        }
        Ok(())
    }

    fn add_codings(&mut self, value: &[u8]) -> Result<(), Violation> {
        let count = self.codings.get_or_insert(0);
        for coding in tokens(value) {
            if self.chunked {
                return Err(Violation::bad("Transfer-Encoding goes on after chunked"));
            }
            (*count, self.chunked) = (*count + 1, coding.eq_ignore_ascii_case(b"chunked"));
        }
        Ok(())
    }
}

/// Whether a comma-separated list has `token` in it.
pub(crate) fn has_token(list: &[u8], token: &str) -> bool {
    tokens(list).any(|listed| listed.eq_ignore_ascii_case(token.as_bytes()))
}

fn tokens(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|token| !token.is_empty())
}

/// Whether it is a field that the codecs write themselves, so that it cannot disagree with the body.
#[inline]
pub(crate) fn is_framing(name: &HeaderName) -> bool {
    name == CONTENT_LENGTH || name == TRANSFER_ENCODING
}

/// Neither type can hold CR, LF or NUL, so a field cannot add a line.
#[inline]
pub(crate) fn write_field(name: &HeaderName, value: &HeaderValue, out: &mut WriteBuf) {
    out.put(name.as_ref());
    out.put(b": ");
    out.put(value.as_bytes());
    out.put(b"\r\n");
}

#[inline]
pub(crate) fn write_length(len: u64, out: &mut WriteBuf) {
    out.put(b"content-length: ");
    out.put(itoa::Buffer::new().format(len).as_bytes());
    out.put(b"\r\n");
}
