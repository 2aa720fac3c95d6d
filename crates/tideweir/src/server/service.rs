use super::closures::{Middleware, Wrapped};
use crate::codec::ServerCodec;
use crate::{Connection, Context};

/// The request type of a service's protocol.
pub type RequestOf<S> = <<S as Service>::Codec as ServerCodec>::Request;
/// The response type of a service's protocol.
pub type ResponseOf<S> = <<S as Service>::Codec as ServerCodec>::Response;

/// What a server runs: a protocol, and the handler for its requests.
pub trait Service: Send + Sync + 'static {
    /// The protocol.
    type Codec: ServerCodec;

    /// Makes the codec for a new connection.
    fn codec(&self, connection: &Connection) -> Self::Codec;

    /// The names that settings and stats use for methods, in the order of [`Call::method`](crate::codec::Call::method).
    fn methods(&self) -> Vec<String> {
        Vec::new()
    }

    /// Answers one request. It runs on an I/O thread, and must not block, unless its method is sent to a pool.
    fn call(&self, cx: &Context, request: RequestOf<Self>) -> impl Future<Output = ResponseOf<Self>> + Send;

    /// Puts `middleware` around every call. It may change the request or the response, or answer in `next`'s place.
    ///
    /// It is cloned for each call, and nothing is boxed. The last one added runs first.
    ///
    /// ```
    /// use tideweir::codec::Lines;
    /// use tideweir::{Service, service};
    ///
    /// let echo = service(Lines::server, async |_, line| line).wrap(async |cx, line, next| {
    ///     match line.strip_prefix(b"please ") {
    ///         Some(rest) => next.call(cx, line.slice_ref(rest)).await,
    ///         None => "say please".into(),
    ///     }
    /// });
    /// ```
    fn wrap<F>(self, middleware: F) -> impl Service<Codec = Self::Codec>
    where
        Self: Sized,
        F: AsyncFn(&Context, RequestOf<Self>, &Self) -> ResponseOf<Self> + for<'a> Middleware<'a, Self>,
    {
        Wrapped { inner: self, middleware }
    }
}
