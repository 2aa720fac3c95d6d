//! Pushing one message to many connections.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::settings::FOREVER;
use super::{Connection, Disconnected, Pusher};

/// Waiting for a subscriber is forgiven after this many times as long, so one that lags costs the rest about 2%.
const FORGIVEN_AFTER: u32 = 50;

/// Pushes each message to every connection that has subscribed. Clones share the subscribers.
///
/// A subscriber holds at most twice its [watermark](crate::Server::unsent_bytes) of messages, in the order sent.
/// [`Slow`] says what happens beyond that. A connection that closes is forgotten.
///
/// ```
/// use tideweir::codec::Lines;
/// use tideweir::{Broadcast, Slow, service};
///
/// let room = Broadcast::new(Slow::Close);
/// let chat = service(Lines::server, async move |cx, line| {
///     room.subscribe(cx.connection());
///     format!("heard by {}", room.send(line).await).into()
/// });
/// ```
#[derive(Clone)]
pub struct Broadcast {
    slow: Slow,
    patience: Duration,
    shared: Arc<Shared>,
}

/// What a [`Broadcast`] does about a subscriber that does not keep up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slow {
    /// The sender waits, so nobody misses a message and the slowest sets the pace. One that reads nothing is closed
    /// by the [stall timeout](crate::Server::stall_timeout).
    Wait,
    /// It misses the messages that it has no room for, and they are [counted](Broadcast::skipped).
    Skip,
    /// Its connection is closed, so it never sees a gap.
    Close,
}

#[derive(Default)]
struct Shared {
    roll: Mutex<Roll>,
    skipped: AtomicU64,
}

#[derive(Default)]
struct Roll {
    subscribers: HashMap<usize, Arc<Subscriber>>,
    /// What senders go through, made again after a change.
    snapshot: Option<Arc<[Arc<Subscriber>]>>,
    /// How many there were when the closed ones were last removed.
    swept_at: usize,
}

struct Subscriber {
    pusher: Pusher,
    skipped: AtomicU64,
    debt: Mutex<Option<Debt>>,
}

/// How long a subscriber had kept senders waiting, less what had been forgiven, at a point in time.
#[derive(Clone, Copy)]
struct Debt {
    owed: Duration,
    at: Instant,
}

impl Broadcast {
    /// A broadcast with no subscribers.
    pub fn new(slow: Slow) -> Self {
        Self { slow, patience: Duration::from_secs(1), shared: Arc::default() }
    }

