//! `tideweir check`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;

use crate::idl::{LoadArgs, count};

const EXAMPLES: &str = "\
Examples:
  tideweir check service.thrift
  tideweir check idl/*.thrift -I vendor/idl";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The .thrift files; those that they include are checked too
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let schema = args.load.load_and_warn(&args.files)?;
    let counts = [
        count(schema.files().len(), "file"),
        count(schema.services().len(), "service"),
        count(schema.structs().len() + schema.enums().len() + schema.typedefs().len(), "type"),
        count(schema.warnings().warning_count(), "warning"),
    ];
    writeln!(io::stdout(), "ok: {}", counts.join(", "))?;
    Ok(ExitCode::SUCCESS)
}
