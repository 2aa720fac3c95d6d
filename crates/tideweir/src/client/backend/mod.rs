//! One server, and the pool of connections to it.

mod health;
mod pace;
mod pool;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};

use self::health::Health;
use self::pool::Pool;
use super::call::Outgoing;
use super::connection::{Load, Membership, Offered, Pending, Report};
use super::limit::Limit;
use super::queue::{Offer, Queue};
use super::{BackendStats, Connection, Connector, Endpoint, Error, ErrorKind, Options, Tunnel};
use crate::codec::ClientCodec;

/// A call waits for the next dial if the backoff ends this soon. Otherwise it fails at once.
const WORTH_WAITING: Duration = Duration::from_millis(100);
/// A first call is suspect after this long, or after a few times the lowest latency if that is longer.
const UNSERVED_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Backend<C: ClientCodec> {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) health: Health,
    connector: Connector<C>,
    queue: Queue,
    inner: Mutex<Inner<C>>,
}

struct Inner<C: ClientCodec> {
    pool: Pool<C>,
    totals: BackendStats,
    heard_at: Option<Instant>,
}

impl<C: ClientCodec> Backend<C> {
    pub(super) fn new(endpoint: Endpoint, connector: Connector<C>) -> Arc<Self> {
        let inner =
            Mutex::new(Inner { pool: Pool::new(), totals: BackendStats::new(endpoint.clone()), heard_at: None });
        Arc::new(Self {
            endpoint: endpoint.into(),
            health: Health::default(),
            connector,
            queue: Queue::default(),
            inner,
        })
    }

    /// The calls in flight or waiting, and the sessions.
    #[inline]
    pub(super) fn load(&self) -> usize {
        self.health.in_flight.load(Relaxed) + self.queue.len() + self.health.sessions.load(Relaxed)
    }

    /// Whether a call would find it unreachable, or have to wait for another's dial to find out.
    #[inline]
    pub(super) fn is_down(&self) -> bool {
        self.health.unreachable.load(Relaxed) && {
            let pool = &self.inner.lock().pool;
            pool.dialing > 0 || pool.outage.as_ref().is_some_and(|outage| Instant::now() < outage.retry_at)
        }
    }

    /// Takes the call if it need not wait.
    #[inline]
    pub(super) fn offer(&self, call: &Outgoing<'_, C>, limit: Limit) -> Offered<C> {
        if self.queue.len() > 0 { None } else { self.place(&mut self.inner.lock().pool, call, limit) }
    }

    /// Waits for a connection to take the call. If it `has_choice` of backends, it does not wait on a silent host.
    pub(super) async fn wait(
        self: &Arc<Self>,
        call: &Outgoing<'_, C>,
        limit: &mut Limit,
        has_choice: bool,
    ) -> Result<Pending<C>, Error> {
        let arrived = Instant::now();
        let deadline = limit.start(arrived);
        let mut failures_before = None;
        let attempt = |has_turn: bool| {
            let mut inner = self.inner.lock();
            let pool = &mut inner.pool;
            if let Some(taken) = has_turn.then(|| self.place(pool, call, *limit)).flatten() {
                return Some(taken);
            }
            let failures_before = *failures_before.get_or_insert(inner.totals.failures);
            if let Some(outage) = inner.pool.total_outage()
                && (inner.totals.failures > failures_before || outage.retry_at > arrived + WORTH_WAITING)
            {
                return Some(Err(outage.error.clone()));
            }
            if has_choice && inner.pool.is_silent {
                return Some(Err(Error::new(ErrorKind::Connect).because("the host does not answer")));
            }
            self.grow(inner, Instant::now());
            None
        };
        let waited = self.queue.wait(call.options.caller, deadline, call.max_wait(self.options()), attempt).await;
        waited.map_err(|error| error.at(&self.endpoint))
    }

    /// Opens a connection that no other caller will ever use.
    pub(super) async fn session(self: Arc<Self>) -> Result<Connection<C>, Error> {
        let ((connection, _), seat) = self.open_own(self.connector.open(&self.endpoint, || {})).await?;
        let ended = connection.ended();
        tokio::spawn(async move {
            ended.await;
            drop(seat);
        });
        Ok(connection)
    }

    pub(super) async fn tunnel(self: Arc<Self>) -> Result<Tunnel, Error> {
        let (stream, seat) = self.open_own(self.connector.open_bare(&self.endpoint)).await?;
        // No reply will ever be seen, so a dial is all the success that there is.
        self.health.restart(0);
        Ok(Tunnel { stream, endpoint: self.endpoint.clone(), _seat: Box::new(seat) })
    }

    async fn open_own<T>(
        self: &Arc<Self>,
        open: impl Future<Output = Result<T, Error>>,
    ) -> Result<(T, Seat<C>), Error> {
        if !self.inner.lock().pool.admit_session(self.options()) {
            let cause = "sessions hold all of max_connections";
            return Err(Error::new(ErrorKind::Refused).at(&self.endpoint).because(cause));
        }
        self.health.sessions.store(self.inner.lock().pool.sessions, Relaxed);
        let seat = Seat { backend: Arc::downgrade(self), count: |pool| &mut pool.sessions };
        let opened = open.await.inspect_err(|error| {
            // Running out of descriptors says nothing about the backend.
            if !matches!(error.io_error().and_then(io::Error::raw_os_error), Some(libc::EMFILE | libc::ENFILE)) {
                self.fail(&mut self.inner.lock(), error.clone());
            }
        })?;
        self.inner.lock().pool.outage = None;
        self.health.unreachable.store(false, Relaxed);
        Ok((opened, seat))
    }

