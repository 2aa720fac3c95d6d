//! What a connection and its pool know of each other.

use std::sync::Weak;
use std::time::Duration;

use tokio::time::Instant;

use crate::client::Error;
use crate::client::backend::Backend;
use crate::client::method::Methods;
use crate::codec::ClientCodec;

/// A connection's place in a pool.
pub(in crate::client) struct Membership<C: ClientCodec> {
    pub(in crate::client) backend: Weak<Backend<C>>,
    /// It counts the pool's connections in the order that they were opened.
    pub(in crate::client) serial: u64,
    /// The backend has replied on another connection.
    pub(in crate::client) proven: bool,
    /// When to report that the first call is [`unserved`](Report::unserved).
    pub(in crate::client) patience: Option<Duration>,
}

/// How busy a connection with room is.
#[derive(Debug, Clone, Copy)]
pub(in crate::client) struct Load {
    pub(in crate::client) in_flight: usize,
    /// Some of those wait for a reply.
    pub(in crate::client) owes_replies: bool,
    /// The methods of the calls since it last owed no reply.
    pub(in crate::client) methods: Methods,
    /// A write is being gathered, which one more call would share.
    pub(in crate::client) gathering: bool,
    /// The server has replied on it.
    pub(in crate::client) answered: bool,
    /// Since when the server has owed a reply without giving one.
    pub(in crate::client) busy_since: Option<Instant>,
}

/// What happened in one turn of a connection's task.
#[derive(Debug, Default)]
pub(in crate::client) struct Report {
    /// Calls that are no longer in flight, for whatever reason.
    pub(in crate::client) finished: u32,
    /// Calls that ended well while their caller was waiting.
    pub(in crate::client) successes: u32,
    pub(in crate::client) refusals: u32,
    pub(in crate::client) timeouts: u32,
    /// Replies other than refusals, and the sum of their latencies.
    pub(in crate::client) replies: u32,
    pub(in crate::client) latency: Duration,
    /// The time from one reply, or from the start of work, to the next, summed.
    pub(in crate::client) busy: Duration,
    /// The methods that may have taken that time.
    pub(in crate::client) methods: Methods,
    /// A reply overtook an earlier call.
    pub(in crate::client) reordered: bool,
    /// The first call has waited suspiciously long.
    pub(in crate::client) unserved: bool,
    /// The connection broke with calls awaited.
    pub(in crate::client) lost: bool,
    /// The server ended the connection as soon as it was made.
    pub(in crate::client) rejected: Option<Error>,
    pub(in crate::client) closed: bool,
}

impl Report {
    pub(super) fn has_news(&self) -> bool {
        self.finished > 0 || self.timeouts > 0 || self.unserved || self.closed
    }
}
