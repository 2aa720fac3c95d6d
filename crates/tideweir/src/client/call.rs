use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::Options;
use super::balance::stable_hash;
use super::limit::Limit;
use super::method::Method;
use crate::codec::{ClientCodec, Headers};
use crate::server::inherited_deadline;

/// The settings of one call.
///
/// ```
/// # use std::time::Duration;
/// # use tideweir::client::CallOptions;
/// let options = CallOptions::new().timeout(Duration::from_millis(200)).idempotent(true).key("user 17");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct CallOptions {
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    pub(super) idempotent: bool,
    pub(super) key: Option<u64>,
    pub(super) caller: u64,
    pub(super) headers: Headers,
}

impl CallOptions {
    /// The client's timeout, no key and no headers, and never repeated if it may have run.
    pub const fn new() -> Self {
        Self { timeout: None, deadline: None, idempotent: false, key: None, caller: 0, headers: Headers::new() }
    }

    /// Replaces the client's timeout. It covers waiting, connecting and every attempt; `Duration::MAX` means none.
    pub const fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Replaces the client's timeout with a point in time.
    pub fn deadline(mut self, deadline: impl Into<Instant>) -> Self {
        self.deadline = Some(deadline.into());
        self
    }

    /// Says that running the call twice does no harm, so it may be hedged, and retried when its connection is lost.
    pub const fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = idempotent;
        self
    }

    /// Sends the call to the backend that owns `key`. All clients that have the same backends agree on the owner.
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(stable_hash(key.as_ref()));
        self
    }

    /// Says on whose behalf the call is made. When calls have to wait, callers take turns.
    pub const fn caller(mut self, caller: u64) -> Self {
        self.caller = caller;
        self
    }

    /// Adds a header, where the protocol has room for it.
    pub fn header(mut self, name: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        self.headers.push(name, value);
        self
    }

    /// Replaces the headers.
    pub fn headers(mut self, headers: Headers) -> Self {
        self.headers = headers;
        self
    }

    /// The call's own limit or else `default`, cut down to that of the call being handled.
    #[inline]
    pub(super) fn limit(&self, default: Duration) -> Limit {
        let mut limit = Limit::For(self.timeout_or(default));
        match self.deadline.into_iter().chain(inherited_deadline()).min() {
            None => limit,
            Some(deadline) => Limit::Until(deadline.min(limit.start(Instant::now()))),
        }
    }

    #[inline]
    pub(super) fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout.unwrap_or(if self.deadline.is_some() { Duration::MAX } else { default })
    }
}

/// A call on its way to a connection.
pub(super) struct Outgoing<'a, C: ClientCodec> {
    pub(super) request: &'a C::Request,
    pub(super) options: &'a CallOptions,
    pub(super) expects: Expects,
    pub(super) method: Method,
}

impl<'a, C: ClientCodec> Outgoing<'a, C> {
    #[inline]
    pub(super) fn new(request: &'a C::Request, options: &'a CallOptions, expects: Expects) -> Self {
        Self { request, options, expects, method: Method::named(C::method(request)) }
    }
}

impl<C: ClientCodec> Outgoing<'_, C> {
    /// A oneway call is never refused: whoever it is sent for would not hear of that.
    pub(super) fn max_wait(&self, options: &Options) -> Duration {
        if self.expects == Expects::Nothing { Duration::MAX } else { options.max_wait }
    }
}

/// What a caller waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Expects {
    Reply,
    Parts,
    Nothing,
}
