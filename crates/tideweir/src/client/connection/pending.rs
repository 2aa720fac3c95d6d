use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Link;
use super::state::Claimed;
use crate::client::limit::Limit;
use crate::client::memory::Allowance;
use crate::client::{Error, ErrorKind};
use crate::codec::ClientCodec;

/// The parts of a streamed reply. While they are not taken, the connection stops reading and the server is slowed.
///
/// Dropping it before the end retires the connection, since nothing else would stop the server.
pub struct Replies<C: ClientCodec> {
    first: Option<C::Response>,
    pending: Pending<C>,
    timeout: Duration,
}

impl<C: ClientCodec> Replies<C> {
    pub(in crate::client) fn new(first: Option<C::Response>, pending: Pending<C>, timeout: Duration) -> Self {
        Self { first, pending, timeout }
    }

    /// The next part, or `None` at the end. The call's timeout applies to each wait, and cancelling one loses nothing.
    pub async fn next(&mut self) -> Result<Option<C::Response>, Error> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let next = timeout(self.timeout, poll_fn(|cx| self.pending.poll_next(cx))).await;
        next.unwrap_or_else(|_| Err(self.pending.link.state.lock().error(ErrorKind::TimedOut).sent(true)))
    }
}

impl<C: ClientCodec> fmt::Debug for Replies<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replies").finish_non_exhaustive()
    }
}

/// The reply to a call that [`Connection::submit`](super::Connection::submit) has placed. Dropping it is safe.
///
/// It gives `None` if the server [ended](crate::codec::Content::End) the call with no response.
#[must_use = "dropping it abandons the call"]
pub struct Submitted<C: ClientCodec> {
    pub(super) pending: Pending<C>,
    pub(super) allowance: Allowance,
}

impl<C: ClientCodec> Future for Submitted<C> {
    type Output = Result<Option<C::Response>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.pending.poll_next(cx));
        self.allowance = None;
        Poll::Ready(outcome)
    }
}

impl<C: ClientCodec> fmt::Debug for Submitted<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Submitted").finish_non_exhaustive()
    }
}

/// A caller's hold on a call that a connection has taken.
pub(in crate::client) struct Pending<C: ClientCodec> {
    link: Arc<Link<C>>,
    /// It is `None` once the outcome has been taken.
    slot: Option<u32>,
}

impl<C: ClientCodec> Pending<C> {
    #[inline]
    pub(super) fn new(link: Arc<Link<C>>, slot: u32) -> Self {
        Self { link, slot: Some(slot) }
    }

    /// Takes the next part or the outcome, for a caller that makes no other attempt.
    #[inline]
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Claimed<C>> {
        self.poll(cx, &mut Limit::For(Duration::ZERO))
    }

    /// Takes the next part or the outcome. After an error, `limit` is what is left for another attempt.
    #[inline]
    pub(in crate::client) fn poll(&mut self, cx: &mut Context<'_>, limit: &mut Limit) -> Poll<Claimed<C>> {
        let Some(slot) = self.slot else { return Poll::Ready(Ok(None)) };
        let mut state = self.link.state.lock();
        let (claimed, is_last) = ready!(state.claim(slot, cx.waker()));
        if is_last {
            self.slot = None;
        }
        if let (Err(_), Some(started)) = (&claimed, state.calls[slot].started) {
            limit.start(started);
        }
        Poll::Ready(claimed)
    }
}

impl<C: ClientCodec> Drop for Pending<C> {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            self.link.state.lock().cancel(slot, Instant::now());
        }
    }
}
