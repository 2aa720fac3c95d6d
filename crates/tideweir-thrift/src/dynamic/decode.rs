//! The wire to a value.

use bytes::Bytes;
use tideweir_idl::Requiredness;

use super::encode::missing;
use super::{Codec, Depth, Error, Record, Shape, Value};
use crate::Protocol;
use crate::protocol::{BinaryReader, CompactReader, DecodeErrorKind, Field, Input, JsonReader, Reader, Type};

pub(super) fn value(codec: Codec<'_>, protocol: Protocol, bytes: &Bytes) -> Result<Value, Error> {
    value_and_stray(codec, protocol, bytes).map(|(value, _)| value)
}

/// Also returns the last field of the outermost struct that was skipped.
pub(super) fn value_and_stray(
    codec: Codec<'_>,
    protocol: Protocol,
    bytes: &Bytes,
) -> Result<(Value, Option<Field>), Error> {
    fn run<'a>(
        mut reader: impl Reader + Into<Input<'a>>,
        decoder: &mut Decoder,
        codec: Codec<'_>,
    ) -> Result<(Value, &'a [u8]), Error> {
        let value = decoder.value(&mut reader, codec, Depth::default())?;
        Ok((value, reader.into().rest()))
    }

    let (input, mut decoder) = (Input::new(bytes, codec.limits), Decoder { stray: None });
    let (value, rest) = match protocol {
        Protocol::Binary => run(BinaryReader::new(input), &mut decoder, codec)?,
        Protocol::Compact => run(CompactReader::new(input), &mut decoder, codec)?,
        Protocol::Json => {
            run(JsonReader::new(input), &mut decoder, codec).map(|(value, rest)| (value, rest.trim_ascii()))?
        }
    };
    if rest.is_empty() { Ok((value, decoder.stray)) } else { Err(DecodeErrorKind::TrailingBytes(rest.len()).into()) }
}

struct Decoder {
    stray: Option<Field>,
}

impl Decoder {
    fn value(&mut self, reader: &mut impl Reader, codec: Codec<'_>, depth: Depth) -> Result<Value, Error> {
        let depth = depth.inside(codec)?;
        Ok(match codec.shape {
            Shape::Bool => Value::Bool(reader.read_bool()?),
            Shape::Int(Type::I8) => Value::Int(reader.read_i8()?.into()),
            Shape::Int(Type::I16) => Value::Int(reader.read_i16()?.into()),
            Shape::Int(Type::I32) => Value::Int(reader.read_i32()?.into()),
            Shape::Int(_) => Value::Int(reader.read_i64()?),
            Shape::Double => Value::Double(reader.read_double()?),
            Shape::Uuid => Value::Uuid(reader.read_uuid()?.into_bytes()),
            Shape::Enum(_) => Value::Enum(reader.read_i32()?),
            Shape::String => {
                let bytes = reader.read_string_bytes()?;
                reader.charge(bytes.len())?;
                String::from_utf8(bytes.to_vec()).map_or_else(|error| Value::Binary(error.into_bytes()), Value::String)
            }
            Shape::Binary => {
                let bytes = reader.read_binary()?;
                reader.charge(bytes.len())?;
                Value::Binary(bytes.to_vec())
            }
            Shape::List(ty) | Shape::Set(ty) => {
                let (codec, (found, count)) = (codec.of(ty), reader.begin_list()?);
                reader.check_elements(codec.shape.on_wire(), found, count)?;
                reader.charge(count.saturating_mul(size_of::<Value>()))?;
                let items = (0..count).map(|index| self.value(reader, codec, depth).map_err(|error| error.at(index)));
                let items = exact(items)?;
                reader.end_list()?;
                Value::List(items)
            }
            Shape::Map(key_type, value_type) => {
                let (keys, values) = (codec.of(key_type), codec.of(value_type));
                let (found_key, found_value, count) = reader.begin_map()?;
                reader.check_elements(keys.shape.on_wire(), found_key, count)?;
                reader.check_elements(values.shape.on_wire(), found_value, count)?;
                reader.charge(count.saturating_mul(size_of::<(Value, Value)>()))?;
                let entries = exact((0..count).map(|index| {
                    let key = self.value(reader, keys, depth).map_err(|error| error.at(index))?;
                    let value =
                        self.value(reader, values, depth).map_err(|error| error.at(keys.json(&key).step(index)))?;
                    Ok((key, value))
                }))?;
                reader.end_map()?;
                Value::Map(entries)
            }
            Shape::Struct(record) => Value::Struct(self.fields(reader, codec, record, depth)?),
        })
    }

    fn fields(
        &mut self,
        reader: &mut impl Reader,
        codec: Codec<'_>,
        record: Record<'_>,
        depth: Depth,
    ) -> Result<Vec<(usize, Value)>, Error> {
        let mut fields: Vec<(usize, Value)> = Vec::new();
        // The reader's callback can fail only with its own kind of error, which has no room for our path.
        let mut failure = None;
        let outcome = reader.read_struct(record.name, |reader, head| {
            let position = record.fields.iter().position(|field| field.id == head.id);
            let known = position.map(|position| (position, codec.of(&record.fields[position].ty)));
            let Some((position, codec)) = known.filter(|(_, codec)| codec.shape.on_wire() == head.ty) else {
                self.stray = if depth.all == 1 { Some(head) } else { self.stray };
                return reader.skip(head.ty);
            };
            reader.charge(size_of::<(usize, Value)>())?;
            let value = self.value(reader, codec, depth).map_err(|error| {
                failure = Some(error.in_field(&record.fields[position].name));
                DecodeErrorKind::Truncated
            })?;
            match fields.binary_search_by_key(&position, |(position, _)| *position) {
                Ok(repeated) => fields[repeated].1 = value,
                Err(place) => fields.insert(place, (position, value)),
            }
            Ok(())
        });
        outcome.map_err(|error| failure.unwrap_or_else(|| error.into()))?;

        record.check_union(&fields)?;
        for (position, field) in record.fields.iter().enumerate() {
            if field.requiredness == Requiredness::Required
                && fields.binary_search_by_key(&position, |(position, _)| *position).is_err()
            {
                return Err(missing(&field.name));
            }
        }
        fields.shrink_to_fit();
        Ok(fields)
    }
}

/// Collects items as they arrive, since their count is only a claim, and keeps no more memory than was charged.
fn exact<T>(items: impl Iterator<Item = Result<T, Error>>) -> Result<Vec<T>, Error> {
    let mut items = items.collect::<Result<Vec<_>, _>>()?;
    items.shrink_to_fit();
    Ok(items)
}
