use std::time::Duration;

use super::intercept::Interceptor;
use crate::{Order, Watermarks};

/// Below this, one read would spend the budget.
const LEAST_MEMORY: usize = 1 << 20;
/// Decoding recurses, and this many levels of large structs fit on a thread's stack.
const DEEPEST: usize = 256;
/// Timeouts are cut to this, so that adding one to the time cannot overflow.
pub(super) const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// A server's limits. [`Server`](super::Server) documents each.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) order: Order,
    pub(crate) connection_calls: Watermarks,
    pub(crate) server_calls: Watermarks,
    pub(crate) unsent_bytes: Watermarks,
    pub(crate) memory_budget: usize,
    pub(crate) max_message_size: usize,
    pub(crate) max_decoded_size: usize,
    pub(crate) max_depth: usize,
    pub(crate) first_reply_guess: usize,
    pub(crate) slow_start: Option<usize>,
    pub(crate) max_connections: usize,
    pub(crate) descriptors_per_connection: usize,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) idle_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) interceptor: Option<Interceptor>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::net::tls::ServerTls>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            order: Order::InOrder,
            connection_calls: Watermarks::CALLS,
            server_calls: Watermarks::new(65_536, 49_152),
            unsent_bytes: Watermarks::UNSENT,
            memory_budget: 256 << 20,
            max_message_size: 100 << 20,
            max_decoded_size: 1 << 30,
            max_depth: 128,
            first_reply_guess: 0,
            slow_start: None,
            max_connections: 100_000,
            descriptors_per_connection: 1,
            max_wait: None,
            idle_timeout: Duration::from_secs(600),
            stall_timeout: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(30),
            interceptor: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

impl Settings {
    /// Names the first setting that makes no sense.
    pub(super) fn check(&self) -> Result<(), String> {
        self.connection_calls.check("connection_calls")?;
        self.server_calls.check("server_calls")?;
        self.unsent_bytes.check("unsent_bytes")?;
        if self.memory_budget < LEAST_MEMORY {
            return Err(format!("memory_budget is {} bytes, and must be at least {LEAST_MEMORY}", self.memory_budget));
        }
        if self.max_depth > DEEPEST {
            return Err(format!("max_depth is {}, and must be at most {DEEPEST}", self.max_depth));
        }
        let zeros = [
            ("max_decoded_size", self.max_decoded_size == 0),
            ("max_depth", self.max_depth == 0),
            ("max_message_size", self.max_message_size == 0),
            ("max_connections", self.max_connections == 0),
            ("max_wait", self.max_wait == Some(Duration::ZERO)),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("stall_timeout", self.stall_timeout.is_zero()),
        ];
        match zeros.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(format!("{name} must be above zero")),
            None => Ok(()),
        }
    }
}
