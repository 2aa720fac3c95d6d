use std::path::PathBuf;
use std::{fmt, io};

use tideweir_idl::Diagnostics;

/// Why no code was generated.
#[non_exhaustive]
pub enum Error {
    /// The IDL has mistakes, or cannot be read.
    Idl(Diagnostics),
    /// An option names a service or method that the IDL lacks.
    UnknownName {
        /// `"service"` or `"method"`.
        kind: &'static str,
        /// The name that was given.
        name: String,
        /// A name in the IDL that is like it.
        suggestion: Option<String>,
    },
    /// The builder was given no file.
    NoFiles,
    /// The build script has already compiled something under this name.
    NameTaken(String),
    /// `compile` was called outside a build script.
    NotInBuildScript,
    /// An output file cannot be written.
    Write(PathBuf, io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idl(diagnostics) => write!(f, "cannot compile the IDL\n{diagnostics}"),
            Self::UnknownName { kind, name, suggestion } => {
                write!(f, "the IDL has no {kind} `{name}`")?;
                suggestion.iter().try_for_each(|suggestion| write!(f, "; did you mean `{suggestion}`?"))
            }
            Self::NoFiles => f.write_str("there is no IDL file to compile: add one with `file`"),
            Self::NameTaken(name) => write!(f, "`{name}` is already compiled: give one of the two another `name`"),
            Self::NotInBuildScript => {
                f.write_str("OUT_DIR is not set: call `compile` from build.rs, or use `generate`")
            }
            Self::Write(path, error) => write!(f, "cannot write {}: {error}", path.display()),
        }
    }
}

/// The same text as `Display`, since this is what a build script that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
