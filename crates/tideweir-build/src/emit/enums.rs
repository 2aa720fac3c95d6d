//! An enum is a number with named constants, so that numbers from a newer peer survive.

use tideweir_idl::{Definition, EnumId};

use super::text::{block, list};
use super::{Emitter, docs};

impl Emitter<'_> {
    pub(super) fn enumeration(&self, id: EnumId) -> Vec<String> {
        let (definition, name) = (&self.schema[id], self.path(Definition::Enum(id)));
        let doc = docs::comment(definition.doc.as_deref());
        let derive = self.derive(&["Clone", "Copy", "Default", "PartialEq", "Eq", "PartialOrd", "Ord", "Hash"]);
        let variants = || definition.variants.iter().zip(&self.names.variants[&id]);
        let constants = variants().map(|(variant, constant)| {
            format!("{}pub const {constant}: Self = Self({});", docs::comment(variant.doc.as_deref()), variant.value)
        });
        let table = variants().map(|(variant, constant)| format!("{constant} = {:?}", variant.name));
        vec![
            format!("{doc}{derive}pub struct {name}(pub i32);"),
            block(&format!("impl {name}"), constants),
            list(&format!("$stub::impl_enum!({name}, ["), table, "]);"),
        ]
    }

    pub(super) fn enum_value(&self, id: EnumId, number: i32) -> String {
        let name = self.path(Definition::Enum(id));
        match self.schema[id].variants.iter().position(|variant| variant.value == number) {
            Some(position) => format!("{name}::{}", self.names.variants[&id][position]),
            None => format!("{name}({number})"),
        }
    }
}
