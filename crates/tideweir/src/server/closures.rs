//! Services that are made from closures, and middleware.

use crate::codec::ServerCodec;
use crate::{Connection, Context, RequestOf, ResponseOf, Service};

/// Makes a service from what makes a codec and an async closure or function.
///
/// The handler is cloned for each call, so keep what it captures in an `Arc`.
///
/// ```no_run
/// use tideweir::codec::Lines;
/// use tideweir::{Server, service};
///
/// # async fn run() -> std::io::Result<()> {
/// let shout = service(Lines::server, async |_, line| line.to_ascii_uppercase().into());
/// Server::new(shout).serve("127.0.0.1:7000").await
/// # }
/// ```
pub fn service<C, F>(codec: impl Fn(&Connection) -> C + Send + Sync + 'static, handler: F) -> impl Service<Codec = C>
where
    C: ServerCodec,
    F: AsyncFn(&Context, C::Request) -> C::Response + for<'a> Handler<'a, C::Request, C::Response>,
{
    Async { codec, handler }
}

/// Makes a service from what makes a codec and a plain closure, which may block if its calls run on a [pool](crate::Pool).
///
/// ```no_run
/// use tideweir::codec::Lines;
/// use tideweir::{Pool, Server, blocking_service};
///
/// # fn look_up(_: &[u8]) -> tideweir::Bytes { Default::default() }
/// # async fn run() -> std::io::Result<()> {
/// let directory = blocking_service(Lines::server, |_, name| look_up(&name));
/// Server::new(directory).run_when(|_| true, Pool::new("disk").threads(16)).serve("127.0.0.1:7000").await
/// # }
/// ```
pub fn blocking_service<C: ServerCodec>(
    codec: impl Fn(&Connection) -> C + Send + Sync + 'static,
    handler: impl Fn(&Context, C::Request) -> C::Response + Send + Sync + 'static,
) -> impl Service<Codec = C> {
    Blocking { codec, handler }
}

/// An async closure or function that [`service`] can take: it is `Clone`, and it and its future are `Send`.
pub trait Handler<'a, Request, Response>: Clone + Send + Sync + 'static {
    /// What a call returns.
    type Future: Future<Output = Response> + Send;

    /// Calls it.
    fn handle(self, cx: &'a Context, request: Request) -> Self::Future;
}

impl<'a, Request, F, Answer> Handler<'a, Request, Answer::Output> for F
where
    F: FnOnce(&'a Context, Request) -> Answer + Clone + Send + Sync + 'static,
    Answer: Future + Send,
{
    type Future = Answer;

    #[inline]
    fn handle(self, cx: &'a Context, request: Request) -> Answer {
        self(cx, request)
    }
}

/// An async closure or function that [`Service::wrap`] can take: it is `Clone`, and it and its future are `Send`.
pub trait Middleware<'a, S: Service>: Clone + Send + Sync + 'static {
    /// What a call returns.
    type Future: Future<Output = ResponseOf<S>> + Send;

    /// Calls it.
    fn handle(self, cx: &'a Context, request: RequestOf<S>, next: &'a S) -> Self::Future;
}

impl<'a, S: Service, F, Answer> Middleware<'a, S> for F
where
    F: FnOnce(&'a Context, RequestOf<S>, &'a S) -> Answer + Clone + Send + Sync + 'static,
    Answer: Future<Output = ResponseOf<S>> + Send,
{
    type Future = Answer;

    #[inline]
    fn handle(self, cx: &'a Context, request: RequestOf<S>, next: &'a S) -> Answer {
        self(cx, request, next)
    }
}

struct Async<M, F> {
    codec: M,
    handler: F,
}

impl<C, M, F> Service for Async<M, F>
where
    C: ServerCodec,
    M: Fn(&Connection) -> C + Send + Sync + 'static,
    F: for<'a> Handler<'a, C::Request, C::Response>,
{
    type Codec = C;

    fn codec(&self, connection: &Connection) -> C {
        (self.codec)(connection)
    }

    #[inline]
    fn call(&self, cx: &Context, request: C::Request) -> impl Future<Output = C::Response> + Send {
        self.handler.clone().handle(cx, request)
    }
}

struct Blocking<M, F> {
    codec: M,
    handler: F,
}

impl<C, M, F> Service for Blocking<M, F>
where
    C: ServerCodec,
    M: Fn(&Connection) -> C + Send + Sync + 'static,
    F: Fn(&Context, C::Request) -> C::Response + Send + Sync + 'static,
{
    type Codec = C;

    fn codec(&self, connection: &Connection) -> C {
        (self.codec)(connection)
    }

    async fn call(&self, cx: &Context, request: C::Request) -> C::Response {
        (self.handler)(cx, request)
    }
}

pub(super) struct Wrapped<S, F> {
    pub(super) inner: S,
    pub(super) middleware: F,
}

impl<S: Service, F: for<'a> Middleware<'a, S>> Service for Wrapped<S, F> {
    type Codec = S::Codec;

    fn codec(&self, connection: &Connection) -> S::Codec {
        self.inner.codec(connection)
    }

    fn methods(&self) -> Vec<String> {
        self.inner.methods()
    }

    #[inline]
    async fn call(&self, cx: &Context, request: RequestOf<S>) -> ResponseOf<S> {
        self.middleware.clone().handle(cx, request, &self.inner).await
    }
}
