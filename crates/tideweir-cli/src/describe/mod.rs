//! `tideweir describe`

mod page;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::ValueHint;
use tideweir_idl::{Definition, Schema, Type, closest};
use tideweir_thrift::dynamic::{Codec, Method};

use self::page::Page;
use crate::idl::LoadArgs;
use crate::terminal::{color_json, misuse};

const EXAMPLES: &str = "\
Examples:
  tideweir describe demo.thrift                                 everything, in brief
  tideweir describe demo.thrift Item                            a type, service or constant, in full
  tideweir describe demo.thrift Demo.items                      a method, with a template to edit
  tideweir describe demo.thrift items --template > args.json    the template alone, for `call`";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The .thrift file
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// A service, type, constant, `method` or `Service.method`
    name: Option<String>,

    /// Print only the JSON template of a method's arguments, or of a type
    #[arg(short, long, requires = "name")]
    template: bool,

    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let schema = Arc::new(args.load.load(&[&args.file])?);
    let mut page = Page::new(&schema);
    let Some(name) = &args.name else {
        page.overview();
        return show(&page.finish());
    };

    let definitions = definitions_named(&schema, name);
    let method = match Method::find(schema.clone(), name) {
        Err(error) if definitions.is_empty() => return Err(unknown(&schema, name, error)),
        method => method.ok(),
    };
    if args.template {
        let ty = definitions.iter().find_map(|&definition| as_type(definition));
        let codec = method.as_ref().map(Method::arguments).or(ty.as_ref().map(|ty| Codec::new(&schema, ty)));
        return show(&template(codec.ok_or_else(|| misuse("only a method or a type has a template"))?));
    }
    for definition in definitions {
        page.definition(definition);
    }
    if let Some(method) = &method {
        page.method(method.service(), method.definition(), &template(method.arguments()));
    }
    show(&page.finish())
}

/// What `Name` or `file.Name` may mean. There can be several: a constant may share its name with a type.
fn definitions_named(schema: &Schema, path: &str) -> Vec<Definition> {
    let (prefix, name) = path.rsplit_once('.').unwrap_or(("", path));
    let files = schema.files().map(|(_, file)| file).filter(|file| prefix.is_empty() || file.name == prefix);
    files.flat_map(|file| &file.definitions).copied().filter(|&definition| schema.name(definition) == name).collect()
}

fn unknown(schema: &Schema, path: &str, as_method: impl std::fmt::Display) -> anyhow::Error {
    let (prefix, name) = path.rsplit_once('.').unwrap_or(("", path));
    let methods = || schema.services().flat_map(|(_, service)| &service.methods).map(|method| &*method.name);
    let in_file = prefix.is_empty() || schema.files().any(|(_, file)| file.name == prefix);
    if !in_file || methods().any(|method| method == name) {
        return misuse(as_method);
    }
    let definitions = schema.files().flat_map(|(_, file)| &file.definitions).map(|&definition| schema.name(definition));
    match closest(name, definitions.chain(methods())) {
        Some(similar) => misuse(format!("nothing is called {path:?}; did you mean `{similar}`?")),
        None => misuse(format!("nothing is called {path:?}; leave the name out to list everything")),
    }
}

fn as_type(definition: Definition) -> Option<Type> {
    match definition {
        Definition::Struct(id) => Some(Type::Struct(id)),
        Definition::Enum(id) => Some(Type::Enum(id)),
        Definition::Typedef(id) => Some(Type::Typedef(id)),
        Definition::Constant(_) | Definition::Service(_) => None,
    }
}

fn template(codec: Codec<'_>) -> String {
    color_json(&format!("{:#}\n", codec.json(&codec.template())))
}

/// Prints text, without its colours unless it goes to a terminal.
fn show(text: &str) -> anyhow::Result<ExitCode> {
    anstream::AutoStream::auto(io::stdout().lock()).write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
