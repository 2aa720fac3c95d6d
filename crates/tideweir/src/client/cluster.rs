use std::future::poll_fn;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};

use super::backend::Backend;
use super::balance::{Balancer, Tried};
use super::budget::Budget;
use super::call::{Expects, Outgoing};
use super::connection::{Exchange, Pending};
use super::discovery::Watch;
use super::hedge::Hedger;
use super::limit::Limit;
use super::memory::Budgets;
use super::{Backends, Connector, DiscoveryError, Endpoint, Error, ErrorKind, Options, Stats};
use crate::codec::ClientCodec;

/// How many unreachable backends one call may meet.
const MOST_DETOURS: u32 = 64;

/// A changing set of backends, and the policy for trying a call on them.
pub(super) struct Cluster<C: ClientCodec> {
    connector: Connector<C>,
    /// Where the backends come from, unless they never change.
    source: Option<Backends>,
    roster: Mutex<Roster<C>>,
    discovered: Notify,
    hedger: Option<Hedger>,
}

struct Roster<C: ClientCodec> {
    balancer: Balancer<C>,
    calls: u64,
    retries: Budget,
    watcher: Option<AbortHandle>,
    discovery_error: Option<DiscoveryError>,
}

impl<C: ClientCodec> Cluster<C> {
    pub(super) fn new(connector: Connector<C>, backends: Backends) -> Self {
        let fixed = backends.fixed(connector.options.dialer.is_none());
        let cluster = Self::empty(connector, fixed.is_none().then_some(backends));
        cluster.update(Ok(fixed.unwrap_or_default()));
        cluster
    }

    fn empty(connector: Connector<C>, source: Option<Backends>) -> Self {
        let Options { eject_after, retry_budget: (share, per_second), hedging, .. } = *connector.options;
        let (balancer, retries) = (Balancer::new(eject_after), Budget::new(share, per_second));
        let roster = Mutex::new(Roster { balancer, calls: 0, retries, watcher: None, discovery_error: None });
        Self { connector, source, roster, discovered: Notify::new(), hedger: hedging.then(Hedger::new) }
    }

    pub(super) fn options(&self) -> &Options {
        &self.connector.options
    }

    #[inline]
    pub(super) async fn exchange(self: &Arc<Self>, call: &Outgoing<'_, C>) -> Exchange<C> {
        let mut limit = call.options.limit(self.options().timeout);
        let _allowance = match Budgets::needed_by(call, self.options()) {
            Some(budgets) => Box::pin(budgets.reserve(call.method, &mut limit, self.options().max_wait)).await?,
            None => None,
        };
        let tried = Tried::default();
        match &self.hedger {
            Some(hedger) if call.options.idempotent && call.expects == Expects::Reply => {
                let now = Instant::now();
                limit.start(now);
                Box::pin(hedger.race(call.method, now, || self.attempt(call, limit, &tried))).await
            }
            _ => self.attempt(call, limit, &tried).await,
        }
    }

    /// Sends the call, and sends it again for as long as that is safe and allowed.
    #[inline]
    async fn attempt(self: &Arc<Self>, call: &Outgoing<'_, C>, mut limit: Limit, tried: &Tried) -> Exchange<C> {
        let (mut retries, mut detours, mut may_have_run) = (self.options().retries, 0, false);
        loop {
            let backend = self.pick(call.options.key, tried);
            let submitted = match backend.as_ref().and_then(|backend| backend.offer(call, limit)) {
                Some(submitted) => submitted,
                None => Box::pin(self.wait(backend, call, &mut limit, tried)).await,
            };
            let (error, again) = match submitted {
                Ok(mut pending) => match poll_fn(|cx| pending.poll(cx, &mut limit)).await {
                    Ok(first) => return Ok((first, pending)),
                    Err(error) => {
                        let again = self.may_repeat(&error, call.options.idempotent, &mut retries);
                        (error, again)
                    }
                },
                Err(error) => {
                    detours += 1;
                    let again = detours <= MOST_DETOURS && self.may_go_elsewhere(&error, tried);
                    (error, again)
                }
            };
            may_have_run |= error.may_have_run();
            if !again {
                return Err(error.sent(may_have_run));
            }
        }
    }

    async fn wait(
        self: &Arc<Self>,
        picked: Option<Arc<Backend<C>>>,
        call: &Outgoing<'_, C>,
        limit: &mut Limit,
        tried: &Tried,
    ) -> Result<Pending<C>, Error> {
        let backend = match picked {
            Some(backend) => backend,
            None => self.once_discovered(limit, |balancer| balancer.pick(call.options.key, tried)).await?,
        };
        let has_choice = self.roster.lock().balancer.has_untried(tried);
        backend.wait(call, limit, has_choice).await
    }

    /// Whether to send a call again after a connection had taken it.
    fn may_repeat(&self, error: &Error, idempotent: bool, retries: &mut u32) -> bool {
        let is_safe = match error.kind() {
            // No server has done any work for it, so another attempt adds no load.
            ErrorKind::ConnectionLost if !error.may_have_run() => return true,
            ErrorKind::Refused | ErrorKind::ConnectionLost | ErrorKind::Protocol => idempotent || !error.may_have_run(),
            _ => false,
        };
        if !is_safe || *retries == 0 {
            return false;
        }
        *retries -= 1;
        let roster = &mut *self.roster.lock();
        roster.retries.spend(roster.calls, 0.0)
    }

