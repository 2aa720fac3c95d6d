//! Ready-made ways to delimit messages.

use bytes::Bytes;

use super::{Framed, ProtocolError};
use crate::Connection;
use crate::buffer::{ReadBuf, WriteBuf};
use crate::client::Endpoint;

/// A way to delimit messages. [`Framed`] makes a codec of it, and a codec of your own can build on one.
pub trait Framing: Send + 'static {
    /// Takes the next message off the front of `input`, or returns `None` if it has not all arrived.
    fn read(&mut self, input: &mut ReadBuf, limit: usize) -> Result<Option<Bytes>, ProtocolError>;

    /// Says why `message` cannot be delimited this way, if it cannot.
    fn check(&self, message: &[u8]) -> Result<(), ProtocolError>;

    /// Writes a message that has passed the check.
    fn write(&self, message: &Bytes, out: &mut WriteBuf);
}

/// Messages that each end in LF or CRLF. The ending is not part of the message.
///
/// ```
/// use tideweir::client::{CallOptions, Connector, Options};
/// use tideweir::codec::Lines;
/// use tideweir::{Server, service};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let shout = service(Lines::server, async |_, line| line.to_ascii_uppercase().into());
/// let server = Server::new(shout).bind("127.0.0.1:0")?;
///
/// let client = Connector::new(Options::new(), Lines::client).client(server.address())?;
/// assert_eq!(client.call(&"ahoy".into(), &CallOptions::new()).await?, "AHOY");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
pub struct Lines {
    crlf: bool,
    /// How much of the input is known to have no line end.
    searched: usize,
}

impl Lines {
    /// Lines that are written with CRLF. The default writes LF; either reads both.
    pub fn crlf() -> Self {
        Self { crlf: true, searched: 0 }
    }

    /// A server's codec for lines.
    pub fn server(connection: &Connection) -> Framed<Self> {
        Framed::server(Self::default(), connection)
    }

    /// A client's codec for lines of up to 100 MiB.
    pub fn client(_: &Endpoint) -> Framed<Self> {
        Framed::client(Self::default())
    }
}

impl Framing for Lines {
    #[inline]
    fn read(&mut self, input: &mut ReadBuf, limit: usize) -> Result<Option<Bytes>, ProtocolError> {
        let end = memchr::memchr(b'\n', &input[self.searched..]).map(|offset| self.searched + offset);
        let line = &input[..end.unwrap_or(input.len())];
        let len = line.strip_suffix(b"\r").unwrap_or(line).len();
        if len > limit {
            return Err(format!("a line is over the limit of {limit} bytes").into());
        }
        self.searched = if end.is_some() { 0 } else { input.len() };
        Ok(end.map(|end| {
            let line = input.take(len);
            input.skip(end + 1 - len);
            line
        }))
    }

    #[inline]
    fn check(&self, message: &[u8]) -> Result<(), ProtocolError> {
        match memchr::memchr(b'\n', message).is_some() || (!self.crlf && message.ends_with(b"\r")) {
            true => Err("a line cannot have a line end in it".into()),
            false => Ok(()),
        }
    }

    #[inline]
    fn write(&self, message: &Bytes, out: &mut WriteBuf) {
        out.put_shared(message);
        out.put(if self.crlf { b"\r\n" } else { b"\n" });
    }
}

/// Messages that each follow their length, which does not count itself. By default it is four bytes, big-endian.
#[derive(Debug, Clone, Copy)]
pub struct LengthPrefixed {
    width: usize,
    little_endian: bool,
}

impl Default for LengthPrefixed {
    fn default() -> Self {
        Self::big_endian(4)
    }
}

impl LengthPrefixed {
    /// A length of `width` bytes, the most significant first.
    ///
    /// # Panics
    /// Unless `width` is from 1 to 8.
    pub fn big_endian(width: usize) -> Self {
        assert!((1..=8).contains(&width), "a length prefix has from 1 to 8 bytes, not {width}");
        Self { width, little_endian: false }
    }

    /// Like [`big_endian`](Self::big_endian), with the least significant byte first.
    pub fn little_endian(width: usize) -> Self {
        Self { little_endian: true, ..Self::big_endian(width) }
    }

    /// A server's codec for the default prefix.
    pub fn server(connection: &Connection) -> Framed<Self> {
        Framed::server(Self::default(), connection)
    }

    /// A client's codec for the default prefix, and messages of up to 100 MiB.
    pub fn client(_: &Endpoint) -> Framed<Self> {
        Framed::client(Self::default())
    }
}

impl Framing for LengthPrefixed {
    #[inline]
    fn read(&mut self, input: &mut ReadBuf, limit: usize) -> Result<Option<Bytes>, ProtocolError> {
        let Some(prefix) = input.get(..self.width) else { return Ok(None) };
        let append = |len: u64, byte: &u8| len << 8 | u64::from(*byte);
        let len = if self.little_endian { prefix.iter().rfold(0, append) } else { prefix.iter().fold(0, append) };
        if len > limit as u64 {
            return Err(format!("a message of {len} bytes is over the limit of {limit}").into());
        }
        let end = self.width.saturating_add(len as usize);
        if input.len() < end {
            input.expect(end);
            return Ok(None);
        }
        input.skip(self.width);
        Ok(Some(input.take(len as usize)))
    }

    #[inline]
    fn check(&self, message: &[u8]) -> Result<(), ProtocolError> {
        match (message.len(), u64::MAX >> (64 - 8 * self.width)) {
            (len, most) if len as u64 > most => {
                Err(format!("a message of {len} bytes is over the prefix's {most}").into())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn write(&self, message: &Bytes, out: &mut WriteBuf) {
        match (message.len() as u64, self.little_endian) {
            (len, true) => out.put(&len.to_le_bytes()[..self.width]),
            (len, false) => out.put(&len.to_be_bytes()[8 - self.width..]),
        }
        out.put_shared(message);
    }
}
