//! The flags that say how IDL is loaded.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::ValueHint;
use tideweir_idl::{Loader, Schema};
use tideweir_thrift::dynamic::Method;

use crate::console;
use crate::terminal::misuse;

#[derive(clap::Args)]
pub struct LoadArgs {
    /// Look here for an include that is not beside the file that names it (repeatable)
    #[arg(short = 'I', long = "include", value_name = "DIR", value_hint = ValueHint::DirPath)]
    include_dirs: Vec<PathBuf>,

    /// Keep field ids of 0 and below, as Apache's compiler does with this flag
    #[arg(long)]
    allow_neg_keys: bool,
}

impl LoadArgs {
    /// Loads `files`. If that fails, their diagnostics have been printed.
    pub fn load(&self, files: &[impl AsRef<Path>]) -> anyhow::Result<Schema> {
        let loader = Loader::new().allow_negative_ids(self.allow_neg_keys);
        let loader = self.include_dirs.iter().fold(loader, Loader::include_dir);
        files.iter().fold(loader, Loader::file).load().or_else(|diagnostics| {
            console::eprint(format_args!("{}\n", diagnostics.colored()));
            bail!("cannot load the IDL: {}", count(diagnostics.error_count(), "error"))
        })
    }

    /// Like [`load`](Self::load), and prints warnings too. That is for those who write the IDL, not all who use it.
    pub fn load_and_warn(&self, files: &[PathBuf]) -> anyhow::Result<Schema> {
        let schema = self.load(files)?;
        if !schema.warnings().is_empty() {
            console::eprint(format_args!("{}\n", schema.warnings().colored()));
        }
        Ok(schema)
    }
}

/// `--idl`, for commands that call a method.
#[derive(clap::Args)]
#[command(next_help_heading = "IDL")]
pub struct IdlArgs {
    /// The .thrift file that defines the method
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, env = "TIDEWEIR_IDL")]
    idl: PathBuf,

    #[command(flatten)]
    load: LoadArgs,
}

impl IdlArgs {
    pub fn schema(&self) -> anyhow::Result<Schema> {
        self.load.load(&[&self.idl])
    }

    /// Finds `method` or `Service.method`.
    pub fn method(&self, path: &str) -> anyhow::Result<Method> {
        Method::find(self.schema()?, path).map_err(misuse)
    }
}

/// `1 file`, `2 files`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
