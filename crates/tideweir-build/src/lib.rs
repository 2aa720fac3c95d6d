//! Generates Rust from Thrift IDL, in a build script and with no other compiler.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), tideweir_build::Error> {
//!     tideweir_build::compile("calculator.thrift")
//! }
//! ```
//!
//! `tideweir_thrift::include_thrift!("calculator")` then defines the module `calculator`, and one for each file that
//! it includes. A module has a type for each of the IDL's, and for `service Calculator`:
//!
//! | Item | Use |
//! |---|---|
//! | `Calculator` | The trait that a server implements, with an `async fn` for each method |
//! | `CalculatorService` | Wraps that implementation for `tideweir::Server` |
//! | `CalculatorClient`, `CalculatorBlockingClient` | Call a server, with and without async |
//!
//! [`Builder`] takes several files, and options.
//!
//! # Names
//!
//! Types are `UpperCamelCase`, fields and methods `snake_case`, and constants `SCREAMING_SNAKE_CASE`. A keyword becomes
//! `r#type`, or `self_` where Rust has no raw form. Names that would collide are numbered from 2 (`foo_bar_2`), and one
//! that was already idiomatic keeps its name. A method with the name of one of the client's own, such as `new` or
//! `session`, is numbered too. Types may be called `Result`, `Option` or `String`.
//!
//! # Recursive structs
//!
//! A field that leads back to its own struct is boxed. One that would require itself without end is an `Option`.

mod emit;
mod error;
mod layout;
mod names;
mod options;
mod output;

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tideweir_idl::{Loader, Schema};

pub use error::Error;
use options::Options;
pub use output::Generated;

/// What this build script has compiled so far. A second use of a name would overwrite the first.
static NAMES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Generates code for one IDL file, with the default options. Call it from `build.rs`.
pub fn compile(file: impl AsRef<Path>) -> Result<(), Error> {
    Builder::new().file(file).compile()
}

/// Generates code for several files, or with options.
///
/// ```no_run
/// tideweir_build::Builder::new()
///     .file("idl/hive_metastore.thrift")
///     .include_dir("idl")
///     .default_methods(true)
///     .idempotent("get_*")
///     .compile()?;
/// # Ok::<(), tideweir_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    files: Vec<PathBuf>,
    include_dirs: Vec<PathBuf>,
    allow_negative_ids: bool,
    hide_warnings: bool,
    name: Option<String>,
    options: Options,
}

impl Builder {
    /// No files yet, and every option off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an IDL file. Files compiled together share the types of what they both include.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.files.push(path.as_ref().into());
        self
    }

    /// Adds a folder in which includes are sought, after that of the including file.
    pub fn include_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.include_dirs.push(path.as_ref().into());
        self
    }

    /// Keeps field ids of zero and below as written, like Apache's `--allow-neg-keys`.
    pub fn allow_negative_ids(mut self, allow: bool) -> Self {
        self.allow_negative_ids = allow;
        self
    }

    /// Keeps the IDL's warnings out of Cargo's output, for IDL that is not yours to mend.
    pub fn hide_warnings(mut self, hide: bool) -> Self {
        self.hide_warnings = hide;
        self
    }

    /// Sets the name that `include_thrift!` takes. By default it is the first file's, without its extension.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Derives `Serialize` and `Deserialize`. It needs the `serde` feature of `tideweir-thrift`.
    pub fn serde(mut self, derive: bool) -> Self {
        self.options.serde = derive;
        self
    }

    /// Gives each struct a member `unknown_fields`, which keeps what a newer peer sent and writes it out again.
    pub fn keep_unknown_fields(mut self, keep: bool) -> Self {
        self.options.keep_unknown_fields = keep;
        self
    }

    /// Maps `string` to `ByteStr`, which need not be UTF-8, for IDL that keeps raw bytes in strings.
    pub fn string_as_bytes(mut self, as_bytes: bool) -> Self {
        self.options.string_as_bytes = as_bytes;
        self
    }

    /// Gives each method of a service's trait a body that answers "not implemented", so that a server can implement
    /// a part of a huge service.
    pub fn default_methods(mut self, provide: bool) -> Self {
        self.options.default_methods = provide;
        self
    }

    /// Generates this service and those that it extends. Once any is named, the others are left out.
    pub fn service(mut self, name: impl Into<String>) -> Self {
        self.options.services.push(name.into());
        self
    }

    /// Marks methods as safe to run twice, so that a client may retry and hedge them, as the annotation
    /// `(idempotent)` does. The pattern is `method` or `Service.method`, and may end in `*`.
    pub fn idempotent(mut self, pattern: impl Into<String>) -> Self {
        self.options.idempotent.push(pattern.into());
        self
    }

    /// Writes the code where `include_thrift!` finds it, and has Cargo rerun the build script when any IDL file
    /// changes. Call it from `build.rs`.
    pub fn compile(self) -> Result<(), Error> {
        let out_dir = env::var_os("OUT_DIR").ok_or(Error::NotInBuildScript)?;
        let schema = self.load()?;
        for path in schema.paths() {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        if !self.hide_warnings {
            schema.warnings().to_string().lines().for_each(|line| println!("cargo::warning={line}"));
        }
        let name = self.name.as_ref().unwrap_or(&schema[schema.roots()[0]].name);
        let generated = self.generate(&schema)?;
        if !NAMES.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone()) {
            return Err(Error::NameTaken(name.clone()));
        }
        generated.write_for_include(&Path::new(&out_dir).join("thrift"), name)
    }

    /// Returns the code for a schema that is already loaded. Only the options apply, not the files and folders.
    ///
    /// ```
    /// let schema = tideweir_idl::Schema::parse("struct Point { 1: required double x }")?;
    /// let generated = tideweir_build::Builder::new().generate(&schema)?;
    /// assert!(generated.modules().any(|(_, code)| code.contains("pub x: f64")));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn generate(&self, schema: &Schema) -> Result<Generated, Error> {
        self.options.check(schema)?;
        Ok(emit::modules(schema, &self.options))
    }

    fn load(&self) -> Result<Schema, Error> {
        if self.files.is_empty() {
            return Err(Error::NoFiles);
        }
        let loader = Loader::new().allow_negative_ids(self.allow_negative_ids);
        let loader = self.include_dirs.iter().fold(loader, |loader, dir| loader.include_dir(dir));
        self.files.iter().fold(loader, |loader, file| loader.file(file)).load().map_err(Error::Idl)
    }
}
