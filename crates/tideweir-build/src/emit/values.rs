//! Constants and defaults as Rust expressions.

use tideweir_idl::{ConstantId, Definition, StructId, StructKind, Type, Value};

use super::text::{list, literal};
use super::{Emitter, docs};

impl Emitter<'_> {
    pub(super) fn constant(&self, id: ConstantId) -> String {
        let constant = &self.schema[id];
        let (doc, name) = (docs::comment(constant.doc.as_deref()), self.path(Definition::Constant(id)));
        let (ty, value) = (self.ty(&constant.ty, false), self.value(&constant.value, &constant.ty, false));
        match &constant.value {
            Value::String(text) => format!("{doc}pub const {name}: &str = {};", string(text)),
            Value::Binary(bytes) => format!("{doc}pub const {name}: &[u8] = {};", byte_string(bytes)),
            Value::List(_) | Value::Map(_) | Value::Struct(_) => {
                format!("{doc}pub static {name}: $LazyLock<{ty}> = $LazyLock::new({});", closure(&value))
            }
            _ => format!("{doc}pub const {name}: {ty} = {value};"),
        }
    }

    /// An expression of the type that [`ty`](Self::ty) names.
    pub(super) fn value(&self, value: &Value, ty: &Type, in_key: bool) -> String {
        match (value, self.schema.resolve(ty)) {
            (Value::Bool(value), _) => value.to_string(),
            (Value::Int(value), _) => value.to_string(),
            (Value::Double(value), _) if in_key => format!("$OrderedFloat({})", double(*value)),
            (Value::Double(value), _) => double(*value),
            (Value::String(text), _) if self.options.string_as_bytes => {
                format!("$ByteStr::from_static({})", byte_string(text.as_bytes()))
            }
            (Value::String(text), _) => format!("$Str::const_new({})", string(text)),
            (Value::Binary(bytes), _) => format!("$Bytes::from_static({})", byte_string(bytes)),
            (Value::Uuid(bytes), _) => format!("$Uuid::from_u128({:#034x})", u128::from_be_bytes(*bytes)),
            (Value::Enum(number), Type::Enum(id)) => self.enum_value(*id, *number),
            (Value::List(items), Type::List(_)) if items.is_empty() => "$Vec::new()".into(),
            (Value::List(items), Type::List(element)) => {
                list("vec![", items.iter().map(|item| self.value(item, element, in_key)), "]")
            }
            (Value::List(items), Type::Set(_)) if items.is_empty() => "$Set::new()".into(),
            (Value::List(items), Type::Set(element)) => {
                list("$Set::from([", items.iter().map(|item| self.value(item, element, true)), "])")
            }
            (Value::Map(entries), _) if entries.is_empty() => "$Map::new()".into(),
            (Value::Map(entries), Type::Map(key_ty, value_ty)) => {
                let entry = |(key, value): &(Value, Value)| {
                    list("(", [self.value(key, key_ty, true), self.value(value, value_ty, in_key)], ")")
                };
                list("$Map::from([", entries.iter().map(entry), "])")
            }
            (Value::Struct(given), Type::Struct(id)) => self.struct_value(*id, given),
            _ => unreachable!("a checked value matches its type"),
        }
    }

    fn struct_value(&self, id: StructId, given: &[(usize, Value)]) -> String {
        let name = self.path(Definition::Struct(id));
        let Some((position, value)) = given.first() else { return format!("{name}::default()") };
        if self.schema[id].kind == StructKind::Union {
            let member = &self.union_members(id).0[*position];
            return format!("{name}::{}({})", member.name, self.member_value(member, value));
        }
        let members = self.struct_members(id);
        let fields = given.iter().map(|(position, value)| {
            let member = &members[*position];
            format!("{}: {}", member.name, member.some(self.member_value(member, value)))
        });
        let is_whole = given.len() == members.len() && !self.options.keep_unknown_fields;
        literal(&name, fields.chain((!is_whole).then(|| "..$Default::default()".into())).collect())
    }
}

/// Whether `value` is the `Default` of its Rust type.
pub(super) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bool(value) => !value,
        Value::Int(value) => *value == 0,
        Value::Double(value) => value.to_bits() == 0,
        Value::String(text) => text.is_empty(),
        Value::Binary(bytes) => bytes.is_empty(),
        Value::Uuid(bytes) => *bytes == [0; 16],
        Value::Enum(number) => *number == 0,
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty(),
        Value::Struct(given) => given.is_empty(),
    }
}

/// A function that returns `value`.
pub(super) fn closure(value: &str) -> String {
    match value.strip_suffix("()") {
        Some(function) if !function.contains('(') => function.into(),
        _ => format!("|| {value}"),
    }
}

fn double(value: f64) -> String {
    match value {
        f64::INFINITY => "f64::INFINITY".into(),
        f64::NEG_INFINITY => "f64::NEG_INFINITY".into(),
        _ => format!("{value:?}"),
    }
}

fn string(text: &str) -> String {
    format!("{text:?}").replace('$', "$$")
}

fn byte_string(bytes: &[u8]) -> String {
    format!("b\"{}\"", bytes.escape_ascii()).replace('$', "$$")
}
