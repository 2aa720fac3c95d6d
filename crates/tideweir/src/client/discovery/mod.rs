//! Where the list of backends comes from.

mod dns;
#[cfg(feature = "etcd")]
pub mod etcd;
mod file;

use std::collections::HashSet;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use self::dns::Names;
use super::{Endpoint, Error, ErrorKind};
use crate::net::{Address, AddressError};

/// How soon a source that failed is asked again, unless its interval is shorter.
const RETRY: Duration = Duration::from_secs(1);

/// Where a client finds its backends. If the source fails or comes up empty, the last good list stays in use.
///
/// | Text | Source |
/// |---|---|
/// | `10.0.0.1:9090,calc.internal:9090,unix:/run/calc` | [a list](Self::list) |
/// | `file:/etc/calc/backends` | [a file](Self::file) |
/// | `etcd://10.0.0.9:2379,10.0.0.8:2379/services/calc` | etcd, with the feature `etcd` |
#[derive(Debug, Clone)]
pub struct Backends {
    source: Source,
    interval: Duration,
}

#[derive(Debug, Clone)]
enum Source {
    List(Names),
    File(PathBuf),
    Channel(watch::Receiver<Vec<Endpoint>>),
    #[cfg(feature = "etcd")]
    Etcd(etcd::Follower),
}

impl Backends {
    /// These addresses. A host name stands for all that it resolves to, and is looked up again every 5 s.
    pub fn list(addresses: impl IntoIterator<Item = Address>) -> Self {
        Self { source: Source::List(Names::new(addresses)), interval: Duration::from_secs(5) }
    }

    /// A file with one address a line and `#` comments, checked every second. Each line is one backend.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { source: Source::File(path.into()), interval: Duration::from_secs(1) }
    }

    /// Whatever the program sends, for any other kind of registry.
    pub fn channel(endpoints: watch::Receiver<Vec<Endpoint>>) -> Self {
        Self { source: Source::Channel(endpoints), interval: Duration::ZERO }
    }

    /// The servers that are registered in etcd.
    #[cfg(feature = "etcd")]
    pub fn etcd(service: etcd::Service) -> Self {
        Self { source: Source::Etcd(etcd::Follower::new(service)), interval: RETRY }
    }

    /// Sets how often names are looked up, or the file is read.
    #[must_use]
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Follows the list without a client.
    pub fn watch(&self) -> Watch {
        Watch { backends: self.clone(), last: None, contents: None }
    }

    /// The list, if it can never change.
    pub(super) fn fixed(&self, resolves_names: bool) -> Option<Vec<Endpoint>> {
        let Source::List(names) = &self.source else { return None };
        names.fixed(resolves_names).map(distinct).filter(|endpoints| !endpoints.is_empty())
    }
}

impl FromStr for Backends {
    type Err = DiscoveryError;

    fn from_str(text: &str) -> Result<Self, DiscoveryError> {
        let text = text.trim();
        if let Some(path) = text.strip_prefix("file:") {
            return Ok(Self::file(path.strip_prefix("//").unwrap_or(path)));
        }
        if text.starts_with("etcd://") {
            #[cfg(feature = "etcd")]
            return text.parse().map(Self::etcd);
            #[cfg(not(feature = "etcd"))]
            return Err(DiscoveryError::new("etcd:// needs tideweir's cargo feature `etcd`"));
        }
        parse_list(text).map(Self::list)
    }
}

fn parse_list(text: &str) -> Result<Vec<Address>, DiscoveryError> {
    text.split(',').map(|part| part.trim().parse().map_err(|error: AddressError| DiscoveryError::new(error))).collect()
}

/// What can stand for [`Backends`]: their text, or one address.
pub trait IntoBackends {
    /// Converts it, or says what is wrong with the text.
    fn into_backends(self) -> Result<Backends, Error>;

    /// The text, if that is what it is, for a protocol that also takes URLs.
    fn as_text(&self) -> Option<&str> {
        None
    }
}

macro_rules! into_backends {
    ($($($from:ty),+ => $convert:expr, $text:expr;)+) => {$($(
        impl IntoBackends for $from {
            fn into_backends(self) -> Result<Backends, Error> {
                let convert: fn(Self) -> Result<Backends, DiscoveryError> = $convert;
                convert(self).map_err(|error| Error::new(ErrorKind::Invalid).because(error))
            }

            fn as_text(&self) -> Option<&str> {
                let text: fn(&Self) -> Option<&str> = $text;
                text(self)
            }
        }
    )+)+};
}

into_backends! {
    Backends => Ok, |_| None;
    &str, String, &String => |text| text.parse(), |text| Some(text);
    SocketAddr => |address| Ok(Backends::list([address.into()])), |_| None;
    Address => |address| Ok(Backends::list([address])), |_| None;
    &Address => |address| Ok(Backends::list([address.clone()])), |_| None;
}

/// The changes to a list of [`Backends`].
#[derive(Debug)]
pub struct Watch {
    backends: Backends,
    last: Option<Result<Vec<Endpoint>, DiscoveryError>>,
    /// What the file held, if that is what `last` was made from.
    contents: Option<Vec<u8>>,
}

impl Watch {
    /// The list, at first and then whenever it changes, without duplicates. After an error, keep the last list.
    pub async fn next(&mut self) -> Result<Vec<Endpoint>, DiscoveryError> {
        loop {
            let news = self.fetch().await.map(distinct).and_then(|endpoints| match endpoints.is_empty() {
                true => Err(DiscoveryError::new(format!("no backend is listed in {}", self.backends.source))),
                false => Ok(endpoints),
            });
            if self.last.as_ref() != Some(&news) {
                return self.last.insert(news).clone();
            }
        }
    }

    async fn fetch(&mut self) -> Result<Vec<Endpoint>, DiscoveryError> {
        let Backends { source, interval } = &mut self.backends;
        let pause = async {
            match &self.last {
                None => {}
                Some(Ok(_)) => sleep(*interval).await,
                Some(Err(_)) => sleep(RETRY.min(*interval)).await,
            }
        };
        match source {
            Source::List(names) => {
                pause.await;
                names.resolve(dns::look_up).await
            }
            Source::File(path) => {
                pause.await;
                file::read(path, self.last.is_some(), &mut self.contents, *interval).await
            }
            Source::Channel(endpoints) => {
                if self.last.is_some() && endpoints.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
                Ok(endpoints.borrow_and_update().clone())
            }
            #[cfg(feature = "etcd")]
            Source::Etcd(follower) => follower.next().await,
        }
    }
}

fn distinct(mut endpoints: Vec<Endpoint>) -> Vec<Endpoint> {
    let mut seen = HashSet::new();
    endpoints.retain(|endpoint| seen.insert(endpoint.address().clone()));
    endpoints
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(_) => f.write_str("the list"),
            Self::File(path) => path.display().fmt(f),
            Self::Channel(_) => f.write_str("the channel"),
            #[cfg(feature = "etcd")]
            Self::Etcd(follower) => follower.service.fmt(f),
        }
    }
}

/// Why there is no new list of backends.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DiscoveryError(Arc<str>);

impl DiscoveryError {
    fn new(problem: impl fmt::Display) -> Self {
        Self(problem.to_string().into())
    }
}
