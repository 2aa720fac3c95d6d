use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;

use super::call::{Expects, Outgoing};
use super::connection::{Exchange, Pending};
use super::{CallOptions, Client, Error};
use crate::codec::ClientCodec;

/// An async closure or function that [`Client::wrap`] can take: it is `Clone`, and it and its future are `Send`.
pub trait Middleware<'a, C: ClientCodec>: Clone + Send + Sync + 'static {
    /// What a call returns.
    type Future: Future<Output = Result<Answer<C>, Error>> + Send + 'a;

    /// Calls it.
    fn handle(self, request: &'a C::Request, options: &'a CallOptions, next: Next<C>) -> Self::Future;
}

impl<'a, C: ClientCodec, F, Answering> Middleware<'a, C> for F
where
    F: FnOnce(&'a C::Request, &'a CallOptions, Next<C>) -> Answering + Clone + Send + Sync + 'static,
    Answering: Future<Output = Result<Answer<C>, Error>> + Send + 'a,
{
    type Future = Answering;

    fn handle(self, request: &'a C::Request, options: &'a CallOptions, next: Next<C>) -> Answering {
        self(request, options, next)
    }
}

/// The rest of the way for a call that middleware has in hand.
pub struct Next<C: ClientCodec> {
    client: Client<C>,
    expects: Expects,
}

impl<C: ClientCodec> Next<C> {
    /// Makes the call, of the kind that the caller asked for: ordinary, oneway or streamed. It may be made again.
    pub async fn call(&self, request: &C::Request, options: &CallOptions) -> Result<Answer<C>, Error> {
        let (first, rest) = self.client.exchange(&Outgoing::new(request, options, self.expects)).await?;
        Ok(Answer { first, rest })
    }
}

impl<C: ClientCodec> fmt::Debug for Next<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Next").field(&self.client).finish()
    }
}

/// What a call brought, on its way back through middleware.
pub struct Answer<C: ClientCodec> {
    first: Option<C::Response>,
    rest: Pending<C>,
}

impl<C: ClientCodec> Answer<C> {
    /// The reply, or the first part of a streamed one. A oneway call has none.
    pub fn response(&self) -> Option<&C::Response> {
        self.first.as_ref()
    }

    /// Like [`response`](Self::response), to change it.
    pub fn response_mut(&mut self) -> Option<&mut C::Response> {
        self.first.as_mut()
    }
}

impl<C: ClientCodec> fmt::Debug for Answer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}

/// A client, and the middleware around it.
pub(super) struct Wrapped<C: ClientCodec> {
    pub(super) inner: Client<C>,
    middleware: Arc<dyn Erased<C>>,
}

impl<C: ClientCodec> Wrapped<C> {
    pub(super) fn new(inner: Client<C>, middleware: impl for<'a> Middleware<'a, C>) -> Arc<Self> {
        Arc::new(Self { inner, middleware: Arc::new(middleware) })
    }

    /// The same middleware around another client.
    pub(super) fn around(&self, inner: Client<C>) -> Arc<Self> {
        Arc::new(Self { inner, middleware: self.middleware.clone() })
    }

    /// It is boxed, so that the future of a call that has no middleware is no larger for it.
    #[cold]
    pub(super) fn exchange<'a>(&self, call: &Outgoing<'a, C>) -> Exchanging<'a, C> {
        self.middleware.start(call.request, call.options, Next { client: self.inner.clone(), expects: call.expects })
    }
}

type Exchanging<'a, C> = Pin<Box<dyn Future<Output = Exchange<C>> + Send + 'a>>;

trait Erased<C: ClientCodec>: Send + Sync {
    fn start<'a>(&self, request: &'a C::Request, options: &'a CallOptions, next: Next<C>) -> Exchanging<'a, C>;
}

impl<C: ClientCodec, F: for<'a> Middleware<'a, C>> Erased<C> for F {
    fn start<'a>(&self, request: &'a C::Request, options: &'a CallOptions, next: Next<C>) -> Exchanging<'a, C> {
        Box::pin(
            self.clone()
                .handle(request, options, next)
                .map(|answer| answer.map(|Answer { first, rest }| (first, rest))),
        )
    }
}
