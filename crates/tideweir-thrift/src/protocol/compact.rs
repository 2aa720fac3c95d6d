//! The compact protocol: varints, and field ids as differences.

use bytes::Bytes;
use uuid::Uuid;

use super::output::{FIELD_ROOM, length};
use super::varint::{self, unzigzag, zigzag};
use super::{Decode, DecodeError, DecodeErrorKind, Encode, Field, Input, Output, Reader, Type, Writer};
use crate::types::Str;

const STOP: u8 = 0;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
/// In the head of a list, says that the count follows as a varint.
const LONG_LIST: usize = 15;

/// Reads the compact protocol.
#[derive(Debug)]
pub struct CompactReader<'a> {
    input: Input<'a>,
    /// A `bool` field keeps its value in its head.
    field_value: Option<bool>,
}

impl<'a> CompactReader<'a> {
    /// Reads from the front of `input`.
    #[inline]
    pub fn new(input: Input<'a>) -> Self {
        Self { input, field_value: None }
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, DecodeError> {
        varint::read(&mut self.input)
    }

    /// Some writers extend the sign of a 32-bit varint to 64 bits, and Apache's readers drop the excess.
    #[inline(always)]
    fn varint32(&mut self) -> Result<u32, DecodeError> {
        Ok(self.varint()? as u32)
    }

    #[inline(always)]
    fn length(&mut self) -> Result<usize, DecodeError> {
        let length = self.varint32()? as i32;
        usize::try_from(length).map_err(|_| DecodeErrorKind::NegativeLength(length).into())
    }

    #[inline(always)]
    fn slice(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = self.length()?;
        self.input.take(length)
    }
}

impl<'a> From<CompactReader<'a>> for Input<'a> {
    #[inline]
    fn from(reader: CompactReader<'a>) -> Self {
        reader.input
    }
}

impl Reader for CompactReader<'_> {
    #[inline(always)]
    fn read_bool(&mut self) -> Result<bool, DecodeError> {
        match self.field_value.take() {
            Some(value) => Ok(value),
            None => Ok(self.input.byte()? == TRUE),
        }
    }

    #[inline(always)]
    fn read_i8(&mut self) -> Result<i8, DecodeError> {
        self.input.array().map(i8::from_le_bytes)
    }

    #[inline(always)]
    fn read_i16(&mut self) -> Result<i16, DecodeError> {
        self.read_i32()?.try_into().map_err(|_| DecodeErrorKind::IntegerOverflow.into())
    }

    #[inline(always)]
    fn read_i32(&mut self) -> Result<i32, DecodeError> {
        Ok(unzigzag(self.varint32()?.into()) as i32)
    }

    #[inline(always)]
    fn read_i64(&mut self) -> Result<i64, DecodeError> {
        self.varint().map(unzigzag)
    }

    #[inline(always)]
    fn read_double(&mut self) -> Result<f64, DecodeError> {
        self.input.array().map(f64::from_le_bytes)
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
        let head = self.input.byte()?;
        // Some writers of Parquet files give an empty list no type.
        if head == 0 {
            return Ok((Type::String, 0));
        }
        let count = match usize::from(head >> 4) {
            LONG_LIST => self.length()?,
            count => count,
        };
        Ok((type_of(head & 0xf)?, self.input.count(count, 1)?))
    }

    #[inline(always)]
    fn begin_map(&mut self) -> Result<(Type, Type, usize), DecodeError> {
        let count = self.length()?;
        if count == 0 {
            return Ok((Type::String, Type::String, 0));
        }
        let types = self.input.byte()?;
        Ok((type_of(types >> 4)?, type_of(types & 0xf)?, self.input.count(count, 2)?))
    }

    #[inline(always)]
    fn begin_field(&mut self, previous: i16) -> Result<Option<Field>, DecodeError> {
        let head = self.input.byte()?;
        if head == STOP {
            return Ok(None);
        }
        let ty = type_of(head & 0xf)?;
        let id = match head >> 4 {
            0 => self.read_i16()?,
            delta => previous.wrapping_add(delta.into()),
        };
        if ty == Type::Bool {
            self.field_value = Some(head & 0xf == TRUE);
        }
        Ok(Some(Field { id, ty }))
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
        if !matches!(T::TYPE, Type::Bool | Type::I8 | Type::Double) {
            return self.read_each(count);
        }
        let (numbers, _) = self.input.take(count.saturating_mul(N))?.as_chunks();
        let convert = |bytes: [u8; N]| {
            if T::TYPE == Type::Bool { bytes.map(|byte| (byte == TRUE).into()) } else { reversed(bytes) }
        };
        Ok(numbers.iter().map(|&bytes| from_be_bytes(convert(bytes))).collect())
    }

    /// Narrower integers are written just as wider ones are, so an IDL may have widened them.
    #[inline(always)]
    fn check_elements(&self, expected: Type, found: Type, count: usize) -> Result<(), DecodeError> {
        let widened = matches!((found, expected), (Type::I16, Type::I32 | Type::I64) | (Type::I32, Type::I64));
        if found == expected || count == 0 || widened {
            return Ok(());
        }
        Err(DecodeErrorKind::WrongElementType { expected, found }.into())
    }
}

