use tideweir_idl::{Definition, Type, TypedefId};

use super::{Emitter, docs};

impl Emitter<'_> {
    pub(super) fn typedef(&self, id: TypedefId) -> String {
        let typedef = &self.schema[id];
        let (doc, name) = (docs::comment(typedef.doc.as_deref()), self.path(Definition::Typedef(id)));
        format!("{doc}pub type {name} = {};", self.ty(&typedef.ty, false))
    }

    /// The Rust type for `ty`. Within a key, doubles must be comparable and hashable.
    pub(super) fn ty(&self, ty: &Type, in_key: bool) -> String {
        match ty {
            Type::Bool => "bool".into(),
            Type::I8 => "i8".into(),
            Type::I16 => "i16".into(),
            Type::I32 => "i32".into(),
            Type::I64 => "i64".into(),
            Type::Double if in_key => "$OrderedFloat<f64>".into(),
            Type::Double => "f64".into(),
            Type::String if self.options.string_as_bytes => "$ByteStr".into(),
            Type::String => "$Str".into(),
            Type::Binary => "$Bytes".into(),
            Type::Uuid => "$Uuid".into(),
            Type::List(element) => format!("$Vec<{}>", self.ty(element, in_key)),
            Type::Set(element) => format!("$Set<{}>", self.ty(element, true)),
            Type::Map(key, value) => format!("$Map<{}, {}>", self.ty(key, true), self.ty(value, in_key)),
            Type::Struct(id) => self.path(Definition::Struct(*id)),
            Type::Enum(id) => self.path(Definition::Enum(*id)),
            Type::Typedef(_) if in_key && self.layout.has_double(ty) => self.ty(self.schema.resolve(ty), true),
            Type::Typedef(id) => self.path(Definition::Typedef(*id)),
        }
    }

    /// How a client takes an argument: it only writes it, so it borrows whatever would be costly to clone.
    pub(super) fn parameter_ty(&self, ty: &Type) -> String {
        match self.schema.resolve(ty) {
            Type::String if !self.options.string_as_bytes => "&str".into(),
            Type::List(element) => format!("&[{}]", self.ty(element, false)),
            Type::Set(_) | Type::Map(..) | Type::Struct(_) => format!("&{}", self.ty(ty, false)),
            _ => self.ty(ty, false),
        }
    }

    pub(super) fn return_ty(&self, ty: Option<&Type>) -> String {
        ty.map_or("()".into(), |ty| self.ty(ty, false))
    }
}
