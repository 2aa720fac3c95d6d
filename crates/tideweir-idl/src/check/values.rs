//! Constants and defaults.

use std::collections::BTreeMap;

use super::Checker;
use super::names::Space;
use crate::diagnostics::Problem;
use crate::syntax::{self, Expr, ExprKind, Name, Span};
use crate::{ConstantId, Definition, EnumId, MAX_DEPTH, Schema, StructId, StructKind, Type, Value, parse_uuid};

/// How many bytes of values constants may copy from one another. Each `const list<A> B = [A, A]` doubles a value.
const MAX_COPIED: usize = 128 << 20;

impl Checker<'_> {
    pub(super) fn define_constant(&mut self, id: ConstantId, ty: &syntax::Type<'_>, expr: &Expr<'_>) {
        let outcome = self.ty(ty).and_then(|ty| Some((self.value(expr, &ty, 0)?, ty)));
        self.tables.evaluated[id.index()] = Some(outcome.is_some());
        if let Some(outcome) = outcome {
            let constant = &mut self.tables.schema.constants[id.index()];
            (constant.value, constant.ty) = outcome;
        }
    }

    pub(super) fn value(&mut self, expr: &Expr<'_>, declared: &Type, depth: usize) -> Option<Value> {
        let span = expr.span;
        if depth > MAX_DEPTH {
            return self.fail(Problem::error(span, format!("this value nests more than {MAX_DEPTH} deep")));
        }
        match (&expr.kind, &self.tables.schema.resolve(declared).clone()) {
            (ExprKind::Name(text), _) => self.named_value(Name { text, span }, declared, depth),
            (&ExprKind::Int(number), Type::Bool) => Some(Value::Bool(number > 0)),
            (&ExprKind::Int(number), Type::I8) => self.narrowed(number, (number as i8).into(), "i8", span),
            (&ExprKind::Int(number), Type::I16) => self.narrowed(number, (number as i16).into(), "i16", span),
            (&ExprKind::Int(number), Type::I32) => self.narrowed(number, (number as i32).into(), "i32", span),
            (&ExprKind::Int(number), Type::I64) => Some(Value::Int(number)),
            (&ExprKind::Int(number), Type::Double) => Some(Value::Double(number as f64)),
            (&ExprKind::Int(number), &Type::Enum(id)) => self.numbered_variant(number, id, span),
            (&ExprKind::Double(number), Type::Double) => Some(Value::Double(number)),
            (ExprKind::Text(bytes), Type::Binary) => Some(Value::Binary(bytes.clone())),
            (ExprKind::Text(bytes), Type::String) => match str::from_utf8(bytes) {
                Ok(text) => Some(Value::String(text.into())),
                Err(_) => self.fail(Problem::error(span, "this string is not UTF-8").help("save the file as UTF-8")),
            },
            (ExprKind::Text(bytes), Type::Uuid) => match parse_uuid(&String::from_utf8_lossy(bytes)) {
                Some(uuid) => Some(Value::Uuid(uuid)),
                None => self.fail(
                    Problem::error(span, "this is not a uuid").help("write it as 00112233-4455-6677-8899-aabbccddeeff"),
                ),
            },
            (ExprKind::List(items), Type::List(ty) | Type::Set(ty)) => {
                every(items.iter().map(|item| self.value(item, ty, depth + 1))).map(Value::List)
            }
            (ExprKind::Map(entries), Type::Map(key_type, value_type)) => {
                let entries = entries.iter().map(|(key, value)| {
                    self.value(key, key_type, depth + 1).zip(self.value(value, value_type, depth + 1))
                });
                every(entries).map(Value::Map)
            }
            (ExprKind::Map(entries), &Type::Struct(id)) => self.struct_value(entries, id, span, depth),
            (ExprKind::Map(none), Type::List(_) | Type::Set(_)) if none.is_empty() => Some(Value::List(Vec::new())),
            (ExprKind::List(none), Type::Map(..)) if none.is_empty() => Some(Value::Map(Vec::new())),
            (kind, _) => {
                let found = match kind {
                    ExprKind::Int(_) => "an integer",
                    ExprKind::Double(_) => "a double",
                    ExprKind::Text(_) => "a string",
                    ExprKind::List(_) => "a list",
                    _ => "a map",
                };
                self.fail(Problem::error(
                    span,
                    format!("expected `{}`, found {found}", self.tables.schema.type_name(declared)),
                ))
            }
        }
    }

    /// Apache's compiler does not check ranges, and the languages that compile its output keep the low bits.
    fn narrowed(&mut self, written: i64, kept: i64, ty: &str, span: Span) -> Option<Value> {
        if kept != written {
            self.report(Problem::warning(span, format!("{written} does not fit an {ty}, and becomes {kept}")));
        }
        Some(Value::Int(kept))
    }

    fn numbered_variant(&mut self, number: i64, id: EnumId, span: Span) -> Option<Value> {
        match i32::try_from(number) {
            Ok(number) if self.tables.variants[id.index()].numbers.contains(&number) => Some(Value::Enum(number)),
            _ => {
                self.fail(Problem::error(span, format!("no variant of `{}` is {number}", self.tables.schema[id].name)))
            }
        }
    }

    fn struct_value(&mut self, entries: &[(Expr, Expr)], id: StructId, span: Span, depth: usize) -> Option<Value> {
        let fields = every(entries.iter().map(|(key, value)| {
            let ExprKind::Text(name) = &key.kind else {
                return self.fail(Problem::error(key.span, "expected the name of a field, in quotes"));
            };
            let (name, definition) = (String::from_utf8_lossy(name), &self.tables.schema[id]);
            match self.tables.positions[id.index()].get(&*name) {
                Some(&position) => {
                    Some((position, self.value(value, &definition.fields[position].ty.clone(), depth + 1)?))
                }
                None if self.was_skipped(definition.file, &name) => None,
                None => {
                    let similar = self.closest(&name, definition.fields.iter().map(|field| &field.name));
                    let message = format!("`{}` has no field `{name}`", definition.name);
                    self.fail(Problem::error(key.span, message).suggest(similar))
                }
            }
        }));
        let fields: BTreeMap<_, _> = fields?.into_iter().collect();
        if self.tables.schema[id].kind == StructKind::Union && fields.len() > 1 {
            return self.fail(Problem::error(span, "a union holds only one member"));
        }
        Some(Value::Struct(fields.into_iter().collect()))
    }

    fn named_value(&mut self, name: Name<'_>, declared: &Type, depth: usize) -> Option<Value> {
        if let Some(Definition::Constant(id)) = self.lookup(Space::Constants, name.text) {
            return self.constant_value(name, id, declared, depth);
        }
        let (qualifier, variant) = name.text.rsplit_once('.').unwrap_or(("", name.text));
        let schema = &self.tables.schema;
        let as_enum = |ty: &Type| if let Type::Enum(id) = schema.resolve(ty) { Some(*id) } else { None };
        let named = match self.lookup(Space::Types, qualifier) {
            Some(Definition::Enum(id)) => Some(id),
            Some(Definition::Typedef(id)) if self.is_sound(id) => as_enum(&Type::Typedef(id)),
            _ => None,
        };
        // Where an enum is expected, Apache's compiler reads only what follows the last dot.
        let Some(id) = as_enum(declared).or(named) else { return self.unknown("constant", Space::Constants, name) };
        let definition = &schema[id];
        let Some(&number) = self.tables.variants[id.index()].by_name.get(variant) else {
            if self.was_skipped(definition.file, variant) {
                return None;
            }
            let similar = self.closest(variant, definition.variants.iter().map(|variant| &variant.name));
            let problem = Problem::error(name.span, format!("`{}` has no variant `{variant}`", definition.name));
            return self.fail(problem.suggest(similar));
        };
        if qualifier.is_empty() {
            let problem = Problem::error(name.span, "a variant is written with the name of its enum");
            return self.fail(problem.suggest(Some(format!("{}.{variant}", definition.name))));
        }
        if qualifier.rsplit('.').next() != Some(&definition.name) && named != Some(id) {
            self.report(Problem::warning(name.span, format!("this is read as `{}.{variant}`", definition.name)));
        }
        self.value(&Expr { kind: ExprKind::Int(number.into()), span: name.span }, declared, depth)
    }

    /// A constant is used as if its value were written out, so an `i32` can initialise a `double`.
    fn constant_value(&mut self, name: Name<'_>, id: ConstantId, declared: &Type, depth: usize) -> Option<Value> {
        match self.tables.evaluated[id.index()] {
            None => self.fail(Problem::error(name.span, format!("`{}` is used before it is defined", name.text))),
            Some(true) if self.tables.copied <= MAX_COPIED => {
                let constant = &self.tables.schema[id];
                let mut literal = Literal { schema: &self.tables.schema, span: name.span, size: 0 };
                let expr = literal.of(&constant.value, &constant.ty);
                self.tables.copied += literal.size;
                if self.tables.copied > MAX_COPIED {
                    let message = format!("constants expand to more than {} MiB", MAX_COPIED >> 20);
                    return self.fail(Problem::error(name.span, message));
                }
                self.value(&expr, declared, depth)
            }
            Some(_) => None,
        }
    }
}

