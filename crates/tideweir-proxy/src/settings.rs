//! The two ways to give settings: as the text of a file, or as values for one group of backends.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use tideweir::client::Options;
use tideweir::net::Address;
use tideweir_thrift::{Protocol, Transport};
use toml::Spanned;

use crate::config::{BackendTls, Config, GroupConfig, List, ListenTls, Parsed, Time};
use crate::mistake::Mistake;

/// A proxy's settings, not yet checked. Parse them from TOML, or convert a [`OneGroup`].
#[must_use]
pub struct Settings {
    pub(crate) config: Config,
    pub(crate) folder: PathBuf,
    pub(crate) default_memory_budget: usize,
    pub(crate) change_options: Box<dyn FnOnce(Options) -> Options + Send>,
}

impl Settings {
    /// Where relative paths start. By default that is the working directory.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Whether `memory_budget_mib` is given.
    pub fn has_memory_budget(&self) -> bool {
        self.config.memory_budget_mib.is_some()
    }

    /// The memory budget in bytes if `memory_budget_mib` is not given. The default is 256 MiB.
    pub fn default_memory_budget(self, bytes: usize) -> Self {
        Self { default_memory_budget: bytes, ..self }
    }

    /// Changes the client options that every group starts from, for example to set a [`dialer`](Options::dialer).
    ///
    /// A group's own keys are applied afterwards. A reload keeps the options that the proxy started with.
    pub fn backend_options(self, change: impl FnOnce(Options) -> Options + Send + 'static) -> Self {
        Self { change_options: Box::new(change), ..self }
    }

    fn new(config: Config) -> Self {
        Self { config, folder: PathBuf::new(), default_memory_budget: 256 << 20, change_options: Box::new(|it| it) }
    }
}

impl FromStr for Settings {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        toml::from_str(text).map(Self::new).map_err(|error| Mistake::new(error.span(), error.message()))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// Settings for a single group of backends. Each field means the same as the flag of `tideweir proxy` with its name.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct OneGroup {
    /// Where to listen.
    pub listen: Vec<Address>,
    /// The servers: addresses, DNS names, `file:PATH` or `etcd://HOST:PORT/PREFIX`.
    pub backend: Vec<String>,
    /// Balances each call over pooled connections.
    pub share: bool,
    /// The backends' transport.
    pub transport: Option<Transport>,
    /// The only protocol that is let through.
    pub protocol: Option<Protocol>,
    /// How long unshared connections are kept after a restart.
    pub linger: Option<Duration>,
    /// IDL files that say which methods are oneway.
    pub idl: Vec<PathBuf>,
    /// Where the IDL's includes are.
    pub include: Vec<PathBuf>,
    /// The methods that are oneway.
    pub oneway: Vec<String>,
    /// The most shared calls in flight to each backend.
    pub max_in_flight: Option<NonZeroUsize>,
    /// How long a shared call may wait for a backend.
    pub max_wait: Option<Duration>,
    /// How long a shared call may take.
    pub timeout: Option<Duration>,
    /// The methods that may safely run twice.
    pub idempotent: Vec<String>,
    /// Sends a second copy of a slow, idempotent call.
    pub hedge: bool,
    /// The certificate that clients see. With it, only TLS is accepted.
    pub tls_cert: Option<PathBuf>,
    /// That certificate's key, if it is in another file.
    pub tls_key: Option<PathBuf>,
    /// The authorities that a client's certificate must come from.
    pub tls_client_ca: Option<PathBuf>,
    /// Uses TLS to the backends. The fields below imply it.
    pub backend_tls: bool,
    /// The authorities that the backends' certificates must come from.
    pub backend_ca: Option<PathBuf>,
    /// The certificate that backends see.
    pub backend_cert: Option<PathBuf>,
    /// That certificate's key, if it is in another file.
    pub backend_key: Option<PathBuf>,
    /// The name to expect in the backends' certificates.
    pub backend_server_name: Option<String>,
}

impl From<OneGroup> for Settings {
    fn from(given: OneGroup) -> Self {
        let tls = BackendTls {
            ca: given.backend_ca,
            cert: given.backend_cert,
            key: given.backend_key,
            server_name: given.backend_server_name,
        };
        let group = GroupConfig {
            addresses: Some(nowhere(List(given.backend))),
            transport: given.transport.map(Parsed).map(nowhere),
            protocol: given.protocol.map(Parsed),
            max_in_flight: given.max_in_flight.map(nowhere),
            max_wait: given.max_wait.map(Time).map(nowhere),
            timeout: given.timeout.map(Time).map(nowhere),
            idempotent: (!given.idempotent.is_empty()).then(|| nowhere(List(given.idempotent))),
            hedge: given.hedge.then(|| nowhere(true)),
            tls: (given.backend_tls || tls != BackendTls::default()).then(|| nowhere(tls)),
            ..GroupConfig::default()
        };
        let (key, client_ca) = (given.tls_key, given.tls_client_ca);
        Self::new(Config {
            listen: List(given.listen.into_iter().map(Parsed).collect()),
            share: given.share,
            linger: given.linger.map(Time),
            idl: Some(nowhere(List(given.idl))),
            include: List(given.include),
            oneway: List(given.oneway),
            tls: given.tls_cert.map(|cert| nowhere(ListenTls { cert, key, client_ca })),
            backends: [(nowhere("default".to_owned()), group)].into(),
            ..Config::default()
        })
    }
}

fn nowhere<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}
