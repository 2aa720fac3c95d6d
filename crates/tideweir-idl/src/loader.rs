use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::check::{self, Include, Tables};
use crate::diagnostics::{Problem, Source};
use crate::syntax::{self, Span};
use crate::{Diagnostics, File, FileId, Schema};

/// The largest file, in bytes. Hive's metastore, among the largest in use, has 0.1 MiB.
const MAX_FILE_SIZE: u64 = 64 << 20;
/// The longest chain of files that include one another.
const MAX_INCLUDE_DEPTH: usize = 200;

/// Loads IDL files, and those that they include, into one [`Schema`].
///
/// ```no_run
/// let schema = tideweir_idl::Loader::new().include_dir("idl/common").file("idl/orders.thrift").load()?;
/// for path in schema.paths() {
///     println!("cargo:rerun-if-changed={}", path.display());
/// }
/// # Ok::<(), tideweir_idl::Diagnostics>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Loader {
    roots: Vec<Location>,
    sources: HashMap<String, Vec<u8>>,
    include_dirs: Vec<PathBuf>,
    allow_negative_ids: bool,
}

impl Loader {
    /// A loader with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file to load.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.roots.push(Location::Disk(path.as_ref().into()));
        self
    }

    /// Adds text to load as if it were a file called `name`. Other files can include it by exactly that name.
    ///
    /// The text itself can include files from the disk only if there is an [include directory](Self::include_dir).
    pub fn source(mut self, name: impl Into<String>, text: impl AsRef<[u8]>) -> Self {
        let name = name.into();
        self.roots.push(Location::Memory(name.clone()));
        self.sources.insert(name, text.as_ref().into());
        self
    }

    /// Adds a directory in which to look for an include that is not beside the file that names it.
    pub fn include_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.include_dirs.push(dir.as_ref().into());
        self
    }

    /// Keeps field ids of 0 and below, as Apache's `--allow-neg-keys` does. By default they are replaced with automatic
    /// ones, as Apache's compiler replaces them. This changes the wire format, so match the peer's setting.
    pub fn allow_negative_ids(mut self, allow: bool) -> Self {
        self.allow_negative_ids = allow;
        self
    }

    /// Reads and checks everything. A file that is reached by several paths is loaded once.
    pub fn load(&self) -> Result<Schema, Diagnostics> {
        let mut run = Run { loader: self, tables: Tables::default(), seen: HashMap::new(), depth: 0 };
        for root in &self.roots {
            match run.visit(root) {
                Ok(id) if run.tables.schema.roots.contains(&id) => {}
                Ok(id) => run.tables.schema.roots.push(id),
                Err(error) => run.tables.diagnostics.error(&format!("cannot read {}: {error}", root.path().display())),
            }
        }
        let Tables { schema, diagnostics, .. } = run.tables;
        if diagnostics.error_count() > 0 { Err(diagnostics) } else { Ok(Schema { warnings: diagnostics, ..schema }) }
    }

    fn find(&self, include: &str, from: &Location) -> Option<Location> {
        if self.sources.contains_key(include) {
            return Some(Location::Memory(include.into()));
        }
        // A file that is a symbolic link has two directories that it could be said to be in.
        let links = from.on_disk().into_iter().flat_map(|path| [Some(path.into()), path.canonicalize().ok()]).flatten();
        let beside = links.map(|path| path.with_file_name(include));
        let elsewhere = self.include_dirs.iter().map(|dir| dir.join(include));
        beside.chain(elsewhere).find(|path| path.is_file()).map(Location::Disk)
    }

    fn read(&self, location: &Location) -> io::Result<Source> {
        let mut bytes = Vec::new();
        match location {
            Location::Memory(name) => bytes.clone_from(&self.sources[name]),
            Location::Disk(path) => _ = std::fs::File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?,
        }
        if bytes.len() as u64 > MAX_FILE_SIZE {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_SIZE >> 20)));
        }
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
        }
        if bytes.starts_with(b"\xef\xbb\xbf") {
            bytes.drain(..3);
        }
        // Where lines end in CR alone, the first `//` would otherwise hide the rest of the file.
        if !bytes.contains(&b'\n') {
            bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(Source { name: location.path().display().to_string(), bytes })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Location {
    Disk(PathBuf),
    Memory(String),
}

impl Location {
    fn path(&self) -> &Path {
        match self {
            Self::Disk(path) => path,
            Self::Memory(name) => Path::new(name),
        }
    }

    fn on_disk(&self) -> Option<&Path> {
        matches!(self, Self::Disk(_)).then(|| self.path())
    }

    /// The same for every path to one file.
    fn identity(&self) -> Self {
        self.on_disk().and_then(|path| path.canonicalize().ok()).map_or_else(|| self.clone(), Self::Disk)
    }
}

struct Run<'a> {
    loader: &'a Loader,
    tables: Tables,
    /// A file has no id until its includes are loaded, so meeting `None` means a cycle.
    seen: HashMap<Location, Option<FileId>>,
    depth: usize,
}

impl Run<'_> {
    fn visit(&mut self, location: &Location) -> io::Result<FileId> {
        let identity = location.identity();
        if let Some(seen) = self.seen.get(&identity) {
            return seen.ok_or_else(|| io::Error::other("the includes form a cycle"));
        }
        if self.depth == MAX_INCLUDE_DEPTH {
            return Err(io::Error::other(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let source = self.loader.read(location)?;
        let document = syntax::parse(&source, self.loader.allow_negative_ids, &mut self.tables.diagnostics);

        self.seen.insert(identity.clone(), None);
        self.depth += 1;
        let includes: Vec<_> =
            document.includes.iter().map(|(path, span)| self.include(path, *span, location, &source)).collect();
        self.depth -= 1;

        let mut file = File {
            name: prefix(location.path()),
            path: location.on_disk().map(Path::to_path_buf),
            doc: document.doc.clone(),
            includes: Vec::new(),
            namespaces: document.namespaces.clone(),
            definitions: Vec::new(),
        };
        let mut listed = std::collections::HashSet::new();
        file.includes.extend(includes.iter().filter_map(|include| include.file).filter(|&id| listed.insert(id)));
        let id = check::add_file(&mut self.tables, file, &source, &document, includes);
        self.seen.insert(identity, Some(id));
        Ok(id)
    }

    fn include(&mut self, path: &str, span: Span, from: &Location, source: &Source) -> Include {
        let file = match self.loader.find(path, from) {
            Some(location) => {
                self.visit(&location).map_err(|error| Problem::error(span, format!("cannot include `{path}`: {error}")))
            }
            None => Err(Problem::warning(span, format!("cannot find `{path}`"))
                .help("includes are sought beside this file, then in each include directory (`-I`)")),
        };
        let file = file.map_err(|problem| self.tables.diagnostics.add(source, problem)).ok();
        Include { prefix: prefix(Path::new(path)), span, file }
    }
}

fn prefix(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
