//! The binary protocol: big-endian integers of fixed width.

use bytes::Bytes;
use uuid::Uuid;

use super::output::{FIELD_ROOM, length};
use super::{Decode, DecodeError, DecodeErrorKind, Encode, Field, Input, Output, Reader, Type, Writer};
use crate::types::Str;

const STOP: u8 = 0;

/// Reads the binary protocol.
#[derive(Debug)]
pub struct BinaryReader<'a> {
    input: Input<'a>,
}

impl<'a> BinaryReader<'a> {
    /// Reads from the front of `input`.
    #[inline]
    pub fn new(input: Input<'a>) -> Self {
        Self { input }
    }

    #[inline(always)]
    fn length(&mut self) -> Result<usize, DecodeError> {
        let length = self.read_i32()?;
        usize::try_from(length).map_err(|_| DecodeErrorKind::NegativeLength(length).into())
    }

    #[inline(always)]
    fn slice(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = self.length()?;
        self.input.take(length)
    }
}

impl<'a> From<BinaryReader<'a>> for Input<'a> {
    #[inline]
    fn from(reader: BinaryReader<'a>) -> Self {
        reader.input
    }
}

impl Reader for BinaryReader<'_> {
    #[inline(always)]
    fn read_bool(&mut self) -> Result<bool, DecodeError> {
        Ok(self.input.byte()? != 0)
    }

    #[inline(always)]
    fn read_i8(&mut self) -> Result<i8, DecodeError> {
        self.input.array().map(i8::from_be_bytes)
    }

    #[inline(always)]
    fn read_i16(&mut self) -> Result<i16, DecodeError> {
        self.input.array().map(i16::from_be_bytes)
    }

    #[inline(always)]
    fn read_i32(&mut self) -> Result<i32, DecodeError> {
        self.input.array().map(i32::from_be_bytes)
    }

    #[inline(always)]
    fn read_i64(&mut self) -> Result<i64, DecodeError> {
        self.input.array().map(i64::from_be_bytes)
    }

    #[inline(always)]
    fn read_double(&mut self) -> Result<f64, DecodeError> {
        self.input.array().map(f64::from_be_bytes)
    }

    #[inline]
    fn read_uuid(&mut self) -> Result<Uuid, DecodeError> {
        self.input.array().map(Uuid::from_bytes)
    }

    #[inline(always)]
    fn read_string(&mut self) -> Result<Str, DecodeError> {
        let bytes = self.slice()?;
        self.input.string(bytes)
    }

    #[inline(always)]
    fn read_binary(&mut self) -> Result<Bytes, DecodeError> {
        let bytes = self.slice()?;
        self.input.binary(bytes)
    }

    #[inline]
    fn skip_string(&mut self) -> Result<(), DecodeError> {
        self.slice().map(drop)
    }

    #[inline(always)]
    fn begin_list(&mut self) -> Result<(Type, usize), DecodeError> {
        let id = self.input.byte()?;
        let count = self.length()?;
        let element = element_type(id, count)?;
        Ok((element, self.input.count(count, smallest_size(element))?))
    }

    #[inline(always)]
    fn begin_map(&mut self) -> Result<(Type, Type, usize), DecodeError> {
        let [key, value] = self.input.array()?;
        let count = self.length()?;
        let (key, value) = (element_type(key, count)?, element_type(value, count)?);
        Ok((key, value, self.input.count(count, smallest_size(key) + smallest_size(value))?))
    }

    #[inline(always)]
    fn begin_field(&mut self, _previous: i16) -> Result<Option<Field>, DecodeError> {
        match self.input.byte()? {
            STOP => Ok(None),
            id => Ok(Some(Field { ty: type_of(id)?, id: self.read_i16()? })),
        }
    }

    #[inline(always)]
    fn with_input<T>(&mut self, f: impl FnOnce(&mut Input<'_>) -> T) -> T {
        f(&mut self.input)
    }

    #[inline]
    fn read_numbers<T: Decode, const N: usize>(
        &mut self,
        count: usize,
        from_be_bytes: impl Fn([u8; N]) -> T,
    ) -> Result<Vec<T>, DecodeError> {
        let (numbers, _) = self.input.take(count * N)?.as_chunks();
        Ok(numbers.iter().map(|&bytes| from_be_bytes(bytes)).collect())
    }
}

