//! An example of a type.

use tideweir_idl::Requiredness;

use super::encode::{Origin, encode};
use super::{Codec, Record, Shape, Value};
use crate::Protocol;
use crate::protocol::Limits;

/// After this many values, or this deep in structs, only required fields are added.
const COMFORTABLE: (usize, usize) = (1_000, 8);
/// Here even required fields are left out: types can be written to have no small value.
const MOST: (usize, usize) = (100_000, 32);

pub(super) fn template(codec: Codec<'_>) -> Value {
    Template { open: Vec::new(), values: 0 }.value(codec, true).unwrap_or(Value::Struct(Vec::new()))
}

struct Template<'a> {
    /// The structs around the value being made.
    open: Vec<Record<'a>>,
    values: usize,
}

impl<'a> Template<'a> {
    /// `None` where the example is better without it, as when a struct would hold itself.
    fn value(&mut self, codec: Codec<'a>, required: bool) -> Option<Value> {
        let (values, depth) = if required { MOST } else { COMFORTABLE };
        if self.values > values || self.open.len() > depth {
            return None;
        }
        self.values += 1;
        Some(match codec.shape {
            Shape::Bool | Shape::Int(_) | Shape::Double | Shape::String | Shape::Binary | Shape::Uuid => {
                codec.shape.zero().clone()
            }
            Shape::Enum(id) => Value::Enum(codec.schema[id].variants.first().map_or(0, |variant| variant.value)),
            Shape::List(ty) | Shape::Set(ty) => Value::List(self.value(codec.of(ty), false).into_iter().collect()),
            Shape::Map(key, value) => {
                let entry = self.value(codec.of(key), false).zip(self.value(codec.of(value), false));
                Value::Map(entry.into_iter().collect())
            }
            Shape::Struct(record)
                if !required && self.open.iter().any(|open| std::ptr::eq(open.fields, record.fields)) =>
            {
                return None;
            }
            Shape::Struct(record) => {
                self.open.push(record);
                let fields = record.fields.iter().enumerate().filter_map(|(position, field)| {
                    let required = field.requiredness == Requiredness::Required;
                    let codec = codec.of(&field.ty);
                    let default = field.default.as_ref().and_then(|default| self.as_sent(codec, default));
                    Some((position, default.or_else(|| self.value(codec, required))?))
                });
                let fields = fields.take(if record.is_union { 1 } else { usize::MAX }).collect();
                self.open.pop();
                Value::Struct(fields)
            }
        })
    }

    /// A default with the fields that it leaves out, so that the example can be sent as it is.
    fn as_sent(&mut self, codec: Codec<'a>, default: &Value) -> Option<Value> {
        let codec = codec.limits(Limits { memory: MOST.0.checked_sub(self.values)?, ..codec.limits });
        let bytes = encode(codec, Protocol::Binary, default, Origin::Idl);
        self.values += bytes.as_ref().map_or(COMFORTABLE.0, |bytes| bytes.len() / 8);
        codec.decode(Protocol::Binary, &bytes.ok()?).ok()
    }
}
