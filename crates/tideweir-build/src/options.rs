use std::collections::HashSet;

use tideweir_idl::{Method, Schema, Service, ServiceId, closest};

use crate::Error;

/// The settings of a [`Builder`](crate::Builder) that shape the code.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub serde: bool,
    pub keep_unknown_fields: bool,
    pub string_as_bytes: bool,
    pub default_methods: bool,
    pub services: Vec<String>,
    pub idempotent: Vec<String>,
}

impl Options {
    /// Refuses names that match nothing, which would otherwise be ignored in silence.
    pub fn check(&self, schema: &Schema) -> Result<(), Error> {
        let services = || schema.services().map(|(_, service)| service);
        if let Some(name) = self.services.iter().find(|name| services().all(|service| service.name != **name)) {
            return Err(unknown("service", name, services().map(|service| service.name.as_str())));
        }
        let methods = || schema.services().flat_map(|(id, service)| schema.methods(id).map(move |m| (service, m)));
        match self.idempotent.iter().find(|pattern| !methods().any(|(service, m)| matches(pattern, service, m))) {
            Some(pattern) => Err(unknown("method", pattern, methods().map(|(_, method)| method.name.as_str()))),
            None => Ok(()),
        }
    }

    /// The services to generate.
    pub fn services(&self, schema: &Schema) -> HashSet<ServiceId> {
        let named = schema.services().filter(|(_, s)| self.services.is_empty() || self.services.contains(&s.name));
        named.flat_map(|(id, _)| schema.lineage(id)).collect()
    }

    /// Whether `method` is idempotent when called on any of `services`: the one that defines it, or an heir.
    pub fn is_idempotent(&self, services: [&Service; 2], method: &Method) -> bool {
        let named = |pattern: &String| services.iter().any(|service| matches(pattern, service, method));
        matches!(method.annotations.get("idempotent"), Some("" | "1" | "true")) || self.idempotent.iter().any(named)
    }
}

fn matches(pattern: &str, service: &Service, method: &Method) -> bool {
    let (scope, name) = pattern.split_once('.').unwrap_or((&service.name, pattern));
    scope == service.name && name.strip_suffix('*').map_or(name == method.name, |start| method.name.starts_with(start))
}

fn unknown<'a>(kind: &'static str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    Error::UnknownName { kind, name: name.into(), suggestion: closest(name, known).map(Into::into) }
}
