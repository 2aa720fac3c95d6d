mod body;
mod codec;
mod request;
mod response;
mod stream;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use tideweir::{Connection, Context, Handler, Service};

pub use body::{Body, BodySender};
pub use codec::ServerCodec;
pub use response::Tag;

/// Makes an HTTP service from an async closure or function, which is cloned for each request.
///
/// ```no_run
/// use tideweir::Server;
/// use tideweir_http::{StatusCode, service, status, text};
///
/// # async fn run() -> std::io::Result<()> {
/// let hello = service(async |cx, request| match request.uri().path() {
///     "/" => text(format!("hello, {}\n", cx.peer())),
///     _ => status(StatusCode::NOT_FOUND),
/// });
/// Server::new(hello).serve("127.0.0.1:8080").await
/// # }
/// ```
pub fn service<F>(handler: F) -> impl Service<Codec = ServerCodec>
where
    F: AsyncFn(&Context, Request<Bytes>) -> Response<Body> + for<'a> Handler<'a, Request<Bytes>, Response<Body>>,
{
    Unboxing(handler)
}

struct Unboxing<F>(F);

impl<F: for<'a> Handler<'a, Request<Bytes>, Response<Body>>> Service for Unboxing<F> {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(connection)
    }

    #[inline]
    fn call(&self, cx: &Context, request: Box<Request<Bytes>>) -> impl Future<Output = Response<Body>> + Send {
        self.0.clone().handle(cx, *request)
    }
}

/// A `200 OK` with plain text.
#[inline]
pub fn text(body: impl Into<Body>) -> Response<Body> {
    typed(const { HeaderValue::from_static("text/plain; charset=utf-8") }, body.into())
}

/// A `200 OK` with a body of that media type, as in `content("application/json", json)`.
///
/// # Panics
/// If `media_type` is not visible ASCII.
#[inline]
pub fn content(media_type: &'static str, body: impl Into<Body>) -> Response<Body> {
    typed(HeaderValue::from_static(media_type), body.into())
}

/// A response with that status, and its name as the text.
pub fn status(status: StatusCode) -> Response<Body> {
    let mut response = text(format!("{status}\n"));
    *response.status_mut() = status;
    response
}

#[inline]
fn typed(media_type: HeaderValue, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}
