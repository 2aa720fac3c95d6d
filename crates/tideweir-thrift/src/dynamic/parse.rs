//! JSON to a value. The type steers the parser, so no tree of JSON is built first.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use base64::Engine;
use serde_core::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tideweir_idl::parse_uuid;

use super::error::quoted;
use super::{Codec, Depth, Error, Record, Shape, Value};
use crate::protocol::BASE64;

/// From here on a double cannot tell neighbouring integers apart.
const INEXACT_FROM: f64 = (1u64 << 53) as f64;

pub(super) fn parse(codec: Codec<'_>, json: &[u8]) -> Result<Value, Error> {
    if json.starts_with(b"\xff\xfe") || json.starts_with(b"\xfe\xff") {
        return Err(Error::new("the JSON is UTF-16; save it as UTF-8"));
    }
    let mut parser = serde_json::Deserializer::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json));
    // `Depth` bounds the recursion, and allows more than serde_json would.
    parser.disable_recursion_limit();
    let failure = Cell::new(None);
    let value = Seed { codec, depth: Depth::default(), failure: &failure }.deserialize(&mut parser);
    value
        .and_then(|value| parser.end().map(|()| value))
        .map_err(|error| failure.take().unwrap_or_else(|| invalid(json, &error)))
}

fn invalid(json: &[u8], error: &serde_json::Error) -> Error {
    let line = json.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let hint = match line.get(error.column().saturating_sub(1)..).unwrap_or_default() {
        _ if json.trim_ascii().is_empty() => return Error::new("the JSON is empty"),
        rest if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => "; NaN and Infinity go in quotes",
        [b'\'', ..] => "; strings take double quotes",
        [b'/' | b'#', ..] => "; JSON has no comments",
        _ => "",
    };
    // A lone line may be any line of its file, so only the column is given.
    let message = format!("invalid JSON: {error}{hint}");
    Error::new(if json.contains(&b'\n') { message } else { message.replace(" line 1 column ", " column ") })
}

