use bytes::Bytes;
use uuid::Uuid;

use super::{Decode, DecodeError, DecodeErrorKind, Input, Type, Writer};
use crate::types::Str;

/// The most memory that is set aside for elements that have been announced but not yet read.
const FIRST_ALLOCATION: usize = 64 << 10;

/// The head of a field in a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its id in the IDL.
    pub id: i16,
    /// The type of the value that follows.
    pub ty: Type,
}

/// Reads values in one protocol. After an error, its position means nothing.
pub trait Reader: Sized {
    /// Reads a `bool`.
    fn read_bool(&mut self) -> Result<bool, DecodeError>;
    /// Reads an `i8`.
    fn read_i8(&mut self) -> Result<i8, DecodeError>;
    /// Reads an `i16`.
    fn read_i16(&mut self) -> Result<i16, DecodeError>;
    /// Reads an `i32`.
    fn read_i32(&mut self) -> Result<i32, DecodeError>;
    /// Reads an `i64`.
    fn read_i64(&mut self) -> Result<i64, DecodeError>;
    /// Reads a `double`.
    fn read_double(&mut self) -> Result<f64, DecodeError>;
    /// Reads a `uuid`.
    fn read_uuid(&mut self) -> Result<Uuid, DecodeError>;
    /// Reads a `string`, which must be UTF-8.
    fn read_string(&mut self) -> Result<Str, DecodeError>;
    /// Reads a `binary`.
    fn read_binary(&mut self) -> Result<Bytes, DecodeError>;
    /// Reads a `string` without checking that it is UTF-8.
    #[inline]
    fn read_string_bytes(&mut self) -> Result<Bytes, DecodeError> {
        self.read_binary()
    }
    /// Passes over a `string` or `binary`.
    fn skip_string(&mut self) -> Result<(), DecodeError>;

    /// Starts a list or set, and returns the type and number of its elements. The bytes left can hold that many.
    fn begin_list(&mut self) -> Result<(Type, usize), DecodeError>;
    /// Ends a list or set.
    #[inline]
    fn end_list(&mut self) -> Result<(), DecodeError> {
        Ok(())
    }
    /// Starts a map, and returns its key type, value type and length. The types of an empty map mean nothing.
    fn begin_map(&mut self) -> Result<(Type, Type, usize), DecodeError>;
    /// Ends a map.
    #[inline]
    fn end_map(&mut self) -> Result<(), DecodeError> {
        Ok(())
    }