#[inline(always)]
fn type_of(id: u8) -> Result<Type, DecodeError> {
    Ok(match id {
        2 => Type::Bool,
        3 => Type::I8,
        4 => Type::Double,
        6 => Type::I16,
        8 => Type::I32,
        10 => Type::I64,
        11 => Type::String,
        12 => Type::Struct,
        13 => Type::Map,
        14 => Type::Set,
        15 => Type::List,
        16 => Type::Uuid,
        _ => return Err(DecodeErrorKind::UnknownType(id).into()),
    })
}

/// An empty container that passed through the compact protocol has lost its types, and comes with zeros.
#[inline(always)]
fn element_type(id: u8, count: usize) -> Result<Type, DecodeError> {
    if id == STOP && count == 0 { Ok(Type::String) } else { type_of(id) }
}

#[inline(always)]
fn smallest_size(ty: Type) -> usize {
    match ty {
        Type::Bool | Type::I8 | Type::Struct => 1,
        Type::I16 => 2,
        Type::I32 | Type::String => 4,
        Type::List | Type::Set => 5,
        Type::Map => 6,
        Type::I64 | Type::Double => 8,
        Type::Uuid => 16,
    }
}

/// Writes the binary protocol.
#[derive(Debug)]
pub struct BinaryWriter<'a> {
    output: Output<'a>,
}

impl<'a> BinaryWriter<'a> {
    /// Writes to `output`.
    #[inline]
    pub fn new(output: Output<'a>) -> Self {
        Self { output }
    }
}

impl Writer for BinaryWriter<'_> {
    #[inline(always)]
    fn write_bool(&mut self, value: bool) {
        self.output.put([value.into()]);
    }

    #[inline(always)]
    fn write_i8(&mut self, value: i8) {
        self.output.put(value.to_be_bytes());
    }

    #[inline(always)]
    fn write_i16(&mut self, value: i16) {
        self.output.put(value.to_be_bytes());
    }

    #[inline(always)]
    fn write_i32(&mut self, value: i32) {
        self.output.put(value.to_be_bytes());
    }

    #[inline(always)]
    fn write_i64(&mut self, value: i64) {
        self.output.put(value.to_be_bytes());
    }

    #[inline(always)]
    fn write_double(&mut self, value: f64) {
        self.output.put(value.to_be_bytes());
    }

    #[inline]
    fn write_uuid(&mut self, value: Uuid) {
        self.output.put(value.into_bytes());
    }

    #[inline(always)]
    fn write_string_bytes(&mut self, value: &[u8]) {
        self.output.put_after(length(value.len()).to_be_bytes(), value);
    }

    #[inline(always)]
    fn write_binary(&mut self, value: &Bytes) {
        self.output.put(length(value.len()).to_be_bytes());
        self.output.put_shared(value);
    }

    #[inline(always)]
    fn begin_list(&mut self, element: Type, count: usize) {
        let [a, b, c, d] = length(count).to_be_bytes();
        self.output.put([element as u8, a, b, c, d]);
    }

    #[inline(always)]
    fn begin_map(&mut self, key: Type, value: Type, count: usize) {
        let [a, b, c, d] = length(count).to_be_bytes();
        self.output.put([key as u8, value as u8, a, b, c, d]);
    }

    #[inline(always)]
    fn begin_field(&mut self, ty: Type, id: i16, _previous: i16) {
        let [high, low] = id.to_be_bytes();
        self.output.reserve(FIELD_ROOM);
        self.output.put_first([ty as u8, high, low, 0], 3);
    }

    #[inline(always)]
    fn end_struct(&mut self) {
        self.output.put([STOP]);
    }

    #[inline(always)]
    fn with_output<T>(&mut self, f: impl FnOnce(&mut Output<'_>) -> T) -> T {
        f(&mut self.output)
    }

    #[inline]
    fn write_numbers<T: Encode + Copy, const N: usize>(&mut self, items: &[T], to_be_bytes: impl Fn(T) -> [u8; N]) {
        if self.affords(items.len() * N) {
            self.output.put_each(items, to_be_bytes);
        }
    }
}