    /// Takes in what one of the pool's connections has seen.
    pub(super) fn hear(
        self: &Arc<Self>,
        serial: u64,
        mut report: Report,
        load: Option<Load>,
        now: Instant,
    ) -> Option<Offer> {
        let mut inner = self.inner.lock();
        let room = inner.pool.hear(serial, &report, load, self.options());
        if let Some(error) = report.rejected.take() {
            report.lost = false;
            self.fail(&mut inner, error.of_kind(ErrorKind::Connect));
        }
        if report.closed && inner.pool.total_outage().is_some_and(|outage| now < outage.retry_at) {
            self.health.unreachable.store(true, Relaxed);
        }
        inner.pool.pace.observe(&report, now);
        self.health.observe(&report, now - inner.heard_at.replace(now).unwrap_or(now));
        self.health.in_flight.store(inner.pool.in_flight, Relaxed);
        inner.totals.calls += u64::from(report.finished);
        inner.totals.refusals += u64::from(report.refusals);
        inner.totals.timeouts += u64::from(report.timeouts);
        inner.totals.failures += u64::from(report.lost);
        let offer = self.queue.offer(room);
        // A connection that closes may be a runtime that is stopping, on which nothing can be started.
        if !report.closed {
            self.grow(inner, now);
        }
        offer
    }

    pub(super) fn stats(&self) -> BackendStats {
        let Inner { pool, totals, .. } = &*self.inner.lock();
        let outage = pool.total_outage().filter(|_| self.health.unreachable.load(Relaxed));
        BackendStats {
            connections: pool.connections.len() + pool.sessions,
            in_flight: pool.in_flight,
            waiting: self.queue.len(),
            depth: pool.depth(self.options()),
            latency: self.health.latency(),
            unreachable: outage.map(|outage| outage.error.clone()),
            ..totals.clone()
        }
    }

    #[inline]
    fn options(&self) -> &Options {
        &self.connector.options
    }

    #[inline]
    fn place(&self, pool: &mut Pool<C>, call: &Outgoing<'_, C>, limit: Limit) -> Offered<C> {
        let offered = pool.place(call, limit, self.options());
        self.health.in_flight.store(pool.in_flight, Relaxed);
        offered
    }

    /// Starts the dials that waiting calls need. Each has its own task, so it outlives the call that prompted it.
    fn grow(self: &Arc<Self>, mut inner: MutexGuard<'_, Inner<C>>, now: Instant) {
        let (count, at) = inner.pool.plan_dials(self.queue.len(), self.options(), now);
        drop(inner);
        for _ in 0..count {
            tokio::spawn(Self::dial(Seat { backend: Arc::downgrade(self), count: |pool| &mut pool.dialing }, at));
        }
    }

    async fn dial(seat: Seat<C>, at: Instant) {
        let delayed = Instant::now() < at;
        if delayed {
            sleep_until(at).await;
        }
        let Some(backend) = seat.backend.upgrade() else { return };
        if delayed && (backend.queue.len() == 0 || !backend.inner.lock().pool.saturated) {
            return;
        }
        let opened = backend.connector.open(&backend.endpoint, || backend.notice_silence()).await;
        let mut inner = backend.inner.lock();
        inner.pool.is_silent = false;
        if let Err(error) = opened.and_then(|(connection, took)| backend.adopt(&mut inner, connection, took)) {
            backend.fail(&mut inner, error.of_kind(ErrorKind::Connect));
        }
    }

    fn notice_silence(&self) {
        let pool = &mut self.inner.lock().pool;
        if pool.connections.is_empty() {
            pool.is_silent = true;
            self.health.unreachable.store(true, Relaxed);
            self.queue.wake(usize::MAX);
        }
    }

    fn adopt(self: &Arc<Self>, inner: &mut Inner<C>, connection: Connection<C>, took: Duration) -> Result<(), Error> {
        let pool = &mut inner.pool;
        pool.opened += 1;
        let patience = Some(UNSERVED_AFTER.max(pool.pace.quickest.unwrap_or_default() * 4));
        let (backend, proven) = (Arc::downgrade(self), pool.pace.quickest.is_some());
        let in_flight = connection.join(Membership { backend, serial: pool.opened, proven, patience })?;
        pool.pace.connected(took);
        pool.add(connection, in_flight);
        self.health.unreachable.store(false, Relaxed);
        Ok(())
    }

    /// Backs off after a failed dial. The calls that wait then fail, or make do with the connections that there are.
    fn fail(&self, inner: &mut Inner<C>, error: Error) {
        tracing::debug!("{error}");
        inner.totals.failures += 1;
        if inner.pool.dial_failed(error, Instant::now()) && inner.pool.connections.is_empty() {
            self.health.unreachable.store(true, Relaxed);
            self.health.restart(self.health.streak().saturating_add(1));
        }
        self.queue.wake(usize::MAX);
    }
}

/// A dial's or a session's share of `max_connections`, given back however it ends.
struct Seat<C: ClientCodec> {
    backend: Weak<Backend<C>>,
    count: fn(&mut Pool<C>) -> &mut usize,
}

impl<C: ClientCodec> Drop for Seat<C> {
    fn drop(&mut self) {
        if let Some(backend) = self.backend.upgrade() {
            let mut inner = backend.inner.lock();
            *(self.count)(&mut inner.pool) -= 1;
            let was_session = backend.health.sessions.swap(inner.pool.sessions, Relaxed) != inner.pool.sessions;
            drop(inner);
            // A new connection offers its own room. A session leaves no task behind to do that.
            backend.queue.wake(if was_session { usize::MAX } else { 1 });
        }
    }
}
