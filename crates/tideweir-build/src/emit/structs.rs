//! Structs and exceptions, and the private structs that hold a call's arguments.

use tideweir_idl::{Definition, Field, Requiredness, StructId, StructKind, Value};

use super::server::Offered;
use super::text::{block, chain, literal, spaced_block};
use super::values::{closure, is_zero};
use super::{Emitter, docs};
use crate::names::{Case, Scope};

const UNKNOWN_FIELDS: &str = "unknown_fields";

/// A field as Rust has it.
pub(super) struct Member<'a> {
    pub field: &'a Field,
    pub name: String,
    pub is_option: bool,
    pub is_boxed: bool,
    pub in_key: bool,
}

impl Member<'_> {
    /// Whether the IDL gives it a default other than the one that Rust derives.
    fn has_own_default(&self) -> bool {
        self.field.default.as_ref().is_some_and(|value| self.is_option || !is_zero(value))
    }

    pub fn some(&self, value: String) -> String {
        if self.is_option { format!("$Some({value})") } else { value }
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn structure(&self, id: StructId) -> Vec<String> {
        let (definition, name) = (&self.schema[id], self.path(Definition::Struct(id)));
        let members = self.struct_members(id);
        let keep_unknown = self.options.keep_unknown_fields;
        let defaults: Vec<_> = members.iter().map(|member| self.default(member)).collect();
        let derives_default = !members.iter().any(Member::has_own_default);

        let mut fields: Vec<_> = members.iter().map(|member| self.declaration(&name, member)).collect();
        if keep_unknown {
            let serde = vec!["default".into(), "skip_serializing_if = \"$UnknownFields::is_empty\"".into()];
            // No field in the IDL can have a name with a hyphen.
            let serde = self.serde_attribute("unknown-fields", UNKNOWN_FIELDS, serde);
            fields
                .push(format!("/// Fields that the IDL does not know.\n{serde}pub {UNKNOWN_FIELDS}: $UnknownFields,"));
        }
        let doc = docs::comment(definition.doc.as_deref());
        let mut items = vec![block(&format!("{doc}{}pub struct {name}", self.derive_for(id, derives_default)), fields)];

        if !derives_default {
            let names = members.iter().map(|member| member.name.as_str()).chain(keep_unknown.then_some(UNKNOWN_FIELDS));
            let values = defaults.iter().map(Option::as_deref).chain([None]);
            let fields =
                names.zip(values).map(|(name, value)| format!("{name}: {}", value.unwrap_or("$Default::default()")));
            items.push(default_impl(&name, literal("Self", fields.collect())));
        }
        if self.options.serde && defaults.iter().any(Option::is_some) {
            let functions = members.iter().zip(&defaults).filter_map(|(member, default)| {
                Some(block(
                    &format!("fn {}() -> {}", default_function(member), self.member_ty(member)),
                    [default.as_ref()?],
                ))
            });
            items.push(spaced_block(&format!("impl {name}"), functions));
        }
        items.push(encode_impl(&name, write_members(&members, keep_unknown)));
        items.push(decode_impl(&name, self.read_members(&definition.name, &members, keep_unknown)));
        if definition.kind == StructKind::Exception {
            items.push(format!("$stub::impl_exception!({name});"));
        }
        items
    }

    /// The struct that a server reads a call's arguments into.
    pub(super) fn arguments(&self, offered: &Offered<'a>) -> Vec<String> {
        let Offered { method, names, parameters: members, .. } = offered;
        let name = &names.arguments;
        let fields = members.iter().map(|member| format!("pub {}: {},", member.name, self.member_ty(member)));
        vec![
            block(&format!("pub(super) struct {name}"), fields),
            encode_impl(name, write_members(members, false)),
            decode_impl(name, self.read_members(&method.name, members, false)),
        ]
    }

    pub(super) fn struct_members(&self, id: StructId) -> Vec<Member<'a>> {
        let fields = &self.schema[id].fields;
        let mut scope = Scope::with(self.options.keep_unknown_fields.then_some(UNKNOWN_FIELDS));
        let names = scope.claim_all(Case::Value, fields.iter().map(|field| field.name.as_str()));
        let member = |(field, name)| Member {
            field,
            name,
            is_option: self.layout.is_option(id, field),
            is_boxed: self.layout.is_boxed(id, field),
            in_key: self.layout.is_key(id),
        };
        fields.iter().zip(names).map(member).collect()
    }

    pub(super) fn derive_for(&self, id: StructId, default: bool) -> String {
        let hash = self.layout.is_hashable(id);
        let traits =
            [("Clone", true), ("Debug", true), ("Default", default), ("PartialEq", true), ("Eq", hash), ("Hash", hash)];
        self.derive(&traits.into_iter().filter_map(|(name, wanted)| wanted.then_some(name)).collect::<Vec<_>>())
    }

    pub(super) fn member_ty(&self, member: &Member) -> String {
        let ty = self.ty(&member.field.ty, member.in_key);
        let ty = if member.is_boxed { format!("$Box<{ty}>") } else { ty };
        if member.is_option { format!("$Option<{ty}>") } else { ty }
    }

    /// `value` as the member holds it, short of its `Option`.
    pub(super) fn member_value(&self, member: &Member, value: &Value) -> String {
        let value = self.value(value, &member.field.ty, member.in_key);
        match member.is_boxed {
            true if value.ends_with("::default()") => "$Box::default()".into(),
            true => format!("$Box::new({value})"),
            false => value,
        }
    }

    fn default(&self, member: &Member) -> Option<String> {
        member.field.default.as_ref().map(|value| member.some(self.member_value(member, value)))
    }

    fn declaration(&self, owner: &str, member: &Member) -> String {
        let serde = match member.field.default {
            Some(_) => vec![format!("default = \"{owner}::{}\"", default_function(member))],
            None if member.is_option => vec!["skip_serializing_if = \"$Option::is_none\"".into()],
            None => Vec::new(),
        };
        let serde = self.serde_attribute(&member.field.name, &member.name, serde);
        format!("{}{serde}pub {}: {},", docs::comment(member.field.doc.as_deref()), member.name, self.member_ty(member))
    }

    fn read_members(&self, idl_name: &str, members: &[Member], keep_unknown: bool) -> Vec<String> {
        // Each field gets a variable of its own name, unless the code around it needs that name.
        let mut scope = Scope::with(["reader", "field", "required", UNKNOWN_FIELDS]);
        let variables = scope.claim_all(Case::Value, members.iter().map(|member| member.name.trim_start_matches("r#")));
        let members = || members.iter().zip(&variables);

        let mut lines: Vec<_> = variables.iter().map(|variable| format!("let mut {variable} = $None;")).collect();
        let arms =
            members().map(|(m, variable)| format!("{} => reader.read_field(field, &mut {variable}),", m.field.id));
        let mut fields: Vec<_> =
            members().map(|(member, variable)| self.initializer(idl_name, member, variable)).collect();
        let otherwise = if keep_unknown {
            lines.push(format!("let mut {UNKNOWN_FIELDS} = $UnknownFields::new();"));
            fields.push(UNKNOWN_FIELDS.into());
            format!("{UNKNOWN_FIELDS}.read(reader, field)")
        } else {
            "reader.skip(field.ty)".into()
        };
        lines.push(read_struct(idl_name, arms.collect(), &otherwise));
        lines.push(format!("$Ok({})", literal("Self", fields)));
        lines
    }

    /// What the struct gets for a member that was read into `variable`, or was absent.
    fn initializer(&self, owner: &str, member: &Member, variable: &str) -> String {
        let Member { field, name, is_option, .. } = member;
        let is_cheap =
            matches!(field.default, Some(Value::Bool(_) | Value::Int(_) | Value::Double(_) | Value::Enum(_)));
        let value = match self.default(member) {
            _ if field.requiredness == Requiredness::Required && !is_option => {
                format!("$required({variable}, \"{owner}.{}\")?", field.name)
            }
            Some(default) if member.has_own_default() => {
                let method = if *is_option { "or" } else { "unwrap_or" };
                match is_cheap {
                    true => format!("{variable}.{method}({default})"),
                    false => format!("{variable}.{method}_else({})", closure(&default)),
                }
            }
            _ if *is_option => variable.into(),
            _ => format!("{variable}.unwrap_or_default()"),
        };
        if value == *name { value } else { format!("{name}: {value}") }
    }
}

