use std::ops::Index;
use std::path::Path;

use crate::{Constant, Diagnostics, Enum, File, Loader, Method, Service, Struct, Type, Typedef};

/// A set of IDL files with every name resolved and every constant evaluated.
///
/// Definitions refer to each other by id, and the schema is indexed by any id: `schema[struct_id].fields`.
#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub(crate) roots: Vec<FileId>,
    pub(crate) files: Vec<File>,
    pub(crate) structs: Vec<Struct>,
    pub(crate) enums: Vec<Enum>,
    pub(crate) typedefs: Vec<Typedef>,
    pub(crate) constants: Vec<Constant>,
    pub(crate) services: Vec<Service>,
    pub(crate) warnings: Diagnostics,
}

impl Schema {
    /// Loads one file and those that it includes. A [`Loader`] has more settings.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Diagnostics> {
        Loader::new().file(path).load()
    }

    /// Loads IDL text that includes nothing, as a file called `input.thrift`.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, Diagnostics> {
        Loader::new().source("input.thrift", text).load()
    }

    /// What is legal in the IDL but probably not meant.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// The files that were asked for, as opposed to included, in the order given.
    pub fn roots(&self) -> &[FileId] {
        &self.roots
    }

    /// Every file that was read from disk, as `cargo:rerun-if-changed` needs them.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|file| file.path.as_deref())
    }

    /// Follows typedefs until `ty` is something else. Element types may still be typedefs.
    pub fn resolve<'a>(&'a self, mut ty: &'a Type) -> &'a Type {
        while let Type::Typedef(id) = ty {
            ty = &self[*id].ty;
        }
        ty
    }

    /// A service, then the one that it extends, and so on.
    pub fn lineage(&self, service: ServiceId) -> impl Iterator<Item = ServiceId> {
        std::iter::successors(Some(service), |&id| self[id].extends)
    }

    /// A service's own methods, then those that it inherits.
    pub fn methods(&self, service: ServiceId) -> impl Iterator<Item = &Method> {
        self.lineage(service).flat_map(|id| &self[id].methods)
    }

    /// The name of a definition, without its file's prefix.
    pub fn name(&self, definition: Definition) -> &str {
        match definition {
            Definition::Struct(id) => &self[id].name,
            Definition::Enum(id) => &self[id].name,
            Definition::Typedef(id) => &self[id].name,
            Definition::Constant(id) => &self[id].name,
            Definition::Service(id) => &self[id].name,
        }
    }

    /// Spells a type as IDL does, without file prefixes: `map<string, list<Item>>`.
    pub fn type_name(&self, ty: &Type) -> String {
        match ty {
            Type::Bool => "bool".into(),
            Type::I8 => "i8".into(),
            Type::I16 => "i16".into(),
            Type::I32 => "i32".into(),
            Type::I64 => "i64".into(),
            Type::Double => "double".into(),
            Type::String => "string".into(),
            Type::Binary => "binary".into(),
            Type::Uuid => "uuid".into(),
            Type::List(item) => format!("list<{}>", self.type_name(item)),
            Type::Set(item) => format!("set<{}>", self.type_name(item)),
            Type::Map(key, value) => format!("map<{}, {}>", self.type_name(key), self.type_name(value)),
            Type::Struct(id) => self[*id].name.clone(),
            Type::Enum(id) => self[*id].name.clone(),
            Type::Typedef(id) => self[*id].name.clone(),
        }
    }
}

/// Anything that a file can define.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Definition {
    /// A struct, union or exception.
    Struct(StructId),
    /// An enum.
    Enum(EnumId),
    /// A typedef.
    Typedef(TypedefId),
    /// A constant.
    Constant(ConstantId),
    /// A service.
    Service(ServiceId),
}

macro_rules! table {
    ($(#[$doc:meta])* $table:ident: $id:ident => $item:ident) => {
        #[doc = concat!("Identifies one [`", stringify!($item), "`] of a [`Schema`].")]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub(crate) u32);

        impl $id {
            #[doc = concat!("The position in [`Schema::", stringify!($table), "`], for side tables.")]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Schema {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.index()]
            }
        }

        impl Schema {
            $(#[$doc])*
            pub fn $table(&self) -> impl ExactSizeIterator<Item = ($id, &$item)> {
                self.$table.iter().enumerate().map(|(index, item)| ($id(index as u32), item))
            }
        }
    };
}

table! {
    /// Every file, each after those that it includes.
    files: FileId => File
}
table! {
    /// Every struct, union and exception.
    structs: StructId => Struct
}
table! {
    /// Every enum.
    enums: EnumId => Enum
}
table! {
    /// Every typedef.
    typedefs: TypedefId => Typedef
}
table! {
    /// Every constant.
    constants: ConstantId => Constant
}
table! {
    /// Every service.
    services: ServiceId => Service
}
