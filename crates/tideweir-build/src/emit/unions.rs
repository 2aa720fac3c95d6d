//! A union is an enum, with one more variant for members that the IDL does not know.

use tideweir_idl::{Definition, StructId};

use super::structs::{Member, decode_impl, default_impl, encode_impl, read_struct};
use super::text::block;
use super::{Emitter, docs};
use crate::names::{Case, Scope};

impl<'a> Emitter<'a> {
    pub(super) fn union(&self, id: StructId) -> Vec<String> {
        let (definition, name) = (&self.schema[id], self.path(Definition::Struct(id)));
        let (members, unknown) = self.union_members(id);

        let variants = members.iter().map(|member| {
            let serde = self.serde_attribute(&member.field.name, &member.name, Vec::new());
            format!("{}{serde}{}({}),", docs::comment(member.field.doc.as_deref()), member.name, self.member_ty(member))
        });
        let last = format!("/// A member that the IDL does not know, or none at all.\n{unknown}($UnknownFields),");
        let head = format!("{}{}pub enum {name}", docs::comment(definition.doc.as_deref()), self.derive_for(id, false));

        let default = members.iter().find_map(|member| {
            Some(format!("Self::{}({})", member.name, self.member_value(member, member.field.default.as_ref()?)))
        });

        let writes = members.iter().map(|m| format!("Self::{}(value) => fields.field({}, value),", m.name, m.field.id));
        let writes = block("match self", writes.chain([format!("Self::{unknown}(value) => fields.unknown(value),")]));

        let reads = members.iter().map(|m| format!("{} => member.read(reader, field, Self::{}),", m.field.id, m.name));
        let read = vec![
            format!("let mut member = $stub::UnionMember::new({:?});", definition.name),
            read_struct(&definition.name, reads.collect(), "member.read_unknown(reader, field)"),
            format!("$Ok(member.finish(Self::{unknown}))"),
        ];

        vec![
            block(&head, variants.chain([last])),
            default_impl(&name, default.unwrap_or(format!("Self::{unknown}($UnknownFields::new())"))),
            encode_impl(&name, format!("let mut fields = writer.write_struct();\n{writes};\nfields.finish();")),
            decode_impl(&name, read),
        ]
    }

    /// The variants for the IDL's members, and the name of the one for any other.
    pub(super) fn union_members(&self, id: StructId) -> (Vec<Member<'a>>, String) {
        let fields = &self.schema[id].fields;
        let mut scope = Scope::default();
        let names = scope.claim_all(Case::Type, fields.iter().map(|field| field.name.as_str()));
        let in_key = self.layout.is_key(id);
        let member =
            |(field, name)| Member { field, name, is_option: false, is_boxed: self.layout.is_boxed(id, field), in_key };
        let unknown = if scope.contains("Unknown") { "UnknownMember" } else { "Unknown" };
        (fields.iter().zip(names).map(member).collect(), scope.claim(Case::Type, unknown))
    }
}
