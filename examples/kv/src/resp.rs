//! RESP2, Redis's wire format: a line that begins with a type, and for `$` the bytes that it counts.

use std::fmt;

use tideweir::Bytes;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::ProtocolError;

const MAX_LINE: usize = 4 << 10;
const MAX_DEPTH: usize = 32;

/// Finds the end of a value that arrives in pieces. It goes on where it stopped, which keeps the time linear.
#[derive(Debug, Default)]
pub struct Scanner {
    at: usize,
    /// How many values are still to come after the one that begins at `at`.
    more: usize,
}

impl Scanner {
    /// Whether it is between two values.
    pub(crate) fn is_idle(&self) -> bool {
        self.at == 0
    }

    /// Takes the next value off `input`, still encoded, once all of it is there.
    pub fn next(&mut self, input: &mut ReadBuf, limit: usize) -> Result<Option<Bytes>, ProtocolError> {
        loop {
            let Some((kind, text, rest)) = line(&input[self.at..])? else { return Ok(None) };
            let (mut end, mut inside) = (input.len() - rest.len(), 0);
            match kind {
                b'+' | b'-' | b':' => {}
                b'*' | b'$' if text == b"-1" => {}
                b'*' => inside = count(text)?,
                b'$' => end += count(text)? + 2,
                _ => return Err(format!("'{}' begins no value", kind.escape_ascii()).into()),
            }
            if end + inside > limit {
                return Err(format!("a message is over the limit of {limit} bytes").into());
            } else if end > input.len() {
                input.expect(end);
                return Ok(None);
            } else if !input[..end].ends_with(b"\r\n") {
                return Err("a string is longer than its length says".into());
            } else if self.more + inside == 0 {
                *self = Self::default();
                return Ok(Some(input.take(end)));
            }
            (self.at, self.more) = (end, self.more + inside - 1);
        }
    }
}

/// A request: an array of strings, kept as it is on the wire.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Command(pub(crate) Bytes);

impl Command {
    /// A command's name, and then its arguments.
    pub fn new(words: &[impl AsRef<[u8]>]) -> Self {
        Self(Value::Array(words.iter().map(|word| Value::copied(word.as_ref())).collect()).encode())
    }

    /// Takes a command off `input` in one pass, if it is all there and is sound. Otherwise a [`Scanner`] takes over.
    #[inline]
    pub(crate) fn take(input: &mut ReadBuf, limit: usize) -> Option<Self> {
        Self::len(input).filter(|&len| len <= limit).map(|len| Self(input.take(len)))
    }

    /// Takes what a [`Scanner`] found, if it is a command.
    pub fn parse(value: Bytes) -> Result<Self, ProtocolError> {
        Ok(Self::len(&value).map(|_| Self(value)).ok_or("a command must be an array of strings")?)
    }

    #[inline]
    fn len(input: &[u8]) -> Option<usize> {
        let mut rest = input;
        for _ in 0..counted(b'*', &mut rest)? {
            string(&mut rest)?;
        }
        Some(input.len() - rest.len())
    }

    /// The name, and then the arguments.
    #[inline]
    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &*self.0;
        counted(b'*', &mut rest);
        std::iter::from_fn(move || string(&mut rest))
    }

    /// Whether it is a `SUBSCRIBE`.
    pub fn subscribes(&self) -> bool {
        self.words().next().is_some_and(|name| name.eq_ignore_ascii_case(b"SUBSCRIBE"))
    }
}

/// A reply, or a pushed message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// One line, such as `OK`.
    Status(Bytes),
    /// One line that says what went wrong.
    Error(Bytes),
    /// A number.
    Integer(i64),
    /// Any bytes.
    String(Bytes),
    /// Other values.
    Array(Vec<Value>),
    /// Nothing.
    Nil,
}

impl Value {
    /// An error, whose text must be one line.
    pub fn error(text: impl fmt::Display) -> Self {
        Self::Error(format!("ERR {text}").into())
    }

    pub(crate) fn copied(bytes: &[u8]) -> Self {
        Self::String(Bytes::copy_from_slice(bytes))
    }

