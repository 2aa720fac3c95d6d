//! Host names, looked up in the background so that only a target's first probe ever waits for the resolver.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::probe::Fault;

/// Each lookup holds a thread. No one domain, and not all the names that have failed before, may take every turn.
const AT_ONCE: usize = 128;
const AT_ONCE_IN_A_DOMAIN: usize = 16;
const RETRIES_AT_ONCE: usize = 8;

/// How old an answer may be when connecting, and while a connection is kept.
const FRESH_TO_CONNECT: Duration = Duration::from_secs(5);
const FRESH_TO_KEEP: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub(crate) type Resolver =
    Box<dyn Fn(String) -> Pin<Box<dyn Future<Output = io::Result<Vec<IpAddr>>> + Send>> + Send + Sync>;

/// The system's resolver, so the hosts file and search domains apply.
pub(crate) fn system() -> Resolver {
    Box::new(|host| Box::pin(async { Ok(tokio::net::lookup_host((host, 0)).await?.map(|at| at.ip()).collect()) }))
}

/// The names in use. Targets on one host share an entry.
pub(crate) struct Names {
    turns: Arc<Turns>,
    hosts: HashMap<String, Weak<Host>>,
    domains: HashMap<String, Weak<Semaphore>>,
}

struct Turns {
    resolver: Resolver,
    all: Semaphore,
    retries: Semaphore,
}

impl Names {
    pub(crate) fn new(resolver: Resolver) -> Self {
        let turns = Turns { resolver, all: Semaphore::new(AT_ONCE), retries: Semaphore::new(RETRIES_AT_ONCE) };
        Self { turns: Arc::new(turns), hosts: HashMap::new(), domains: HashMap::new() }
    }

    pub(crate) fn get(&mut self, name: &str) -> Arc<Host> {
        let parent = name.split_once('.').map_or("", |(_, parent)| parent);
        let domain = shared(&mut self.domains, parent, || Semaphore::new(AT_ONCE_IN_A_DOMAIN));
        let turns = self.turns.clone();
        shared(&mut self.hosts, name, || Host { name: name.to_owned(), turns, domain, known: Default::default() })
    }

    pub(crate) fn forget_unused(&mut self) {
        self.hosts.retain(|_, host| host.strong_count() > 0);
        self.domains.retain(|_, domain| domain.strong_count() > 0);
    }
}

fn shared<T>(map: &mut HashMap<String, Weak<T>>, key: &str, make: impl FnOnce() -> T) -> Arc<T> {
    map.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
        let made = Arc::new(make());
        map.insert(key.to_owned(), Arc::downgrade(&made));
        made
    })
}

pub(crate) struct Host {
    pub(crate) name: String,
    turns: Arc<Turns>,
    domain: Arc<Semaphore>,
    known: watch::Sender<Known>,
}

#[derive(Default)]
struct Known {
    /// The last addresses found. Only a name that has never had any holds an error.
    answer: Option<Result<Arc<[IpAddr]>, Fault>>,
    /// How long to wait before asking again, if the last lookup failed.
    backoff: Option<Duration>,
    lookup: Lookup,
}

#[derive(Default, Clone, Copy)]
enum Lookup {
    #[default]
    Never,
    Queued,
    Started(Instant),
    Ended(Instant),
}

impl Host {
    pub(crate) fn has_answer(&self) -> bool {
        self.known.borrow().answer.is_some()
    }

    /// The addresses to try, which takes waiting only if there has been no answer yet.
    pub(crate) async fn addresses(self: &Arc<Self>) -> Result<Arc<[IpAddr]>, Fault> {
        self.refresh(Instant::now(), FRESH_TO_CONNECT);
        let mut known = self.known.subscribe();
        let answered = known.wait_for(|known| known.answer.is_some()).await;
        answered.ok().and_then(|known| known.answer.clone()).expect("the sender is in `self`")
    }

    /// Whether the name still stands for this address.
    pub(crate) fn has(self: &Arc<Self>, address: IpAddr, now: Instant) -> bool {
        self.refresh(now, FRESH_TO_KEEP);
        matches!(&self.known.borrow().answer, Some(Ok(addresses)) if addresses.contains(&address))
    }

    /// How long the resolver has been at work on the name, not counting the wait for a turn.
    pub(crate) fn asking_for(&self) -> Duration {
        if let Lookup::Started(at) = self.known.borrow().lookup { at.elapsed() } else { Duration::ZERO }
    }

    fn refresh(self: &Arc<Self>, now: Instant, fresh_for: Duration) {
        self.known.send_if_modified(|known| {
            let is_due = match known.lookup {
                Lookup::Never => true,
                Lookup::Ended(at) => now - at >= known.backoff.unwrap_or(fresh_for),
                Lookup::Queued | Lookup::Started(_) => false,
            };
            if is_due {
                known.lookup = Lookup::Queued;
                tokio::spawn(self.clone().look_up(known.backoff.is_some()));
            }
            false
        });
    }

    async fn look_up(self: Arc<Self>, is_retry: bool) {
        let _retry = if is_retry { Some(self.turns.retries.acquire().await) } else { None };
        let _turns = (self.domain.acquire().await, self.turns.all.acquire().await);
        if Arc::strong_count(&self) == 1 {
            return;
        }
        self.known.send_modify(|known| known.lookup = Lookup::Started(Instant::now()));
        let found = (self.turns.resolver)(self.name.clone()).await;
        let found = found.and_then(|all| if all.is_empty() { Err(io::Error::other("no address")) } else { Ok(all) });
        self.known.send_modify(|known| {
            known.lookup = Lookup::Ended(Instant::now());
            let backoff = known.backoff.map_or(Duration::from_millis(500), |last| (last * 2).min(LONGEST_BACKOFF));
            known.backoff = found.is_err().then_some(backoff);
            if found.is_ok() || !matches!(known.answer, Some(Ok(_))) {
                known.answer = Some(found.map(Arc::from).map_err(|error| Fault::of_io("cannot resolve", &error)));
            }
        });
    }
}
