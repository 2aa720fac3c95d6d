use bytes::Bytes;
use uuid::Uuid;

use super::{Encode, Output, Type};
use crate::types::UnknownFields;

/// Writes values in one protocol.
pub trait Writer: Sized {
    /// Writes a `bool`.
    fn write_bool(&mut self, value: bool);
    /// Writes an `i8`.
    fn write_i8(&mut self, value: i8);
    /// Writes an `i16`.
    fn write_i16(&mut self, value: i16);
    /// Writes an `i32`.
    fn write_i32(&mut self, value: i32);
    /// Writes an `i64`.
    fn write_i64(&mut self, value: i64);
    /// Writes a `double`.
    fn write_double(&mut self, value: f64);
    /// Writes a `uuid`.
    fn write_uuid(&mut self, value: Uuid);
    /// Writes a `string`.
    #[inline(always)]
    fn write_string(&mut self, value: &str) {
        self.write_string_bytes(value.as_bytes());
    }
    /// Writes a `string` that need not be UTF-8.
    fn write_string_bytes(&mut self, value: &[u8]);
    /// Writes a `binary`, without a copy if it is large.
    fn write_binary(&mut self, value: &Bytes);

    /// Starts a list or set; `count` values and [`end_list`](Self::end_list) must follow.
    fn begin_list(&mut self, element: Type, count: usize);
    /// Ends a list or set.
    #[inline]
    fn end_list(&mut self) {}
    /// Starts a map; `count` keys, each with its value, and [`end_map`](Self::end_map) must follow.
    fn begin_map(&mut self, key: Type, value: Type, count: usize);
    /// Ends a map.
    #[inline]
    fn end_map(&mut self) {}

    /// Starts a struct, union or exception.
    #[inline(always)]
    fn write_struct(&mut self) -> StructWriter<'_, Self> {
        self.begin_struct();
        StructWriter { writer: self, previous: 0 }
    }

    #[doc(hidden)]
    #[inline]
    fn begin_struct(&mut self) {}
    #[doc(hidden)]
    fn begin_field(&mut self, ty: Type, id: i16, previous: i16);
    #[doc(hidden)]
    #[inline]
    fn end_field(&mut self) {}
    #[doc(hidden)]
    fn end_struct(&mut self);
    #[doc(hidden)]
    fn with_output<T>(&mut self, f: impl FnOnce(&mut Output<'_>) -> T) -> T;

    /// Whether to go on and write about `bytes` more; see [`Protocol::encode_within`](super::Protocol::encode_within).
    #[doc(hidden)]
    #[inline(always)]
    fn affords(&mut self, bytes: usize) -> bool {
        self.with_output(|output| output.affords(bytes))
    }

    #[doc(hidden)]
    #[inline(always)]
    fn is_complete(&mut self) -> bool {
        self.with_output(|output| output.is_complete())
    }

    #[doc(hidden)]
    #[inline]
    fn write_each<'a, T: Encode + 'a>(&mut self, items: impl IntoIterator<Item = &'a T>) {
        for item in items {
            if !self.is_complete() {
                return;
            }
            item.encode(self);
        }
    }

    /// Writes numbers or flags, which the binary protocol keeps as `N` big-endian bytes each.
    #[doc(hidden)]
    #[inline]
    fn write_numbers<T: Encode + Copy, const N: usize>(&mut self, items: &[T], _to_be_bytes: impl Fn(T) -> [u8; N]) {
        self.write_each(items);
    }
}

/// Writes the fields of one struct, and must be [`finish`](Self::finish)ed.
#[derive(Debug)]
pub struct StructWriter<'a, W> {
    writer: &'a mut W,
    previous: i16,
}

impl<W: Writer> StructWriter<'_, W> {
    /// Writes a field.
    #[inline(always)]
    pub fn field<T: Encode + ?Sized>(&mut self, id: i16, value: &T) -> &mut Self {
        self.writer.begin_field(T::TYPE, id, self.previous);
        value.encode(self.writer);
        self.writer.end_field();
        self.previous = id;
        self
    }

    /// Writes a field if it is set.
    #[inline(always)]
    pub fn optional<T: Encode>(&mut self, id: i16, value: &Option<T>) -> &mut Self {
        match value {
            Some(value) => self.field(id, value),
            None => self,
        }
    }

    /// Writes a field whose type is known only at run time. `write` must write one value of that type.
    #[inline]
    pub fn field_with<T>(&mut self, id: i16, ty: Type, write: impl FnOnce(&mut W) -> T) -> T {
        self.writer.begin_field(ty, id, self.previous);
        let result = write(self.writer);
        self.writer.end_field();
        self.previous = id;
        result
    }

    /// Writes fields that were kept when reading.
    #[inline]
    pub fn unknown(&mut self, fields: &UnknownFields) -> &mut Self {
        if !fields.is_empty() {
            fields.write(self);
        }
        self
    }

    /// Ends the struct.
    #[inline(always)]
    pub fn finish(&mut self) {
        self.writer.end_struct();
    }
}
