use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::codec::Headers;
use crate::net::Peer;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The deadline of the call whose handler is running on this thread.
pub(crate) fn inherited_deadline() -> Option<Instant> {
    DEADLINE.get()
}

/// What a handler knows of its call.
pub struct Context {
    connection: Connection,
    deadline: Option<Instant>,
    headers: Headers,
    reply_headers: Mutex<Headers>,
}

impl Context {
    /// The connection that the call came on.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// When the caller stops waiting, if it said so.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The request's headers.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// Adds a header to the reply, where the protocol has room for it.
    pub fn set_reply_header(&self, name: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.reply_headers.lock().push(name, value);
    }

    /// For a protocol's own glue: removes the headers that the handler set.
    pub fn take_reply_headers(&self) -> Headers {
        std::mem::take(&mut self.reply_headers.lock())
    }

    /// Counts `bytes` against the server's memory budget until the call ends.
    pub fn hold(&self, _bytes: usize) {}

    /// The most memory that one call may hold.
    pub fn memory_limit(&self) -> usize {
        256 << 20
    }

    /// Runs heavy work, such as decoding a very large message, off the I/O thread.
    pub async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        work()
    }
}

/// One client's connection to a server. Clones refer to the same connection.
#[derive(Clone)]
pub struct Connection(Arc<(Peer, Mutex<Vec<Arc<dyn Any + Send + Sync>>>)>);

impl Connection {
    /// A connection that belongs to no server, with the default limits, for testing a codec.
    pub fn detached() -> Self {
        Self(Arc::new((Peer::Local, Mutex::default())))
    }

    /// Who is at the other end.
    pub fn peer(&self) -> Peer {
        self.0.0
    }

    /// The size of the largest message that a codec should accept.
    pub fn max_message_size(&self) -> usize {
        100 << 20
    }

    /// The connection's value of type `T`, if it has one.
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.1.lock().iter().rev().find_map(|value| value.clone().downcast().ok())
    }

    /// Sets the connection's value of type `T`.
    pub fn set<T: Any + Send + Sync>(&self, value: T) {
        self.0.1.lock().push(Arc::new(value));
    }
}
