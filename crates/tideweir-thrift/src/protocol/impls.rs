//! [`Encode`] and [`Decode`] for the base types and containers.

use std::hash::Hash;

use super::reader::first_capacity;
use super::{Decode, DecodeError, Encode, Reader, Type, Writer};
use crate::types::{ByteStr, Bytes, Map, OrderedFloat, Set, Str, Uuid};

macro_rules! number {
    ($($rust:ident: $ty:ident, $write:ident, $read:ident, $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Encode for $rust {
            const TYPE: Type = Type::$ty;

            #[inline(always)]
            fn encode<W: Writer>(&self, writer: &mut W) {
                writer.$write(*self);
            }

            #[inline]
            fn encode_all<W: Writer>(items: &[Self], writer: &mut W) {
                writer.write_numbers(items, $to_bytes);
            }
        }

        impl Decode for $rust {
            #[inline(always)]
            fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
                reader.$read()
            }

            #[inline]
            fn decode_all<R: Reader>(reader: &mut R, count: usize) -> Result<Vec<Self>, DecodeError> {
                reader.read_numbers(count, $from_bytes)
            }
        }
    )*};
}

number! {
    bool: Bool, write_bool, read_bool, |flag| [flag.into()], |[byte]| byte != 0;
    i8: I8, write_i8, read_i8, Self::to_be_bytes, Self::from_be_bytes;
    i16: I16, write_i16, read_i16, Self::to_be_bytes, Self::from_be_bytes;
    i32: I32, write_i32, read_i32, Self::to_be_bytes, Self::from_be_bytes;
    i64: I64, write_i64, read_i64, Self::to_be_bytes, Self::from_be_bytes;
    f64: Double, write_double, read_double, Self::to_be_bytes, Self::from_be_bytes;
}

macro_rules! scalar {
    ($($rust:ty: $ty:ident, |$value:ident, $writer:ident| $write:expr, |$reader:ident| $read:expr;)*) => {$(
        impl Encode for $rust {
            const TYPE: Type = Type::$ty;

            #[inline(always)]
            fn encode<W: Writer>(&self, $writer: &mut W) {
                let $value = self;
                $write;
            }
        }

        impl Decode for $rust {
            #[inline(always)]
            fn decode<R: Reader>($reader: &mut R) -> Result<Self, DecodeError> {
                $read
            }
        }
    )*};
}

scalar! {
    OrderedFloat<f64>: Double, |value, writer| writer.write_double(value.0), |reader| reader.read_double().map(Self);
    Uuid: Uuid, |value, writer| writer.write_uuid(*value), |reader| reader.read_uuid();
    Str: String, |value, writer| writer.write_string(value), |reader| reader.read_string();
    Bytes: String, |value, writer| writer.write_binary(value), |reader| reader.read_binary();
    ByteStr: String, |value, writer| writer.write_string_bytes(value), |reader| reader.read_string_bytes().map(Self);
    String: String, |value, writer| writer.write_string(value), |reader| {
        let text = reader.read_string()?;
        reader.charge(if text.is_heap_allocated() { 0 } else { text.len() })?;
        Ok(text.into_string())
    };
}

impl Encode for str {
    const TYPE: Type = Type::String;

    #[inline(always)]
    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.write_string(self);
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    const TYPE: Type = T::TYPE;

    #[inline(always)]
    fn encode<W: Writer>(&self, writer: &mut W) {
        T::encode(self, writer);
    }
}

impl<T: Encode> Encode for Box<T> {
    const TYPE: Type = T::TYPE;

    #[inline]
    fn encode<W: Writer>(&self, writer: &mut W) {
        T::encode(self, writer);
    }
}

impl<T: Decode> Decode for Box<T> {
    #[inline]
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        reader.charge(size_of::<T>())?;
        T::decode(reader).map(Box::new)
    }
}

impl<T: Encode> Encode for [T] {
    const TYPE: Type = Type::List;

    #[inline]
    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.begin_list(T::TYPE, self.len());
        T::encode_all(self, writer);
        writer.end_list();
    }
}

impl<T: Encode> Encode for Vec<T> {
    const TYPE: Type = Type::List;

    #[inline(always)]
    fn encode<W: Writer>(&self, writer: &mut W) {
        self.as_slice().encode(writer);
    }
}

impl<T: Decode> Decode for Vec<T> {
    #[inline]
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let (element, count) = reader.begin_list()?;
        reader.check_elements(T::TYPE, element, count)?;
        reader.charge(count.saturating_mul(size_of::<T>()))?;
        let items = T::decode_all(reader, count)?;
        reader.end_list()?;
        Ok(items)
    }
}

impl<T: Encode> Encode for Set<T> {
    const TYPE: Type = Type::Set;

    #[inline]
    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.begin_list(T::TYPE, self.len());
        writer.write_each(self);
        writer.end_list();
    }
}

impl<T: Decode + Eq + Hash> Decode for Set<T> {
    #[inline]
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let (element, count) = reader.begin_list()?;
        reader.check_elements(T::TYPE, element, count)?;
        let entries = read_entries(reader, count, |reader| Ok((T::decode(reader)?, ())))?;
        reader.end_list()?;
        Ok(Set(entries))
    }
}

impl<K: Encode, V: Encode> Encode for Map<K, V> {
    const TYPE: Type = Type::Map;

    #[inline]
    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.begin_map(K::TYPE, V::TYPE, self.len());
        for (key, value) in self {
            if !writer.is_complete() {
                break;
            }
            key.encode(writer);
            value.encode(writer);
        }
        writer.end_map();
    }
}

impl<K: Decode + Eq + Hash, V: Decode> Decode for Map<K, V> {
    #[inline]
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let (key, value, count) = reader.begin_map()?;
        reader.check_elements(K::TYPE, key, count)?;
        reader.check_elements(V::TYPE, value, count)?;
        let map = read_entries(reader, count, |reader| Ok((K::decode(reader)?, V::decode(reader)?)))?;
        reader.end_map()?;
        Ok(map)
    }
}

#[inline(always)]
fn read_entries<R: Reader, K: Eq + Hash, V>(
    reader: &mut R,
    count: usize,
    read: impl Fn(&mut R) -> Result<(K, V), DecodeError>,
) -> Result<Map<K, V>, DecodeError> {
    reader.charge(Map::<K, V>::memory_for(count))?;
    let mut entries = Vec::with_capacity(first_capacity::<(K, V)>(count));
    while entries.len() < count {
        if entries.len() == entries.capacity() {
            entries.reserve_exact((entries.len() * 3).min(count - entries.len()));
        }
        entries.push(read(reader)?);
    }
    Ok(entries.into())
}