/// Reads one value of a known type.
#[derive(Clone, Copy)]
struct Seed<'a> {
    codec: Codec<'a>,
    depth: Depth,
    /// Carries our error past serde, whose own holds only text.
    failure: &'a Cell<Option<Error>>,
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let depth = self.depth.inside(self.codec).map_err(|too_deep| self.fail(too_deep.into()))?;
        deserializer.deserialize_any(Self { depth, ..self })
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.codec.shape {
            Shape::Bool => f.write_str("true or false"),
            Shape::Int(width) => write!(f, "an {width}"),
            Shape::Double => f.write_str("a double"),
            Shape::String => f.write_str("a string"),
            Shape::Binary => f.write_str("binary as a base64 string"),
            Shape::Uuid => f.write_str("a uuid such as \"00112233-4455-6677-8899-aabbccddeeff\""),
            Shape::Enum(id) => write!(f, "a name or number of `{}`", self.codec.schema[id].name),
            Shape::List(_) | Shape::Set(_) => f.write_str("an array"),
            Shape::Map(key, _) if self.codec.of(key).shape.is_scalar() => f.write_str("an object"),
            Shape::Map(..) => f.write_str("an array of [key, value] pairs"),
            Shape::Struct(record) => {
                let names: Vec<_> =
                    record.fields.iter().take(4).map(|field| format!("{:?}: ...", field.name)).collect();
                write!(f, "an object such as {{{}}}", names.join(", "))
            }
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Err(self.found("null"))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        if matches!(self.codec.shape, Shape::Bool) { Ok(Value::Bool(value)) } else { Err(self.found(value)) }
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        match (self.codec.shape, i32::try_from(value)) {
            (Shape::Int(_), _) => Ok(Value::Int(value)),
            (Shape::Double, _) => Ok(Value::Double(value as f64)),
            (Shape::Enum(_), Ok(number)) => Ok(Value::Enum(number)),
            _ => Err(self.found(value)),
        }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        match (i64::try_from(value), self.codec.shape) {
            (Ok(value), _) => self.visit_i64(value),
            (Err(_), Shape::Double) => Ok(Value::Double(value as f64)),
            (Err(_), Shape::Int(width)) => Err(self.fail(Error::new(format!("{value} does not fit an {width}")))),
            (Err(_), _) => Err(self.found(value)),
        }
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        match self.codec.shape {
            Shape::Double => Ok(Value::Double(value)),
            Shape::Int(_) if value.abs() >= INEXACT_FROM => {
                Err(self.found("a number that is too large, or is inexact because it has a `.` or an exponent"))
            }
            Shape::Int(_) if value.fract() == 0.0 => self.visit_i64(value as i64),
            _ => Err(self.found(format_args!("{value:?}"))),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        let value = match (self.codec.shape, text) {
            (Shape::String, _) => Some(Value::String(text.into())),
            (Shape::Binary, _) => BASE64.decode(text).ok().map(Value::Binary),
            (Shape::Uuid, _) => parse_uuid(text).map(Value::Uuid),
            (Shape::Int(_), _) => text.parse().ok().map(Value::Int),
            (Shape::Double, "NaN" | "Infinity" | "-Infinity") => text.parse().ok().map(Value::Double),
            (Shape::Enum(id), _) => {
                let definition = &self.codec.schema[id];
                let named = definition.variants.iter().find(|variant| variant.name == text);
                let Some(number) = named.map(|variant| variant.value).or_else(|| text.parse().ok()) else {
                    let names = definition.variants.iter().map(|variant| &*variant.name);
                    return Err(self.fail(Error::unknown(
                        &format!("`{}` has no variant", definition.name),
                        text,
                        names,
                    )));
                };
                Some(Value::Enum(number))
            }
            _ => None,
        };
        value.ok_or_else(|| self.found(quoted(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<Value, A::Error> {
        match self.codec.shape {
            Shape::List(ty) | Shape::Set(ty) => self.items(array, self.of(ty)).map(Value::List),
            Shape::Map(key, value) => self.items(array, Pair(self.of(key), self.of(value))).map(Value::Map),
            _ => Err(self.found("an array")),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        match self.codec.shape {
            Shape::Struct(record) => self.fields(object, record).map(Value::Struct),
            Shape::Map(key, value) => self.of(key).entries(object, self.of(value)).map(Value::Map),
            Shape::String if object.next_key_seed(Key)?.is_some_and(|key| key == "base64") => {
                let bytes =
                    object.next_value_seed(Seed { codec: Codec { shape: Shape::Binary, ..self.codec }, ..self })?;
                if object.next_key_seed(Key)?.is_none() { Ok(bytes) } else { Err(self.found("an object")) }
            }
            _ => Err(self.found("an object")),
        }
    }
}

impl<'a> Seed<'a> {
    fn items<'de, A: SeqAccess<'de>, S>(self, mut array: A, item: S) -> Result<Vec<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de> + Copy,
    {
        let mut items = Vec::new();
        while let Some(item) =
            array.next_element_seed(item).inspect_err(|_| self.trace(|error| error.at(items.len())))?
        {
            items.push(item);
        }
        Ok(items)
    }

    fn fields<'de, A: MapAccess<'de>>(
        self,
        mut object: A,
        record: Record<'a>,
    ) -> Result<Vec<(usize, Value)>, A::Error> {
        let mut fields = Vec::new();
        while let Some(name) = object.next_key_seed(Key)? {
            let Some(position) = record.fields.iter().position(|field| field.name == name) else {
                let names = record.fields.iter().map(|field| &*field.name);
                return Err(self.fail(Error::unknown(&format!("`{}` has no field", record.name), &name, names)));
            };
            let Err(place) = fields.binary_search_by_key(&position, |(position, _)| *position) else {
                return Err(self.fail(Error::new("this field is given twice").in_field(&name)));
            };
            let value = object.next_value_seed(Nullable(self.of(&record.fields[position].ty)));
            fields.insert(place, (position, value.inspect_err(|_| self.trace(|error| error.in_field(&name)))?));
        }
        Ok(fields.into_iter().filter_map(|(position, value)| Some((position, value?))).collect())
    }

    /// Reads a map from an object. `self` is the seed of its keys.
    fn entries<'de, A: MapAccess<'de>>(self, mut object: A, values: Self) -> Result<Vec<(Value, Value)>, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(text) = object.next_key_seed(Key)? {
            let key = match (self.codec.shape, &*text) {
                _ if !seen.insert(text.clone()) => Err(self.fail(Error::new("this key is given twice"))),
                (shape, _) if !shape.is_scalar() => Err(self.fail(Error::new(
                    "the keys of this map are not strings: write it as an array of [key, value] pairs",
                ))),
                (Shape::Bool, "true" | "false") => self.visit_bool(text == "true"),
                (Shape::Double, _) => text.parse().map_or_else(|_| self.visit_str(&text), |key| self.visit_f64(key)),
                _ => self.visit_str(&text),
            };
            let entry = key.and_then(|key| Ok((key, object.next_value_seed(values)?)));
            entries.push(entry.inspect_err(|_| self.trace(|error| error.at(quoted(&text))))?);
        }
        Ok(entries)
    }

    fn of(self, ty: &'a super::Type) -> Self {
        Self { codec: self.codec.of(ty), ..self }
    }

    fn found<E: de::Error>(self, what: impl fmt::Display) -> E {
        self.fail(Error::new(format!("expected {}, found {what}", &self as &dyn de::Expected)))
    }

    fn fail<E: de::Error>(self, error: Error) -> E {
        self.failure.set(Some(error));
        E::custom("")
    }

    /// Adds a step to the path of the error on its way out. A syntax error has a line and column instead.
    fn trace(self, step: impl FnOnce(Error) -> Error) {
        self.failure.set(self.failure.take().map(step));
    }
}

/// Implements `DeserializeSeed` for a visitor.
macro_rules! seed {
    ($visitor:ty, $deserialize:ident) => {
        impl<'de> DeserializeSeed<'de> for $visitor {
            type Value = <Self as Visitor<'de>>::Value;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
                deserializer.$deserialize(self)
            }
        }
    };
}

/// The key of an object, borrowed unless it has escapes.
struct Key;
seed!(Key, deserialize_str);

impl<'de> Visitor<'de> for Key {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(key.into())
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(key.to_owned().into())
    }
}

/// The value of a field, or `null` for none.
struct Nullable<'a>(Seed<'a>);
seed!(Nullable<'_>, deserialize_option);

impl<'de> Visitor<'de> for Nullable<'_> {
    type Value = Option<Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        self.0.deserialize(deserializer).map(Some)
    }
}

/// An entry of a map as `[key, value]`.
#[derive(Clone, Copy)]
struct Pair<'a>(Seed<'a>, Seed<'a>);
seed!(Pair<'_>, deserialize_seq);

impl<'de> Visitor<'de> for Pair<'_> {
    type Value = (Value, Value);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // serde asks only on meeting something else, and would repeat that in full and without a path.
        self.0.failure.set(Some(Error::new("expected a [key, value] pair")));
        f.write_str("a pair")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut next = |seed: Seed<'_>, index: usize| {
            let item = array.next_element_seed(seed).inspect_err(|_| seed.trace(|error| error.at(index)))?;
            item.ok_or_else(|| de::Error::invalid_length(index, &self))
        };
        let pair = (next(self.0, 0)?, next(self.1, 1)?);
        if array.next_element::<IgnoredAny>()?.is_none() { Ok(pair) } else { Err(de::Error::invalid_length(3, &self)) }
    }
}
