//! A budget of memory, and the reservations that are taken from it before the memory is allocated.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::lanes::{Content, LANES, Lanes, Purpose, Share, Source, lane_of};
use crate::sync::{AtomicBool, Mutex};

/// How many bytes of small calls a connection may take in a turn before it tells the budget.
pub(super) const LEASE: usize = 128 << 10;

/// A number of bytes that connections share. Each lane serves its waiters in order, and smaller lanes go first.
pub(crate) struct Budget {
    state: Mutex<State>,
    signals: Signals,
}

/// What every call reads. These seldom change, so they have a cache line away from the lock.
#[repr(align(128))]
#[derive(Default)]
struct Signals {
    has_room: AtomicBool,
    is_overflowing: AtomicBool,
    is_backed_up: AtomicBool,
}

#[derive(Default)]
struct State {
    lanes: Lanes,
    waiting: [BTreeMap<NonZeroU64, Waiter>; LANES],
    /// The shares of waiters that have been served and have yet to collect.
    granted: BTreeMap<NonZeroU64, Share>,
    /// The tasks whose polls wait, each with its lane. They go before that lane's waiters.
    gated: BTreeMap<NonZeroU64, Waker>,
    gated_in: [usize; LANES],
    tickets: u64,
}

struct Waiter {
    share: Share,
    wants: usize,
    waker: Waker,
}

impl Budget {
    /// Of `capacity`, the `headroom` is kept for replies that are larger than their allowance.
    pub(crate) fn new(capacity: usize, headroom: usize) -> Arc<Self> {
        let state = Mutex::new(State { lanes: Lanes::new(capacity, headroom), ..State::default() });
        let budget = Self { state, signals: Signals::default() };
        budget.edit(|_| ());
        Arc::new(budget)
    }

    pub(crate) fn used(&self) -> usize {
        self.state.lock().lanes.total()
    }

    /// Whether the smallest lane has room for a [`LEASE`], and nothing waits for it.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.signals.has_room.load(Relaxed)
    }

    /// Whether unsent replies hold so much that few more overruns would fit.
    #[inline]
    pub(crate) fn is_backed_up(&self) -> bool {
        self.signals.is_backed_up.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_overflowing(&self) -> bool {
        self.signals.is_overflowing.load(Relaxed)
    }

    /// Whether a handler may be polled although its reply may overrun its allowance and take `bytes`.
    ///
    /// Without room, it waits only for replies that are ready to leave, since they need no handler to
    /// run. A call that `can_wait` holds nothing that another needs, so it waits for any room.
    pub(crate) fn allows_poll(&self, bytes: usize, can_wait: bool) -> bool {
        self.state.lock().allows_poll(bytes, can_wait)
    }

    /// Makes a change, and then serves the waiters that now fit.
    fn edit<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (total, was_overflowing) = (state.lanes.total(), state.lanes.is_overflowing());
        let ready = |state: &State| [0, 1, 2, 3].map(|lane| state.lanes.has_ready_reply(lane));
        let had_ready = ready(&state);
        let result = change(&mut state);
        let is_overflowing = state.lanes.is_overflowing();
        if !state.gated.is_empty()
            && (state.lanes.total() < total || (was_overflowing && !is_overflowing) || had_ready != ready(&state))
        {
            state.gated.values().for_each(Waker::wake_by_ref);
        }
        (0..LANES).for_each(|lane| state.serve(lane));

        let has_room = state.lanes.room(0, Purpose::Admission) >= LEASE && state.is_first(0, None);
        let publish = |signal: &AtomicBool, value| {
            if signal.load(Relaxed) != value {
                signal.store(value, Relaxed);
            }
        };
        publish(&self.signals.has_room, has_room);
        publish(&self.signals.is_overflowing, is_overflowing);
        publish(&self.signals.is_backed_up, state.lanes.is_backed_up());
        result
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("used", &self.used()).finish_non_exhaustive()
    }
}

impl State {
    fn ticket(&mut self) -> NonZeroU64 {
        self.tickets += 1;
        NonZeroU64::MIN.saturating_add(self.tickets)
    }

    fn is_first(&self, lane: usize, ticket: Option<NonZeroU64>) -> bool {
        let first = self.waiting[lane].first_key_value();
        self.gated_in[lane] == 0 && first.is_none_or(|(first, _)| ticket.is_some_and(|ticket| ticket < *first))
    }

