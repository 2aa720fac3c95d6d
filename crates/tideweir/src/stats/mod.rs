//! What a server has done and what it holds.

mod histogram;
mod recorder;

pub use histogram::Histogram;
pub(crate) use recorder::{Recorder, Tally};

use crate::Watermarks;

/// A snapshot of a server, from [`Handle::stats`](crate::Handle::stats). Counts run from the server's start.
///
/// ```
/// # fn report(server: &tideweir::Running) {
/// for method in server.handle().stats().methods {
///     println!("{}: {} calls, {} refused", method.name, method.calls, method.refused);
/// }
/// # }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Stats {
    /// An entry for each of the service's methods, and last one called `(other)` for all unknown names.
    pub methods: Vec<MethodStats>,
    /// An entry for each pool.
    pub pools: Vec<PoolStats>,
    /// Connections that are open.
    pub connections: usize,
    /// Connections that were ever accepted.
    pub accepted: u64,
    /// Calls that have been admitted and have not finished.
    pub calls_in_flight: usize,
    /// The server's watermarks on those.
    pub call_watermarks: Watermarks,
    /// Bytes of replies that have not been written, over all connections.
    pub unsent_bytes: usize,
    /// The unsent bytes of the connection that has the most, rounded down by at most a fifth.
    pub most_unsent_bytes: usize,
    /// The watermarks on the unsent bytes of each connection.
    pub unsent_watermarks: Watermarks,
    /// Bytes that are reserved from the memory budget, and those that handlers [hold](crate::Context::hold).
    pub memory_held: usize,
    /// The memory budget.
    pub memory_budget: usize,
    /// Calls that ran, and failed because their reply fitted nowhere; see [`Failure::NoRoom`](crate::codec::Failure).
    pub dropped_replies: u64,
    pauses: [u64; Pause::ALL.len()],
    closes: [u64; Close::ALL.len()],
}

impl Stats {
    /// How often a connection stopped reading for this cause.
    pub fn pauses(&self, cause: Pause) -> u64 {
        self.pauses[cause as usize]
    }

    /// How many connections the server closed for this cause.
    pub fn closes(&self, cause: Close) -> u64 {
        self.closes[cause as usize]
    }

    /// The entry for the method of that name.
    pub fn method(&self, name: &str) -> Option<&MethodStats> {
        self.methods.iter().find(|method| method.name == name)
    }
}

/// The finished calls of one method.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MethodStats {
    /// The method's name.
    pub name: String,
    /// Calls that ran.
    pub calls: u64,
    /// Those of them that panicked or were answered with an error.
    pub errors: u64,
    /// Calls that were answered "overloaded, not run".
    pub refused: u64,
    /// For calls that ran, the time from their arrival to the end of the batch that they finished in.
    pub latency: Histogram,
}

/// The state of one [`Pool`](crate::Pool).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PoolStats {
    /// The pool's name.
    pub name: String,
    /// How many threads it has.
    pub threads: usize,
    /// How many of them are working.
    pub busy: usize,
    /// Calls that wait for a thread.
    pub queued: usize,
    /// How many may wait.
    pub capacity: usize,
    /// How long calls waited.
    pub wait: Histogram,
}

macro_rules! causes {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every cause.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The cause as a word for labels and logs.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }
    };
}

causes! {
    /// Why a connection stops reading.
    Pause {
        /// Its calls in flight reached their high watermark.
        ConnectionCalls = "connection_calls",
        /// The server's calls in flight reached theirs.
        ServerCalls = "server_calls",
        /// Its unsent bytes reached theirs.
        Unsent = "unsent",
        /// The memory budget is short.
        Memory = "memory",
        /// The queue of the next call's pool is full.
        Pool = "pool",
        /// A call that runs alone is running or is next.
        Barrier = "barrier",
    }
}

causes! {
    /// Why a server closes a connection of its own accord.
    Close {
        /// It had nothing to do for the idle timeout.
        Idle = "idle",
        /// The codec could not make sense of it.
        Protocol = "protocol",
        /// The peer stopped taking replies.
        StalledWrite = "stalled_write",
        /// The peer stopped in the middle of a message.
        StalledRead = "stalled_read",
        /// It moved under 4 KiB/s while others waited for its memory, or its reply fitted nowhere.
        Memory = "memory",
    }
}
