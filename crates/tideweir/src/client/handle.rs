use std::fmt;
use std::sync::Arc;

use super::backend::Backend;
use super::call::{Expects, Outgoing};
use super::cluster::Cluster;
use super::connection::{Exchange, whole};
use super::middleware::Wrapped;
use super::{Answer, CallOptions, Connection, Endpoint, Error, Middleware, Next, Options, Replies, Stats, Tunnel};
use crate::codec::ClientCodec;

/// Calls a service, through pools of connections to its backends or, in a session, on one connection.
///
/// It is cheap to clone, and any number of tasks may share it. Get one from
/// [`Connector::client`](super::Connector::client).
pub struct Client<C: ClientCodec>(Route<C>);

enum Route<C: ClientCodec> {
    Balanced(Arc<Cluster<C>>),
    Held(Connection<C>),
    Wrapped(Arc<Wrapped<C>>),
}

impl<C: ClientCodec> Client<C> {
    /// Sends a request and waits for its reply. Dropping the future at any moment is safe.
    #[inline]
    pub async fn call(&self, request: &C::Request, options: &CallOptions) -> Result<C::Response, Error> {
        whole(self.exchange(&Outgoing::new(request, options, Expects::Reply)).await)
    }

    /// Sends a request that gets no reply, and waits until it is written.
    pub async fn send(&self, request: &C::Request, options: &CallOptions) -> Result<(), Error> {
        self.exchange(&Outgoing::new(request, options, Expects::Nothing)).await.map(drop)
    }

    /// Sends a request whose reply comes in parts, and waits for the first. After that it is never retried.
    pub async fn stream(&self, request: &C::Request, options: &CallOptions) -> Result<Replies<C>, Error> {
        let (first, rest) = self.exchange(&Outgoing::new(request, options, Expects::Parts)).await?;
        Ok(Replies::new(first, rest, options.timeout_or(self.options().timeout)))
    }

    /// Puts `middleware` around every call, of sessions too. It runs once for a call, outside the retries.
    ///
    /// It is cloned for each call, and its future is boxed. The last one added runs first.
    ///
    /// ```
    /// # use tideweir::client::{Connector, Options};
    /// # use tideweir::codec::Lines;
    /// let client = Connector::new(Options::new(), Lines::client).client("127.0.0.1:7000")?;
    /// let client = client.wrap(async |request, options, next| {
    ///     let answer = next.call(request, &options.clone().header("token", "secret")).await;
    ///     println!("{request:?}: {:?}", answer.as_ref().map(|answer| answer.response()));
    ///     answer
    /// });
    /// # Ok::<(), tideweir::client::Error>(())
    /// ```
    #[must_use]
    pub fn wrap<F>(self, middleware: F) -> Self
    where
        F: AsyncFn(&C::Request, &CallOptions, Next<C>) -> Result<Answer<C>, Error> + for<'a> Middleware<'a, C>,
    {
        Self(Route::Wrapped(Wrapped::new(self, middleware)))
    }

    /// Opens a connection for the caller alone, for servers that tie a login, a transaction or a cursor to it.
    ///
    /// Every call of the returned client uses that connection, and fails once it is lost. It closes with the last
    /// clone, so no other caller inherits its state. A client that is already a session returns itself.
    pub async fn session(&self) -> Result<Self, Error> {
        match &self.0 {
            Route::Balanced(cluster) => Ok(Box::pin(cluster.open_own(Backend::session)).await?.into()),
            Route::Held(_) => Ok(self.clone()),
            Route::Wrapped(wrapped) => {
                Ok(Self(Route::Wrapped(wrapped.around(Box::pin(wrapped.inner.session()).await?))))
            }
        }
    }

    /// Opens a bare stream to a backend, chosen and counted as for a [session](Self::session), for a relay.
    pub async fn tunnel(&self) -> Result<Tunnel, Error> {
        match &self.0 {
            Route::Balanced(cluster) => Box::pin(cluster.open_own(Backend::tunnel)).await,
            Route::Held(_) => Err(Error::invalid("a session cannot open a tunnel")),
            Route::Wrapped(wrapped) => Box::pin(wrapped.inner.tunnel()).await,
        }
    }

    /// A client for each current backend, sharing this one's pools. See [`fan_out`](super::fan_out).
    pub async fn each_backend(&self) -> Result<Vec<Self>, Error> {
        match &self.0 {
            Route::Balanced(cluster) => Ok(cluster.split().await?.into_iter().map(Self::balanced).collect()),
            Route::Held(_) => Ok(vec![self.clone()]),
            Route::Wrapped(wrapped) => {
                let clients = Box::pin(wrapped.inner.each_backend()).await?;
                Ok(clients.into_iter().map(|client| Self(Route::Wrapped(wrapped.around(client)))).collect())
            }
        }
    }

    /// The backend that every call goes to, if there is only ever one.
    pub fn endpoint(&self) -> Option<Endpoint> {
        match &self.0 {
            Route::Balanced(cluster) => cluster.only_endpoint(),
            Route::Held(connection) => Some(connection.endpoint().clone()),
            Route::Wrapped(wrapped) => wrapped.inner.endpoint(),
        }
    }

    /// A session's connection, which also receives [pushed messages](Connection::pushed).
    pub fn connection(&self) -> Option<&Connection<C>> {
        match &self.0 {
            Route::Balanced(_) => None,
            Route::Held(connection) => Some(connection),
            Route::Wrapped(wrapped) => wrapped.inner.connection(),
        }
    }

    /// A snapshot of the pools, at the cost of one lock for each backend. A session has none.
    pub fn stats(&self) -> Stats {
        match &self.0 {
            Route::Balanced(cluster) => cluster.stats(),
            Route::Held(_) => Stats::default(),
            Route::Wrapped(wrapped) => wrapped.inner.stats(),
        }
    }

    pub(super) fn balanced(cluster: Cluster<C>) -> Self {
        Self(Route::Balanced(Arc::new(cluster)))
    }

    fn options(&self) -> &Options {
        match &self.0 {
            Route::Balanced(cluster) => cluster.options(),
            Route::Held(connection) => connection.options(),
            Route::Wrapped(wrapped) => wrapped.inner.options(),
        }
    }

    #[inline]
    pub(super) async fn exchange(&self, call: &Outgoing<'_, C>) -> Exchange<C> {
        match &self.0 {
            Route::Balanced(cluster) => cluster.exchange(call).await,
            Route::Held(connection) => connection.exchange(call).await,
            Route::Wrapped(wrapped) => wrapped.exchange(call).await,
        }
    }
}

/// A session on that connection.
impl<C: ClientCodec> From<Connection<C>> for Client<C> {
    fn from(connection: Connection<C>) -> Self {
        Self(Route::Held(connection))
    }
}

impl<C: ClientCodec> Clone for Client<C> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Route::Balanced(cluster) => Route::Balanced(cluster.clone()),
            Route::Held(connection) => Route::Held(connection.clone()),
            Route::Wrapped(wrapped) => Route::Wrapped(wrapped.clone()),
        })
    }
}

impl<C: ClientCodec> fmt::Debug for Client<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("endpoint", &self.endpoint()).finish_non_exhaustive()
    }
}
