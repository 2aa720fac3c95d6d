use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{Method, Request, Response, Uri};
use tideweir::client::{Answer, CallOptions, Error, IntoBackends, Middleware, Next, Replies};

use super::{ClientBuilder, ClientCodec};

/// An HTTP/1.1 client of one service, with the engine's pools, balancing, deadlines and retries.
///
/// It is cheap to clone, and any number of tasks may share it. Any status is a response, not an error; redirects are
/// not followed, and bodies are not decompressed.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = tideweir_http::Client::new("http://127.0.0.1:8080")?;
/// let response = client.get("/healthz").await?;
/// assert!(response.status().is_success());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Client {
    pub(super) engine: tideweir::client::Client<ClientCodec>,
    pub(super) target: PathAndQuery,
}

impl Client {
    /// A client of a URL or of any [backends](tideweir::client::Backends), with the default settings.
    pub fn new(backends: impl IntoBackends) -> Result<Self, Error> {
        Self::builder().build(backends)
    }

    /// The default settings, to change.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Gets `path`, which may have a query. An empty one stands for the URL's own.
    pub async fn get(&self, path: &str) -> Result<Response<Bytes>, Error> {
        self.send(&self.request(Method::GET, path, Bytes::new())?).await
    }

    /// Posts `body` to `path`.
    pub async fn post(&self, path: &str, body: impl Into<Bytes>) -> Result<Response<Bytes>, Error> {
        self.send(&self.request(Method::POST, path, body.into())?).await
    }

    /// Sends any request. If its method is idempotent, it is sent again when its connection is lost.
    ///
    /// With `Transfer-Encoding: chunked`, the body is sent as one chunk.
    pub async fn send(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, Error> {
        self.send_with(request, &options_for(request)).await
    }

    /// Like [`send`](Self::send), with options of its own, which also say whether it is idempotent.
    pub async fn send_with(&self, request: &Request<Bytes>, options: &CallOptions) -> Result<Response<Bytes>, Error> {
        self.engine.call(request, options).await
    }

    /// Sends a request, and returns as soon as the head of the response is there. The body may be of any length.
    pub async fn stream(&self, request: &Request<Bytes>) -> Result<Response<Download>, Error> {
        self.stream_with(request, &options_for(request)).await
    }

    /// Like [`stream`](Self::stream), with options of its own. Their timeout applies to each wait.
    pub async fn stream_with(
        &self,
        request: &Request<Bytes>,
        options: &CallOptions,
    ) -> Result<Response<Download>, Error> {
        let mut parts = self.engine.stream(request, options).await?;
        let head = parts.next().await?.expect("the codec begins every streamed response with its head");
        Ok(head.map(|_| Download(parts)))
    }

    /// Puts `middleware` around every request, as the engine's [`wrap`](tideweir::client::Client::wrap) does.
    #[must_use]
    pub fn wrap<F>(self, middleware: F) -> Self
    where
        F: AsyncFn(&Request<Bytes>, &CallOptions, Next<ClientCodec>) -> Result<Answer<ClientCodec>, Error>,
        F: for<'a> Middleware<'a, ClientCodec>,
    {
        Self { engine: self.engine.wrap(middleware), ..self }
    }

    /// The engine's client under this one, which has the stats.
    pub fn engine(&self) -> &tideweir::client::Client<ClientCodec> {
        &self.engine
    }

    /// A request for [`send`](Self::send). An empty `path` stands for the URL's own.
    pub fn request(&self, method: Method, path: &str, body: Bytes) -> Result<Request<Bytes>, Error> {
        let uri = match path {
            "" => self.target.clone().into(),
            _ => path.parse::<Uri>().map_err(|error| Error::invalid(format!("{path:?} is not a path: {error}")))?,
        };
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (method, uri);
        Ok(request)
    }
}

fn options_for(request: &Request<Bytes>) -> CallOptions {
    CallOptions::new().idempotent(request.method().is_idempotent())
}

/// The body of a streamed response. While its pieces are not taken, the server is slowed.
#[derive(Debug)]
pub struct Download(Replies<ClientCodec>);

impl Download {
    /// The next piece, or `None` at the end. A body that is cut short ends in an error.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        Ok(self.0.next().await?.map(Response::into_body))
    }
}
