//! Typedefs are kept finite, so that everything after can follow them without care.

use super::Checker;
use crate::diagnostics::Problem;
use crate::syntax::{Body, Item};
use crate::{Definition, MAX_DEPTH, Type, TypedefId};

/// The most types that a typedef may stand for. Each `typedef map<A, A> B` doubles the count.
const MAX_PARTS: usize = 10_000;

/// How large a typedef is once every typedef in it is replaced.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Unmeasured,
    Measuring,
    Known(Size),
    Broken,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    depth: usize,
    parts: usize,
}

enum Flaw {
    Cycle,
    TooLarge,
    AlreadyReported,
}

impl Checker<'_> {
    pub(super) fn typedefs<'a>(&mut self, items: impl Iterator<Item = (&'a Item<'a>, Definition)>) {
        let mut typedefs = Vec::new();
        for (item, definition) in items {
            let (Body::Typedef(ty), Definition::Typedef(id)) = (&item.body, definition) else { continue };
            match self.ty(ty) {
                Some(ty) => self.tables.schema.typedefs[id.index()].ty = ty,
                None => self.tables.extents[id.index()] = Extent::Broken,
            }
            typedefs.push((id, item.name));
        }
        for (id, name) in typedefs {
            let flaw = match self.measure_typedef(id, 0) {
                Ok(_) | Err(Flaw::AlreadyReported) => continue,
                Err(Flaw::Cycle) => "never ends: only a struct can contain itself".into(),
                Err(Flaw::TooLarge) => format!("nests more than {MAX_DEPTH} deep or has more than {MAX_PARTS} parts"),
            };
            self.report(Problem::error(name.span, format!("typedef `{}` {flaw}", name.text)));
        }
    }

    pub(super) fn is_sound(&self, id: TypedefId) -> bool {
        !matches!(self.tables.extents[id.index()], Extent::Broken)
    }

    fn measure_typedef(&mut self, id: TypedefId, depth: usize) -> Result<Size, Flaw> {
        match self.tables.extents[id.index()] {
            Extent::Known(size) => return Ok(size),
            Extent::Measuring => return Err(Flaw::Cycle),
            Extent::Broken => return Err(Flaw::AlreadyReported),
            Extent::Unmeasured => self.tables.extents[id.index()] = Extent::Measuring,
        }
        let size = self.measure(&self.tables.schema[id].ty.clone(), depth);
        self.tables.extents[id.index()] = size.as_ref().map_or(Extent::Broken, |size| Extent::Known(*size));
        size
    }

    fn measure(&mut self, ty: &Type, depth: usize) -> Result<Size, Flaw> {
        if depth > MAX_DEPTH {
            return Err(Flaw::TooLarge);
        }
        let inner = match ty {
            Type::Typedef(id) => self.measure_typedef(*id, depth + 1)?,
            Type::List(item) | Type::Set(item) => self.measure(item, depth + 1)?,
            Type::Map(key, value) => {
                let (key, value) = (self.measure(key, depth + 1)?, self.measure(value, depth + 1)?);
                Size { depth: key.depth.max(value.depth), parts: key.parts + value.parts }
            }
            _ => return Ok(Size { depth: 0, parts: 1 }),
        };
        let size = Size { depth: inner.depth + 1, parts: inner.parts + 1 };
        if size.depth > MAX_DEPTH || size.parts > MAX_PARTS { Err(Flaw::TooLarge) } else { Ok(size) }
    }
}
