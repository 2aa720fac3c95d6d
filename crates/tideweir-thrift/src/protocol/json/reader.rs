use std::borrow::Cow;
use std::str::FromStr;

use base64::Engine;
use bytes::Bytes;
use uuid::Uuid;

use super::{BASE64, Nesting, TAGS};
use crate::protocol::input::truncated;
use crate::protocol::{DecodeError, DecodeErrorKind, Field, Input, Reader, Type};
use crate::types::Str;

/// Reads the JSON protocol.
#[derive(Debug)]
pub struct JsonReader<'a> {
    input: Input<'a>,
    nesting: Nesting,
}

impl<'a> JsonReader<'a> {
    /// Reads from the front of `input`.
    pub fn new(input: Input<'a>) -> Self {
        Self { input, nesting: Nesting::default() }
    }

    fn peek(&mut self) -> Result<u8, DecodeError> {
        let rest = self.input.rest();
        self.input.take(rest.len() - rest.trim_ascii_start().len())?;
        self.input.rest().first().copied().ok_or_else(truncated)
    }

    fn expect(&mut self, punctuation: u8) -> Result<(), DecodeError> {
        if self.peek()? == punctuation {
            return self.input.byte().map(drop);
        }
        Err(expected(match punctuation {
            b',' => "`,`",
            b':' => "`:`",
            b'[' => "`[`",
            b']' => "`]`",
            b'{' => "`{`",
            _ => "`}`",
        }))
    }

    fn separator(&mut self) -> Result<(), DecodeError> {
        self.nesting.advance().0.map_or(Ok(()), |separator| self.expect(separator))
    }

    fn open(&mut self, bracket: u8) -> Result<(), DecodeError> {
        self.separator()?;
        self.nesting.open(bracket);
        self.expect(bracket)
    }

    fn close(&mut self, bracket: u8) -> Result<(), DecodeError> {
        self.nesting.close();
        self.expect(bracket)
    }

    /// Takes a string as it is written, quotes included.
    fn quoted(&mut self) -> Result<&'a [u8], DecodeError> {
        if self.peek()? != b'"' {
            return Err(expected("a string"));
        }
        let mut escaped = false;
        let end = self.input.rest()[1..].iter().position(|&byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        self.input.take(end.ok_or_else(truncated)? + 2)
    }

    fn text(&mut self) -> Result<Cow<'a, [u8]>, DecodeError> {
        self.separator()?;
        let quoted = self.quoted()?;
        if !quoted.contains(&b'\\') {
            return Ok(Cow::Borrowed(&quoted[1..quoted.len() - 1]));
        }
        unescape(quoted).map(Cow::Owned)
    }

    /// Numbers are quoted when they are keys, and when they are not finite.
    fn number<T: FromStr>(&mut self, what: &'static str) -> Result<T, DecodeError> {
        self.separator()?;
        let digits = if self.peek()? == b'"' {
            let quoted = self.quoted()?;
            &quoted[1..quoted.len() - 1]
        } else {
            let is_digit = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
            self.input.take(self.input.rest().iter().take_while(is_digit).count())?
        };
        str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or_else(|| expected(what))
    }

    fn tag(&mut self) -> Result<Type, DecodeError> {
        let text = self.text()?;
        TAGS.iter().find(|(_, tag)| tag.as_bytes() == &*text).map(|&(ty, _)| ty).ok_or_else(|| expected("a type"))
    }

    fn count(&mut self) -> Result<usize, DecodeError> {
        let count = self.number("a count")?;
        self.input.count(count, 2)
    }

    fn owned(&mut self, mut bytes: Vec<u8>) -> Result<Bytes, DecodeError> {
        bytes.shrink_to_fit();
        self.input.charge(bytes.len())?;
        Ok(bytes.into())
    }
}

impl<'a> From<JsonReader<'a>> for Input<'a> {
    fn from(reader: JsonReader<'a>) -> Self {
        reader.input
    }
}

impl Reader for JsonReader<'_> {
    fn read_bool(&mut self) -> Result<bool, DecodeError> {
        Ok(self.number::<i8>("1 or 0")? != 0)
    }

    fn read_i8(&mut self) -> Result<i8, DecodeError> {
        self.number("an i8")
    }

    fn read_i16(&mut self) -> Result<i16, DecodeError> {
        self.number("an i16")
    }

    fn read_i32(&mut self) -> Result<i32, DecodeError> {
        self.number("an i32")
    }

    fn read_i64(&mut self) -> Result<i64, DecodeError> {
        self.number("an i64")
    }

    fn read_double(&mut self) -> Result<f64, DecodeError> {
        self.number("a double")
    }

    fn read_uuid(&mut self) -> Result<Uuid, DecodeError> {
        Uuid::try_parse_ascii(&self.text()?).map_err(|_| expected("a uuid"))
    }

    fn read_string(&mut self) -> Result<Str, DecodeError> {
        let text = self.text()?;
        self.input.string(&text)
    }

    fn read_binary(&mut self) -> Result<Bytes, DecodeError> {
        let bytes = BASE64.decode(self.text()?).map_err(|_| expected("base64"))?;
        self.owned(bytes)
    }

    fn read_string_bytes(&mut self) -> Result<Bytes, DecodeError> {
        match self.text()? {
            Cow::Borrowed(part) => self.input.binary(part),
            Cow::Owned(bytes) => self.owned(bytes),
        }
    }

    fn skip_string(&mut self) -> Result<(), DecodeError> {
        self.separator()?;
        self.quoted().map(drop)
    }

    fn begin_list(&mut self) -> Result<(Type, usize), DecodeError> {
        self.open(b'[')?;
        Ok((self.tag()?, self.count()?))
    }

    fn end_list(&mut self) -> Result<(), DecodeError> {
        self.close(b']')
    }

    fn begin_map(&mut self) -> Result<(Type, Type, usize), DecodeError> {
        self.open(b'[')?;
        let head = (self.tag()?, self.tag()?, self.count()?);
        self.open(b'{')?;
        Ok(head)
    }

    fn end_map(&mut self) -> Result<(), DecodeError> {
        self.close(b'}')?;
        self.close(b']')
    }

    fn begin_struct(&mut self) -> Result<(), DecodeError> {
        self.open(b'{')
    }

    fn begin_field(&mut self, _previous: i16) -> Result<Option<Field>, DecodeError> {
        if self.peek()? == b'}' {
            return self.close(b'}').map(|()| None);
        }
        let id = self.number("a field id")?;
        self.open(b'{')?;
        Ok(Some(Field { id, ty: self.tag()? }))
    }

    fn end_field(&mut self) -> Result<(), DecodeError> {
        self.close(b'}')
    }

    #[inline]
    fn with_input<T>(&mut self, f: impl FnOnce(&mut Input<'_>) -> T) -> T {
        f(&mut self.input)
    }
}

/// Asking for bytes lets through raw control characters, which Apache's Python library writes, and text that is not
/// UTF-8, which the caller judges.
fn unescape(quoted: &[u8]) -> Result<Vec<u8>, DecodeError> {
    struct Unescaped;

    impl serde_core::de::Visitor<'_> for Unescaped {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }

    serde_core::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_slice(quoted), Unescaped)
        .map_err(|_| expected("a valid escape"))
}

fn expected(what: &'static str) -> DecodeError {
    DecodeErrorKind::InvalidJson(what).into()
}
