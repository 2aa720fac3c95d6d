use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use tideweir::buffer::ReadBuf;
use tideweir::codec::Headers;

use super::header::{self, Dialect, Style, THeader, TtHeader};
use super::{MAX_FRAME, Transport};
use crate::WireError;
use crate::message::{Head, Scanner, Short};

/// Room left after a long string of an unframed message, for the fields that follow it.
const SLACK: usize = 1024;

/// Cuts messages out of a connection's bytes, for servers and clients alike.
pub(crate) struct Reader {
    limit: u32,
    scanner: Scanner,
}

/// A message that has arrived. `T` is what the caller made of its head.
pub(crate) struct Incoming<T> {
    pub(crate) head: T,
    pub(crate) body: Bytes,
    pub(crate) style: Style,
    pub(crate) timeout: Option<Duration>,
    pub(crate) headers: Headers,
}

type Next<T> = Result<Option<Incoming<T>>, WireError>;

/// A message's head, what follows the head, and where in the input that ends.
type Located<'a> = (Head<'a>, &'a [u8], usize);

impl Reader {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit: limit.min(MAX_FRAME) as u32, scanner: Scanner::default() }
    }

    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit as usize
    }

    /// Takes the next message off `input`. After an error, `input` still begins with the message at fault.
    ///
    /// `keep` is shown the head where it lies, so that the name need not be copied. `inflate` is given the input,
    /// where in it a compressed message lies, and the limit. It may put the work off by returning `None`.
    #[inline(always)]
    pub(crate) fn next<T>(
        &mut self,
        transport: Transport,
        input: &mut ReadBuf,
        keep: impl FnOnce(Head<'_>) -> Result<T, WireError>,
        inflate: impl FnOnce(&[u8], Range<usize>, usize) -> Result<Option<Bytes>, WireError>,
    ) -> Next<T> {
        let (mut style, mut timeout, mut headers) = (Style::default(), None, Headers::new());
        let (head, rest, end) = if transport == Transport::Buffered {
            let Some(found) = self.unframed(input)? else { return Ok(None) };
            found
        } else {
            let Some(end) = self.frame_end(input)? else { return Ok(None) };
            let mut rest = &input[4..end];
            match transport {
                Transport::Header => style = header::read::<THeader>(&mut rest, &mut timeout, &mut headers)?,
                Transport::TtHeader => style = header::read::<TtHeader>(&mut rest, &mut timeout, &mut headers)?,
                _ => {}
            }
            if style.zlib {
                let Some(message) = inflate(input, end - rest.len()..end, self.limit())? else { return Ok(None) };
                let (head, body) = split(&message, keep)?;
                input.skip(end);
                return Ok(Some(Incoming { head, body, style, timeout, headers }));
            }
            (Head::read(&mut rest)?, rest, end)
        };
        let (start, len) = (end - rest.len(), head.body_len(rest)?);
        let head = keep(head)?;
        input.skip(start);
        let body = input.take(len);
        if start + len < end {
            input.skip(end - start - len);
        }
        Ok(Some(Incoming { head, body, style, timeout, headers }))
    }

    /// Where the frame at the front of `input` ends, once it has all arrived.
    #[inline(always)]
    pub(crate) fn frame_end(&self, input: &mut ReadBuf) -> Result<Option<usize>, WireError> {
        let Some(len) = input.first_chunk().copied().map(u32::from_be_bytes) else { return Ok(None) };
        if len > self.limit {
            return Err(self.overlong(input, len));
        }
        let end = 4 + len as usize;
        if input.len() < end {
            input.expect(end);
            return Ok(None);
        }
        Ok(Some(end))
    }

    /// What reads as a huge length is often no length at all.
    #[cold]
    fn overlong(&self, input: &[u8], len: u32) -> WireError {
        match Transport::detect(input) {
            Ok(Some(other @ (Transport::Buffered | Transport::Sasl | Transport::Http))) => {
                WireError::OtherTransport(other)
            }
            Ok(_) => WireError::TooLarge { size: len.into(), exact: true, limit: self.limit() },
            Err(error) => error,
        }
    }

    #[inline(always)]
    fn unframed<'a>(&mut self, input: &'a mut ReadBuf) -> Result<Option<Located<'a>>, WireError> {
        // JSON that is typed by hand comes a line at a time.
        while let Some(b'\r' | b'\n') = input.first() {
            input.skip(1);
        }
        let mut rest = &input[..];
        let scanned = Head::read(&mut rest).and_then(|head| self.scanner.scan(head.protocol, rest));
        let start = input.len() - rest.len();
        match scanned {
            Ok(len) if start + len <= self.limit() => {
                let mut rest = &input[..start + len];
                Ok(Some((Head::read(&mut rest)?, rest, start + len)))
            }
            Ok(len) => Err(WireError::TooLarge { size: (start + len) as u64, exact: true, limit: self.limit() }),
            Err(Short::Incomplete) => self.wait(input, start).map(|()| None),
            Err(malformed) => Err(malformed.into()),
        }
    }

    fn wait(&self, input: &mut ReadBuf, start: usize) -> Result<(), WireError> {
        let size = start as u64 + self.scanner.at_least();
        if size > self.limit.into() {
            return Err(WireError::TooLarge { size, exact: false, limit: self.limit() });
        }
        // Only a value that is most of its message says much about the size of the whole.
        if size as usize > 2 * input.len() {
            input.expect(size as usize + SLACK);
        }
        Ok(())
    }

    /// As much as can be made out of a message that was refused, so that its sender can be told why.
    #[cold]
    pub(crate) fn salvage(transport: Transport, input: &[u8]) -> (Result<Head<'_>, Short>, Style) {
        fn past_header<D: Dialect>(frame: &[u8]) -> (&[u8], Style) {
            let mut rest = frame;
            let style = header::read::<D>(&mut rest, &mut None, &mut Headers::new());
            (if header::has_arrived(frame) { rest } else { &[] }, style.unwrap_or_else(|_| Style::of_prefix(frame)))
        }
        let within =
            |(len, rest): (&[u8; 4], _)| <[u8]>::get(rest, ..u32::from_be_bytes(*len) as usize).unwrap_or(rest);
        let frame = input.split_first_chunk().map(within).unwrap_or_default();
        let (mut message, style) = match transport {
            Transport::Buffered | Transport::Http => (input, Style::default()),
            Transport::Framed | Transport::Sasl => (frame, Style::default()),
            Transport::Header => past_header::<THeader>(frame),
            Transport::TtHeader => past_header::<TtHeader>(frame),
        };
        (Head::read(&mut message), style)
    }
}

/// The head and the struct of a message that has been inflated.
#[inline(never)]
fn split<T>(message: &Bytes, keep: impl FnOnce(Head<'_>) -> Result<T, WireError>) -> Result<(T, Bytes), WireError> {
    let mut rest = &message[..];
    let head = Head::read(&mut rest)?;
    Ok((keep(head)?, message.slice_ref(&rest[..head.body_len(rest)?])))
}
