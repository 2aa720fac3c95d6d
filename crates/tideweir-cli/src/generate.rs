//! `tideweir gen`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use tideweir_build::{Builder, Error};

use crate::idl::LoadArgs;
use crate::terminal::{misuse, printable};

const EXAMPLES: &str = "\
Examples:
  tideweir gen calculator.thrift --out src/generated
  tideweir gen hive_metastore.thrift --out src/hive --service ThriftHiveMetastore --default-methods

Then add `mod generated;` to the crate, and depend on tideweir-thrift. To generate at every build instead, call \
tideweir_build::compile from build.rs.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The .thrift files; each becomes a module, as does each file that they include
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    /// Where to write the modules and a mod.rs that declares them
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: PathBuf,

    #[command(flatten)]
    load: LoadArgs,

    /// Derive Serialize and Deserialize
    #[arg(long)]
    serde: bool,

    /// Keep the fields that a newer peer sent, and write them out again
    #[arg(long)]
    keep_unknown_fields: bool,

    /// Let `string` hold bytes that are not UTF-8
    #[arg(long)]
    string_as_bytes: bool,

    /// Give each method a body that answers "not implemented"
    #[arg(long)]
    default_methods: bool,

    /// Generate only this service and those that it extends (repeatable)
    #[arg(long = "service", value_name = "NAME")]
    services: Vec<String>,

    /// Let clients retry these methods: `method`, `Service.method` or `get_*` (repeatable)
    #[arg(long, value_name = "PATTERN")]
    idempotent: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let schema = args.load.load_and_warn(&args.files)?;
    let builder = Builder::new()
        .serde(args.serde)
        .keep_unknown_fields(args.keep_unknown_fields)
        .string_as_bytes(args.string_as_bytes)
        .default_methods(args.default_methods);
    let builder = args.services.into_iter().fold(builder, Builder::service);
    let builder = args.idempotent.into_iter().fold(builder, Builder::idempotent);
    let generated = builder.generate(&schema).map_err(|error| match error {
        Error::UnknownName { .. } => misuse(error),
        _ => error.into(),
    })?;
    generated.write(&args.out)?;
    for name in generated.modules().map(|(name, _)| name).chain(["mod"]) {
        writeln!(io::stdout(), "{}", printable(args.out.join(format!("{name}.rs")).display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