    /// Grows a share unless that would overtake a waiter. The holder of a spare never waits for its own lane.
    fn admit(&mut self, share: &mut Share, bytes: usize, ticket: Option<NonZeroU64>, may_take_spare: bool) -> bool {
        let lane = lane_of(bytes);
        let has_turn = self.is_first(lane, ticket) || (share.source == Source::Spare && lane <= share.lane.into());
        bytes <= share.bytes || (has_turn && self.lanes.resize(share, bytes, Purpose::Admission, may_take_spare))
    }

    fn serve(&mut self, lane: usize) {
        while self.gated_in[lane] == 0
            && let Some(mut first) = self.waiting[lane].first_entry()
            && let Waiter { share, wants, .. } = first.get_mut()
            && self.lanes.resize(share, *wants, Purpose::Admission, true)
        {
            let (ticket, Waiter { share, waker, .. }) = first.remove_entry();
            self.granted.insert(ticket, share);
            waker.wake();
        }
    }

    /// Takes a waiter out of its queue, or collects what it was granted.
    fn recall(&mut self, ticket: NonZeroU64) -> Option<Share> {
        let mut queues = self.waiting.iter_mut();
        self.granted.remove(&ticket).or_else(|| Some(queues.find_map(|queue| queue.remove(&ticket))?.share))
    }

    fn allows_poll(&self, bytes: usize, can_wait: bool) -> bool {
        let (lanes, lane) = (&self.lanes, lane_of(bytes));
        let fits = bytes <= lanes.room(lane, Purpose::Poll) || lanes.has_spare(lane);
        fits || !(can_wait || lanes.has_ready_reply(lane) || lanes.is_overflowing())
    }
}

/// Bytes of a [`Budget`], which go back when this is dropped. The default holds none.
#[derive(Default)]
pub(crate) struct Reservation {
    budget: Option<Arc<Budget>>,
    share: Share,
    /// Its place in a queue, while it waits. The budget then keeps the share.
    ticket: Option<NonZeroU64>,
}