/// Like collecting into an `Option`, but goes on past a failure so that each one is reported.
fn every<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}

/// Turns a value back into syntax, all of it at one span.
struct Literal<'a> {
    schema: &'a Schema,
    span: Span,
    size: usize,
}

impl Literal<'_> {
    fn of(&mut self, value: &Value, ty: &Type) -> Expr<'static> {
        let schema = self.schema;
        let kind = match (value, schema.resolve(ty)) {
            (&Value::Bool(value), _) => ExprKind::Int(value.into()),
            (&Value::Int(value), _) => ExprKind::Int(value),
            (&Value::Enum(value), _) => ExprKind::Int(value.into()),
            (&Value::Double(value), _) => ExprKind::Double(value),
            (Value::String(text), _) => self.text(text.as_bytes()),
            (Value::Binary(bytes), _) => self.text(bytes),
            (&Value::Uuid(bytes), _) => self.text(crate::format_uuid(bytes).as_bytes()),
            (Value::List(items), Type::List(ty) | Type::Set(ty)) => {
                ExprKind::List(items.iter().map(|item| self.of(item, ty)).collect())
            }
            (Value::Map(entries), Type::Map(key_type, value_type)) => ExprKind::Map(
                entries.iter().map(|(key, value)| (self.of(key, key_type), self.of(value, value_type))).collect(),
            ),
            (Value::Struct(fields), &Type::Struct(id)) => {
                let entries = fields.iter().map(|(position, value)| {
                    let field = &schema[id].fields[*position];
                    (Expr { kind: self.text(field.name.as_bytes()), span: self.span }, self.of(value, &field.ty))
                });
                ExprKind::Map(entries.collect())
            }
            _ => unreachable!("a constant's value matches its type"),
        };
        self.size += size_of::<Expr>();
        Expr { kind, span: self.span }
    }

    fn text(&mut self, bytes: &[u8]) -> ExprKind<'static> {
        self.size += bytes.len();
        ExprKind::Text(bytes.into())
    }
}