    fn may_go_elsewhere(&self, error: &Error, tried: &Tried) -> bool {
        error.kind() == ErrorKind::Connect && self.roster.lock().balancer.has_untried(tried)
    }

    /// Opens a session or a tunnel, on the first backend that allows it.
    pub(super) async fn open_own<T, F>(self: &Arc<Self>, open: fn(Arc<Backend<C>>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (mut limit, tried, mut detours) = (self.default_limit(), Tried::default(), 0);
        loop {
            let backend = self.once_discovered(&mut limit, |balancer| balancer.pick(None, &tried)).await?;
            let late = |_| Error::new(ErrorKind::TimedOut).at(&backend.endpoint).because("no session was opened");
            match timeout_at(limit.start(Instant::now()), open(backend.clone())).await.map_err(late)? {
                Err(_) if detours < MOST_DETOURS && self.roster.lock().balancer.has_untried(&tried) => detours += 1,
                outcome => return outcome,
            }
        }
    }

    /// A cluster of one for each backend, sharing its pool with this one.
    pub(super) async fn split(self: &Arc<Self>) -> Result<Vec<Self>, Error> {
        let all = |balancer: &mut Balancer<C>| Some(balancer.backends().cloned().collect::<Vec<_>>());
        let backends =
            self.once_discovered(&mut self.default_limit(), |b| all(b).filter(|all| !all.is_empty())).await?;
        let alone = |backend: Arc<Backend<C>>| {
            let cluster = Self::empty(self.connector.clone(), None);
            cluster.roster.lock().balancer.update(vec![(*backend.endpoint).clone()], |_| backend.clone());
            cluster
        };
        Ok(backends.into_iter().map(alone).collect())
    }

    /// The backend, if there is one and there will never be another.
    pub(super) fn only_endpoint(&self) -> Option<Endpoint> {
        let roster = self.roster.lock();
        let mut backends = roster.balancer.backends();
        let first = backends.next()?;
        (self.source.is_none() && backends.next().is_none()).then(|| (*first.endpoint).clone())
    }

    pub(super) fn stats(&self) -> Stats {
        let roster = self.roster.lock();
        Stats {
            backends: roster.balancer.stats(),
            retries: roster.retries.spent,
            hedges: self.hedger.as_ref().map_or(0, Hedger::sent),
            discovery_error: roster.discovery_error.clone(),
        }
    }

    fn default_limit(&self) -> Limit {
        super::CallOptions::new().limit(self.options().timeout)
    }

    #[inline]
    fn pick(self: &Arc<Self>, key: Option<u64>, tried: &Tried) -> Option<Arc<Backend<C>>> {
        let mut roster = self.roster.lock();
        roster.calls += u64::from(tried.is_empty());
        self.keep_watching(&mut roster);
        roster.balancer.pick(key, tried)
    }

    /// Waits until there are backends for `find` to choose from, or discovery has failed to give any.
    async fn once_discovered<T>(
        self: &Arc<Self>,
        limit: &mut Limit,
        find: impl Fn(&mut Balancer<C>) -> Option<T>,
    ) -> Result<T, Error> {
        let deadline = limit.start(Instant::now());
        loop {
            let discovered = self.discovered.notified();
            {
                let mut roster = self.roster.lock();
                self.keep_watching(&mut roster);
                match (find(&mut roster.balancer), &roster.discovery_error) {
                    (Some(found), _) => return Ok(found),
                    (None, Some(error)) => return Err(Error::new(ErrorKind::Connect).because(error.clone())),
                    (None, None) => {}
                }
            }
            let late = |_| Error::new(ErrorKind::TimedOut).because("no backend has been discovered yet");
            timeout_at(deadline, discovered).await.map_err(late)?;
        }
    }

    /// Starts discovery at the first call, and again if the runtime that it ran on has stopped.
    #[inline]
    fn keep_watching(self: &Arc<Self>, roster: &mut Roster<C>) {
        if let Some(source) = &self.source
            && roster.watcher.as_ref().is_none_or(AbortHandle::is_finished)
        {
            roster.watcher = Some(tokio::spawn(Self::follow(Arc::downgrade(self), source.watch())).abort_handle());
        }
    }

    async fn follow(cluster: Weak<Self>, mut watch: Watch) {
        loop {
            let news = watch.next().await;
            let Some(cluster) = cluster.upgrade() else { return };
            cluster.update(news);
        }
    }

    fn update(&self, news: Result<Vec<Endpoint>, DiscoveryError>) {
        let mut roster = self.roster.lock();
        match news {
            Ok(endpoints) => {
                roster.balancer.update(endpoints, |endpoint| Backend::new(endpoint, self.connector.clone()));
                roster.discovery_error = None;
            }
            Err(error) => {
                tracing::warn!("{error}; keeping the last list of backends");
                roster.discovery_error = Some(error);
            }
        }
        self.discovered.notify_waiters();
    }
}

impl<C: ClientCodec> Drop for Cluster<C> {
    fn drop(&mut self) {
        if let Some(watcher) = &self.roster.get_mut().watcher {
            watcher.abort();
        }
    }
}