impl Reservation {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.share.bytes
    }

    /// Whether it neither holds nor awaits anything.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.budget.is_none()
    }

    /// Grows to `bytes`, or queues and has `waker` woken once it has. It keeps what it holds meanwhile.
    pub(crate) fn poll_grow(&mut self, budget: &Arc<Budget>, bytes: usize, waker: &Waker) -> bool {
        self.poll(budget, bytes, waker, true)
    }

    /// Like [`poll_grow`](Self::poll_grow), for memory that is not in use yet, which it gives back while it waits.
    pub(crate) fn poll_reserve(&mut self, budget: &Arc<Budget>, bytes: usize, waker: &Waker) -> bool {
        self.poll(budget, bytes, waker, false)
    }

    /// Grows to `bytes` if that takes no waiting.
    pub(crate) fn try_grow(&mut self, budget: &Arc<Budget>, bytes: usize, may_take_spare: bool) -> bool {
        self.edit(budget, |state, share| state.admit(share, bytes, None, may_take_spare))
    }

    #[inline]
    pub(crate) fn stop_waiting(&mut self) {
        if let Some(budget) = self.budget.as_ref().filter(|_| self.ticket.is_some()).cloned() {
            self.edit(&budget, |_, _| ());
        }
    }

    /// Gives back all but `bytes`, unless it is waiting to grow.
    #[inline]
    pub(crate) fn shrink(&mut self, bytes: usize) {
        if let Some(budget) =
            self.budget.as_ref().filter(|_| bytes < self.share.bytes && self.ticket.is_none()).cloned()
        {
            self.edit(&budget, |state, share| state.lanes.resize(share, bytes, Purpose::Admission, false));
        }
    }

    /// Whether it has its lane's place outside the budget, where it can grow to the end of the lane without waiting.
    pub(crate) fn is_spare(&self) -> bool {
        self.share.source == Source::Spare
    }

    /// If it is a spare, gives back all but `bytes` and stays one.
    pub(crate) fn trim_spare(&mut self, bytes: usize) {
        if let Some(budget) = self.budget.as_ref().filter(|_| self.is_spare() && bytes < self.share.bytes).cloned() {
            self.edit(&budget, |state, share| state.lanes.set(share, Share { bytes, ..*share }));
        }
    }

    /// Becomes a share of `budget` for a reply of `bytes` that has been made, if that fits.
    pub(super) fn cover_reply(&mut self, budget: &Arc<Budget>, bytes: usize, content: Content) -> bool {
        if self.budget.as_ref().is_some_and(|own| !Arc::ptr_eq(own, budget)) {
            let mut moved = Self::default();
            return moved.cover_reply(budget, bytes, content).then(|| *self = moved).is_some();
        }
        self.edit(budget, |State { lanes, .. }, share| {
            let fits = lanes.resize(share, bytes, Purpose::Overrun, true);
            lanes.set(share, Share { content, ..*share });
            fits
        })
    }

    /// Counts a reply that is ready to leave and fitted nowhere.
    pub(super) fn overflow(budget: &Arc<Budget>, bytes: usize) -> Self {
        let (mut overflow, lane) = (Self::default(), lane_of(bytes) as u8);
        let new = Share { bytes, lane, source: Source::Overflow, content: Content::ReadyReply };
        overflow.edit(budget, |state, share| state.lanes.set(share, new));
        overflow
    }

    /// Notes that the reply which it covers now waits only for its peer.
    pub(crate) fn set_ready(&mut self) {
        if let Some(budget) = self.budget.clone() {
            self.edit(&budget, |state, share| state.lanes.set(share, Share { content: Content::ReadyReply, ..*share }));
        }
    }

    /// Counts `bytes` that handlers hold of their own accord. It never waits.
    #[inline]
    pub(crate) fn set_heap(&mut self, budget: &Arc<Budget>, bytes: usize) {
        self.force(budget, bytes, Source::Heap);
    }

    /// Whether others wait for the lane that it holds memory in.
    pub(crate) fn is_wanted(&self) -> bool {
        let Some(budget) = self.budget.as_ref().filter(|_| self.share.bytes > 0) else { return false };
        self.share.source == Source::Overflow || !budget.state.lock().is_first(self.share.lane.into(), None)
    }

    /// Sets its size in the smallest lane, whether or not there is room.
    #[inline]
    pub(super) fn force(&mut self, budget: &Arc<Budget>, bytes: usize, source: Source) {
        if bytes != self.share.bytes {
            self.edit(budget, |state, share| state.lanes.set(share, Share { bytes, source, ..Share::default() }));
        }
    }

    fn poll(&mut self, budget: &Arc<Budget>, bytes: usize, waker: &Waker, keeps: bool) -> bool {
        let place = self.ticket;
        self.ticket = self.edit(budget, |state, share| {
            if state.admit(share, bytes, place, true) {
                return None;
            }
            if !keeps {
                state.lanes.set(share, Share::default());
            }
            let ticket = place.unwrap_or_else(|| state.ticket());
            state.waiting[lane_of(bytes)].insert(ticket, Waiter { share: *share, wants: bytes, waker: waker.clone() });
            Some(ticket)
        });
        if self.ticket.is_some() {
            self.budget.get_or_insert_with(|| budget.clone());
        }
        self.ticket.is_none()
    }

    /// Leaves any queue, and changes the share.
    #[inline(never)]
    fn edit<T>(&mut self, budget: &Arc<Budget>, change: impl FnOnce(&mut State, &mut Share) -> T) -> T {
        let result = budget.edit(|state| {
            self.share = self.ticket.take().and_then(|ticket| state.recall(ticket)).unwrap_or(self.share);
            change(state, &mut self.share)
        });
        match (self.share.bytes, &self.budget) {
            (0, _) => (self.budget, self.share) = (None, Share::default()),
            (_, None) => self.budget = Some(budget.clone()),
            _ => {}
        }
        result
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if let Some(budget) = self.budget.take() {
            self.edit(&budget, |state, share| state.lanes.set(share, Share::default()));
        }
    }
}

/// A connection's wait to poll handlers; see [`Budget::allows_poll`].
#[derive(Default)]
pub(crate) struct Gate(Option<(Arc<Budget>, NonZeroU64, usize)>);

impl Gate {
    /// Says whether the poll may go ahead. If not, `waker` is woken when that may have changed, until this is dropped.
    pub(crate) fn allows(&mut self, budget: &Arc<Budget>, bytes: usize, can_wait: bool, waker: &Waker) -> bool {
        budget.edit(|state| {
            let allows = state.allows_poll(bytes, can_wait);
            if !allows && self.0.is_none() {
                let (ticket, lane) = (state.ticket(), lane_of(bytes));
                state.gated.insert(ticket, waker.clone());
                state.gated_in[lane] += 1;
                self.0 = Some((budget.clone(), ticket, lane));
            }
            allows
        })
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.0.is_some()
    }
}

impl Drop for Gate {
    #[inline]
    fn drop(&mut self) {
        if let Some((budget, ticket, lane)) = self.0.take() {
            budget.edit(|state| {
                state.gated.remove(&ticket);
                state.gated_in[lane] -= 1;
            });
        }
    }
}
