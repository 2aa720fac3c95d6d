use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::net::{TcpStream, UnixStream};

use super::memory::Budgets;
use super::{Endpoint, Error, ErrorKind};
use crate::Watermarks;
use crate::net::{Address, Stream};

pub(super) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The settings of a client, whatever its protocol.
///
/// ```
/// # use std::time::Duration;
/// # use tideweir::client::Options;
/// let options = Options::new().timeout(Duration::from_secs(2)).max_connections(16).hedging(true);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(super) timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) abandon_timeout: Duration,
    pub(super) connection_calls: Watermarks,
    pub(super) connection_bytes: Watermarks,
    pub(super) max_connections: usize,
    pub(super) pipelining: Pipelining,
    pub(super) max_in_flight: usize,
    pub(super) max_wait: Duration,
    pub(super) retries: u32,
    pub(super) retry_budget: (f64, f64),
    pub(super) hedging: bool,
    pub(super) eject_after: u32,
    pub(super) memory: Option<Arc<Budgets>>,
    pub(super) dialer: Option<Dialer>,
    #[cfg(feature = "tls")]
    tls: Option<crate::net::tls::ClientTls>,
}

/// Whether a call may be sent on a connection that is waiting for a reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pipelining {
    /// When the backend has shown that it costs little: it is quick, or it replies in any order.
    #[default]
    Auto,
    /// Until the connection is full. It suits a backend that is known to reply in any order.
    Always,
    /// No: when every connection is busy and no more may be opened, calls wait for the first to come free.
    Never,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(60),
            abandon_timeout: Duration::from_secs(10),
            connection_calls: Watermarks::CALLS,
            connection_bytes: Watermarks::UNSENT,
            max_connections: 512,
            pipelining: Pipelining::Auto,
            max_in_flight: usize::MAX,
            max_wait: Duration::MAX,
            retries: 2,
            retry_budget: (0.2, 10.0),
            hedging: false,
            eject_after: 5,
            memory: None,
            dialer: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// How long a call may take, with all its waiting and retries. The default is 30 s; `Duration::MAX` means none.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long the dial, the handshakes and the hook of a new connection may take together. The default is 10 s.
    ///
    /// After a failed dial, the pool backs off from 10 ms to 2 s. Meanwhile the backend is skipped, and calls that can
    /// go nowhere else fail at once, unless the next dial is within 100 ms. A backend that leaves a dial unanswered for
    /// 400 ms is skipped too.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// How long a pool keeps a connection that it does not use. The default is 60 s.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// How long a call that timed out or was dropped may stay unanswered before its connection is retired.
    /// The default is 10 s.
    pub fn abandon_timeout(self, abandon_timeout: Duration) -> Self {
        Self { abandon_timeout, ..self }
    }

    /// The calls in flight on one connection at which it stops and resumes taking more: by default 1,024 and 768.
    pub fn connection_calls(self, connection_calls: Watermarks) -> Self {
        Self { connection_calls, ..self }
    }

    /// The unsent bytes at which a connection stops and resumes taking calls, and the bytes of unclaimed parts and
    /// pushes at which it stops and resumes reading: by default 128 KiB and 64 KiB.
    pub fn connection_bytes(self, connection_bytes: Watermarks) -> Self {
        Self { connection_bytes, ..self }
    }

    /// Limits the memory of replies that are being read or that callers have yet to take. By default there is no limit.
    ///
    /// It is for callers that are themselves held up, as a proxy is by a slow reader. Clones of the options share it.
    /// A call whose method has large replies waits to be sent until there is room for one, and a method's first calls
    /// start gradually. Each of four size classes may exceed the budget by one reply, and each connection by 256 KiB.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory: Some(Budgets::new(bytes)), ..self }
    }

    /// The most connections to one backend, sessions included. The default is 512.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// Overrides what the pool would conclude from the backend's behaviour.
    ///
    /// By default, about 1 ms' worth of quick calls share a connection. So when a method that is usually quick is slow,
    /// it holds up the calls that shared its write. [`Pipelining::Never`] prevents that, and suits a serial server with
    /// few connections.
    pub fn pipelining(self, pipelining: Pipelining) -> Self {
        Self { pipelining, ..self }
    }

    /// The most calls in flight to one backend. Others wait, and [callers](super::CallOptions::caller) take turns.
    pub fn max_in_flight(self, max_in_flight: usize) -> Self {
        Self { max_in_flight, ..self }
    }

    /// Refuses a call that has waited this long to be sent. By default, or if oneway, it waits until its deadline.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// How often a call is repeated after a refusal or, if it is idempotent, a lost connection. The default is 2.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Limits retries to a share of recent calls plus a number a second: by default 0.2 and 10.
    pub fn retry_budget(self, share: f64, per_second: f64) -> Self {
        Self { retry_budget: (share, per_second), ..self }
    }

    /// Sends a second copy of an idempotent call that is slower than 95% of others, for at most 5% more calls.
    pub fn hedging(self, hedging: bool) -> Self {
        Self { hedging, ..self }
    }

    /// How many failures in a row eject a backend. The default is 5; 0 means never.
    ///
    /// It stays out for 5 to 10 s, doubling up to 300 s if it fails again on its return. At most half of the backends
    /// are ejected.
    pub fn eject_after(self, eject_after: u32) -> Self {
        Self { eject_after, ..self }
    }

    /// Connects over TLS. Keep a clone of `tls` to reload its certificates.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: crate::net::tls::ClientTls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Turns TLS on with the system's roots, unless it is on already. Without the cargo feature `tls`, it fails.
    pub fn require_tls(self) -> Result<Self, Error> {
        if self.uses_tls() {
            return Ok(self);
        }
        cfg_select! {
            feature = "tls" => { Ok(self.tls(crate::net::tls::ClientTls::builder().build().map_err(Error::invalid)?)) }
            _ => { Err(Error::invalid("TLS needs tideweir's cargo feature `tls`")) }
        }
    }

    /// Whether it connects over TLS.
    pub fn uses_tls(&self) -> bool {
        cfg_select! {
            feature = "tls" => { self.tls.is_some() }
            _ => { false }
        }
    }

    /// Opens streams with `dial`, for a tunnel or an in-memory pipe. It is given host names unresolved.
    pub fn dialer<F>(self, dial: impl Fn(Endpoint) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Stream>> + Send + 'static,
    {
        Self { dialer: Some(Dialer(Arc::new(move |endpoint| Box::pin(dial(endpoint))))), ..self }
    }

    /// Opens a stream as a client with these options would, but with no protocol and no timeout.
    pub async fn dial(&self, endpoint: &Endpoint) -> io::Result<Stream> {
        self.secure(endpoint, self.reach(endpoint).await?).await
    }

    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    pub(super) async fn secure(&self, endpoint: &Endpoint, stream: Stream) -> io::Result<Stream> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return Box::pin(tls.connect(endpoint.host(), stream)).await;
        }
        Ok(stream)
    }

    pub(super) async fn reach(&self, endpoint: &Endpoint) -> io::Result<Stream> {
        Ok(match (&self.dialer, endpoint.address()) {
            (Some(Dialer(dial)), _) => dial(endpoint.clone()).await?,
            (None, Address::Ip(address)) => Stream::tcp(TcpStream::connect(address).await?)?,
            (None, Address::Host(host, port)) => Stream::tcp(TcpStream::connect((host.as_str(), *port)).await?)?,
            (None, Address::Unix(path)) => Stream::unix(UnixStream::connect(path).await?),
        })
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let (share, per_second) = self.retry_budget;
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
        require(self.max_connections > 0, "max_connections is 0")
            .and(require(self.max_in_flight > 0, "max_in_flight is 0"))
            .and(require(!self.idle_timeout.is_zero(), "idle_timeout is 0"))
            .and(require(share >= 0.0 && per_second >= 0.0, "retry_budget is negative"))
            .and(self.connection_calls.check("connection_calls"))
            .and(self.connection_bytes.check("connection_bytes"))
            .map_err(|problem| Error::new(ErrorKind::Invalid).because(problem))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Clone)]
pub(super) struct Dialer(Arc<dyn Fn(Endpoint) -> Boxed<io::Result<Stream>> + Send + Sync>);

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dialer")
    }
}
