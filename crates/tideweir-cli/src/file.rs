//! Reading the files that flags name, up to a limit, since one may be a device or the wrong file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;

pub fn read(path: &Path, most_mib: usize) -> anyhow::Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), most_mib << 20);
    let read = File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
    read.and_then(
        |len| if len > most { Err(io::Error::other(format!("it is larger than {most_mib} MiB"))) } else { Ok(()) },
    )
    .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

/// Like [`read`], for UTF-8. A byte order mark is left out.
pub fn read_text(path: &Path, most_mib: usize) -> anyhow::Result<String> {
    let text = String::from_utf8(read(path, most_mib)?).ok().filter(|text| !text.contains('\0'));
    let text = text.with_context(|| format!("{} is not UTF-8 text: save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
