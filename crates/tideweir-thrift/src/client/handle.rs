use std::fmt;

use tideweir::buffer::WriteBuf;
use tideweir::client::{Answer, CallOptions, Error, IntoBackends, Middleware, Next};

use super::{Call, ClientBuilder, ClientCodec, ClientError, Reply};
use crate::{ApplicationException, ExceptionKind, Protocol, Str};

static DEFAULTS: CallOptions = CallOptions::new();

/// A client of any Thrift service, which takes arguments already encoded. Generated clients are built on it.
///
/// It is cheap to clone, and any number of tasks may share it.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use tideweir::buffer::WriteBuf;
/// use tideweir_thrift::Client;
///
/// let client = Client::new("127.0.0.1:9090")?;
/// let mut no_arguments = WriteBuf::new();
/// no_arguments.put(&[0]);
/// let reply = client.call("ping", no_arguments).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) engine: tideweir::client::Client<ClientCodec>,
    pub(super) protocol: Protocol,
    pub(super) service: Option<Str>,
}

impl Client {
    /// A client of `backends` with the default settings: framed binary. It connects when it is first used.
    pub fn new(backends: impl IntoBackends) -> Result<Self, Error> {
        Self::builder().build(backends)
    }

    /// The default settings, to change.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The protocol in which arguments must be encoded, and results come.
    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Calls `method` with the struct of its arguments, and returns the struct of its result.
    #[inline]
    pub fn call(
        &self,
        method: impl Into<Str>,
        arguments: WriteBuf,
    ) -> impl Future<Output = Result<Reply, ClientError>> + Send {
        self.call_with(method, arguments, &DEFAULTS)
    }

    /// Like [`call`](Self::call), with a deadline, headers or other options of its own.
    #[inline]
    pub fn call_with(
        &self,
        method: impl Into<Str>,
        arguments: WriteBuf,
        options: &CallOptions,
    ) -> impl Future<Output = Result<Reply, ClientError>> + Send {
        let call = self.message(method.into(), arguments);
        async move {
            let reply = self.engine.call(&call, options).await?;
            if reply.is_exception || reply.protocol != self.protocol { Err(self.failure(&reply)) } else { Ok(reply) }
        }
    }

    /// Sends a `oneway` call, and returns once it has been written or, over HTTP, acknowledged.
    pub async fn oneway(&self, method: impl Into<Str>, arguments: WriteBuf) -> Result<(), ClientError> {
        self.oneway_with(method, arguments, &DEFAULTS).await
    }

    /// Like [`oneway`](Self::oneway), with options of its own.
    pub async fn oneway_with(
        &self,
        method: impl Into<Str>,
        arguments: WriteBuf,
        options: &CallOptions,
    ) -> Result<(), ClientError> {
        Ok(self.engine.send(&self.message(method.into(), arguments), options).await?)
    }

    /// A client of the multiplexed service with this label, which shares this client's connections.
    #[must_use]
    pub fn service(&self, label: impl Into<Str>) -> Self {
        Self { service: Some(label.into()), ..self.clone() }
    }

    /// A client that keeps to one connection, for servers that tie a session to it. It fails once that is lost.
    pub async fn session(&self) -> Result<Self, Error> {
        Ok(self.on(self.engine.session().await?))
    }

    /// A client for each backend, to call them all.
    pub async fn each_backend(&self) -> Result<Vec<Self>, Error> {
        Ok(self.engine.each_backend().await?.into_iter().map(|engine| self.on(engine)).collect())
    }

    /// Puts `middleware` around every call, as the engine's [`wrap`](tideweir::client::Client::wrap) does.
    ///
    /// A generated client takes it along: `CalculatorClient::from(client.wrap(..))`.
    #[must_use]
    pub fn wrap<F>(self, middleware: F) -> Self
    where
        F: AsyncFn(&Call, &CallOptions, Next<ClientCodec>) -> Result<Answer<ClientCodec>, Error>,
        F: for<'a> Middleware<'a, ClientCodec>,
    {
        Self { engine: self.engine.wrap(middleware), ..self }
    }

    /// The engine's client under this one, which has the stats.
    pub fn engine(&self) -> &tideweir::client::Client<ClientCodec> {
        &self.engine
    }

    fn on(&self, engine: tideweir::client::Client<ClientCodec>) -> Self {
        Self { engine, protocol: self.protocol, service: self.service.clone() }
    }

    /// The call that this client would send, with its service label and protocol, for the engine's own connections.
    #[inline]
    pub fn message(&self, method: Str, arguments: WriteBuf) -> Call {
        let name = match &self.service {
            Some(label) => label.clone() + ":" + &method,
            None => method,
        };
        Call::new(name, self.protocol, arguments)
    }

    #[cold]
    fn failure(&self, reply: &Reply) -> ClientError {
        let mismatch = || {
            let message = format!("the server answers in the {0} protocol: set `protocol` to {0}", reply.protocol);
            ApplicationException::new(ExceptionKind::INVALID_PROTOCOL, message)
        };
        reply.exception().unwrap_or_else(mismatch).into()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = f.debug_struct("Client");
        client.field("protocol", &self.protocol).field("service", &self.service).finish_non_exhaustive()
    }
}
