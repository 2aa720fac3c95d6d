use base64::Engine;
use bytes::Bytes;
use compact_str::ToCompactString;
use uuid::Uuid;

use super::{BASE64, Nesting, TAGS};
use crate::protocol::{Output, Type, Writer};

/// Writes the JSON protocol.
#[derive(Debug)]
pub struct JsonWriter<'a> {
    output: Output<'a>,
    nesting: Nesting,
}

impl<'a> JsonWriter<'a> {
    /// Writes to `output`.
    pub fn new(output: Output<'a>) -> Self {
        Self { output, nesting: Nesting::default() }
    }

    /// Returns whether the item that follows is a key.
    fn separator(&mut self) -> bool {
        let (separator, is_key) = self.nesting.advance();
        self.output.put_slice(separator.as_slice());
        is_key
    }

    fn open(&mut self, bracket: u8) {
        self.separator();
        self.nesting.open(bracket);
        self.output.put([bracket]);
    }

    fn close(&mut self, bracket: u8) {
        self.nesting.close();
        self.output.put([bracket]);
    }

    fn number(&mut self, number: impl ToCompactString) {
        let digits = number.to_compact_string();
        if self.separator() { self.quote(digits.as_bytes()) } else { self.output.put_slice(digits.as_bytes()) }
    }

    /// Writes a string that needs no escapes.
    fn plain(&mut self, text: &str) {
        self.separator();
        self.quote(text.as_bytes());
    }

    fn quote(&mut self, text: &[u8]) {
        self.output.put(*b"\"");
        self.output.put_slice(text);
        self.output.put(*b"\"");
    }

    fn tag(&mut self, ty: Type) {
        self.plain(TAGS.iter().find(|(tagged, _)| *tagged == ty).expect("every type has a tag").1);
    }
}

impl Writer for JsonWriter<'_> {
    fn write_bool(&mut self, value: bool) {
        self.number(u8::from(value));
    }

    fn write_i8(&mut self, value: i8) {
        self.number(value);
    }

    fn write_i16(&mut self, value: i16) {
        self.number(value);
    }

    fn write_i32(&mut self, value: i32) {
        self.number(value);
    }

    fn write_i64(&mut self, value: i64) {
        self.number(value);
    }

    fn write_double(&mut self, value: f64) {
        match value {
            f64::INFINITY => self.plain("Infinity"),
            f64::NEG_INFINITY => self.plain("-Infinity"),
            _ if value.is_nan() => self.plain("NaN"),
            _ => self.number(value),
        }
    }

    fn write_uuid(&mut self, value: Uuid) {
        self.plain(value.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
    }

    fn write_string_bytes(&mut self, value: &[u8]) {
        self.separator();
        if !self.affords(value.len()) {
            return;
        }
        // Without a way out of the loop, the compiler checks many bytes at a time.
        if !value.iter().fold(false, |any, &byte| any | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
            return self.quote(value);
        }
        self.output.put(*b"\"");
        for chunk in value.utf8_chunks() {
            let quoted = serde_json::to_vec(chunk.valid()).expect("any text can be written as JSON");
            self.output.put_slice(&quoted[1..quoted.len() - 1]);
            self.output.put_slice(chunk.invalid());
        }
        self.output.put(*b"\"");
    }

    fn write_binary(&mut self, value: &Bytes) {
        if self.affords(value.len()) {
            self.plain(&BASE64.encode(value));
        }
    }

    fn begin_list(&mut self, element: Type, count: usize) {
        self.open(b'[');
        self.tag(element);
        self.number(count);
    }

    fn end_list(&mut self) {
        self.close(b']');
    }

    fn begin_map(&mut self, key: Type, value: Type, count: usize) {
        self.open(b'[');
        self.tag(key);
        self.tag(value);
        self.number(count);
        self.open(b'{');
    }

    fn end_map(&mut self) {
        self.close(b'}');
        self.close(b']');
    }

    fn begin_struct(&mut self) {
        self.open(b'{');
    }

    fn begin_field(&mut self, ty: Type, id: i16, _previous: i16) {
        self.number(id);
        self.open(b'{');
        self.tag(ty);
    }

    fn end_field(&mut self) {
        self.close(b'}');
    }

    fn end_struct(&mut self) {
        self.close(b'}');
    }

    #[inline]
    fn with_output<T>(&mut self, f: impl FnOnce(&mut Output<'_>) -> T) -> T {
        f(&mut self.output)
    }
}
