//! The chunked coding, to the letter of RFC 9112 section 7.1. Two parsers that differ here let requests be smuggled.

use std::io::Write;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};
use tideweir::buffer::WriteBuf;

use super::{MAX_HEAD, Violation};

/// The longest line that gives a chunk's size and extensions, or a trailer field.
const MAX_LINE: usize = 4096;

/// A position within a chunked body.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Chunks {
    #[default]
    Size,
    Data(u64),
    AfterData,
    /// Holds the length of the trailer so far.
    Trailer(usize),
    Ended,
}

/// What the next bytes of a chunked body are, and how many.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Piece {
    Data(usize),
    Framing(usize),
}

impl Piece {
    pub(crate) fn len(self) -> usize {
        let (Self::Data(len) | Self::Framing(len)) = self;
        len
    }
}

impl Chunks {
    /// Steps over the piece at the front of `input`, unless more must arrive or the body has ended.
    pub(crate) fn next(&mut self, input: &[u8]) -> Result<Option<Piece>, Violation> {
        let (next, piece) = match *self {
            _ if input.is_empty() => return Ok(None),
            Self::Ended => return Ok(None),
            Self::Data(owed) if owed > input.len() as u64 => {
                (Self::Data(owed - input.len() as u64), Piece::Data(input.len()))
            }
            Self::Data(owed) => (Self::AfterData, Piece::Data(owed as usize)),
            Self::AfterData => match input {
                [b'\r'] => return Ok(None),
                [b'\r', b'\n', ..] => (Self::Size, Piece::Framing(2)),
                _ => return Err(Violation::bad("a chunk is not followed by CRLF where its size says that it ends")),
            },
            Self::Size => {
                let Some(line) = line(input)? else { return Ok(None) };
                let size = size(line).ok_or(Violation::bad("a chunk's size or extension is malformed"))?;
                (if size == 0 { Self::Trailer(0) } else { Self::Data(size) }, Piece::Framing(line.len() + 2))
            }
            Self::Trailer(len) => {
                let Some(line) = line(input)? else { return Ok(None) };
                (Self::after_trailer(len, line)?, Piece::Framing(line.len() + 2))
            }
        };
        *self = next;
        Ok(Some(piece))
    }

    /// How many bytes of the current chunk are still to come.
    pub(crate) fn owed(&self) -> u64 {
        if let Self::Data(owed) = self { *owed } else { 0 }
    }

    pub(crate) fn have_ended(&self) -> bool {
        matches!(self, Self::Ended)
    }

    /// Trailer fields are checked and dropped, so none can pass for a header.
    fn after_trailer(len: usize, line: &[u8]) -> Result<Self, Violation> {
        if line.is_empty() {
            return Ok(Self::Ended);
        }
        let is_field = memchr::memchr(b':', line).is_some_and(|colon| {
            HeaderName::from_bytes(&line[..colon]).is_ok() && HeaderValue::from_bytes(&line[colon + 1..]).is_ok()
        });
        match len + line.len() + 2 {
            _ if !is_field => Err(Violation::bad("a trailer field is malformed")),
            len if len <= MAX_HEAD => Ok(Self::Trailer(len)),
            _ => Err(Violation::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the trailer is over 64 KiB")),
        }
    }
}

/// Writes `data` as one chunk. Empty data is left out, since it would end the body.
pub(crate) fn write_chunk(data: &Bytes, out: &mut WriteBuf) {
    if !data.is_empty() {
        let _ = write!(out, "{:x}\r\n", data.len());
        out.put_shared(data);
        out.put(b"\r\n");
    }
}

fn line(input: &[u8]) -> Result<Option<&[u8]>, Violation> {
    match memchr::memchr(b'\n', &input[..input.len().min(MAX_LINE)]) {
        Some(end) => {
            input[..end].strip_suffix(b"\r").map(Some).ok_or(Violation::bad("a chunk's line ends in a bare LF"))
        }
        None if input.len() >= MAX_LINE => Err(Violation::bad("a chunk's line is over 4 KiB")),
        None => Ok(None),
    }
}

fn size(line: &[u8]) -> Option<u64> {
    let (digits, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let size = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    are_extensions(rest).map(|()| size)
}

/// `*( BWS ";" BWS token [ BWS "=" BWS ( token / quoted-string ) ] )`
fn are_extensions(mut rest: &[u8]) -> Option<()> {
    while !rest.is_empty() {
        rest = past_token(past_mark(rest, b';')?)?;
        if let Some(value) = past_mark(rest, b'=') {
            rest = past_token(value).or_else(|| past_quoted(value))?;
        }
    }
    Some(())
}

fn past_mark(text: &[u8], mark: u8) -> Option<&[u8]> {
    let past_blanks = |text| past_all(text, |byte| byte == b' ' || byte == b'\t');
    past_blanks(text).strip_prefix(&[mark]).map(past_blanks)
}

fn past_token(text: &[u8]) -> Option<&[u8]> {
    let rest = past_all(text, |byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte));
    (rest.len() < text.len()).then_some(rest)
}

fn past_quoted(text: &[u8]) -> Option<&[u8]> {
    let is_text = |byte: &u8| *byte == b'\t' || !byte.is_ascii_control();
    let mut rest = text.strip_prefix(b"\"")?;
    loop {
        rest = match rest {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] if is_text(byte) => rest,
            _ => return None,
        };
    }
}

fn past_all(text: &[u8], matches: impl Fn(u8) -> bool) -> &[u8] {
    &text[text.iter().take_while(|&&byte| matches(byte)).count()..]
}
