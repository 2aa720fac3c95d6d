mod check;
#[cfg(feature = "dynamic")]
mod expected;
mod fault;
mod thrift;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tideweir::Bytes;
use tideweir::client::{Backends, CallOptions, Connector, Options};
use tideweir::codec::{ClientCodec, Headers};
use tideweir_http::{Method, Response, StatusCode};
use tokio::task::JoinHandle;

pub(crate) use self::check::Check;
use self::check::{Calls, Connects};
pub(crate) use self::fault::Fault;
use crate::Error;
use crate::watcher::{self, Assignment};

/// What a reply says of its server: `Ok` if it works and `Err` if it does not, each with the reason.
pub type Judgement = Result<Cow<'static, str>, String>;

/// How to tell whether a target works.
///
/// A client's settings, such as its transport, login and TLS, apply. Its timeouts and retries do not.
///
/// ```
/// use tideweir_monitor::Probe;
/// use tideweir_thrift::{Client, Transport};
///
/// let metastore = Probe::status(Client::builder().transport(Transport::Buffered))?;
/// # Ok::<(), tideweir_monitor::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Probe {
    check: Arc<dyn Spawn>,
    options: Arc<CallOptions>,
}

impl Probe {
    /// An HTTP GET of the client's path. A status from 200 to 399 passes.
    pub fn http(client: tideweir_http::ClientBuilder) -> Result<Self, Error> {
        let client = client.options(without_timeout);
        let unconnected = client.build(Backends::list([])).map_err(Error::setting)?;
        let request = unconnected.request(Method::GET, "", Bytes::new()).map_err(Error::setting)?;
        let judge = |response: Response<Bytes>| match response.status() {
            StatusCode::OK => Ok("HTTP 200 OK".into()),
            status if status.is_success() || status.is_redirection() => Ok(format!("HTTP {status}").into()),
            status => Err(format!("HTTP {status}")),
        };
        Ok(Self::call(client.connector().map_err(Error::setting)?, request, judge))
    }

    /// A new connection each time, with a TLS handshake if `options` ask for one.
    pub fn tcp(options: Options) -> Self {
        Self::new(Connects(options))
    }

    /// A call in any protocol, whose reply is put to `judge`.
    pub fn call<C: ClientCodec>(
        connector: Connector<C>,
        request: C::Request,
        judge: impl Fn(C::Response) -> Judgement + Send + Sync + 'static,
    ) -> Self {
        Self::new(Calls { connector, request, judge: Box::new(judge) })
    }

    /// Sends these headers with each call, where the protocol has room for them.
    pub fn headers(self, headers: Headers) -> Self {
        Self { options: Arc::new(CallOptions::clone(&self.options).headers(headers)), ..self }
    }

    fn new(check: impl Check) -> Self {
        Self { check: Arc::new(check), options: Arc::new(CallOptions::new().timeout(Duration::MAX)) }
    }

    pub(crate) fn spawn(&self, assignment: Assignment) -> JoinHandle<()> {
        self.check.clone().spawn(self.options.clone(), assignment)
    }
}

/// Only the monitor can tell a target's slowness from its own, so it does all the timing.
fn without_timeout(options: Options) -> Options {
    options.connect_timeout(Duration::MAX)
}

/// Hides the type of a check, at no cost to each probe.
trait Spawn: Send + Sync {
    fn spawn(self: Arc<Self>, options: Arc<CallOptions>, assignment: Assignment) -> JoinHandle<()>;
}

impl<C: Check> Spawn for C {
    fn spawn(self: Arc<Self>, options: Arc<CallOptions>, assignment: Assignment) -> JoinHandle<()> {
        tokio::spawn(watcher::watch(self, options, assignment))
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Probe").finish_non_exhaustive()
    }
}
