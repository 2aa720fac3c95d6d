use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use super::Connection;
use super::driver::{Driver, Owner, ROUNDS};
use super::state::{Claimed, Phase, State};
use crate::client::call::{Expects, Outgoing};
use crate::client::{CallOptions, Error, ErrorKind};
use crate::codec::ClientCodec;

/// One connection that a single task owns and drives, for bulk work. Get one from
/// [`Connector::pipeline`](crate::client::Connector::pipeline).
///
/// A call has a tag in place of a future, so it needs no task or waker. Nothing is sent or received, and no call times out,
/// except during a [`turn`](Self::turn). It neither retries nor reconnects, and it ignores pushed messages.
///
/// ```
/// # use tideweir::client::{CallOptions, Connector, Endpoint, Error, Options};
/// # use tideweir::codec::Lines;
/// # async fn run(endpoint: &Endpoint, requests: &[tideweir::Bytes]) -> Result<(), Error> {
/// let mut pipeline = Connector::new(Options::new(), Lines::client).pipeline(endpoint).await?;
/// let print = |line: usize, outcome| println!("{line}: {outcome:?}");
/// for (line, request) in requests.iter().enumerate() {
///     while !pipeline.has_room() {
///         pipeline.turn(print).await?;
///     }
///     pipeline.call(request, &CallOptions::new(), line)?;
/// }
/// while pipeline.awaited() > 0 {
///     pipeline.turn(print).await?;
/// }
/// # Ok(()) }
/// ```
pub struct Pipeline<C: ClientCodec, Tag> {
    connection: Connection<C>,
    driver: Driver<C>,
    calls: Tagged<Tag>,
}

struct Tagged<Tag> {
    /// The tag of the call in each slot. A call without one was made through a client that the connector's hook kept.
    tags: Vec<Option<Tag>>,
    awaited: usize,
    was_open: bool,
}

impl<C: ClientCodec, Tag> Pipeline<C, Tag> {
    /// Whether it is open and below its [watermarks](crate::client::Options::connection_calls), and so takes a call.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.connection.load().is_some()
    }

    /// Whether it will never take another call. Those that it has taken may still be answered.
    pub fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// How many calls have yet to be given their outcome.
    pub fn awaited(&self) -> usize {
        self.calls.awaited
    }

    /// Queues a request, whose outcome a turn will hand over with `tag`. Without room, it is refused.
    #[inline]
    pub fn call(&mut self, request: &C::Request, options: &CallOptions, tag: Tag) -> Result<(), Error> {
        self.start(request, options, Expects::Reply, tag)
    }

    /// Queues a request that gets no reply. Its outcome is `Ok(None)` once it is written.
    #[inline]
    pub fn send(&mut self, request: &C::Request, options: &CallOptions, tag: Tag) -> Result<(), Error> {
        self.start(request, options, Expects::Nothing, tag)
    }

    /// Writes and reads until a call has ended, or there is room again, or the connection takes no more calls.
    ///
    /// Each call's outcome goes to `take`, exactly once. The turn fails only when the connection has closed and every
    /// outcome has been handed over. Cancelling it loses nothing.
    pub async fn turn(&mut self, mut take: impl FnMut(Tag, Result<Option<C::Response>, Error>)) -> Result<(), Error> {
        poll_fn(|cx| self.poll_turn(cx, &mut take)).await
    }

    /// Polls a [`turn`](Self::turn).
    #[inline]
    pub fn poll_turn(
        &mut self,
        cx: &mut Context<'_>,
        take: impl FnMut(Tag, Result<Option<C::Response>, Error>),
    ) -> Poll<Result<(), Error>> {
        self.driver.pass_on_room(cx);
        let mut turn = Turn { calls: &mut self.calls, take, has_news: false };
        for _ in 0..ROUNDS {
            if self.driver.has_ended() {
                return Poll::Ready(self.connection.0.link.state.lock().end().map_or(Ok(()), Err));
            }
            let again = self.driver.round(cx, &mut turn);
            if turn.has_news {
                return Poll::Ready(Ok(()));
            } else if !again {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Drives the connection while `setup` uses it.
    pub(in crate::client) async fn after(
        setup: impl Future<Output = Result<(), Error>>,
        connection: Connection<C>,
        mut driver: Driver<C>,
    ) -> Result<Self, Error> {
        let mut setup = pin!(setup);
        poll_fn(|cx| {
            let _ = Pin::new(&mut driver).poll(cx);
            setup.as_mut().poll(cx)
        })
        .await?;
        let mut state = connection.0.link.state.lock();
        state.told = Some(Box::default());
        state.drop_pushes();
        drop(state);
        Ok(Self { connection, driver, calls: Tagged { tags: Vec::new(), awaited: 0, was_open: true } })
    }

    #[inline(always)]
    fn start(&mut self, request: &C::Request, options: &CallOptions, expects: Expects, tag: Tag) -> Result<(), Error> {
        let limit = options.limit(self.connection.options().timeout);
        let mut state = self.connection.0.link.state.lock();
        if state.load().is_none() {
            return Err(state.end().unwrap_or_else(|| state.error(ErrorKind::Refused).because("it has no room")));
        }
        // The caller is the task to wake, and it has promised a turn.
        let driver = state.driver.take();
        let slot = state.submit(&Outgoing { request, options, expects, method: Default::default() }, limit);
        state.driver = driver;
        let slot = slot? as usize;
        if self.calls.tags.len() <= slot {
            self.calls.tags.resize_with(slot + 1, || None);
        }
        self.calls.tags[slot] = Some(tag);
        self.calls.awaited += 1;
        Ok(())
    }
}

impl<C: ClientCodec, Tag> Drop for Pipeline<C, Tag> {
    fn drop(&mut self) {
        if !self.driver.has_ended() {
            self.driver.hang_up(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl<C: ClientCodec, Tag> fmt::Debug for Pipeline<C, Tag> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("endpoint", self.connection.endpoint()).finish_non_exhaustive()
    }
}

struct Turn<'a, Tag, F> {
    calls: &'a mut Tagged<Tag>,
    take: F,
    has_news: bool,
}

impl<Tag, F> Turn<'_, Tag, F> {
    #[inline(always)]
    fn untag(&mut self, slot: u32) -> Option<Tag> {
        let tag = self.calls.tags.get_mut(slot as usize)?.take()?;
        self.calls.awaited -= 1;
        self.has_news = true;
        Some(tag)
    }
}

impl<C: ClientCodec, Tag, F: FnMut(Tag, Claimed<C>)> Owner<C> for Turn<'_, Tag, F> {
    /// Taking each reply before the next is decoded lets them all use one buffer.
    #[inline(always)]
    fn hear(&mut self, state: &mut State<C>, slot: u32, outcome: Claimed<C>, size: usize) {
        let Some(tag) = self.untag(slot) else { return state.keep(slot, outcome, size) };
        state.calls.release(slot);
        (self.take)(tag, outcome);
    }

    #[inline]
    fn review(&mut self, state: &mut State<C>) {
        while let Some(slot) = state.told.as_mut().and_then(|told| told.pop_front()) {
            if let Some(tag) = self.untag(slot) {
                (self.take)(tag, state.take_outcome(slot).expect("a call is told only with its outcome"));
            }
        }
        self.has_news |= state.turned_away && state.load().is_some();
        self.has_news |= !matches!(state.phase, Phase::Open) && mem::take(&mut self.calls.was_open);
    }
}
