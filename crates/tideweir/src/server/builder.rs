use std::sync::Arc;
use std::time::Duration;

use super::intercept::{Intercepted, Interceptor};
use super::routes::Routes;
use super::settings::{FOREVER, Settings};
use super::{CallInfo, Service};
use crate::{Order, Pool, Watermarks};

/// A [`Service`] and its settings. Safe limits are on from the start.
///
/// A setting that makes no sense, or that names a method which the service lacks, is an error when the server starts.
///
/// ```no_run
/// # use std::time::Duration;
/// # use tideweir::{Pool, Server, Service};
/// # async fn run(service: impl Service) -> std::io::Result<()> {
/// Server::new(service)
///     .run_on("render", Pool::new("cpu"))
///     .max_wait(Duration::from_millis(50))
///     .serve("127.0.0.1:9090")
///     .await
/// # }
/// ```
#[must_use]
pub struct Server<S> {
    pub(super) service: S,
    pub(super) settings: Settings,
    pub(super) routes: Routes,
    pub(super) threads: Threads,
    pub(super) reserved_cores: Vec<usize>,
    /// The first mistake in the settings.
    pub(super) checked: Result<(), String>,
}

pub(super) enum Threads {
    Callers,
    Own(usize),
    Pinned(Vec<usize>),
}

impl<S: Service> Server<S> {
    /// A server for `service`, on the default settings.
    pub fn new(service: S) -> Self {
        let (settings, routes) = (Settings::default(), Routes::new(service.methods()));
        Self { service, settings, routes, threads: Threads::Callers, reserved_cores: Vec::new(), checked: Ok(()) }
    }

    /// Sets how the calls of one connection overlap. The default is [`Order::InOrder`].
    pub fn order(mut self, order: Order) -> Self {
        self.settings.order = order;
        self
    }

    /// Makes each call to `method` run alone on its connection: after earlier calls, and before later ones.
    pub fn barrier(self, method: &str) -> Self {
        self.route(|routes| routes.method_named(method).map(|method| method.barrier = true))
    }

    /// Says that `method` [sends](crate::Context::send) its reply in parts, which makes it a [barrier](Self::barrier)
    /// where replies keep their order. It then never holds a lock or a backend while it waits for its turn to send.
    pub fn streaming(self, method: &str) -> Self {
        self.route(|routes| routes.method_named(method).map(|method| method.streams = true))
    }

    /// Runs `method` on `pool`, where its handler may block or compute.
    pub fn run_on(self, method: &str, pool: Pool) -> Self {
        self.route(|routes| {
            routes.method_named(method)?.pool = Some(routes.add_pool(pool)?);
            Ok(())
        })
    }

    /// Runs on `pool` the calls for which `condition` holds, as in `run_when(|call| call.size > 65_536, pool)`.
    ///
    /// Conditions are tried in the order given, and before [`run_on`](Self::run_on).
    pub fn run_when(self, condition: impl Fn(&CallInfo<'_>) -> bool + Send + Sync + 'static, pool: Pool) -> Self {
        self.route(|routes| routes.add_condition(Box::new(condition), pool))
    }

    /// Refuses, as "overloaded, not run", a call that cannot start this soon after it arrived.
    ///
    /// Unset, a call waits for as long as it takes, unless its caller sent a deadline.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.max_wait = Some(wait.min(FOREVER));
        self
    }

    /// Lets a health check through under overload: it is never refused, and the server's watermarks do not hold it.
    pub fn exempt(self, method: &str) -> Self {
        self.route(|routes| routes.method_named(method).map(|method| method.exempt = true))
    }

    /// Sets the watermarks on the calls in flight on one connection. The defaults are 1,024 and 768.
    pub fn connection_calls(mut self, marks: Watermarks) -> Self {
        self.settings.connection_calls = marks;
        self
    }

    /// Sets the watermarks on the calls in flight on the whole server. The defaults are 65,536 and 49,152.
    ///
    /// The last sixteenth below the high one is kept for connections that have few calls in flight.
    pub fn server_calls(mut self, marks: Watermarks) -> Self {
        self.settings.server_calls = marks;
        self
    }

    /// Sets the watermarks on the unsent bytes of one connection. The defaults are 128 KiB and 64 KiB.
    ///
    /// They are the replies that the socket has not taken, and finished ones that wait behind an unfinished call. On
    /// Linux the kernel holds at most 256 KiB more (`TCP_NOTSENT_LOWAT`).
    pub fn unsent_bytes(mut self, marks: Watermarks) -> Self {
        self.settings.unsent_bytes = marks;
        self
    }

