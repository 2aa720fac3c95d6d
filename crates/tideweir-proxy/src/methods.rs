//! What the proxy is told of the methods, since it cannot tell from a call.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use tideweir_idl::Loader;
use tideweir_thrift::{Method, Methods};
use toml::Spanned;

use crate::config::{Config, List};
use crate::mistake::Mistake;

/// The methods of the IDL and of the `oneway` list, and whether either was given.
///
/// Those in `old` keep their positions, by which the server's stats know them.
pub fn load(config: &Config, folder: &Path, old: Option<&Methods>) -> Result<(Methods, bool), Mistake> {
    let mut listed: Vec<(String, bool)> = Vec::new();
    if let Some(files) = config.idl.as_ref().filter(|files| !files.get_ref().0.is_empty()) {
        let loader = config.include.0.iter().fold(Loader::new(), |loader, dir| loader.include_dir(folder.join(dir)));
        let loader = files.get_ref().0.iter().fold(loader, |loader, file| loader.file(folder.join(file)));
        let schema = loader.load().map_err(|errors| Mistake::at(files, format!("cannot load the IDL\n{errors}")))?;
        let all =
            || schema.services().flat_map(|(id, service)| schema.methods(id).map(move |method| (service, method)));
        let answered: HashSet<_> = all().filter(|(_, it)| !it.oneway).map(|(_, method)| &method.name).collect();
        for (service, method) in all() {
            // Where services disagree, only a label can tell, and a reply that is awaited must never be dropped.
            let is_disputed = method.oneway && answered.contains(&method.name);
            listed.push((method.name.clone(), method.oneway && !is_disputed));
            listed.extend(is_disputed.then(|| (format!("{}:{}", service.name, method.name), true)));
        }
    }
    listed.extend(config.oneway.0.iter().map(|name| (name.trim().to_owned(), true)));

    let is_oneway: HashMap<_, _> = listed.iter().cloned().collect();
    let mut seen = HashSet::new();
    let names = old.map(Methods::names).into_iter().flatten().chain(listed.into_iter().map(|(name, _)| name));
    let methods = names.filter(|name| seen.insert(name.clone())).map(|name| match is_oneway.get(&name) {
        Some(true) => Method::new(name).oneway(),
        _ => Method::new(name),
    });
    Ok((Methods::under_any_label(methods), !is_oneway.is_empty()))
}

/// Names of methods, each of which may end in `*`.
#[derive(Default)]
pub struct Patterns(Vec<String>);

impl Patterns {
    pub fn new(written: &Spanned<List<String>>) -> Result<Self, Mistake> {
        let patterns: Vec<_> = written.get_ref().0.iter().map(|pattern| pattern.trim().to_owned()).collect();
        match patterns.iter().find(|pattern| pattern.strip_suffix('*').unwrap_or(pattern).contains(['*', ':', ','])) {
            Some(odd) => Err(Mistake::at(written, format!("{odd:?} is not one method's name, or its start and a *"))),
            None => Ok(Self(patterns)),
        }
    }

    /// The name may have a service's label, which is ignored.
    #[inline]
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| {
            let method = name.split_once(':').map_or(name, |(_, method)| method);
            pattern.strip_suffix('*').map_or(method == pattern, |start| method.starts_with(start))
        })
    }
}
