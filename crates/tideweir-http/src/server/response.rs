//! From responses to bytes.

use std::cell::RefCell;
use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use http::header::{CONNECTION, CONTENT_LENGTH, DATE};
use http::{HeaderMap, StatusCode, Version};
use tideweir::buffer::WriteBuf;

use super::stream::Progress;
use crate::NOT_RUN;
use crate::message::{has_token, is_framing, write_field, write_length};

/// What a response needs to know of its request.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tag {
    flags: u8,
    pub(super) progress: Progress,
}

const OLD: u8 = 1;
const HEAD: u8 = 2;
const CLOSE: u8 = 4;

impl Tag {
    #[inline]
    pub(super) fn new(version: Version, is_head: bool, closes: bool) -> Self {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(version == Version::HTTP_10, OLD) | flag(is_head, HEAD) | flag(closes, CLOSE);
        Self { flags, progress: Progress::default() }
    }

    /// For a protocol that rides on HTTP: writes the head of a response whose body has `len` bytes.
    ///
    /// It returns whether the body must follow, which it does not for `HEAD` or a status that has none.
    #[inline]
    #[must_use]
    pub fn write_head(self, status: StatusCode, headers: &HeaderMap, len: usize, out: &mut WriteBuf) -> bool {
        let asks_to_close = write_opening(status, headers, out);
        let is_sent = !self.is_head() && has_body(status);
        // A body that is not sent may be described without being made.
        let described = (!is_sent && len == 0).then(|| declared_length(headers)).flatten();
        match described {
            Some(len) if status != StatusCode::NO_CONTENT => write_length(len, out),
            _ if has_body(status) => write_length(len as u64, out),
            _ => {}
        }
        self.closing(asks_to_close).end_head(out);
        is_sent
    }

    /// For a protocol that rides on HTTP: writes a response that gives `reason` and says that the connection closes.
    #[cold]
    pub fn reject(self, status: StatusCode, headers: &HeaderMap, reason: &str, out: &mut WriteBuf) {
        self.closing(true).write_text(status, headers, b"", reason, out);
    }

    /// `extra` is header lines that no handler may send.
    #[cold]
    pub(super) fn write_text(
        self,
        status: StatusCode,
        headers: &HeaderMap,
        extra: &[u8],
        text: &str,
        out: &mut WriteBuf,
    ) {
        write_opening(status, headers, out);
        out.put(extra);
        out.put(b"content-type: text/plain; charset=utf-8\r\nx-content-type-options: nosniff\r\n");
        write_length(text.len() as u64 + 1, out);
        self.end_head(out);
        if !self.is_head() {
            let _ = writeln!(out, "{text}");
        }
    }

    #[inline]
    pub(super) fn end_head(self, out: &mut WriteBuf) {
        match self.flags & (OLD | CLOSE) {
            0 => out.put(b"\r\n"),
            OLD => out.put(b"connection: keep-alive\r\n\r\n"),
            _ => out.put(b"connection: close\r\n\r\n"),
        }
    }

    #[inline]
    pub(super) fn closing(self, closes: bool) -> Self {
        Self { flags: if closes { self.flags | CLOSE } else { self.flags }, ..self }
    }

    #[inline]
    pub(super) fn closes(self) -> bool {
        self.flags & CLOSE != 0
    }

    #[inline]
    pub(super) fn is_head(self) -> bool {
        self.flags & HEAD != 0
    }
}

/// Writes the status line and the handler's fields, and says whether they ask for the connection to close.
#[inline]
pub(super) fn write_opening(status: StatusCode, headers: &HeaderMap, out: &mut WriteBuf) -> bool {
    if status == StatusCode::OK {
        out.put(b"HTTP/1.1 200 OK\r\n");
    } else {
        let _ = write!(out, "HTTP/1.1 {} {}\r\n", status.as_str(), status.canonical_reason().unwrap_or_default());
    }
    let (mut is_dated, mut closes) = (false, false);
    for (name, value) in headers {
        is_dated |= name == DATE;
        if name == CONNECTION {
            closes |= has_token(value.as_bytes(), "close");
        } else if !is_framing(name) && name.as_str() != NOT_RUN {
            write_field(name, value, out);
        }
    }
    if !is_dated {
        write_date(out);
    }
    closes
}

#[inline]
pub(super) fn asks_to_close(headers: &HeaderMap) -> bool {
    headers.iter().any(|(name, value)| name == CONNECTION && has_token(value.as_bytes(), "close"))
}

#[inline]
pub(super) fn has_body(status: StatusCode) -> bool {
    status != StatusCode::NO_CONTENT && status != StatusCode::NOT_MODIFIED
}

pub(super) fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

const DATE_LINE: usize = "date: Sun, 06 Nov 1994 08:49:37 GMT\r\n".len();

/// Each thread formats the date once a second.
#[inline]
fn write_date(out: &mut WriteBuf) {
    thread_local! {
        static LATEST: RefCell<(u64, [u8; DATE_LINE])> = const { RefCell::new((u64::MAX, [0; DATE_LINE])) };
    }
    // The coarse clock costs a tenth of the fine one.
    let second = cfg_select! {
        target_os = "linux" => rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse).tv_sec.max(0) as u64,
        _ => UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
    };
    LATEST.with_borrow_mut(|(made_at, line)| {
        if std::mem::replace(made_at, second) != second {
            let date = httpdate::HttpDate::from(UNIX_EPOCH + Duration::from_secs(second));
            let _ = write!(&mut line[..], "date: {date}\r\n");
        }
        out.put(line);
    });
}
