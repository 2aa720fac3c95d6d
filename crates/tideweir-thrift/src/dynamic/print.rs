//! A value to JSON.

use std::collections::HashSet;
use std::fmt;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde_core::ser::{Error as _, Serialize, Serializer};
use tideweir_idl::{drives_terminal, format_uuid};

use super::error::quoted;
use super::{Codec, Shape, Value};

/// A [`Value`] spelt as JSON. `{}` prints it on one line and `{:#}` indents it; it is also `Serialize`.
///
/// Printing fails if the value is not of the codec's type.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    codec: Codec<'a>,
    value: &'a Value,
}

impl<'a> Json<'a> {
    pub(super) fn new(codec: Codec<'a>, value: &'a Value) -> Self {
        Self { codec, value }
    }

    /// How a path names the entry at `index` of a map, whose key this is.
    pub(super) fn step(self, index: usize) -> String {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::String(text)) => quoted(&text),
            Ok(scalar) if scalar.is_number() || scalar.is_boolean() => quoted(&scalar.to_string()),
            _ => index.to_string(),
        }
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if f.alternate() { serde_json::to_string_pretty(self) } else { serde_json::to_string(self) };
        let text = text.map_err(|_| fmt::Error)?;
        if text.bytes().fold(0, u8::max) < 0x7f {
            return f.write_str(&text);
        }
        // serde_json escapes only what JSON requires. What is left can only be inside a string.
        let mut start = 0;
        for (position, c) in text.char_indices().filter(|&(_, c)| c >= '\x7f' && drives_terminal(c)) {
            write!(f, "{}\\u{:04x}", &text[start..position], u32::from(c))?;
            start = position + c.len_utf8();
        }
        f.write_str(&text[start..])
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { codec, value } = *self;
        match (codec.shape, value) {
            (_, &Value::Bool(value)) => serializer.serialize_bool(value),
            (_, &Value::Int(value)) => serializer.serialize_i64(value),
            (_, &Value::Double(value)) if value.is_finite() => serializer.serialize_f64(value),
            (_, &Value::Double(f64::INFINITY)) => serializer.serialize_str("Infinity"),
            (_, &Value::Double(f64::NEG_INFINITY)) => serializer.serialize_str("-Infinity"),
            (_, Value::Double(_)) => serializer.serialize_str("NaN"),
            (_, Value::String(text)) => serializer.serialize_str(text),
            (Shape::String, Value::Binary(_)) => {
                serializer.collect_map([("base64", Codec { shape: Shape::Binary, ..codec }.json(value))])
            }
            (_, Value::Binary(bytes)) => serializer.collect_str(&Base64Display::new(bytes, &STANDARD)),
            (_, &Value::Uuid(bytes)) => serializer.serialize_str(&format_uuid(bytes)),
            (Shape::Enum(id), &Value::Enum(number)) => {
                match codec.schema[id].variants.iter().find(|variant| variant.value == number) {
                    Some(variant) => serializer.serialize_str(&variant.name),
                    None => serializer.serialize_i32(number),
                }
            }
            (Shape::List(ty) | Shape::Set(ty), Value::List(items)) => {
                let codec = codec.of(ty);
                serializer.collect_seq(items.iter().map(|item| codec.json(item)))
            }
            (Shape::Map(key_type, value_type), Value::Map(entries)) => {
                let (keys, values) = (codec.of(key_type), codec.of(value_type));
                let pairs = entries.iter().map(|(key, value)| (keys.json(key), values.json(value)));
                if keys.shape.is_scalar() && fits_object(keys.shape, entries) {
                    serializer.collect_map(pairs)
                } else {
                    serializer.collect_seq(pairs)
                }
            }
            (Shape::Struct(record), Value::Struct(fields))
                if fields.iter().all(|(position, _)| *position < record.fields.len()) =>
            {
                serializer.collect_map(fields.iter().map(|(position, value)| {
                    let field = &record.fields[*position];
                    (&field.name, codec.of(&field.ty).json(value))
                }))
            }
            _ => Err(S::Error::custom(format!("the value is not of type {}", codec.shape.on_wire()))),
        }
    }
}

/// Whether every key is spelt as a string of its own. A peer or an IDL may repeat one, which an object cannot hold.
fn fits_object(keys: Shape<'_>, entries: &[(Value, Value)]) -> bool {
    let mut seen = HashSet::<(u64, &[u8]), foldhash::fast::RandomState>::default();
    entries.iter().all(|(key, _)| {
        seen.insert(match key {
            Value::Binary(_) if matches!(keys, Shape::String) => return false,
            Value::String(text) => (0, text.as_bytes()),
            Value::Binary(bytes) => (0, bytes),
            Value::Uuid(bytes) => (0, bytes),
            &Value::Bool(flag) => (flag.into(), &[]),
            &Value::Int(number) => (number as u64, &[]),
            &Value::Enum(number) => (number as u64, &[]),
            &Value::Double(number) => (if number.is_nan() { f64::NAN } else { number }.to_bits(), &[]),
            Value::List(_) | Value::Map(_) | Value::Struct(_) => return false,
        })
    })
}
