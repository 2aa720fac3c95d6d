//! A value to the wire.

use bytes::Bytes;
use tideweir::buffer::WriteBuf;
use tideweir_idl::Requiredness;

use super::{Codec, Depth, Error, Record, Shape, Value};
use crate::protocol::{BinaryWriter, CompactWriter, JsonWriter, Output, Type, Writer};
use crate::{Protocol, Uuid};

pub(super) fn encode(codec: Codec<'_>, protocol: Protocol, value: &Value, origin: Origin) -> Result<Bytes, Error> {
    let mut bytes = WriteBuf::new();
    let output = Output::new(&mut bytes);
    let mut encoder = Encoder { memory: codec.limits.memory.min(i32::MAX as usize), origin };
    match protocol {
        Protocol::Binary => encoder.value(&mut BinaryWriter::new(output), codec, value, Depth::default()),
        Protocol::Compact => encoder.value(&mut CompactWriter::new(output), codec, value, Depth::default()),
        Protocol::Json => encoder.value(&mut JsonWriter::new(output), codec, value, Depth::default()),
    }?;
    Ok(bytes.into_bytes())
}

/// Who wrote a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Caller,
    /// A default may leave out a required field, which is then zero, as it is in generated code.
    Idl,
}

struct Encoder {
    /// What is left of the limit. Defaults that hold defaults can make a small value stand for a huge one.
    memory: usize,
    /// That of the value being written.
    origin: Origin,
}

impl Encoder {
    fn value(&mut self, writer: &mut impl Writer, codec: Codec<'_>, value: &Value, depth: Depth) -> Result<(), Error> {
        let depth = depth.inside(codec)?;
        self.charge(codec, value)?;
        match (codec.shape, value) {
            (Shape::Bool, &Value::Bool(value)) => writer.write_bool(value),
            (Shape::Int(Type::I8), &Value::Int(value)) => writer.write_i8(narrow(value, Type::I8)?),
            (Shape::Int(Type::I16), &Value::Int(value)) => writer.write_i16(narrow(value, Type::I16)?),
            (Shape::Int(Type::I32), &Value::Int(value)) => writer.write_i32(narrow(value, Type::I32)?),
            (Shape::Int(_), &Value::Int(value)) => writer.write_i64(value),
            (Shape::Double, &Value::Double(value)) => writer.write_double(value),
            (Shape::String, Value::String(text)) => writer.write_string(text),
            (Shape::String, Value::Binary(bytes)) => writer.write_string_bytes(bytes),
            (Shape::Binary, Value::Binary(bytes)) => writer.write_binary(&Bytes::copy_from_slice(bytes)),
            (Shape::Uuid, &Value::Uuid(bytes)) => writer.write_uuid(Uuid::from_bytes(bytes)),
            (Shape::Enum(_), &Value::Enum(number)) => writer.write_i32(number),
            (Shape::List(ty) | Shape::Set(ty), Value::List(items)) => {
                let codec = codec.of(ty);
                writer.begin_list(codec.shape.on_wire(), items.len());
                for (index, item) in items.iter().enumerate() {
                    self.value(writer, codec, item, depth).map_err(|error| error.at(index))?;
                }
                writer.end_list();
            }
            (Shape::Map(key_type, value_type), Value::Map(entries)) => {
                let (keys, values) = (codec.of(key_type), codec.of(value_type));
                writer.begin_map(keys.shape.on_wire(), values.shape.on_wire(), entries.len());
                for (index, (key, value)) in entries.iter().enumerate() {
                    self.value(writer, keys, key, depth)
                        .and_then(|()| self.value(writer, values, value, depth))
                        .map_err(|error| error.at(keys.json(key).step(index)))?;
                }
                writer.end_map();
            }
            (Shape::Struct(record), Value::Struct(given)) => {
                let (mut fields, outer) = (writer.write_struct(), self.origin);
                for (field, value, origin) in record.to_send(given, codec, outer)? {
                    let codec = codec.of(&field.ty);
                    self.origin = origin;
                    fields
                        .field_with(field.id, codec.shape.on_wire(), |writer| self.value(writer, codec, value, depth))
                        .map_err(|error| error.in_field(&field.name))?;
                }
                self.origin = outer;
                fields.finish();
            }
            _ => return Err(Error::new(format!("the value is not of type {}", codec.shape.on_wire()))),
        }
        Ok(())
    }

    fn charge(&mut self, codec: Codec<'_>, value: &Value) -> Result<(), Error> {
        let size = match value {
            Value::String(text) => text.len(),
            Value::Binary(bytes) => bytes.len(),
            _ => 0,
        };
        let left = self.memory.checked_sub(size + size_of::<Value>());
        let too_large = || Error::new(format!("the value is larger than the limit of {} bytes", codec.limits.memory));
        self.memory = left.ok_or_else(too_large)?;
        Ok(())
    }
}

type Sent<'a> = (&'a tideweir_idl::Field, &'a Value, Origin);

impl<'a> Record<'a> {
    /// The given fields and the defaults of the others, by ascending id.
    fn to_send(self, given: &'a [(usize, Value)], codec: Codec<'a>, origin: Origin) -> Result<Vec<Sent<'a>>, Error> {
        self.check_union(given)?;
        let mut given = given.iter().peekable();
        let mut fields = Vec::with_capacity(given.len());
        for (position, field) in self.fields.iter().enumerate() {
            let value = given.next_if(|(next, _)| *next == position).map(|(_, value)| value);
            let default = field.default.as_ref().filter(|_| field.requiredness != Requiredness::Optional);
            match value.map(|value| (value, origin)).or(default.map(|value| (value, Origin::Idl))) {
                Some((value, origin)) => fields.push((field, value, origin)),
                None if field.requiredness == Requiredness::Required => match origin {
                    Origin::Caller => return Err(missing(&field.name)),
                    Origin::Idl => fields.push((field, codec.of(&field.ty).shape.zero(), origin)),
                },
                None => {}
            }
        }
        if given.next().is_some() {
            return Err(Error::new(format!("the fields are not ascending positions in `{}`", self.name)));
        }
        fields.sort_by_key(|(field, ..)| field.id);
        Ok(fields)
    }

    pub(super) fn check_union(self, given: &[(usize, Value)]) -> Result<(), Error> {
        if self.is_union && given.len() > 1 {
            return Err(Error::new(format!("`{}` is a union, but {} members are set", self.name, given.len())));
        }
        Ok(())
    }
}

pub(super) fn missing(field: &str) -> Error {
    Error::new("this required field is missing").in_field(field)
}

fn narrow<T: TryFrom<i64>>(value: i64, ty: Type) -> Result<T, Error> {
    value.try_into().map_err(|_| Error::new(format!("{value} does not fit an {ty}")))
}
