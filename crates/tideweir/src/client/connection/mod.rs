//! One connection with many calls in flight.

mod calls;
mod driver;
mod memory;
mod pending;
mod pipeline;
mod report;
mod state;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(super) use self::driver::Driver;
pub(super) use self::pending::Pending;
pub use self::pending::{Replies, Submitted};
pub use self::pipeline::Pipeline;
pub(super) use self::report::{Load, Membership, Report};
use self::state::{Phase, State};
use super::call::{Expects, Outgoing};
use super::limit::Limit;
use super::memory::Budgets;
use super::queue::Queue;
use super::{CallOptions, Endpoint, Error, ErrorKind, Options};
use crate::buffer::ReadBuf;
use crate::codec::ClientCodec;
use crate::net::Stream;

/// One connection, with no pool, retry or backoff. Get one from [`Connector::connect`](super::Connector::connect).
///
/// Clones share it, and any number of tasks may call at once. It closes when the last clone is dropped, and it never
/// reconnects. While idle it holds no buffer.
pub struct Connection<C: ClientCodec>(Arc<Handle<C>>);

/// Retires the connection when the last [`Connection`] goes, although its task and its calls still hold the link.
struct Handle<C: ClientCodec> {
    link: Arc<Link<C>>,
    endpoint: Arc<Endpoint>,
    options: Arc<Options>,
}

struct Link<C: ClientCodec> {
    state: Mutex<State<C>>,
    /// Calls that wait for room here. A pool has its own queue instead.
    queue: Queue,
    pushed: Notify,
}

/// The first response to a call, and the hold on what follows it.
pub(super) type Exchange<C> = Result<(Option<<C as ClientCodec>::Response>, Pending<C>), Error>;

impl<C: ClientCodec> Connection<C> {
    /// Sends a request and waits for its reply. Dropping the future at any moment is safe.
    pub async fn call(&self, request: &C::Request, options: &CallOptions) -> Result<C::Response, Error> {
        whole(self.exchange(&Outgoing::new(request, options, Expects::Reply)).await)
    }

    /// Waits only until the connection has taken a request, which fixes its place in the order of calls.
    ///
    /// The future that it returns gives the reply. The call is sent, and its timeout runs, even while that is not polled.
    /// Under a [memory budget](Options::memory_budget), this may wait until earlier replies are taken, so keep polling them.
    pub async fn submit(&self, request: &C::Request, options: &CallOptions) -> Result<Submitted<C>, Error> {
        self.start(&Outgoing::new(request, options, Expects::Reply)).await
    }

    /// Sends a request that gets no reply, and waits until it is written.
    pub async fn send(&self, request: &C::Request, options: &CallOptions) -> Result<(), Error> {
        self.exchange(&Outgoing::new(request, options, Expects::Nothing)).await.map(drop)
    }

    /// Sends a request whose reply comes in parts, and waits for the first.
    pub async fn stream(&self, request: &C::Request, options: &CallOptions) -> Result<Replies<C>, Error> {
        let (first, rest) = self.exchange(&Outgoing::new(request, options, Expects::Parts)).await?;
        Ok(Replies::new(first, rest, options.timeout_or(self.0.options.timeout)))
    }

    /// Waits for a message that answers no call. It fails when the connection has closed and none is left.
    ///
    /// None is ever dropped: while too many wait to be taken the connection stops reading, which holds up replies too.
    pub async fn pushed(&self) -> Result<C::Response, Error> {
        let next = |state: &mut State<C>| match (state.pushes.pop_front(), &state.phase) {
            (Some((message, size)), _) => {
                state.relieve(size);
                Some(Ok(message))
            }
            (None, Phase::Closed(error)) => Some(Err(error.clone())),
            (None, _) => None,
        };
        self.0.link.wait_for(next).await
    }

    /// Waits until the connection takes no more calls, and says why.
    pub async fn closed(&self) -> Error {
        self.0.link.wait_for(|state| state.end()).await
    }

    /// Whether the connection takes no more calls.
    pub fn is_closed(&self) -> bool {
        !matches!(self.0.link.state.lock().phase, Phase::Open)
    }

    /// The other end.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    /// Takes a stream whose handshake is done and has left `input` over. Nothing moves unless the driver is polled.
    pub(super) fn new(
        stream: Stream,
        codec: C,
        input: ReadBuf,
        at: Arc<Endpoint>,
        options: Arc<Options>,
    ) -> (Self, Driver<C>) {
        let state = Mutex::new(State::new(codec, at.clone(), options.clone()));
        let link = Arc::new(Link { state, queue: Queue::default(), pushed: Notify::new() });
        let driver = Driver::new(link.clone(), stream, input);
        (Self(Arc::new(Handle { link, endpoint: at, options })), driver)
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }

