use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tideweir::client::{Connector, Endpoint, Error, IntoBackends, Options};
use tideweir::codec::ProtocolError;

use super::http::{self, Carriers};
use super::{Client, ClientCodec, Sasl};
use crate::transport::Reader;
use crate::{Protocol, Str, Transport, Url};

type Hook = dyn Fn(Client) -> Pin<Box<dyn Future<Output = Result<(), ProtocolError>> + Send>> + Send + Sync;

/// The settings of a [`Client`]. The defaults are the framed transport and the binary protocol.
///
/// ```
/// use tideweir_thrift::{Client, Protocol, Sasl, Transport};
///
/// let metastore = Client::builder().transport(Transport::Buffered).build("metastore:9083")?;
/// let hive = Client::builder().sasl(Sasl::plain("ada", "secret")).build("hive:10000")?;
/// let weather = Client::builder().protocol(Protocol::Compact).service("Weather").build("a:9090,b:9090")?;
/// # Ok::<(), tideweir::client::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    transport: Transport,
    protocol: Protocol,
    service: Option<Str>,
    sasl: Option<Sasl>,
    http: tideweir_http::ClientBuilder,
    zlib: bool,
    any_order: bool,
    max_message_size: usize,
    options: Options,
    hook: Option<Arc<Hook>>,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            transport: Transport::default(),
            protocol: Protocol::default(),
            service: None,
            sasl: None,
            http: http::defaults(),
            zlib: false,
            any_order: true,
            max_message_size: 100 << 20,
            options: Options::default(),
            hook: None,
        }
    }
}

impl ClientBuilder {
    /// The transport, which must be the server's. [`Transport::Sasl`] alone logs in as `anonymous`.
    pub fn transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// The protocol, which must be the server's.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    /// The service's label on a server that multiplexes several.
    pub fn service(self, label: impl Into<Str>) -> Self {
        Self { service: Some(label.into()), ..self }
    }

    /// Authenticates each connection. This selects the SASL transport; with HTTP it is an error.
    pub fn sasl(self, sasl: impl Into<Sasl>) -> Self {
        Self { sasl: Some(sasl.into()), ..self }
    }

    /// Selects the HTTP transport, and changes its settings: the URL or path, credentials, other headers and cookies.
    ///
    /// A response that is not a Thrift reply is an error, which gives its status and the start of its body.
    ///
    /// ```
    /// # use tideweir_thrift::Client;
    /// let hive = Client::builder().http(|http| http.basic_auth("ada", "secret")).build("http://hive:10001/cliservice")?;
    /// # Ok::<(), tideweir::client::Error>(())
    /// ```
    ///
    /// The options and the size limit are those of this builder.
    pub fn http(self, change: impl FnOnce(tideweir_http::ClientBuilder) -> tideweir_http::ClientBuilder) -> Self {
        Self { transport: Transport::Http, http: change(self.http), ..self }
    }

    /// Compresses calls, if the transport is [`Transport::Header`]. Compressed replies are always understood.
    pub fn zlib(self, zlib: bool) -> Self {
        Self { zlib, ..self }
    }

    /// Stops telling servers on the header transports that they may reply in any order.
    pub fn in_order(self) -> Self {
        Self { any_order: false, ..self }
    }

    /// The size of the largest reply, 100 MiB by default. A larger one fails its connection.
    pub fn max_message_size(self, max_message_size: usize) -> Self {
        Self { max_message_size, ..self }
    }

    /// How long a call may take, 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.options(|options| options.timeout(timeout))
    }

    /// Changes the settings that clients of every protocol have: limits, retries, hedging and TLS.
    pub fn options(self, change: impl FnOnce(Options) -> Options) -> Self {
        Self { options: change(self.options), ..self }
    }

    /// Runs `hook` on each new connection before any other call, for example to call Hive's `set_ugi`.
    pub fn on_connect<F>(self, hook: impl Fn(Client) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ProtocolError>> + Send + 'static,
    {
        Self { hook: Some(Arc::new(move |client| Box::pin(hook(client)))), ..self }
    }

    /// A client with a pool of connections to `backends`, which it opens when they are first needed.
    ///
    /// An `http://` or `https://` URL in their place selects the HTTP transport.
    pub fn build(&self, backends: impl IntoBackends) -> Result<Client, Error> {
        if let Some(text) = backends.as_text().filter(|text| Url::is_meant(text)) {
            let url: Url = text.parse().map_err(Error::invalid)?;
            return self.clone().http(|http| http.url(url.clone())).build(url.address());
        }
        Ok(self.wrap(self.checked_connector()?.client(backends)?))
    }

    /// A client with one connection, opened now. It neither retries nor reconnects.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Client, Error> {
        Ok(self.wrap(self.checked_connector()?.connect(endpoint).await?.into()))
    }

    /// What makes the engine's clients and connections, which send [`Call`](crate::Call)s as they are.
    pub fn connector(&self) -> Connector<ClientCodec> {
        self.connector_over(self.carriers())
    }

    /// The codec for a new connection to `endpoint`.
    pub fn codec(&self, endpoint: &Endpoint) -> ClientCodec {
        self.codec_over(self.carriers().1.as_ref(), endpoint)
    }

    fn checked_connector(&self) -> Result<Connector<ClientCodec>, Error> {
        let (options, carriers) = self.carriers();
        carriers.iter().try_for_each(Carriers::check)?;
        Ok(self.connector_over((options, carriers)))
    }

    /// What one client's connections share if they use HTTP, and the options that go with that.
    fn carriers(&self) -> (Options, Option<Carriers>) {
        let mut options = self.options.clone();
        let settings = (self.transport == Transport::Http).then(|| match self.sasl {
            Some(_) => Err(Error::invalid("HTTP has no SASL: log in with `basic_auth` or a header")),
            None => Ok(self.http.clone().max_message_size(self.max_message_size)),
        });
        let carriers = settings.map(|settings| Carriers::new(settings, &mut options));
        (options, carriers)
    }

    fn connector_over(&self, (options, carriers): (Options, Option<Carriers>)) -> Connector<ClientCodec> {
        let settings = self.clone();
        let connector = Connector::new(options, move |endpoint| settings.codec_over(carriers.as_ref(), endpoint));
        let Some(hook) = self.hook.clone() else { return connector };
        let settings = self.clone();
        connector.on_connect(move |client| hook(settings.wrap(client)))
    }

    fn codec_over(&self, carriers: Option<&Carriers>, endpoint: &Endpoint) -> ClientCodec {
        let sasl = self.sasl.clone().filter(|_| carriers.is_none());
        let sasl = sasl.or_else(|| (self.transport == Transport::Sasl).then(Sasl::default));
        let transport = if sasl.is_some() { Transport::Sasl } else { self.transport };
        ClientCodec {
            inflation: None,
            may_defer: false,
            transport,
            protocol: self.protocol,
            zlib: self.zlib && transport == Transport::Header,
            any_order: self.any_order,
            reader: Reader::new(self.max_message_size),
            exchange: sasl.map(|sasl| Box::new(sasl.exchange(endpoint))),
            layer: None,
            http: carriers.map(|carriers| carriers.carrier(endpoint)),
            confirmed: false,
        }
    }

    fn wrap(&self, engine: tideweir::client::Client<ClientCodec>) -> Client {
        Client { engine, protocol: self.protocol, service: self.service.clone() }
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("ClientBuilder");
        builder.field("transport", &self.transport).field("protocol", &self.protocol);
        builder.field("service", &self.service).field("sasl", &self.sasl).finish_non_exhaustive()
    }
}
