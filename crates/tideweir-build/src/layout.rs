//! What Rust needs to know of a struct that its IDL does not say.

use std::collections::HashSet;

use tideweir_idl::{Field, Requiredness, Schema, Struct, StructId, StructKind, Type};

/// Which fields need a `Box` or an `Option`, and which structs can be hashed.
pub(crate) struct Layout<'a> {
    schema: &'a Schema,
    /// By struct: a number that it shares with the structs that it both contains and is contained in.
    cycles: Vec<usize>,
    /// The same, following only fields that always hold a value.
    endless_cycles: Vec<usize>,
    keys: HashSet<StructId>,
    with_plain_doubles: HashSet<StructId>,
}

impl<'a> Layout<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let keys = keys(schema);
        Self {
            schema,
            cycles: cycles(schema, |_, _| true),
            endless_cycles: cycles(schema, |owner, field| owner.kind != StructKind::Union && always_set(field)),
            with_plain_doubles: with_plain_doubles(schema, &keys),
            keys,
        }
    }

    /// Whether `field` leads back to `owner`. A union leaves the box to the struct that it holds.
    pub fn is_boxed(&self, owner: StructId, field: &Field) -> bool {
        let is_union = |id: StructId| self.schema[id].kind == StructKind::Union;
        inline_struct(self.schema, field).is_some_and(|inner| {
            self.cycles[inner.index()] == self.cycles[owner.index()] && (is_union(inner) || !is_union(owner))
        })
    }

    /// Whether a struct's field is an `Option`. One that would require itself without end is, whatever the IDL says.
    pub fn is_option(&self, owner: StructId, field: &Field) -> bool {
        let endless = |inner: StructId| self.endless_cycles[inner.index()] == self.endless_cycles[owner.index()];
        !always_set(field) || inline_struct(self.schema, field).is_some_and(endless)
    }

    /// Whether the struct is, or is part of, a map's key or a set's element.
    pub fn is_key(&self, id: StructId) -> bool {
        self.keys.contains(&id)
    }

    pub fn is_hashable(&self, id: StructId) -> bool {
        !self.with_plain_doubles.contains(&id)
    }

    /// Whether `ty` is a double or a container with one.
    pub fn has_double(&self, ty: &Type) -> bool {
        let mut found = false;
        leaves(self.schema, ty, false, &mut |leaf, _| found |= *leaf == Type::Double);
        found
    }
}

fn always_set(field: &Field) -> bool {
    match field.requiredness {
        Requiredness::Required => true,
        Requiredness::Default => field.default.is_some(),
        Requiredness::Optional => false,
    }
}

fn inline_struct(schema: &Schema, field: &Field) -> Option<StructId> {
    match schema.resolve(&field.ty) {
        Type::Struct(id) => Some(*id),
        _ => None,
    }
}

/// Visits what the containers in `ty` hold, saying whether it lies within a key.
fn leaves(schema: &Schema, ty: &Type, in_key: bool, visit: &mut impl FnMut(&Type, bool)) {
    match schema.resolve(ty) {
        Type::List(element) => leaves(schema, element, in_key, visit),
        Type::Set(element) => leaves(schema, element, true, visit),
        Type::Map(key, value) => {
            leaves(schema, key, true, visit);
            leaves(schema, value, in_key, visit);
        }
        leaf => visit(leaf, in_key),
    }
}

fn keys(schema: &Schema) -> HashSet<StructId> {
    let methods = || schema.services().flat_map(|(_, service)| &service.methods);
    let fields = schema.structs().flat_map(|(_, s)| &s.fields).chain(methods().flat_map(|method| &method.params));
    let types = (fields.map(|field| &field.ty))
        .chain(methods().flat_map(|method| &method.returns))
        .chain(schema.typedefs().map(|(_, typedef)| &typedef.ty))
        .chain(schema.constants().map(|(_, constant)| &constant.ty));

    let mut keys = HashSet::new();
    let mut pending: Vec<_> = types.map(|ty| (ty, false)).collect();
    while let Some((ty, in_key)) = pending.pop() {
        leaves(schema, ty, in_key, &mut |leaf, in_key| match leaf {
            Type::Struct(id) if in_key && keys.insert(*id) => {
                pending.extend(schema[*id].fields.iter().map(|field| (&field.ty, true)));
            }
            _ => {}
        });
    }
    keys
}

/// The structs that hold an `f64`, however indirectly. Within keys, doubles are `OrderedFloat`s instead.
fn with_plain_doubles(schema: &Schema, keys: &HashSet<StructId>) -> HashSet<StructId> {
    let mut holders = vec![Vec::new(); schema.structs().len()];
    let mut pending = Vec::new();
    for (id, definition) in schema.structs() {
        for field in &definition.fields {
            leaves(schema, &field.ty, keys.contains(&id), &mut |leaf, in_key| match leaf {
                Type::Double if !in_key => pending.push(id),
                Type::Struct(inner) => holders[inner.index()].push(id),
                _ => {}
            });
        }
    }
    let mut found = HashSet::new();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(&holders[id.index()]);
        }
    }
    found
}

/// Strongly connected components, by Kosaraju's algorithm, of the structs that hold each other inline.
fn cycles(schema: &Schema, follow: impl Fn(&Struct, &Field) -> bool) -> Vec<usize> {
    let count = schema.structs().len();
    let (mut holds, mut held_by) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for (id, owner) in schema.structs() {
        for inner in owner.fields.iter().filter(|field| follow(owner, field)).filter_map(|f| inline_struct(schema, f)) {
            holds[id.index()].push(inner.index());
            held_by[inner.index()].push(id.index());
        }
    }

    let (mut seen, mut finished) = (vec![false; count], Vec::new());
    let mut stack: Vec<_> = (0..count).map(|node| (node, false)).collect();
    while let Some((node, explored)) = stack.pop() {
        if explored {
            finished.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            stack.extend(holds[node].iter().map(|&inner| (inner, false)));
        }
    }

    let mut components = vec![usize::MAX; count];
    let mut stack: Vec<_> = finished.into_iter().map(|node| (node, node)).collect();
    while let Some((node, root)) = stack.pop() {
        if components[node] == usize::MAX {
            components[node] = root;
            stack.extend(held_by[node].iter().map(|&outer| (outer, root)));
        }
    }
    components
}
