use std::cell::Cell;
use std::mem;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tideweir::buffer::ReadBuf;

use super::Violation;

/// The longest start line and header fields, together.
pub(crate) const MAX_HEAD: usize = 64 << 10;
pub(crate) const MAX_FIELDS: usize = 128;
/// Up to here every byte is parsed as it comes, so that another protocol's opening is refused at once.
const OPENING: usize = 32;

/// Decides when a head that arrives in pieces is worth parsing again, so that trickling one in costs linear time.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct HeadSearch {
    seen: u32,
}

impl HeadSearch {
    /// The bytes to parse, if they may hold news: a line has ended, or the limit is reached.
    #[inline]
    pub(crate) fn candidate<'a>(&mut self, input: &'a mut ReadBuf) -> Option<&'a [u8]> {
        // Some peers follow a body with an empty line.
        while let [b'\n', ..] | [b'\r', b'\n', ..] = **input {
            input.skip(1);
            self.seen = 0;
        }
        let (head, seen) = (&input[..input.len().min(MAX_HEAD)], self.seen as usize);
        self.seen = head.len() as u32;
        let has_news = seen < OPENING || head.len() == MAX_HEAD || memchr::memchr(b'\n', &head[seen..]).is_some();
        has_news.then_some(head)
    }

    /// Judges a candidate that turned out to be unfinished.
    pub(crate) fn check_partial(head: &[u8]) -> Result<(), Violation> {
        match head.len() {
            ..MAX_HEAD => Ok(()),
            _ if !head.contains(&b'\n') => {
                Err(Violation::new(StatusCode::URI_TOO_LONG, "the first line is over 64 KiB"))
            }
            _ => Err(Violation::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are over 64 KiB")),
        }
    }
}

thread_local! {
    /// A map that a message on this thread has finished with, which saves the next one two allocations.
    static SPARE: Cell<Option<HeaderMap>> = const { Cell::new(None) };
}

#[inline]
pub(crate) fn header_map(fields: &[httparse::Header<'_>]) -> Result<HeaderMap, Violation> {
    let mut map = SPARE.take().unwrap_or_default();
    map.reserve(fields.len());
    for field in fields {
        let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(|_| BAD_NAME)?;
        map.append(name, HeaderValue::from_bytes(field.value).map_err(|_| BAD_VALUE)?);
    }
    Ok(map)
}

#[inline]
pub(crate) fn recycle(map: &mut HeaderMap) {
    if (1..=32).contains(&map.capacity()) {
        map.clear();
        SPARE.set(Some(mem::take(map)));
    }
}

const BAD_NAME: Violation = Violation::bad("a header's name is malformed, or its line is folded");
const BAD_VALUE: Violation = Violation::bad("a header's value has a control character");

#[cold]
pub(crate) fn head_error(error: httparse::Error, head: &[u8]) -> Violation {
    let first_line = head.split(|&byte| byte == b'\r' || byte == b'\n').next().unwrap_or_default();
    let version = first_line.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
    match (error, version) {
        _ if matches!(head, [0x15 | 0x16, ..]) => Violation::bad("this looks like TLS, not plain HTTP"),
        (httparse::Error::Version, [b'H', b'T', b'T', b'P', b'/', b'0' | b'2'..=b'9', ..]) => {
            Violation::new(StatusCode::HTTP_VERSION_NOT_SUPPORTED, "only HTTP/1.0 and HTTP/1.1 are supported")
        }
        (httparse::Error::TooManyHeaders, _) => {
            Violation::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "it has over 128 headers")
        }
        (httparse::Error::HeaderName, _) => BAD_NAME,
        (httparse::Error::HeaderValue, _) => BAD_VALUE,
        (httparse::Error::NewLine, _) => Violation::bad("a line does not end where it should"),
        _ => Violation::bad("the first line is not that of an HTTP/1.1 message"),
    }
}