    #[doc(hidden)]
    #[inline]
    fn begin_struct(&mut self) -> Result<(), DecodeError> {
        Ok(())
    }
    /// Starts the field after the one with id `previous`, or ends the struct.
    #[doc(hidden)]
    fn begin_field(&mut self, previous: i16) -> Result<Option<Field>, DecodeError>;
    #[doc(hidden)]
    #[inline]
    fn end_field(&mut self) -> Result<(), DecodeError> {
        Ok(())
    }
    #[doc(hidden)]
    fn with_input<T>(&mut self, f: impl FnOnce(&mut Input<'_>) -> T) -> T;

    /// Reads the struct called `name`. `each` must read or skip the value of every field.
    #[inline(always)]
    fn read_struct(
        &mut self,
        name: &str,
        mut each: impl FnMut(&mut Self, Field) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        self.with_input(|input| input.enter())?;
        self.begin_struct()?;
        let mut previous = 0;
        while let Some(field) = self.begin_field(previous)? {
            if let Err(error) = each(self, field) {
                return Err(error.within(name, field.id));
            }
            self.end_field()?;
            previous = field.id;
        }
        self.with_input(|input| input.leave());
        Ok(())
    }

    /// Reads the value of `field` into `slot`, or skips it if it has another type, as Apache's libraries do.
    #[inline(always)]
    fn read_field<T: Decode>(&mut self, field: Field, slot: &mut Option<T>) -> Result<(), DecodeError> {
        if field.ty != T::TYPE {
            return self.skip(field.ty);
        }
        *slot = Some(T::decode(self)?);
        Ok(())
    }

    /// Accounts for an allocation of `bytes`, before it is made.
    #[inline(always)]
    fn charge(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.with_input(|input| input.charge(bytes))
    }

    /// Checks that a container's elements, announced as `found`, can be read as `expected`.
    #[inline(always)]
    fn check_elements(&self, expected: Type, found: Type, count: usize) -> Result<(), DecodeError> {
        if found == expected || count == 0 {
            return Ok(());
        }
        Err(DecodeErrorKind::WrongElementType { expected, found }.into())
    }

    /// Passes over a value, allocating nothing.
    #[inline(never)]
    fn skip(&mut self, ty: Type) -> Result<(), DecodeError> {
        self.with_input(|input| input.count_skip())?;
        match ty {
            Type::Bool => self.read_bool().map(drop),
            Type::I8 => self.read_i8().map(drop),
            Type::I16 => self.read_i16().map(drop),
            Type::I32 => self.read_i32().map(drop),
            Type::I64 => self.read_i64().map(drop),
            Type::Double => self.read_double().map(drop),
            Type::Uuid => self.read_uuid().map(drop),
            Type::String => self.skip_string(),
            Type::Struct => self.read_struct("an unknown struct", |reader, field| reader.skip(field.ty)),
            Type::List | Type::Set => nested(self, |reader| {
                let (element, count) = reader.begin_list()?;
                (0..count).try_for_each(|_| reader.skip(element))?;
                reader.end_list()
            }),
            Type::Map => nested(self, |reader| {
                let (key, value, count) = reader.begin_map()?;
                (0..count).try_for_each(|_| reader.skip(key).and_then(|()| reader.skip(value)))?;
                reader.end_map()
            }),
        }
    }

    /// Copies a value to `writer`, which may use another protocol.
    ///
    /// Only JSON tells `binary` from `string`, and nothing here knows which was meant: text stays text, and other
    /// bytes become base64.
    fn copy<W: Writer>(&mut self, ty: Type, writer: &mut W) -> Result<(), DecodeError> {
        // A byte of the compact protocol can become a dozen of another, which is what any charge comes to.
        self.charge(1)?;
        match ty {
            Type::Bool => writer.write_bool(self.read_bool()?),
            Type::I8 => writer.write_i8(self.read_i8()?),
            Type::I16 => writer.write_i16(self.read_i16()?),
            Type::I32 => writer.write_i32(self.read_i32()?),
            Type::I64 => writer.write_i64(self.read_i64()?),
            Type::Double => writer.write_double(self.read_double()?),
            Type::Uuid => writer.write_uuid(self.read_uuid()?),
            Type::String => {
                let bytes = self.read_string_bytes()?;
                self.charge(bytes.len())?;
                match str::from_utf8(&bytes) {
                    Ok(text) => writer.write_string(text),
                    Err(_) => writer.write_binary(&bytes),
                }
            }
            Type::Struct => {
                let mut fields = writer.write_struct();
                self.read_struct("an unknown struct", |reader, field| {
                    fields.field_with(field.id, field.ty, |writer| reader.copy(field.ty, writer))
                })?;
                fields.finish();
            }
            Type::List | Type::Set => nested(self, |reader| {
                let (element, count) = reader.begin_list()?;
                writer.begin_list(element, count);
                (0..count).try_for_each(|_| reader.copy(element, writer))?;
                writer.end_list();
                reader.end_list()
            })?,
            Type::Map => nested(self, |reader| {
                let (key, value, count) = reader.begin_map()?;
                writer.begin_map(key, value, count);
                (0..count).try_for_each(|_| reader.copy(key, writer).and_then(|()| reader.copy(value, writer)))?;
                writer.end_map();
                reader.end_map()
            })?,
        }
        Ok(())
    }

    /// Reads `count` values, allocating as they arrive.
    #[doc(hidden)]
    #[inline]
    fn read_each<T: Decode>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        let mut items = Vec::with_capacity(first_capacity::<T>(count));
        while items.len() < count {
            if items.len() == items.capacity() {
                items.reserve_exact((items.len() * 3).min(count - items.len()));
            }
            items.push(T::decode(self)?);
        }
        Ok(items)
    }

    /// Reads `count` numbers, which the binary protocol keeps as `N` big-endian bytes each.
    #[doc(hidden)]
    #[inline]
    fn read_numbers<T: Decode, const N: usize>(
        &mut self,
        count: usize,
        _from_be_bytes: impl Fn([u8; N]) -> T,
    ) -> Result<Vec<T>, DecodeError> {
        self.read_each(count)
    }
}

/// Returns the value of the required field `name`, or the error for its absence.
#[inline(always)]
pub fn required<T>(value: Option<T>, name: &str) -> Result<T, DecodeError> {
    #[cold]
    #[inline(never)]
    fn missing(name: &str) -> DecodeError {
        DecodeErrorKind::MissingField(name.to_owned()).into()
    }
    match value {
        Some(value) => Ok(value),
        None => Err(missing(name)),
    }
}

/// How many of `count` announced elements to make room for at first.
#[inline(always)]
pub(super) fn first_capacity<T>(count: usize) -> usize {
    count.min(FIRST_ALLOCATION / size_of::<T>().max(1) + 1)
}

fn nested<R: Reader>(reader: &mut R, read: impl FnOnce(&mut R) -> Result<(), DecodeError>) -> Result<(), DecodeError> {
    reader.with_input(|input| input.enter())?;
    read(reader)?;
    reader.with_input(|input| input.leave());
    Ok(())
}
