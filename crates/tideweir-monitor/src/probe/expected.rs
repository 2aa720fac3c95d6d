use tideweir_thrift::dynamic::{Method, Outcome, Schema, Type, Value};

use crate::Error;

/// The result that a method must return. The order within sets and maps does not count, nor do fields that it leaves unset.
pub(super) struct Expected {
    method: Method,
    value: Value,
}

impl Expected {
    pub(super) fn new(method: &Method, json: &[u8]) -> Result<Self, Error> {
        let invalid = |problem: String| Error::invalid(format!("the expected result: {problem}"));
        let codec = method.returns().ok_or_else(|| invalid(format!("{} returns nothing", method.name())))?;
        Ok(Self { method: method.clone(), value: codec.parse_json(json).map_err(|error| invalid(error.to_string()))? })
    }

    pub(super) fn is_met_by(&self, outcome: &Outcome<'_>) -> bool {
        let returned = self.method.definition().returns.as_ref().zip(outcome.value());
        returned.is_some_and(|(ty, value)| matches(self.method.schema(), ty, &self.value, value))
    }
}

fn matches(schema: &Schema, ty: &Type, wanted: &Value, got: &Value) -> bool {
    match (schema.resolve(ty), wanted, got) {
        (Type::List(item), Value::List(wanted), Value::List(got)) => {
            wanted.len() == got.len() && wanted.iter().zip(got).all(|(wanted, got)| matches(schema, item, wanted, got))
        }
        (Type::Set(item), Value::List(wanted), Value::List(got)) => {
            wanted.len() == got.len() && each_in(wanted, got, |wanted, got| matches(schema, item, wanted, got))
        }
        (Type::Map(key, value), Value::Map(wanted), Value::Map(got)) => {
            let same = |wanted: &(_, _), got: &(_, _)| {
                matches(schema, key, &wanted.0, &got.0) && matches(schema, value, &wanted.1, &got.1)
            };
            wanted.len() == got.len() && each_in(wanted, got, same)
        }
        (Type::Struct(id), Value::Struct(wanted), Value::Struct(got)) => each_in(wanted, got, |wanted, got| {
            wanted.0 == got.0 && matches(schema, &schema[*id].fields[got.0].ty, &wanted.1, &got.1)
        }),
        _ => wanted == got,
    }
}

fn each_in<T>(wanted: &[T], got: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    wanted.iter().all(|wanted| got.iter().any(|got| same(wanted, got)))
}
