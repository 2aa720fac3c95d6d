use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{Connection, Disconnected};
use crate::codec::Headers;
use crate::net::Peer;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The deadline of the call whose handler is running on this thread.
pub(crate) fn inherited_deadline() -> Option<Instant> {
    DEADLINE.get()
}

/// Sets the deadline that calls made on this thread inherit, until it is dropped.
pub(super) struct Inherited(Option<Instant>);

impl Inherited {
    pub(super) fn new(deadline: Instant) -> Self {
        Self(DEADLINE.replace(Some(deadline)))
    }
}

impl Drop for Inherited {
    fn drop(&mut self) {
        DEADLINE.set(self.0);
    }
}

/// What a handler knows of its call.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
///
/// fn greet(cx: &tideweir::Context) -> String {
///     let earlier = cx.connection().state::<AtomicU64>().fetch_add(1, Ordering::Relaxed);
///     format!("hello, {}; this connection has made {earlier} calls before", cx.peer())
/// }
/// # assert!(greet(&tideweir::Context::detached()).ends_with("0 calls before"));
/// ```
pub struct Context {
    connection: Connection,
    deadline: Option<Instant>,
    headers: Headers,
    reply_headers: OnceLock<Box<Mutex<Headers>>>,
    held: AtomicUsize,
    slot: u32,
    oneway: bool,
}

impl Context {
    #[inline]
    pub(super) fn new(
        connection: Connection,
        slot: u32,
        oneway: bool,
        deadline: Option<Instant>,
        headers: Headers,
    ) -> Self {
        Self { connection, deadline, headers, reply_headers: OnceLock::new(), held: AtomicUsize::new(0), slot, oneway }
    }

    /// A context that belongs to no server, for calling a handler directly in a test.
    pub fn detached() -> Self {
        Self::new(Connection::detached(), 0, false, None, Headers::new())
    }

    /// The connection that the call came on, which carries state from call to call.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Who is calling.
    pub fn peer(&self) -> Peer {
        self.connection.peer()
    }

    /// When the caller stops waiting, if it said so. Calls that the handler makes inherit it.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Whether nobody waits for the reply any more: the deadline has passed, or the caller is known to have gone.
    ///
    /// A oneway call is never cancelled.
    pub fn is_cancelled(&self) -> bool {
        !self.oneway && (self.connection.is_gone() || self.deadline.is_some_and(|deadline| deadline <= Instant::now()))
    }

    /// Waits until the call [is cancelled](Self::is_cancelled).
    ///
    /// A cancelled handler is left to finish, so that it does not stop halfway through a change. One whose caller has
    /// been gone for the [stall timeout](crate::Server::stall_timeout) is dropped.
    pub async fn cancelled(&self) {
        match self.deadline {
            _ if self.oneway => std::future::pending().await,
            Some(deadline) => drop(timeout_at(deadline, self.connection.closed()).await),
            None => self.connection.closed().await,
        }
    }

    /// The request's headers.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// Adds a header to the reply, where the protocol has room for it.
    pub fn set_reply_header(&self, name: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.reply_headers.get_or_init(Box::default).lock().push(name, value);
    }

    /// For a protocol's own glue: removes the headers that the handler set.
    #[inline]
    pub fn take_reply_headers(&self) -> Headers {
        self.reply_headers.get().map(|headers| std::mem::take(&mut *headers.lock())).unwrap_or_default()
    }

    /// Sends a part of the reply ahead of the handler's response, through the codec's
    /// [`encode_part`](crate::codec::ServerCodec::encode_part).
    ///
    /// It waits for the call's turn in the order and for the connection's write watermarks, so a reply of any length
    /// takes constant memory. If the future is dropped, the part has not been sent. In a oneway call it fails.
    ///
    /// If the handler holds a lock or a backend's connection meanwhile, mark its method as
    /// [streaming](crate::Server::streaming), so that no earlier call can be waiting for those.
    pub async fn send(&self, part: impl Into<Bytes>) -> Result<(), Disconnected> {
        if self.oneway {
            return Err(Disconnected);
        }
        let mut part = Some(part.into());
        poll_fn(|cx| self.connection.poll_send_part(cx, self.slot, &mut part)).await
    }

    /// Counts `bytes` against the server's memory budget until the call ends. It never waits, but later calls may.
    #[inline]
    pub fn hold(&self, bytes: usize) {
        if bytes > 0 {
            self.held.fetch_add(bytes, Relaxed);
            self.connection.held().fetch_add(bytes, Relaxed);
        }
    }

    /// Runs heavy work, such as decoding a very large message, off the I/O thread, on the pool called `offload`.
    pub async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let server = self.connection.server();
        // Kept until the result is in the call's hands, so that results cannot pile up outside the budget.
        let _turn = server.offload_turn().await;
        server.offload(work).await.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Drop for Context {
    #[inline]
    fn drop(&mut self) {
        if *self.held.get_mut() > 0 {
            self.connection.held().fetch_sub(*self.held.get_mut(), Relaxed);
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("peer", &self.peer()).field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
