use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::DiscoveryError;
use crate::client::Endpoint;

const LARGEST: u64 = 64 << 20;
/// A file that was written to more recently than this may be half written.
const SETTLE: Duration = Duration::from_millis(50);

/// Reads a list of backends once the file differs from what is `known`, looking every `interval`.
/// With `settle` it first waits until the file has stopped changing.
pub(super) async fn read(
    path: &Path,
    settle: bool,
    known: &mut Option<Vec<u8>>,
    interval: Duration,
) -> Result<Vec<Endpoint>, DiscoveryError> {
    let failed = |error| DiscoveryError::new(format!("cannot read {}: {error}", path.display()));
    let earlier = known.take();
    let mut bytes = load(path).await.map_err(failed)?;
    while earlier.as_ref() == Some(&bytes) {
        sleep(interval).await;
        bytes = load(path).await.map_err(failed)?;
    }
    if settle {
        loop {
            sleep(SETTLE).await;
            let earlier = std::mem::replace(&mut bytes, load(path).await.map_err(failed)?);
            if earlier == bytes {
                break;
            }
        }
    }
    parse(&String::from_utf8_lossy(known.insert(bytes)))
        .map_err(|(line, problem)| DiscoveryError::new(format!("{}, line {line}: {problem}", path.display())))
}

async fn load(path: &Path) -> io::Result<Vec<u8>> {
    let path = path.to_owned();
    spawn_blocking(move || {
        let mut bytes = Vec::new();
        match File::open(path)?.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 {
            ..=LARGEST => Ok(bytes),
            _ => Err(io::Error::other("it is larger than 64 MiB")),
        }
    })
    .await?
}

fn parse(text: &str) -> Result<Vec<Endpoint>, (usize, String)> {
    if text.contains('\0') {
        return Err((1, "this is not UTF-8 text; if it is UTF-16, save it as UTF-8".to_owned()));
    }
    let lines = text.lines().zip(1..).flat_map(|(line, number)| line.split('\r').map(move |line| (line, number)));
    lines
        .map(|(line, number)| (line.split('#').next().unwrap_or_default(), number))
        .map(|(line, number)| (line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'), number))
        .filter(|(line, _)| !line.is_empty())
        .map(|(line, number)| line.parse::<Endpoint>().map_err(|error| (number, error.to_string())))
        .collect()
}