#[inline(always)]
fn type_of(id: u8) -> Result<Type, DecodeError> {
    Ok(match id {
        TRUE | FALSE => Type::Bool,
        3 => Type::I8,
        4 => Type::I16,
        5 => Type::I32,
        6 => Type::I64,
        7 => Type::Double,
        8 => Type::String,
        9 => Type::List,
        10 => Type::Set,
        11 => Type::Map,
        12 => Type::Struct,
        13 => Type::Uuid,
        _ => return Err(DecodeErrorKind::UnknownType(id).into()),
    })
}

#[inline(always)]
fn id_of(ty: Type) -> u8 {
    match ty {
        Type::Bool => TRUE,
        Type::I8 => 3,
        Type::I16 => 4,
        Type::I32 => 5,
        Type::I64 => 6,
        Type::Double => 7,
        Type::String => 8,
        Type::List => 9,
        Type::Set => 10,
        Type::Map => 11,
        Type::Struct => 12,
        Type::Uuid => 13,
    }
}

#[inline(always)]
fn reversed<const N: usize>(bytes: [u8; N]) -> [u8; N] {
    std::array::from_fn(|index| bytes[N - 1 - index])
}

/// Writes the compact protocol.
#[derive(Debug)]
pub struct CompactWriter<'a> {
    output: Output<'a>,
    /// The id of a `bool` field, and the one before, while its head waits for its value.
    bool_field: Option<(i16, i16)>,
}

impl<'a> CompactWriter<'a> {
    /// Writes to `output`.
    #[inline]
    pub fn new(output: Output<'a>) -> Self {
        Self { output, bool_field: None }
    }

    #[inline(always)]
    fn varint(&mut self, value: u64) {
        varint::write(&mut self.output, value);
    }

    #[inline(always)]
    fn field_head(&mut self, type_id: u8, id: i16, previous: i16) {
        self.output.reserve(FIELD_ROOM);
        match i32::from(id) - i32::from(previous) {
            delta @ 1..=15 => self.output.put([(delta as u8) << 4 | type_id]),
            _ => {
                self.output.put([type_id]);
                self.write_i16(id);
            }
        }
    }
}

impl Writer for CompactWriter<'_> {
    #[inline(always)]
    fn write_bool(&mut self, value: bool) {
        let value = if value { TRUE } else { FALSE };
        match self.bool_field.take() {
            Some((id, previous)) => self.field_head(value, id, previous),
            None => self.output.put([value]),
        }
    }

    #[inline(always)]
    fn write_i8(&mut self, value: i8) {
        self.output.put(value.to_le_bytes());
    }

    #[inline(always)]
    fn write_i16(&mut self, value: i16) {
        self.write_i64(value.into());
    }

    #[inline(always)]
    fn write_i32(&mut self, value: i32) {
        self.write_i64(value.into());
    }

    #[inline(always)]
    fn write_i64(&mut self, value: i64) {
        self.varint(zigzag(value));
    }

    #[inline(always)]
    fn write_double(&mut self, value: f64) {
        self.output.put(value.to_le_bytes());
    }

    #[inline]
    fn write_uuid(&mut self, value: Uuid) {
        self.output.put(value.into_bytes());
    }

    #[inline(always)]
    fn write_string_bytes(&mut self, value: &[u8]) {
        self.varint(length(value.len()).into());
        self.output.put_slice(value);
    }

    #[inline(always)]
    fn write_binary(&mut self, value: &Bytes) {
        self.varint(length(value.len()).into());
        self.output.put_shared(value);
    }

    #[inline(always)]
    fn begin_list(&mut self, element: Type, count: usize) {
        self.output.put([(count.min(LONG_LIST) as u8) << 4 | id_of(element)]);
        if count >= LONG_LIST {
            self.varint(length(count).into());
        }
    }

    #[inline(always)]
    fn begin_map(&mut self, key: Type, value: Type, count: usize) {
        self.varint(length(count).into());
        if count != 0 {
            self.output.put([id_of(key) << 4 | id_of(value)]);
        }
    }

    #[inline(always)]
    fn begin_field(&mut self, ty: Type, id: i16, previous: i16) {
        match ty {
            Type::Bool => self.bool_field = Some((id, previous)),
            _ => self.field_head(id_of(ty), id, previous),
        }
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
        if !self.affords(items.len() * N) {
            return;
        }
        match T::TYPE {
            Type::Bool => self.output.put_each(items, |item| to_be_bytes(item).map(|byte| FALSE - byte)),
            Type::I8 | Type::Double => self.output.put_each(items, |item| reversed(to_be_bytes(item))),
            _ => items.iter().for_each(|item| item.encode(self)),
        }
    }
}