    /// Sets how long a subscriber may keep senders waiting before it counts as slow. The default is 1 s.
    ///
    /// That is what keeps a burst from costing a healthy subscriber anything. It is used up by reading nothing for so
    /// long, or bit by bit by reading too little, and comes back at a fiftieth of real time. With zero, a sender never
    /// waits for a peer.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: patience.min(FOREVER), ..self }
    }

    /// Adds a connection, and says whether it is new here.
    pub fn subscribe(&self, connection: &Connection) -> bool {
        let mut roll = self.shared.roll.lock();
        if roll.subscribers.contains_key(&connection.key()) {
            return false;
        }
        if roll.subscribers.len() > 2 * roll.swept_at {
            roll.sweep();
        }
        let subscriber = Subscriber { pusher: connection.pusher(), skipped: 0.into(), debt: None.into() };
        roll.subscribers.insert(connection.key(), Arc::new(subscriber));
        roll.snapshot = None;
        true
    }

    /// Removes a connection, and says whether it was there. A message that is being sent may still reach it.
    pub fn unsubscribe(&self, connection: &Connection) -> bool {
        let mut roll = self.shared.roll.lock();
        roll.snapshot = None;
        roll.subscribers.remove(&connection.key()).is_some()
    }

    /// Sends `message` to every subscriber, and returns how many took it.
    pub async fn send(&self, message: impl Into<Bytes>) -> usize {
        let subscribers = self.shared.roll.lock().snapshot();
        let Some(message) = subscribers.first().map(|first| first.pusher.charge(message.into())) else { return 0 };
        let (mut taken, mut full, mut any_gone) = (0, Vec::new(), false);
        for subscriber in &*subscribers {
            match subscriber.pusher.try_send(&message) {
                Ok(true) => taken += 1,
                Ok(false) => full.push(&**subscriber),
                Err(Disconnected) => any_gone = true,
            }
        }
        if any_gone {
            self.shared.roll.lock().sweep();
        }
        if full.is_empty() { taken } else { taken + self.send_late(&message, full).await }
    }

    /// How many open connections have subscribed.
    pub fn subscribers(&self) -> usize {
        let mut roll = self.shared.roll.lock();
        roll.sweep();
        roll.subscribers.len()
    }

    /// Whether no open connection has subscribed.
    pub fn is_empty(&self) -> bool {
        self.shared.roll.lock().subscribers.values().all(|subscriber| subscriber.pusher.connection().is_gone())
    }

    /// How many messages all subscribers together have missed under [`Slow::Skip`].
    pub fn skipped(&self) -> u64 {
        self.shared.skipped.load(Relaxed)
    }

    /// How many messages this subscriber has missed under [`Slow::Skip`].
    pub fn skipped_by(&self, connection: &Connection) -> u64 {
        let roll = self.shared.roll.lock();
        roll.subscribers.get(&connection.key()).map_or(0, |subscriber| subscriber.skipped.load(Relaxed))
    }

    /// Waits for all the subscribers that had no room at once. They share the blame for each moment that it takes.
    async fn send_late(&self, message: &Bytes, full: Vec<&Subscriber>) -> usize {
        let (mut taken, mut blame, mut since) = (0, Duration::ZERO, Instant::now());
        let start = since;
        let deliver = |subscriber| async move { (subscriber, self.deliver(subscriber, message, start).await) };
        let mut waiting: FuturesUnordered<_> = full.into_iter().map(deliver).collect();
        while let Some((subscriber, delivery)) = waiting.next().await {
            let now = Instant::now();
            blame += (now - std::mem::replace(&mut since, now)) / (waiting.len() as u32 + 1);
            taken += usize::from(matches!(delivery, Ok(Delivery::Taken | Delivery::Awaited)));
            match delivery {
                Ok(Delivery::Awaited) => subscriber.charge(blame, now),
                Ok(Delivery::Missed) => self.pass_over(subscriber, now),
                Ok(Delivery::Taken) | Err(Disconnected) => {}
            }
        }
        taken
    }

    async fn deliver(&self, to: &Subscriber, message: &Bytes, start: Instant) -> Result<Delivery, Disconnected> {
        if self.slow == Slow::Wait {
            return to.pusher.push(message.clone(), false).await.map(|_| Delivery::Taken);
        }
        if to.pusher.push(message.clone(), true).await? {
            return Ok(Delivery::Taken);
        }
        let deadline = to.pusher.stalled_since().map_or(start, |since| since.min(start)) + self.patience;
        if to.debt(start) >= self.patience || deadline <= start {
            return Ok(Delivery::Missed);
        }
        match timeout_at(deadline, to.pusher.push(message.clone(), false)).await {
            Ok(sent) => sent.map(|_| Delivery::Awaited),
            // The timer may have run out because this process was held up, so the connection gets another turn.
            Err(_) => {
                tokio::task::yield_now().await;
                Ok(if to.pusher.push(message.clone(), true).await? { Delivery::Awaited } else { Delivery::Missed })
            }
        }
    }

    fn pass_over(&self, subscriber: &Subscriber, now: Instant) {
        let connection = subscriber.pusher.connection();
        if self.slow == Slow::Close {
            let why = format_args!("closing a connection: it is too slow for a broadcast");
            connection.server().warn(Some(connection.peer()), why);
            connection.abort();
            self.unsubscribe(connection);
        } else {
            // While it goes on missing messages, it is not waited for again.
            *subscriber.debt.lock() = Some(Debt { owed: self.patience + self.patience / 8, at: now });
            subscriber.skipped.fetch_add(1, Relaxed);
            self.shared.skipped.fetch_add(1, Relaxed);
        }
    }
}

impl fmt::Debug for Broadcast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broadcast").field("slow", &self.slow).field("skipped", &self.skipped()).finish_non_exhaustive()
    }
}

enum Delivery {
    Taken,
    /// It was taken after a wait for the peer.
    Awaited,
    Missed,
}

impl Roll {
    fn snapshot(&mut self) -> Arc<[Arc<Subscriber>]> {
        self.snapshot.get_or_insert_with(|| self.subscribers.values().cloned().collect()).clone()
    }

    fn sweep(&mut self) {
        self.subscribers.retain(|_, subscriber| !subscriber.pusher.connection().is_gone());
        (self.snapshot, self.swept_at) = (None, self.subscribers.len());
    }
}

impl Subscriber {
    fn debt(&self, now: Instant) -> Duration {
        self.debt.lock().map_or(Duration::ZERO, |debt| debt.left(now))
    }

    fn charge(&self, waited: Duration, now: Instant) {
        let mut debt = self.debt.lock();
        // Senders that waited side by side have lost the same time, which is charged once.
        let owed = debt.map_or(waited, |debt| debt.left(now) + waited.min(now - debt.at));
        *debt = Some(Debt { owed, at: now });
    }
}

impl Debt {
    fn left(self, now: Instant) -> Duration {
        self.owed.saturating_sub((now - self.at) / FORGIVEN_AFTER)
    }
}
