use std::fmt;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tideweir::client::{Backends, DiscoveryError, Endpoint, IntoBackends};
use tideweir_thrift::Client;
use tokio::sync::watch;

use crate::board::Board;
use crate::names::{self, Resolver};
use crate::roster::Roster;
use crate::{Probe, Running, Shard, Status};

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(86_400);
/// [`Monitor::once`] spreads its probes over this time, and repeats those that proved nothing this often.
const ONCE_INTERVAL: Duration = Duration::from_millis(500);

/// The targets of a monitor, and its settings. It runs on the caller's tokio runtime.
///
/// ```no_run
/// # use std::time::Duration;
/// use tideweir_monitor::{Monitor, Probe, State};
///
/// # async fn run() -> Result<(), tideweir_monitor::Error> {
/// let healthz = Probe::http(tideweir_http::Client::builder().path("/healthz"))?;
/// let status = Monitor::new("a:8080,b:8080").probe(healthz).timeout(Duration::from_millis(200)).once().await?;
/// println!("{} are down", status.count(State::Down));
/// # Ok(()) }
/// ```
#[must_use]
pub struct Monitor {
    targets: Result<Backends, Error>,
    probe: Option<Probe>,
    interval: Duration,
    timeout: Option<Duration>,
    down_after: u32,
    up_after: u32,
    shard: Shard,
    resolver: Resolver,
}

/// What every target's task goes by.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) interval: Duration,
    pub(crate) timeout: Duration,
    pub(crate) down_after: u32,
    pub(crate) up_after: u32,
    /// Each task ends with its first verdict.
    pub(crate) once: bool,
}

impl Monitor {
    /// A monitor of any [`Backends`], or of their text.
    ///
    /// In a file or in text such as `a:9090,b:9090`, each name is one target. After `dns:`, each address of a name is.
    pub fn new(targets: impl IntoBackends) -> Self {
        Self {
            targets: source(targets),
            probe: None,
            interval: Duration::from_secs(1),
            timeout: None,
            down_after: 3,
            up_after: 2,
            shard: Shard::WHOLE,
            resolver: names::system(),
        }
    }

    /// How to probe. The default is [`Probe::status`], in framed binary.
    pub fn probe(self, probe: Probe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// How often each target is probed. The default is every second.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// How long a probe may take, connecting included. The default is one interval.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How many failures in a row make a target down. The default is 3.
    pub fn down_after(self, down_after: u32) -> Self {
        Self { down_after, ..self }
    }

    /// How many successes in a row make a target up. The default is 2.
    pub fn up_after(self, up_after: u32) -> Self {
        Self { up_after, ..self }
    }

    /// Watches only a part of the targets.
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// Looks up host names with `resolve` instead of the system's resolver.
    ///
    /// Either is asked in the background: every minute while a target is connected, and every 5 s otherwise. If it
    /// fails, the last addresses stay in use. A domain whose name servers hang holds up only its own names.
    pub fn resolver<F>(self, resolve: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        Self { resolver: Box::new(move |host| Box::pin(resolve(host))), ..self }
    }

    /// Reads the targets, and starts to probe them in the background.
    ///
    /// It fails if there is no list to begin with. Later, a source that fails leaves the last list in use.
    pub async fn start(self) -> Result<Running, Error> {
        let rules = self.rules()?;
        Ok(Running::new(self.roster(rules).await?))
    }

    /// Probes each target once, and lets that one probe decide.
    ///
    /// A probe that the monitor itself spoils is repeated; a target is left unknown only if that keeps happening.
    pub async fn once(self) -> Result<Status, Error> {
        let rules = Rules { interval: ONCE_INTERVAL, down_after: 1, up_after: 1, once: true, ..self.rules()? };
        Ok(self.roster(rules).await?.finish().await)
    }

    fn rules(&self) -> Result<Rules, Error> {
        let Self { interval, down_after, up_after, .. } = *self;
        let timeout = self.timeout.unwrap_or(interval);
        for (name, duration) in [("interval", interval), ("timeout", timeout)] {
            if !(SHORTEST..=LONGEST).contains(&duration) {
                return Err(Error::invalid(format!("the {name} is {duration:?}, but must be from 1 ms to a day")));
            }
        }
        if down_after == 0 || up_after == 0 {
            return Err(Error::invalid("it takes at least one probe to call a target up or down"));
        }
        Ok(Rules { interval, timeout, down_after, up_after, once: false })
    }

    async fn roster(self, rules: Rules) -> Result<Roster, Error> {
        let probe = self.probe.map_or_else(|| Probe::status(Client::builder()), Ok)?;
        let mut source = self.targets?.watch();
        let endpoints = source.next().await?;
        let mut roster = Roster::new(Arc::new(Board::new(rules)), source, probe, self.shard, self.resolver);
        roster.update(endpoints);
        Ok(roster)
    }
}

/// A client would replace the names in a list by their addresses, and so leave out any that does not resolve.
fn source(targets: impl IntoBackends) -> Result<Backends, Error> {
    let text = targets.as_text().map(str::trim).filter(|text| !text.starts_with("file:") && !text.contains("://"));
    let Some(text) = text else { return targets.into_backends().map_err(Error::setting) };
    if let Some(names) = text.strip_prefix("dns:").filter(|names| names.parse::<Backends>().is_ok()) {
        return Ok(names.parse()?);
    }
    let endpoints: Result<Vec<Endpoint>, _> = text.split(',').map(|part| part.trim().parse()).collect();
    Ok(Backends::channel(watch::channel(endpoints.map_err(Error::invalid)?).1))
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut monitor = f.debug_struct("Monitor");
        monitor.field("targets", &self.targets).field("interval", &self.interval).finish_non_exhaustive()
    }
}

/// Why a monitor cannot start.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The targets cannot be read.
    #[error(transparent)]
    Targets(#[from] DiscoveryError),
}

impl Error {
    pub(crate) fn invalid(problem: impl fmt::Display) -> Self {
        Self::Invalid(problem.to_string())
    }

    pub(crate) fn setting(error: tideweir::client::Error) -> Self {
        Self::invalid(error.cause().unwrap_or(&error))
    }
}