    /// Sets how much memory the messages of all connections may hold. The default is 256 MiB.
    ///
    /// Half is for reading large messages, and half for decoded requests and replies. A call reserves what it needs
    /// before it starts, and waits while there is no room, behind calls of about its own size.
    ///
    /// At worst the budget is exceeded by one call of each of four sizes, which is how a call that is larger than the
    /// budget runs; by one reply and 256 KiB for each thread; and by 208 KiB for each busy connection.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.settings.memory_budget = bytes;
        self
    }

    /// Sets the size of the largest request. The default is 100 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.settings.max_message_size = bytes;
        self
    }

    /// Sets how much memory one request may take once it is decoded. The default is 1 GiB.
    pub fn max_decoded_size(mut self, bytes: usize) -> Self {
        self.settings.max_decoded_size = bytes;
        self
    }

    /// Sets how deeply the values of a request may nest. The default is 128, and the most is 256.
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.settings.max_depth = levels;
        self
    }

    /// Sets what a call reserves for a reply that must wait for an earlier call's, until its method has had a reply.
    ///
    /// By default that is the size of the request. A service whose small requests have large replies should raise it,
    /// or a pipelined burst right after its start may meet [`Failure::NoRoom`](crate::codec::Failure::NoRoom).
    pub fn first_reply_guess(mut self, bytes: usize) -> Self {
        self.settings.first_reply_guess = bytes;
        self
    }

    /// Sets how many calls of a method start at once until it has had a reply. The number doubles every 250 ms.
    ///
    /// By default that is 64, and holds only for calls whose replies must wait for an earlier call's. A gateway should
    /// set it for all calls, because it cannot postpone the replies that it has asked its backends for.
    pub fn slow_start(mut self, calls: usize) -> Self {
        self.settings.slow_start = Some(calls);
        self
    }

    /// Accepts only as many clients as the process's limit leaves this many descriptors for, as a proxy must.
    pub fn descriptors_per_connection(mut self, descriptors: usize) -> Self {
        self.settings.descriptors_per_connection = descriptors;
        self
    }

    /// Sets how many connections may be open; further clients wait to be accepted. The default is 100,000.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.settings.max_connections = connections;
        self
    }

    /// Closes a connection that has had nothing in flight for this long. The default is 10 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = timeout.min(FOREVER);
        self
    }

    /// Closes a connection whose peer takes no reply, or stops within a message, for this long. The default is 30 s.
    ///
    /// A peer that averages under 4 KiB/s for this long is closed too, but only while others wait for its memory.
    /// While none do, a reader has this long for each 120 KiB that it has taken, since its kernel may still hold them.
    /// It also limits a codec's [chore](crate::codec::Chore), such as checking a password.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.settings.stall_timeout = timeout.min(FOREVER);
        self
    }

    /// Sets how long a [shutdown](super::Running::shutdown) may take. The default is 30 s.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.settings.shutdown_timeout = timeout.min(FOREVER);
        self
    }

    /// Serves over TLS, and nothing else. Keep a clone of `tls` to reload its certificates.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::net::tls::ServerTls) -> Self {
        self.settings.tls = Some(tls);
        self
    }

    /// Shows each new connection to `hook`, which returns it to be served, or deals with it alone, as a relay does.
    ///
    /// Until the hook returns, the connection counts as open and a shutdown waits for it, but no timeout applies.
    pub fn intercept<F>(mut self, hook: impl Fn(Intercepted) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Intercepted>> + Send + 'static,
    {
        self.settings.interceptor = Some(Interceptor(Arc::new(move |connection| Box::pin(hook(connection)))));
        self
    }

    /// Runs connections on this many threads of the server's own, spread evenly, instead of the caller's runtime.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Threads::Own(threads);
        self
    }

    /// Like [`threads`](Self::threads), with one thread pinned to each of these cores (Linux only).
    pub fn pin_threads(mut self, cores: impl IntoIterator<Item = usize>) -> Self {
        self.threads = Threads::Pinned(cores.into_iter().collect());
        self
    }

    /// Keeps all of the server's own threads off these cores, to leave them to network interrupts (Linux only).
    pub fn reserve_cores(mut self, cores: impl IntoIterator<Item = usize>) -> Self {
        self.reserved_cores = cores.into_iter().collect();
        self
    }

    fn route(mut self, change: impl FnOnce(&mut Routes) -> Result<(), String>) -> Self {
        self.checked = self.checked.and_then(|()| change(&mut self.routes));
        self
    }
}
