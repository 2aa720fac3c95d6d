use std::collections::{BTreeMap, BTreeSet};

use super::text::list;
use crate::names::{Case, Scope};

/// Names that need no import unless the IDL hides them.
const PRELUDE: &[(&str, &[&str])] = &[
    ("std::boxed", &["Box"]),
    ("std::default", &["Default"]),
    ("std::marker", &["Send", "Sync"]),
    ("std::option", &["Option"]),
    ("std::option::Option", &["Some", "None"]),
    ("std::result", &["Result"]),
    ("std::result::Result", &["Ok"]),
    ("std::string", &["String"]),
    ("std::vec", &["Vec"]),
];

const LIBRARIES: &[(&str, &[&str])] = &[
    ("std::sync", &["LazyLock"]),
    ("tideweir_thrift::protocol", &["Reader", "Type", "Writer", "required"]),
    ("tideweir_thrift::stub::serde", &["Deserialize", "Serialize"]),
    ("tideweir_thrift::stub", &["Arguments", "Connection", "Future", "Service", "Signature", "Stub"]),
];

const TYPE_PARAMETERS: [&str; 3] = ["H", "R", "W"];

/// Replaces each `$Name` in `code` and puts the imports ahead of it. `$$` is a dollar sign.
pub(super) fn resolve(code: &str, defined: &Scope) -> String {
    let parameters = TYPE_PARAMETERS.map(|name| (name, defined.clone().claim(Case::Type, name)));
    let mut imports = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut spell = |name| {
        let find = |table: &[(&'static str, &[&str])]| table.iter().find(|row| row.1.contains(&name)).map(|row| row.0);
        let module = find(PRELUDE).or(find(LIBRARIES)).unwrap_or("tideweir_thrift");
        if let Some((_, parameter)) = parameters.iter().find(|(wanted, _)| *wanted == name) {
            return parameter.clone();
        } else if defined.contains(name) {
            return format!("{module}::{name}");
        } else if find(PRELUDE).is_none() {
            imports.entry(module).or_default().insert(name);
        }
        name.to_owned()
    };

    let mut spellings = BTreeMap::from([("", "$".to_owned())]);
    let mut resolved = String::new();
    let mut rest = code;
    while let Some((before, after)) = rest.split_once('$') {
        let mut past_name = after.as_bytes();
        while let [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_', tail @ ..] = past_name {
            past_name = tail;
        }
        let name = &after[..after.len() - past_name.len()];
        resolved.push_str(before);
        resolved.push_str(spellings.entry(name).or_insert_with(|| spell(name)));
        rest = &after[name.len().max(1)..];
    }
    resolved.push_str(rest);

    let imports = imports.iter().map(|(module, names)| match names.first() {
        Some(name) if names.len() == 1 => format!("use {module}::{name};\n"),
        _ => list(&format!("use {module}::{{"), names.iter().map(|name| name.to_string()), "};") + "\n",
    });
    let module = format!("{}\n{resolved}", imports.collect::<String>());
    if code.is_empty() { String::new() } else { module.trim_start().to_owned() + "\n" }
}
