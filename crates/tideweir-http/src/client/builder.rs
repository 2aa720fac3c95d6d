use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue};
use tideweir::client::{Connector, Endpoint, Error, IntoBackends, Options};

use super::codec::Settings;
use super::request::field;
use super::{Client, ClientCodec, Url};

/// The settings of a [`Client`]. A mistake in them is an error when the client is built.
///
/// ```
/// use std::time::Duration;
/// use tideweir_http::Client;
///
/// let client = Client::builder()
///     .bearer_auth("secret")
///     .options(|options| options.timeout(Duration::from_secs(2)))
///     .build("http://tides.internal:8080")?;
/// # Ok::<(), tideweir::client::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ClientBuilder {
    url: Option<Url>,
    target: PathAndQuery,
    headers: HeaderMap,
    cookies: bool,
    pipelining: bool,
    max_message_size: usize,
    options: Options,
    /// The first mistake in the settings.
    checked: Result<(), String>,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            url: None,
            target: PathAndQuery::from_static("/"),
            headers: HeaderMap::new(),
            cookies: false,
            pipelining: false,
            max_message_size: 100 << 20,
            options: Options::default(),
            checked: Ok(()),
        }
    }
}

impl ClientBuilder {
    /// Takes `Host`, the default path, any credentials and the need for TLS from `url`, whatever the backends are.
    pub fn url(mut self, url: Url) -> Self {
        self.headers.extend(url.authorization.clone().map(|value| (AUTHORIZATION, value)));
        Self { target: url.target.clone(), url: Some(url), ..self }
    }

    /// The path and query of requests that name none. The default is the URL's, or `/`.
    pub fn path(self, path: &str) -> Self {
        match path.parse().ok().filter(|_| path.starts_with('/')) {
            Some(target) => Self { target, ..self },
            None => self.mistake(format!("{path:?} is not a path that begins with /")),
        }
    }

    /// Sets a header on every request that does not have its own of that name.
    pub fn header(mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        match field(name.as_ref(), value.as_ref()) {
            Ok((name, mut value)) => {
                value.set_sensitive(true);
                self.headers.insert(name, value);
                self
            }
            Err(problem) => self.mistake(problem),
        }
    }

    /// Sends a user and password with every request. They are not encrypted unless the connection is.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        match user.contains(':') {
            true => self.mistake("a user name for Basic authentication cannot contain a colon".to_owned()),
            false => self.header(AUTHORIZATION, basic_auth(user.as_bytes(), password.as_bytes())),
        }
    }

    /// Sends a bearer token with every request.
    pub fn bearer_auth(self, token: &str) -> Self {
        self.header(AUTHORIZATION, format!("Bearer {}", token.trim()))
    }

    /// Keeps the cookies that a host sets, and sends them back to it. Each client that is built has its own.
    ///
    /// A cookie goes back to the same host and port, subject to its `Path`, `Secure` and expiry.
    ///
    /// A request with its own `Authorization` or `Cookie` speaks for somebody else, so it neither gets nor leaves any.
    pub fn cookies(self, cookies: bool) -> Self {
        Self { cookies, ..self }
    }

    /// Lets a request be sent before the previous one is answered. It is off, since many servers get that wrong.
    pub fn pipelining(self, pipelining: bool) -> Self {
        Self { pipelining, ..self }
    }

    /// The size of the largest body that is not streamed, 100 MiB by default. A larger one fails its connection.
    pub fn max_message_size(self, max_message_size: usize) -> Self {
        Self { max_message_size, ..self }
    }

    /// Changes the settings that clients of every protocol have: timeouts, limits, retries, hedging and TLS.
    pub fn options(self, change: impl FnOnce(Options) -> Options) -> Self {
        Self { options: change(self.options), ..self }
    }

    /// A client of a URL or of any [backends](tideweir::client::Backends). It connects when it is first used.
    pub fn build(&self, backends: impl IntoBackends) -> Result<Client, Error> {
        match backends.as_text().filter(|text| Url::is_meant(text)) {
            Some(text) => {
                let url: Url = text.parse().map_err(Error::invalid)?;
                self.clone().url(url.clone()).build(url.address())
            }
            None => Ok(self.wrap(self.connector()?.client(backends)?)),
        }
    }

    /// A client with one connection, opened now. It neither retries nor reconnects.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Client, Error> {
        Ok(self.wrap(self.connector()?.connect(endpoint).await?.into()))
    }

    /// What makes the engine's clients and connections. They share one set of cookies.
    pub fn connector(&self) -> Result<Connector<ClientCodec>, Error> {
        let (options, codecs) = self.parts()?;
        Ok(Connector::new(options, codecs))
    }

    /// For a protocol that rides on HTTP: the options, and what makes the codecs of one client's connections.
    pub fn parts(&self) -> Result<(Options, impl Fn(&Endpoint) -> ClientCodec + Send + Sync + use<>), Error> {
        self.checked.clone().map_err(Error::invalid)?;
        let options = match self.url.as_ref().is_some_and(Url::is_https) {
            true => self.options.clone().require_tls()?,
            false => self.options.clone(),
        };
        let settings = Arc::new(Settings {
            host: self.url.as_ref().map(|url| url.host.clone()),
            target: self.target.clone(),
            headers: self.headers.clone(),
            cookies: self.cookies.then(Default::default),
            is_secure: options.uses_tls(),
            pipelining: self.pipelining,
            max_message_size: self.max_message_size,
        });
        Ok((options, move |endpoint: &Endpoint| ClientCodec::with_settings(settings.clone(), endpoint)))
    }

    fn wrap(&self, engine: tideweir::client::Client<ClientCodec>) -> Client {
        Client { engine, target: self.target.clone() }
    }

    fn mistake(self, problem: String) -> Self {
        Self { checked: self.checked.and(Err(problem)), ..self }
    }
}

pub(super) fn basic_auth(user: &[u8], password: &[u8]) -> HeaderValue {
    let text = format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat()));
    let mut value = HeaderValue::try_from(text).expect("base64 is visible ASCII");
    value.set_sensitive(true);
    value
}
