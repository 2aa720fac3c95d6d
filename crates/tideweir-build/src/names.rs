//! Idiomatic Rust names that never collide.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use tideweir_idl::{Definition, Enum, EnumId, FileId, Method, Schema, ServiceId};

/// Sorted.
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
    pub parameters: Vec<String>,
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
        let stem = |method: &Method| Case::Type.apply(&method.name).trim_end_matches('_').to_owned();
        let stems: Vec<Vec<_>> =
            services.iter().map(|(_, service)| service.methods.iter().map(stem).collect()).collect();
        let mut uses = BTreeMap::<&str, usize>::new();
        stems.iter().flatten().for_each(|stem| *uses.entry(stem).or_default() += 1);

        for ((id, service), stems) in services.into_iter().zip(&stems) {
            let name = &self.definitions[&Definition::Service(id)];
            let [server, client, blocking_client] =
                ["Service", "Client", "BlockingClient"].map(|role| scope.claim(Case::Type, &format!("{name}_{role}")));
            let inherited = schema.lineage(id).skip(1).flat_map(|base| &self.services[&base].methods);
            let taken = inherited.map(|method| method.function.as_str()).chain(CLIENT_METHODS.iter().copied());
            let functions = Scope::with(taken).claim_all(Case::Value, service.methods.iter().map(|m| m.name.as_str()));

            let methods = service.methods.iter().zip(functions).zip(stems).map(|((method, function), stem)| {
                let mut claim = |role: &str| match format!("{stem}{role}") {
                    short if uses[stem.as_str()] == 1 && scope.0.insert(short.clone()) => short,
                    _ => scope.claim(Case::Type, &format!("{name}_{}_{role}", method.name)),
                };
                let error = (method.throws.len() > 1).then(|| claim("Error"));
                let parameters = method.params.iter().map(|field| field.name.as_str());
                let parameters = Scope::with(["cx"]).claim_all(Case::Value, parameters);
                MethodNames { function, parameters, arguments: claim("Args"), error }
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
        let converted = if self.is_kept(name) { name.to_owned() } else { self.convert(name) };
        if !matches!(converted.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', ..]) {
            return format!("{}{converted}", if matches!(self, Self::Module | Self::Value) { "n" } else { "N" });
        }
        match KEYWORDS.binary_search(&converted.as_str()).is_ok() {
            true if self == Self::Value && !matches!(&*converted, "crate" | "self" | "super") => {
                format!("r#{converted}")
            }
            true => format!("{converted}_"),
            false => converted,
        }
    }

    fn convert(self, name: &str) -> String {
        let name = if name.is_ascii() { name } else { &name.replace(|c: char| !c.is_ascii(), "_") };
        match self {
            Self::Type => name.to_upper_camel_case(),
            Self::Module | Self::Value => name.to_snake_case(),
            Self::Constant => name.to_shouty_snake_case(),
        }
    }

    /// Whether `name` plainly follows the convention already. Most do, and converting is slow in a build script.
    fn is_kept(self, name: &str) -> bool {
        let (mut previous, mut rest) = (b'_', name.as_bytes());
        while let [byte, after @ ..] = rest {
            match (self, previous, byte) {
                (Self::Type, b'_' | b'a'..=b'z', b'A'..=b'Z') | (Self::Constant, _, b'A'..=b'Z') => {}
                (Self::Type, b'_', _) | (Self::Type, _, b'_') | (_, b'_', b'_') => return false,
                (Self::Type | Self::Module | Self::Value, _, b'a'..=b'z') | (_, _, b'0'..=b'9' | b'_') => {}
                _ => return false,
            }
            (previous, rest) = (*byte, after);
        }
        previous != b'_'
    }
}

/// Names that must differ from each other.
#[derive(Clone, Default)]
pub(crate) struct Scope(BTreeSet<String>);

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
        if self.0.insert(wanted.clone()) {
            return wanted;
        }
        let stem = wanted.trim_start_matches("r#").trim_end_matches('_');
        let separator = if case == Case::Type { "" } else { "_" };
        let mut numbered = (2..).map(|number| format!("{stem}{separator}{number}"));
        numbered.find(|candidate| self.0.insert(candidate.clone())).expect("numbers do not run out")
    }

    /// Claims several names. Those that are already idiomatic go first, and numbered ones last.
    pub fn claim_all<'a>(&mut self, case: Case, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut names: Vec<_> = names.into_iter().map(|name| (name, case.apply(name), false)).collect();
        for only_unchanged in [true, false] {
            for (name, wanted, has_it) in &mut names {
                *has_it = *has_it || ((name == wanted || !only_unchanged) && self.0.insert(wanted.clone()));
            }
        }
        names.into_iter().map(|(name, wanted, has_it)| if has_it { wanted } else { self.claim(case, name) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_change_no_name() {
        assert!(KEYWORDS.is_sorted());
        let mut names = vec![String::new()];
        for _ in 0..6 {
            names = names.iter().flat_map(|name| "aB1_".chars().map(move |c| format!("{name}{c}"))).collect();
            for case in [Case::Type, Case::Value, Case::Constant] {
                let kept: Vec<_> = names.iter().filter(|name| case.is_kept(name)).collect();
                assert!(!kept.is_empty());
                kept.into_iter().for_each(|name| assert_eq!(case.convert(name), *name));
            }
        }
    }
}
