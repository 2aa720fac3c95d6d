use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};
use std::task::Waker;

use tokio::time::Instant;

use crate::client::Error;
use crate::client::call::Expects;
use crate::client::limit::Limit;
use crate::client::method::Method;

/// An id is a slot's index below a count of its uses, so a second reply to one call matches nothing.
const INDEX_BITS: u32 = 20;
const NONE: u32 = (1 << INDEX_BITS) - 1;
pub(super) const ONEWAY_ID: u32 = i32::MAX as u32;

/// The calls of one connection.
///
/// A slot is reused only when the caller has let go and the server has answered, in either order.
pub(super) struct Calls<R> {
    slots: Vec<Slot<R>>,
    free: u32,
    /// Calls in the order sent: those that wait for a reply, and oneway calls that wait to be written.
    unanswered: List,
    unwritten: List,
    in_flight: usize,
}

pub(super) struct Slot<R> {
    id: u32,
    previous: u32,
    next: u32,
    in_flight: bool,
    held: bool,
    pub(super) expects: Expects,
    /// It is in flight, and its caller still wants to hear of it.
    pub(super) awaited: bool,
    /// The caller's limit while it is awaited, and afterwards the time to give up on the connection.
    pub(super) limit: Limit,
    /// When the connection's task first saw it.
    pub(super) started: Option<Instant>,
    /// Where it lies in all that the connection sends.
    pub(super) bytes: Range<u64>,
    pub(super) waker: Option<Waker>,
    /// Parts that the caller has yet to take, each with its size.
    pub(super) parts: VecDeque<(R, usize)>,
    pub(super) outcome: Option<Result<Option<R>, Error>>,
    /// How much the outcome adds to the connection's sum of small replies, under a memory budget.
    pub(super) size: u32,
    pub(super) method: Method,
}

#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
}

impl<R> Calls<R> {
    pub(super) fn new() -> Self {
        let empty = List { first: NONE, last: NONE };
        Self { slots: Vec::new(), free: NONE, unanswered: empty, unwritten: empty, in_flight: 0 }
    }

    #[inline]
    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// The id that the next call gets, if any is left.
    #[inline]
    pub(super) fn next_id(&self) -> Option<u32> {
        match self.free {
            NONE => Some(self.slots.len() as u32).filter(|&index| index < NONE),
            free => Some(self[free].id),
        }
    }

    /// Adds an awaited call and returns its index.
    #[inline(always)]
    pub(super) fn insert(&mut self, method: Method, expects: Expects, limit: Limit, bytes: Range<u64>) -> u32 {
        if self.free == NONE {
            self.grow();
        }
        let index = self.free;
        self.free = self[index].next;
        let list = self.list(expects);
        let previous = std::mem::replace(&mut list.last, index);
        match previous {
            NONE => list.first = index,
            _ => self[previous].next = index,
        }
        self.in_flight += 1;
        let slot = &mut self[index];
        (slot.previous, slot.next, slot.method) = (previous, NONE, method);
        (slot.in_flight, slot.held, slot.awaited) = (true, true, true);
        (slot.expects, slot.limit, slot.started, slot.bytes) = (expects, limit, None, bytes);
        index
    }

    /// The unanswered call with this id.
    #[inline]
    pub(super) fn find(&self, id: u32) -> Option<u32> {
        let slot = self.slots.get((id & NONE) as usize)?;
        (slot.id == id && slot.in_flight && slot.expects != Expects::Nothing).then_some(id & NONE)
    }

    #[inline]
    pub(super) fn oldest_unanswered(&self) -> Option<u32> {
        some(self.unanswered.first)
    }

    #[inline]
    pub(super) fn oldest_unwritten(&self) -> Option<u32> {
        some(self.unwritten.first)
    }

    /// Starts the clock of each new call, and returns the earliest of their deadlines.
    pub(super) fn start_new(&mut self, now: Instant) -> Option<Instant> {
        let (mut earliest, mut last_timeout) = (None, None);
        for mut index in [self.unanswered.last, self.unwritten.last] {
            while let Some(slot) = self.slots.get_mut(index as usize).filter(|slot| slot.started.is_none()) {
                slot.started = Some(now);
                // Most calls of a batch have the same limit, and adding to an instant is slow.
                match last_timeout {
                    Some((limit, deadline)) if limit == slot.limit => slot.limit = Limit::Until(deadline),
                    _ => {
                        let (limit, deadline) = (slot.limit, slot.limit.start(now));
                        last_timeout = Some((limit, deadline));
                        earliest = Some(deadline.min(earliest.unwrap_or(deadline)));
                    }
                }
                index = slot.previous;
            }
        }
        earliest
    }

    /// The indexes of the calls in flight.
    pub(super) fn indexes(&self) -> impl Iterator<Item = u32> {
        let walk = |list: List| std::iter::successors(some(list.first), |&index| some(self[index].next));
        walk(self.unanswered).chain(walk(self.unwritten))
    }

    /// Notes that the connection is done with a call.
    #[inline]
    pub(super) fn land(&mut self, index: u32) {
        let Slot { previous, next, expects, .. } = self[index];
        match previous {
            NONE => self.list(expects).first = next,
            _ => self[previous].next = next,
        }
        match next {
            NONE => self.list(expects).last = previous,
            _ => self[next].previous = previous,
        }
        self.in_flight -= 1;
        self[index].in_flight = false;
        self.recycle(index);
    }

    /// Notes that the caller is done with a call.
    #[inline]
    pub(super) fn release(&mut self, index: u32) {
        self[index].held = false;
        self.recycle(index);
    }

    #[inline]
    fn recycle(&mut self, index: u32) {
        let slot = &mut self.slots[index as usize];
        if !slot.held && !slot.in_flight {
            slot.id = (slot.id + (1 << INDEX_BITS)) & ONEWAY_ID;
            slot.next = std::mem::replace(&mut self.free, index);
        }
    }

    #[inline]
    fn list(&mut self, expects: Expects) -> &mut List {
        if expects == Expects::Nothing { &mut self.unwritten } else { &mut self.unanswered }
    }

    fn grow(&mut self) {
        self.free = self.slots.len() as u32;
        if self.slots.is_empty() {
            // Most of a large fleet's connections never have a second call in flight.
            self.slots.reserve_exact(1);
        }
        self.slots.push(Slot {
            id: self.free,
            previous: NONE,
            next: NONE,
            in_flight: false,
            held: false,
            expects: Expects::Nothing,
            awaited: false,
            limit: Limit::For(Default::default()),
            started: None,
            bytes: 0..0,
            waker: None,
            parts: VecDeque::new(),
            outcome: None,
            size: 0,
            method: Method::default(),
        });
    }
}

impl<R> Slot<R> {
    #[inline]
    pub(super) fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl<R> Index<u32> for Calls<R> {
    type Output = Slot<R>;

    #[inline]
    fn index(&self, index: u32) -> &Slot<R> {
        &self.slots[index as usize]
    }
}

impl<R> IndexMut<u32> for Calls<R> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut Slot<R> {
        &mut self.slots[index as usize]
    }
}

#[inline]
fn some(index: u32) -> Option<u32> {
    (index != NONE).then_some(index)
}