    /// Appends it to `out`.
    #[inline]
    pub fn write(&self, out: &mut WriteBuf) {
        let mut digits = itoa::Buffer::new();
        let (kind, text) = match self {
            Self::Status(text) => (b"+", &**text),
            Self::Error(text) => (b"-", &**text),
            Self::Integer(number) => (b":", digits.format(*number).as_bytes()),
            Self::String(bytes) => (b"$", digits.format(bytes.len()).as_bytes()),
            Self::Array(values) => (b"*", digits.format(values.len()).as_bytes()),
            Self::Nil => (b"$", &b"-1"[..]),
        };
        out.put(kind);
        out.put(text);
        out.put(b"\r\n");
        if let Self::String(bytes) = self {
            out.put_shared(bytes);
            out.put(b"\r\n");
        } else if let Self::Array(values) = self {
            values.iter().for_each(|value| value.write(out));
        }
    }

    /// Its bytes on the wire.
    pub fn encode(&self) -> Bytes {
        let mut out = WriteBuf::new();
        self.write(&mut out);
        out.into_bytes()
    }

    /// Decodes what a [`Scanner`] found.
    pub fn parse(whole: &Bytes) -> Result<Self, ProtocolError> {
        Self::read(whole, &mut &**whole, 0)
    }

    fn read(whole: &Bytes, input: &mut &[u8], depth: usize) -> Result<Self, ProtocolError> {
        let (kind, text, rest) = line(input)?.ok_or("a value is cut short")?;
        *input = rest;
        Ok(match kind {
            b'+' => Self::Status(whole.slice_ref(text)),
            b'-' => Self::Error(whole.slice_ref(text)),
            b':' => Self::Integer(str::from_utf8(text)?.parse()?),
            _ if text == b"-1" => Self::Nil,
            b'$' => {
                let bytes = input.split_off(..count(text)? + 2).ok_or("a string is cut short")?;
                Self::String(tideweir::buffer::share(whole, &bytes[..bytes.len() - 2]).0)
            }
            _ if depth == MAX_DEPTH => return Err("arrays are nested too deeply".into()),
            _ => Self::Array((0..count(text)?).map(|_| Self::read(whole, input, depth + 1)).collect::<Result<_, _>>()?),
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(text) | Self::Error(text) => write!(f, "{}", text.escape_ascii()),
            Self::Integer(number) => write!(f, "{number}"),
            Self::String(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Array(values) => write!(f, "[{}]", values.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Nil => f.write_str("nil"),
        }
    }
}

/// A line's type, its text, and what follows it.
type Line<'a> = (u8, &'a [u8], &'a [u8]);

fn line(input: &[u8]) -> Result<Option<Line<'_>>, ProtocolError> {
    let Some(end) = input.iter().take(MAX_LINE).position(|&byte| byte == b'\n') else {
        return if input.len() < MAX_LINE { Ok(None) } else { Err("a line is over 4 KiB".into()) };
    };
    match &input[..end] {
        [kind, text @ .., b'\r'] => Ok(Some((*kind, text, &input[end + 1..]))),
        _ => Err("a line does not end in CRLF".into()),
    }
}

fn count(text: &[u8]) -> Result<usize, ProtocolError> {
    match (1..=9).contains(&text.len()) && text.iter().all(u8::is_ascii_digit) {
        true => Ok(text.iter().fold(0, |count, digit| count * 10 + usize::from(digit - b'0'))),
        false => Err("a length is not a number below a billion".into()),
    }
}

/// Steps over a line such as `$12`, and returns its count.
#[inline(always)]
fn counted(kind: u8, input: &mut &[u8]) -> Option<usize> {
    let (mut count, mut rest) = (0, input.strip_prefix(&[kind])?);
    for _ in 0..9 {
        let [digit @ b'0'..=b'9', after @ ..] = rest else { return None };
        (count, rest) = (count * 10 + usize::from(digit - b'0'), after);
        if let [b'\r', b'\n', after @ ..] = rest {
            *input = after;
            return Some(count);
        }
    }
    None
}

#[inline(always)]
fn string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = counted(b'$', input)?;
    input.split_off(..len + 2)?.strip_suffix(b"\r\n")
}
