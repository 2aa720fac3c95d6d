use std::any::Any;
use std::fmt;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::outbox::{Disconnected, Outbox};
use super::{Pusher, Shared};
use crate::net::Peer;
use crate::sync::AtomicBool;

/// One client's connection to a server, as handlers and codecs see it. Clones refer to the same connection.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    server: Arc<Shared>,
    id: u64,
    peer: Peer,
    task: OnceLock<Waker>,
    /// What handlers have counted against the budget.
    held: AtomicUsize,
    gone: AtomicBool,
    closing: AtomicBool,
    aborted: AtomicBool,
    drain_is_delayed: AtomicBool,
    /// What most connections never use, kept out of their idle size.
    rare: OnceLock<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    values: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    on_gone: Notify,
    outbox: OnceLock<Outbox>,
}

impl Connection {
    pub(super) fn new(server: Arc<Shared>, id: u64, peer: Peer) -> Self {
        let (task, held, gone, closing, aborted, drain_is_delayed, rare) = Default::default();
        Self(Arc::new(Inner { server, id, peer, task, held, gone, closing, aborted, drain_is_delayed, rare }))
    }

    /// A connection that belongs to no server, with the default limits, for testing a codec.
    pub fn detached() -> Self {
        Self::new(Shared::detached(), 0, Peer::Local)
    }

    /// A number that no other connection to this server has had.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Who is at the other end.
    pub fn peer(&self) -> Peer {
        self.0.peer
    }

    /// The size of the largest message that a codec should accept.
    pub fn max_message_size(&self) -> usize {
        self.server().settings.max_message_size
    }

    /// The most memory that one request may take once it is decoded.
    #[inline]
    pub fn max_decoded_size(&self) -> usize {
        self.server().settings.max_decoded_size
    }

    /// How deeply the values of a request may nest.
    #[inline]
    pub fn max_depth(&self) -> usize {
        self.server().settings.max_depth
    }

    /// The connection's value of type `T`, made on first use. It is dropped when the connection closes.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut values = self.rare().values.lock();
        find(&values).unwrap_or_else(|| {
            let value = Arc::new(T::default());
            values.push(value.clone());
            value
        })
    }

    /// The connection's value of type `T`, if it has one.
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        find(&self.0.rare.get()?.values.lock())
    }

    /// Sets the connection's value of type `T`.
    pub fn set<T: Any + Send + Sync>(&self, value: T) {
        let mut values = self.rare().values.lock();
        let old = values.iter().position(|value| value.is::<T>()).map(|index| values.swap_remove(index));
        values.push(Arc::new(value));
        drop(values);
        drop(old);
    }

    /// Logs a warning that the peer caused. The server keeps such warnings few, short and free of control characters.
    pub fn warn(&self, what: impl fmt::Display) {
        self.server().warn(Some(self.peer()), what);
    }

    /// A way to send messages that nobody asked for. While one exists, the connection is not idle.
    pub fn pusher(&self) -> Pusher {
        Pusher::new(self.clone())
    }

    /// Starts no more calls, and closes once those in flight are answered.
    pub fn close(&self) {
        self.0.closing.store(true, SeqCst);
        self.wake();
    }

    /// While this is set, a [shutdown](crate::Running::shutdown) lets the connection go on taking calls, and waits.
    pub fn delay_drain(&self, is_delayed: bool) {
        self.0.drain_is_delayed.store(is_delayed, SeqCst);
        self.wake();
    }

    /// Closes at once, dropping unsent replies.
    pub fn abort(&self) {
        self.0.aborted.store(true, SeqCst);
        self.close();
    }

    /// Waits until nothing more can be sent to the peer.
    pub async fn closed(&self) {
        let mut gone = pin!(self.rare().on_gone.notified());
        gone.as_mut().enable();
        if !self.is_gone() {
            gone.await;
        }
    }

    pub(super) fn poll_send_part(
        &self,
        cx: &mut Context<'_>,
        slot: u32,
        part: &mut Option<Bytes>,
    ) -> Poll<Result<(), Disconnected>> {
        self.open_outbox().poll_send_part(cx, self, slot, part)
    }

    #[inline]
    pub(super) fn server(&self) -> &Shared {
        &self.0.server
    }

    #[inline]
    pub(super) fn held(&self) -> &AtomicUsize {
        &self.0.held
    }

    /// The memory that its handlers hold, have sent or have pushed.
    #[inline]
    pub(super) fn heap(&self) -> usize {
        self.0.held.load(Relaxed) + self.outbox().map_or(0, Outbox::memory)
    }

    pub(super) fn set_task(&self, task: Waker) {
        self.0.task.get_or_init(|| task);
    }

    /// Unlike the id, it tells apart the connections of different servers, for as long as a clone is kept.
    pub(super) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn wake(&self) {
        self.0.task.get().into_iter().for_each(Waker::wake_by_ref);
    }

    #[inline]
    pub(super) fn outbox(&self) -> Option<&Outbox> {
        self.0.rare.get()?.outbox.get()
    }

    pub(super) fn open_outbox(&self) -> &Outbox {
        self.rare().outbox.get_or_init(Outbox::default)
    }

    #[inline]
    pub(super) fn is_closing(&self) -> bool {
        self.0.closing.load(SeqCst)
    }

    pub(super) fn drain_is_delayed(&self) -> bool {
        self.0.drain_is_delayed.load(SeqCst)
    }

    pub(super) fn is_aborted(&self) -> bool {
        self.0.aborted.load(SeqCst)
    }

    #[inline]
    pub(super) fn is_gone(&self) -> bool {
        self.0.gone.load(SeqCst)
    }

    /// Tells handlers and pushers that nothing more can be sent.
    pub(super) fn set_gone(&self) {
        self.0.gone.store(true, SeqCst);
        // Making the rare part here, if need be, orders this against a first waiter that is just making it.
        self.rare().on_gone.notify_waiters();
        self.open_outbox().clear();
    }

    /// Drops the connection's values, which may hold clones of it.
    pub(super) fn clear_state(&self) {
        let values = std::mem::take(&mut *self.rare().values.lock());
        drop(values);
    }

    fn rare(&self) -> &Rare {
        self.0.rare.get_or_init(Box::default)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("id", &self.id()).field("peer", &self.peer()).finish()
    }
}

fn find<T: Any + Send + Sync>(values: &[Arc<dyn Any + Send + Sync>]) -> Option<Arc<T>> {
    values.iter().find(|value| value.is::<T>())?.clone().downcast().ok()
}
