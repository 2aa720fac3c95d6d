use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use crate::sync::{AtomicBool, Mutex};

/// Tasks that wait for something, first come first served.
///
/// A task joins and then looks again at what it waits for; whoever changes that does so before waking. One of the two
/// then sees the other, so no wake-up is lost.
#[derive(Default)]
pub(crate) struct Waiters {
    line: Mutex<Line>,
    occupied: AtomicBool,
}

#[derive(Default)]
struct Line {
    wakers: BTreeMap<NonZeroU64, Waker>,
    issued: u64,
}

/// A task's place in line. A task that is woken and has to wait again keeps its place.
#[derive(Default)]
pub(crate) struct Ticket(Option<NonZeroU64>);

impl Ticket {
    /// Whether its holder has had to wait.
    pub(crate) fn is_issued(&self) -> bool {
        self.0.is_some()
    }
}

impl Waiters {
    pub(crate) fn join(&self, ticket: &mut Ticket, waker: &Waker) {
        let mut line = self.line.lock();
        let number = *ticket.0.get_or_insert_with(|| {
            line.issued += 1;
            NonZeroU64::MIN.saturating_add(line.issued)
        });
        line.wakers.entry(number).or_insert_with(|| waker.clone());
        self.occupied.store(true, SeqCst);
    }

    /// Gives up a place, and says whether its holder was woken and has not joined since.
    #[inline(always)]
    pub(crate) fn leave(&self, ticket: &mut Ticket) -> bool {
        ticket.0.take().is_some_and(|number| self.shorten(|wakers| wakers.remove(&number).is_none()))
    }

    /// Wakes the first `count` in line.
    #[inline(always)]
    pub(crate) fn wake(&self, count: usize) {
        if !self.is_empty() {
            self.shorten(|wakers| {
                std::iter::from_fn(|| wakers.pop_first()).take(count).for_each(|(_, waker)| waker.wake())
            });
        }
    }

    #[inline(never)]
    fn shorten<T>(&self, remove: impl FnOnce(&mut BTreeMap<NonZeroU64, Waker>) -> T) -> T {
        let mut line = self.line.lock();
        let removed = remove(&mut line.wakers);
        self.occupied.store(!line.wakers.is_empty(), SeqCst);
        removed
    }

    #[inline]
    pub(crate) fn wake_all(&self) {
        self.wake(usize::MAX);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.occupied.load(SeqCst)
    }
}
