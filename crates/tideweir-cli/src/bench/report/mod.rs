//! Results as one HTML page, with no scripts and nothing to fetch.

mod chart;
mod page;
mod plots;

use std::fmt::{self, Write};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;

use self::page::Page;
use super::results::Results;

/// A file that is known to be writable. It keeps what it held until there are results.
pub struct Report(PathBuf);

impl Report {
    /// Tries the path now, so that a mistake in it does not waste a run.
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let tried = match File::create_new(path) {
            Ok(_) => fs::remove_file(path),
            Err(_) => File::options().append(true).create(true).open(path).map(drop),
        };
        tried.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self(path.into()))
    }

    pub fn write(self, results: &Results) -> anyhow::Result<PathBuf> {
        fs::write(&self.0, Page(results).to_string()).with_context(|| format!("cannot write {}", self.0.display()))?;
        Ok(self.0)
    }
}

/// Text that stays text in HTML and SVG.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => f.write_char(c),
        })
    }
}
