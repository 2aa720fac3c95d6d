//! Adapters to and from [`tower::Service`](TowerService), with the cargo feature `tower`.
//!
//! | From | To | With |
//! |---|---|---|
//! | a tower service | a [`Service`] | [`service`] |
//! | a [`Service`] | a tower service | [`Adapter`] |
//! | a [`Service`] and tower layers | a [`Service`] | [`layered`] |
//! | a [`Client`] | a tower service | nothing: it is one |
//!
//! A tower service is cloned for each call, and made ready within that call. While it is not ready the calls count as
//! in flight, so its back-pressure reaches the sockets through the server's watermarks.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use tower_layer::Layer;
use tower_service::Service as TowerService;

use crate::client::{CallOptions, Client, Error};
use crate::codec::{ClientCodec, ServerCodec};
use crate::{Connection, Context, RequestOf, ResponseOf, Service};

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Serves a tower service. `on_error` makes the reply when it fails.
///
/// ```
/// use tideweir::Bytes;
/// use tideweir::codec::Lines;
///
/// let length = tower::service_fn(async |line: Bytes| str::from_utf8(&line).map(|text| text.len().to_string().into()));
/// let service = tideweir::tower::service(Lines::server, length, |error| format!("error: {error}").into());
/// ```
pub fn service<C, T>(
    codec: impl Fn(&Connection) -> C + Send + Sync + 'static,
    tower: T,
    on_error: impl Fn(T::Error) -> C::Response + Send + Sync + 'static,
) -> impl Service<Codec = C>
where
    C: ServerCodec,
    T: TowerService<C::Request, Response = C::Response, Future: Send> + Clone + Send + Sync + 'static,
{
    Hosted { codec, tower, on_error }
}

/// Puts tower's layers around a service, which keeps its codec, its methods and its [`Context`].
///
/// The layers see a [`Call`], which borrows; those that need a `'static` request, such as `Buffer`, do not fit.
///
/// ```
/// use std::time::Duration;
/// use tideweir::codec::Lines;
///
/// let echo = tideweir::service(Lines::server, async |_, line| line);
/// let layers = tower::ServiceBuilder::new().concurrency_limit(64).timeout(Duration::from_secs(1));
/// let service = tideweir::tower::layered(echo, layers, |error| format!("error: {error}").into());
/// ```
pub fn layered<S, L, E>(
    service: S,
    layers: L,
    on_error: impl Fn(E) -> ResponseOf<S> + Send + Sync + 'static,
) -> impl Service<Codec = S::Codec>
where
    S: Service,
    L: Layer<Adapter<S>, Service: Clone + Send + Sync + 'static>,
    L::Service: for<'a> TowerService<Call<'a, RequestOf<S>>, Response = ResponseOf<S>, Error = E, Future: Send>,
    E: 'static,
{
    let inner = Adapter::new(service);
    Layered { tower: layers.layer(inner.clone()), inner, on_error, error: PhantomData }
}

/// A request and its context, as a tower service that was made from a [`Service`] takes them.
#[derive(Debug, Clone)]
pub struct Call<'a, Request> {
    /// What the handler knows of the call.
    pub cx: &'a Context,
    /// What the codec decoded.
    pub request: Request,
}

/// A [`Service`] as a tower service, which is always ready and never fails.
#[derive(Debug)]
pub struct Adapter<S>(Arc<S>);

impl<S> Adapter<S> {
    /// Takes the service, which clones then share.
    pub fn new(service: S) -> Self {
        Self(Arc::new(service))
    }
}

impl<S> Clone for Adapter<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<'a, S: Service> TowerService<Call<'a, RequestOf<S>>> for Adapter<S> {
    type Response = ResponseOf<S>;
    type Error = std::convert::Infallible;
    type Future = Boxed<'a, Result<ResponseOf<S>, Self::Error>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Call { cx, request }: Call<'a, RequestOf<S>>) -> Self::Future {
        let service = self.0.clone();
        Box::pin(async move { Ok(service.call(cx, request).await) })
    }
}

/// It is always ready: a call waits for room within its own deadline.
impl<C: ClientCodec> TowerService<C::Request> for Client<C> {
    type Response = C::Response;
    type Error = Error;
    type Future = Boxed<'static, Result<C::Response, Error>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: C::Request) -> Self::Future {
        let client = self.clone();
        Box::pin(async move { Client::call(&client, &request, &CallOptions::new()).await })
    }
}

struct Hosted<M, T, F> {
    codec: M,
    tower: T,
    on_error: F,
}

impl<C, M, T, F> Service for Hosted<M, T, F>
where
    C: ServerCodec,
    M: Fn(&Connection) -> C + Send + Sync + 'static,
    T: TowerService<C::Request, Response = C::Response, Future: Send> + Clone + Send + Sync + 'static,
    F: Fn(T::Error) -> C::Response + Send + Sync + 'static,
{
    type Codec = C;

    fn codec(&self, connection: &Connection) -> C {
        (self.codec)(connection)
    }

    fn call(&self, _: &Context, request: C::Request) -> impl Future<Output = C::Response> + Send {
        run(self.tower.clone(), request, &self.on_error)
    }
}

struct Layered<S, T, F, E> {
    inner: Adapter<S>,
    tower: T,
    on_error: F,
    error: PhantomData<fn(E)>,
}

impl<S, T, F, E: 'static> Service for Layered<S, T, F, E>
where
    S: Service,
    T: for<'a> TowerService<Call<'a, RequestOf<S>>, Response = ResponseOf<S>, Error = E, Future: Send>,
    T: Clone + Send + Sync + 'static,
    F: Fn(E) -> ResponseOf<S> + Send + Sync + 'static,
{
    type Codec = S::Codec;

    fn codec(&self, connection: &Connection) -> S::Codec {
        self.inner.0.codec(connection)
    }

    fn methods(&self) -> Vec<String> {
        self.inner.0.methods()
    }

    fn call(&self, cx: &Context, request: RequestOf<S>) -> impl Future<Output = ResponseOf<S>> + Send {
        run(self.tower.clone(), Call { cx, request }, &self.on_error)
    }
}

async fn run<T: TowerService<R>, R>(
    mut tower: T,
    request: R,
    on_error: impl Fn(T::Error) -> T::Response,
) -> T::Response {
    if let Err(error) = poll_fn(|cx| tower.poll_ready(cx)).await {
        return on_error(error);
    }
    tower.call(request).await.unwrap_or_else(on_error)
}
