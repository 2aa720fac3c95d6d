//! Fields, variants and methods.

use std::collections::{HashMap, HashSet};

use super::names::Space;
use super::{Checker, Tables, duplicate};
use crate::diagnostics::Problem;
use crate::syntax::{self, Name};
use crate::{
    Definition, Field, MAX_DEPTH, Method, Requiredness, ServiceId, StructId, StructKind, Type, Value, Variant,
};

/// An enum's variants, for looking up.
pub(super) struct Variants {
    pub by_name: HashMap<String, i32>,
    pub numbers: HashSet<i32>,
}

impl Checker<'_> {
    pub(super) fn variants(&mut self, written: &[syntax::Variant<'_>]) -> Vec<Variant> {
        self.distinct("variant", written.iter().map(|variant| variant.name));
        let mut next = 0;
        let mut variants = Vec::with_capacity(written.len());
        for syntax::Variant { name, value, doc, annotations } in written {
            let number = value.unwrap_or(next);
            let value = i32::try_from(number).unwrap_or_else(|_| {
                self.report(Problem::error(
                    name.span,
                    format!("`{}` is {number}, which does not fit an i32", name.text),
                ));
                0
            });
            next = i64::from(value) + 1;
            variants.push(Variant {
                name: name.text.into(),
                value,
                doc: doc.clone(),
                annotations: annotations.clone(),
            });
        }
        self.tables.variants.push(Variants {
            by_name: variants.iter().map(|variant| (variant.name.clone(), variant.value)).collect(),
            numbers: variants.iter().map(|variant| variant.value).collect(),
        });
        variants
    }

    pub(super) fn define_struct(&mut self, id: StructId, kind: StructKind, written: &[syntax::Field<'_>]) {
        let mut fields: Vec<_> = self.fields(written).into_iter().map(|(field, _)| field).collect();
        if kind == StructKind::Union {
            fields.iter_mut().for_each(|field| field.requiredness = Requiredness::Optional);
            let mut defaults = written.iter().filter_map(|field| field.default.as_ref());
            if let (Some(first), Some(second)) = (defaults.next(), defaults.next()) {
                let problem = Problem::error(second.span, "only one member of a union can have a default");
                self.report(problem.after(first.span, "the first default"));
            }
        }
        self.tables.positions[id.index()] = fields.iter().map(|field| field.name.clone()).zip(0..).collect();
        self.tables.schema.structs[id.index()].fields = fields;
    }

    pub(super) fn define_defaults(&mut self, id: StructId, written: &[syntax::Field<'_>]) {
        for field in written.iter().filter(|field| field.default.is_some()) {
            let Some(&position) = self.tables.positions[id.index()].get(field.name.text) else { continue };
            let default = self.default(field, &self.tables.schema[id].fields[position].ty.clone());
            self.tables.schema.structs[id.index()].fields[position].default = default;
        }
    }

    pub(super) fn define_service(&mut self, id: ServiceId, base: Option<Name<'_>>, written: &[syntax::Method<'_>]) {
        let base = base.and_then(|name| self.base_service(id, name));
        self.distinct("method", written.iter().map(|method| method.name));
        for Name { text, span } in written.iter().map(|method| method.name) {
            let Tables { schema, methods, .. } = &*self.tables;
            let owner = base.and_then(|base| schema.lineage(base).find(|id| methods[id.index()].contains(text)));
            if let Some(owner) = owner {
                let message = format!("method `{text}` is already inherited from `{}`", schema[owner].name);
                self.report(Problem::error(span, message));
            }
        }
        let methods = written.iter().map(|method| self.method(method)).collect();
        let service = &mut self.tables.schema.services[id.index()];
        (service.extends, service.methods) = (base, methods);
    }

    fn base_service(&mut self, derived: ServiceId, name: Name<'_>) -> Option<ServiceId> {
        let flaw = match self.lookup(Space::Types, name.text) {
            Some(Definition::Service(base)) if base >= derived => "must be defined before a service extends it".into(),
            Some(Definition::Service(base)) if self.tables.schema.lineage(base).count() >= MAX_DEPTH => {
                format!("already ends a chain of {MAX_DEPTH} services")
            }
            Some(Definition::Service(base)) => return Some(base),
            Some(_) => "is not a service".into(),
            None => return self.unknown("service", Space::Types, name),
        };
        self.fail(Problem::error(name.span, format!("`{}` {flaw}", name.text)))
    }

    fn method(&mut self, written: &syntax::Method<'_>) -> Method {
        let mut returns = written.returns.as_ref().and_then(|ty| self.ty(ty));
        if written.oneway {
            if let Some(ty) = &written.returns {
                self.report(Problem::warning(ty.span, "a oneway method returns nothing").help("write `void`"));
                returns = None;
            }
            if let Some(thrown) = written.throws.first() {
                self.report(Problem::error(thrown.ty.span, "a oneway method has no reply, so it cannot throw"));
            }
        }
        let params = self.fields(&written.params).into_iter().map(|(field, written)| Field {
            default: self.default(written, &field.ty),
            requiredness: match field.requiredness {
                Requiredness::Required => Requiredness::Required,
                _ => Requiredness::Default,
            },
            ..field
        });
        let params = params.collect();
        let mut throws = Vec::new();
        for (field, written) in self.fields(&written.throws) {
            let schema = &self.tables.schema;
            if !matches!(schema.resolve(&field.ty), Type::Struct(id) if schema[*id].kind == StructKind::Exception) {
                let message = format!("`{}` is not an exception", schema.type_name(&field.ty));
                self.report(
                    Problem::error(written.ty.span, message).help("only a type defined with `exception` can be thrown"),
                );
            } else if field.id == 0 && returns.is_some() {
                self.report(Problem::error(written.id_span, "id 0 is taken by the method's result"));
            }
            throws.push(field);
        }
        let (doc, annotations) = (written.doc.clone(), written.annotations.clone());
        Method { name: written.name.text.into(), oneway: written.oneway, params, returns, throws, doc, annotations }
    }

    /// The fields whose types resolve, as yet without defaults, each with its syntax.
    fn fields<'f>(&mut self, written: &'f [syntax::Field<'f>]) -> Vec<(Field, &'f syntax::Field<'f>)> {
        self.distinct("field", written.iter().map(|field| field.name));
        let mut ids = HashMap::with_capacity(written.len());
        let mut fields = Vec::with_capacity(written.len());
        for field in written {
            if let Some(first) = ids.insert(field.id, field.id_span) {
                self.report(duplicate(&format!("field id {}", field.id), field.id_span, first));
            }
            let Some(ty) = self.ty(&field.ty) else { continue };
            let (name, doc, annotations) = (field.name.text.into(), field.doc.clone(), field.annotations.clone());
            let requiredness = field.requiredness;
            fields.push((Field { id: field.id, name, ty, requiredness, default: None, doc, annotations }, field));
        }
        fields
    }

    fn default(&mut self, field: &syntax::Field<'_>, ty: &Type) -> Option<Value> {
        self.value(field.default.as_ref()?, ty, 0)
    }

    fn distinct<'n>(&mut self, what: &str, names: impl ExactSizeIterator<Item = Name<'n>>) {
        let mut seen = HashMap::with_capacity(names.len());
        for name in names {
            if let Some(first) = seen.insert(name.text, name.span) {
                self.report(duplicate(&format!("{what} `{}`", name.text), name.span, first));
            }
        }
    }
}
