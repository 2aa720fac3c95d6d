//! Idiomatic Rust names that never collide.

use std::collections::{HashMap, HashSet};

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use tideweir_idl::{Definition, Enum, EnumId, FileId, Schema, ServiceId};

const KEYWORDS: &[&str] = &[
    "Self", "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "crate", "do", "dyn",
    "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in", "let", "loop", "macro",
    "match", "mod", "move", "mut", "override", "priv", "pub", "ref", "return", "self", "static", "struct", "super",
    "trait", "true", "try", "type", "typeof", "unsafe", "unsized", "use", "virtual", "where", "while", "yield",
];

/// What every generated client has besides the methods of its service.
const CLIENT_METHODS: &[&str] = &[
    "blocking",
    "clone",
    "each_backend",
    "from",
    "into",
    "new",
    "on_reply_headers",
    "raw",
    "session",
    "try_into",
    "with_deadline",
    "with_header",
    "with_idempotent",
    "with_key",
    "with_limits",
    "with_options",
    "with_timeout",
];

/// The names of everything that one module may refer to in another.
pub(crate) struct Names {
    /// By file.
    pub modules: Vec<String>,
    /// By file: every name that its module defines.
    pub scopes: Vec<Scope>,
    pub definitions: HashMap<Definition, String>,
    pub variants: HashMap<EnumId, Vec<String>>,
    pub services: HashMap<ServiceId, ServiceNames>,
}

pub(crate) struct ServiceNames {
    pub server: String,
    pub client: String,
    pub blocking_client: String,
    /// For the service's own methods.
    pub methods: Vec<MethodNames>,
}

pub(crate) struct MethodNames {
    pub function: String,
    pub arguments: String,
    /// The enum of its exceptions, if it has several.
    pub error: Option<String>,
}

impl Names {
    pub fn new(schema: &Schema) -> Self {
        let mut names = Self {
            modules: module_names(schema),
            scopes: Vec::new(),
            definitions: HashMap::new(),
            variants: schema.enums().map(|(id, definition)| (id, variant_names(definition))).collect(),
            services: HashMap::new(),
        };
        for (id, file) in schema.files() {
            // Types and constants share one scope, because an enum's name is also a value.
            let mut scope = Scope::default();
            let (constants, types): (Vec<_>, Vec<_>) =
                file.definitions.iter().copied().partition(|definition| matches!(definition, Definition::Constant(_)));
            for (definitions, case) in [(types, Case::Type), (constants, Case::Constant)] {
                let claimed = scope.claim_all(case, definitions.iter().map(|&definition| schema.name(definition)));
                names.definitions.extend(definitions.into_iter().zip(claimed));
            }
            names.name_services(schema, id, &mut scope);
            names.scopes.push(scope);
        }
        names
    }

    fn name_services(&mut self, schema: &Schema, file: FileId, scope: &mut Scope) {
        let mut services: Vec<_> = schema.services().filter(|(_, service)| service.file == file).collect();
        services.sort_by_key(|&(id, _)| schema.lineage(id).count());
        let mut uses = HashMap::<String, usize>::new();
        for method in services.iter().flat_map(|(_, service)| &service.methods) {
            *uses.entry(Case::Type.apply(&method.name)).or_default() += 1;
        }

        for (id, service) in services {
            let name = &self.definitions[&Definition::Service(id)];
            let [server, client, blocking_client] =
                ["Service", "Client", "BlockingClient"].map(|role| scope.claim(Case::Type, &format!("{name}_{role}")));
            let inherited = schema.lineage(id).skip(1).flat_map(|base| &self.services[&base].methods);
            let taken = inherited.map(|method| method.function.as_str()).chain(CLIENT_METHODS.iter().copied());
            let functions = Scope::with(taken).claim_all(Case::Value, service.methods.iter().map(|m| m.name.as_str()));

            let methods = service.methods.iter().zip(functions).map(|(method, function)| {
                let stem = Case::Type.apply(&method.name);
                let mut claim = |role: &str| match uses[&stem] == 1 && !scope.contains(&format!("{stem}{role}")) {
                    true => scope.claim(Case::Type, &format!("{}_{role}", method.name)),
                    false => scope.claim(Case::Type, &format!("{name}_{}_{role}", method.name)),
                };
                let error = (method.throws.len() > 1).then(|| claim("Error"));
                MethodNames { function, arguments: claim("Args"), error }
            });
            let methods = methods.collect();
            self.services.insert(id, ServiceNames { server, client, blocking_client, methods });
        }
    }
}

/// Of files with the same name, one that was asked for keeps it. A module also names a file, so it is never `r#`.
fn module_names(schema: &Schema) -> Vec<String> {
    let mut scope = Scope::default();
    let mut names = vec![String::new(); schema.files().len()];
    for id in schema.roots().iter().copied().chain(schema.files().map(|(id, _)| id)) {
        if names[id.index()].is_empty() {
            names[id.index()] = scope.claim(Case::Module, &schema[id].name);
        }
    }
    names
}

fn variant_names(definition: &Enum) -> Vec<String> {
    Scope::default().claim_all(Case::Constant, definition.variants.iter().map(|variant| variant.name.as_str()))
}

/// Rust's convention for one kind of name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Case {
    Module,
    Type,
    Value,
    Constant,
}

impl Case {
    fn apply(self, name: &str) -> String {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let (converted, prefix) = match self {
            Self::Type => (name.to_upper_camel_case(), "N"),
            Self::Module | Self::Value => (name.to_snake_case(), "n"),
            Self::Constant => (name.to_shouty_snake_case(), "N"),
        };
        if !converted.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return format!("{prefix}{converted}");
        }
        match KEYWORDS.contains(&converted.as_str()) {
            true if self == Self::Value && !matches!(&*converted, "crate" | "self" | "super") => {
                format!("r#{converted}")
            }
            true => format!("{converted}_"),
            false => converted,
        }
    }
}

/// Names that must differ from each other.
#[derive(Clone, Default)]
pub(crate) struct Scope(HashSet<String>);

impl Scope {
    pub fn with<'a>(taken: impl IntoIterator<Item = &'a str>) -> Self {
        Self(taken.into_iter().map(Into::into).collect())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Converts `name`, and numbers it from 2 if it is taken.
    pub fn claim(&mut self, case: Case, name: &str) -> String {
        let wanted = case.apply(name);
        let stem = wanted.trim_start_matches("r#").trim_end_matches('_');
        let separator = if case == Case::Type { "" } else { "_" };
        let numbered = (2..).map(|number| format!("{stem}{separator}{number}"));
        let mut candidates = [wanted.clone()].into_iter().chain(numbered);
        candidates.find(|candidate| self.0.insert(candidate.clone())).expect("numbers do not run out")
    }

    /// Claims several names. Those that are already idiomatic go first, and numbered ones last.
    pub fn claim_all<'a>(&mut self, case: Case, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut names: Vec<_> = names.into_iter().map(|name| (name, case.apply(name), None)).collect();
        for only_unchanged in [true, false] {
            for (name, wanted, claimed) in &mut names {
                if claimed.is_none() && (name == wanted || !only_unchanged) && self.0.insert(wanted.clone()) {
                    *claimed = Some(wanted.clone());
                }
            }
        }
        names.into_iter().map(|(name, _, claimed)| claimed.unwrap_or_else(|| self.claim(case, name))).collect()
    }
}