fn default_function(member: &Member) -> String {
    format!("default_{}", member.name.trim_start_matches("r#").trim_end_matches('_'))
}

fn write_members(members: &[Member], keep_unknown: bool) -> String {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|member| member.field.id);
    let calls = members.iter().map(|Member { field, name, is_option, .. }| {
        format!(".{}({}, &self.{name})", if *is_option { "optional" } else { "field" }, field.id)
    });
    let unknown = keep_unknown.then(|| format!(".unknown(&self.{UNKNOWN_FIELDS})"));
    chain("writer", [".write_struct()".into()].into_iter().chain(calls).chain(unknown).chain([".finish();".into()]))
}

/// The statement that reads every field, each by its arm of a `match`.
pub(super) fn read_struct(idl_name: &str, mut arms: Vec<String>, otherwise: &str) -> String {
    let each = if arms.is_empty() {
        otherwise.into()
    } else {
        arms.push(format!("_ => {otherwise},"));
        block("match field.id", arms)
    };
    format!("reader.read_struct({idl_name:?}, |reader, field| {each})?;")
}

pub(super) fn default_impl(name: &str, value: String) -> String {
    block(&format!("impl $Default for {name}"), [block("fn default() -> Self", [value])])
}

pub(super) fn encode_impl(name: &str, body: String) -> String {
    let encode = block("fn encode<$W: $Writer>(&self, writer: &mut $W)", [body]);
    spaced_block(&format!("impl $Encode for {name}"), ["const TYPE: $Type = $Type::Struct;".into(), encode])
}

pub(super) fn decode_impl(name: &str, body: Vec<String>) -> String {
    let decode = block("#[inline]\nfn decode<$R: $Reader>(reader: &mut $R) -> $Result<Self, $DecodeError>", body);
    block(&format!("impl $Decode for {name}"), [decode])
}