    pub(super) async fn exchange(&self, call: &Outgoing<'_, C>) -> Exchange<C> {
        let mut submitted = self.start(call).await?;
        Ok(((&mut submitted).await?, submitted.pending))
    }

    /// Waits until the connection has taken the call.
    #[inline]
    async fn start(&self, call: &Outgoing<'_, C>) -> Result<Submitted<C>, Error> {
        let Handle { link, endpoint, options } = &*self.0;
        let mut limit = call.options.limit(options.timeout);
        let allowance = match Budgets::needed_by(call, options).filter(|_| !self.is_in_hook()) {
            Some(budgets) => Box::pin(budgets.reserve(call.method, &mut limit, options.max_wait))
                .await
                .map_err(|error| error.at(endpoint))?,
            None => None,
        };
        let pending = match link.queue.is_clear().then(|| self.offer(call, limit, |_| true)).flatten() {
            Some(pending) => pending?,
            None => Box::pin(self.wait_for_room(call, limit)).await?,
        };
        Ok(Submitted { pending, allowance })
    }

    /// The hook's calls reserve nothing, since the calls that wait for this connection may hold the whole budget.
    pub(super) fn set_in_hook(&self, is_in_hook: bool) {
        self.0.link.state.lock().memory.iter_mut().for_each(|memory| memory.is_in_hook = is_in_hook);
    }

    fn is_in_hook(&self) -> bool {
        self.0.link.state.lock().memory.as_ref().is_some_and(|memory| memory.is_in_hook)
    }

    async fn wait_for_room(&self, call: &Outgoing<'_, C>, mut limit: Limit) -> Result<Pending<C>, Error> {
        let Handle { link, endpoint, options } = &*self.0;
        let deadline = limit.start(Instant::now());
        let attempt = |has_turn: bool| {
            let offered = has_turn.then(|| self.offer(call, limit, |_| true)).flatten();
            offered.or_else(|| link.state.lock().end().map(Err))
        };
        let waited = link.queue.wait(call.options.caller, deadline, call.max_wait(options), attempt).await;
        waited.map_err(|error| error.at(endpoint))
    }

    /// Takes the call if there is room and the load `suits`.
    #[inline]
    pub(super) fn offer(&self, call: &Outgoing<'_, C>, limit: Limit, suits: impl FnOnce(Load) -> bool) -> Offered<C> {
        let mut state = self.0.link.state.lock();
        suits(state.load()?).then(|| Ok(Pending::new(self.0.link.clone(), state.submit(call, limit)?)))
    }

    pub(super) fn load(&self) -> Option<Load> {
        self.0.link.state.lock().load()
    }

    pub(super) fn pipelines(&self) -> bool {
        self.0.link.state.lock().pipelines
    }

    /// Starts reporting to a pool, and returns how many calls are already in flight.
    pub(super) fn join(&self, membership: Membership<C>) -> Result<usize, Error> {
        let mut state = self.0.link.state.lock();
        state.end().map_or(Ok(()), Err)?;
        state.pool = Some(Box::new(membership));
        state.report = Report::default();
        // This makes the connection's task offer its room to the calls that wait.
        state.turned_away = true;
        state.drop_pushes();
        state.wake_driver();
        Ok(state.calls.in_flight())
    }

    /// Closes the connection once its calls are answered.
    pub(super) fn retire(&self, reason: &'static str) {
        self.0.link.state.lock().retire(reason);
    }

    /// Waits for the stream to close, without keeping it open.
    pub(super) fn ended(&self) -> impl Future<Output = ()> + Send + use<C> {
        let link = self.0.link.clone();
        async move { link.wait_for(|state| matches!(state.phase, Phase::Closed(_)).then_some(())).await }
    }
}

impl<C: ClientCodec> Link<C> {
    /// Waits for a push or the end of the connection that satisfies `check`.
    async fn wait_for<T>(&self, mut check: impl FnMut(&mut State<C>) -> Option<T>) -> T {
        loop {
            let changed = self.pushed.notified();
            if let Some(found) = check(&mut self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

/// A call that a connection took or rejected, or `None` if it was left with the caller.
pub(super) type Offered<C> = Option<Result<Pending<C>, Error>>;

/// The reply to a call that is not streamed.
#[inline]
pub(super) fn whole<C: ClientCodec>(exchange: Exchange<C>) -> Result<C::Response, Error> {
    exchange?.0.ok_or_else(|| Error::new(ErrorKind::Protocol).because("it ended with no response").sent(true))
}

impl<C: ClientCodec> Clone for Connection<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: ClientCodec> fmt::Debug for Connection<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(self.endpoint()).finish()
    }
}

impl<C: ClientCodec> Drop for Handle<C> {
    fn drop(&mut self) {
        self.link.state.lock().retire("it was dropped");
    }
}
