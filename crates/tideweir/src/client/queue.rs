use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::limit::Limit;
use super::{Error, ErrorKind};

/// Calls that wait for room. Each caller's calls keep their order, and callers take turns.
///
/// It holds only wakers: a request stays with its caller until there is room for it. A wake-up is a hint that
/// reserves nothing, because the woken call may not be polled for a long time. See [`Offer`].
#[derive(Default)]
pub(super) struct Queue {
    /// Made when the first call has to wait, to keep a lone connection small.
    shared: OnceLock<Arc<Shared>>,
}

#[derive(Default)]
struct Shared {
    len: AtomicUsize,
    occupied: AtomicBool,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    waiting: BTreeMap<Ticket, Waker>,
    /// Those that were woken during the offer and have yet to try, and whether the offer has already seen that.
    woken: BTreeMap<Ticket, bool>,
    has_offer: bool,
    /// How often room has been announced.
    announcements: u64,
    /// The round being served, and the round of each caller's latest call.
    round: u64,
    rounds: BTreeMap<u64, u64>,
    arrivals: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    round: u64,
    arrival: u64,
}

impl Queue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.shared.get().map_or(0, |shared| shared.len.load(Relaxed))
    }

    /// Whether a new call would overtake nobody, not even one that has been woken and has yet to try.
    #[inline]
    pub(super) fn is_clear(&self) -> bool {
        self.shared.get().is_none_or(|shared| !shared.occupied.load(Relaxed))
    }

    /// Waits until `attempt` gives a result. It is called on arrival and on each wake, with whether it may take room.
    pub(super) async fn wait<T>(
        &self,
        caller: u64,
        deadline: Instant,
        max_wait: Duration,
        mut attempt: impl FnMut(bool) -> Option<Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut place = Place { queue: self, caller, ticket: None };
        let waiting = poll_fn(|cx| {
            // Joining before trying means that room which appears in between still wakes this call.
            let Some((has_turn, announcements)) = place.join(cx.waker()) else { return Poll::Pending };
            let outcome = attempt(has_turn);
            if has_turn && outcome.is_none() {
                // The room is gone, which ends the offer, unless more has appeared meanwhile.
                self.edit(|line| (line.announcements == announcements).then(|| line.woken.clear()));
            }
            outcome.map_or(Poll::Pending, Poll::Ready)
        });
        within(deadline, max_wait, waiting).await?
    }

    /// Lets the first `count` calls try. If the last of them finds room, the next one tries too.
    ///
    /// The caller must keep the offer going, if it is given one. There is at most one at a time.
    #[inline]
    pub(super) fn offer(&self, count: usize) -> Option<Offer> {
        let shared = self.shared.get().filter(|_| !self.is_clear())?;
        shared.edit(|line| {
            let had_offer = mem::replace(&mut line.has_offer, true);
            line.announcements += 1;
            line.wake(count);
            (!had_offer).then(|| Offer(Some(shared.clone())))
        })
    }

    /// Wakes the first `count` calls, and does not check that they try.
    pub(super) fn wake(&self, count: usize) {
        if self.len() > 0 {
            self.edit(|line| line.wake(count));
        }
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Line) -> T) -> T {
        self.shared.get_or_init(Arc::default).edit(edit)
    }
}

/// Limits a wait that comes before a call is sent.
pub(super) async fn within<T>(
    deadline: Instant,
    max_wait: Duration,
    wait: impl Future<Output = T>,
) -> Result<T, Error> {
    let patience = Limit::For(max_wait).start(Instant::now());
    timeout_at(deadline.min(patience), wait).await.map_err(|_| match patience < deadline {
        true => Error::new(ErrorKind::Refused).because(format!("no room within max_wait ({max_wait:?})")),
        false => Error::new(ErrorKind::TimedOut).because("the call was never sent"),
    })
}

/// Room that a connection has announced. Its task yields to the woken calls, and passes on what they do not take.
pub(super) struct Offer(Option<Arc<Shared>>);

impl Offer {
    /// Wakes the next call in place of those that have let a whole yield go by. Returns whether to yield again.
    pub(super) fn pass_on(&mut self) -> bool {
        let has_ended = |line: &mut Line| {
            let before = line.woken.len();
            line.woken.retain(|_, was_seen| !mem::replace(was_seen, true));
            line.wake(usize::from(line.woken.len() < before));
            line.has_offer = !line.woken.is_empty();
            !line.has_offer
        };
        self.0.take_if(|shared| shared.edit(has_ended));
        self.0.is_some()
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let Some(shared) = &self.0 else { return };
        shared.edit(|line| {
            line.has_offer = false;
            line.woken.clear();
            line.wake(usize::MAX);
        });
    }
}

impl Shared {
    fn edit<T>(&self, edit: impl FnOnce(&mut Line) -> T) -> T {
        let mut line = self.line.lock();
        let result = edit(&mut line);
        self.len.store(line.waiting.len(), Relaxed);
        self.occupied.store(line.waiting.len() + line.woken.len() > 0, Relaxed);
        result
    }
}

impl Line {
    fn ticket(&mut self, caller: u64) -> Ticket {
        if self.rounds.len() > 2 * self.waiting.len() + 16 {
            self.forget_idle_callers();
        }
        let latest = self.rounds.entry(caller).or_default();
        *latest = self.round.max(*latest) + 1;
        self.arrivals += 1;
        Ticket { round: *latest, arrival: self.arrivals }
    }

    fn forget_idle_callers(&mut self) {
        self.rounds.retain(|_, latest| *latest > self.round);
        // Callers whose calls expired can be ahead of the round with nothing waiting.
        while self.rounds.len() > self.waiting.len() {
            self.rounds.pop_first();
        }
    }

    fn wake(&mut self, count: usize) {
        for _ in 0..count {
            let Some((ticket, waker)) = self.waiting.pop_first() else { return };
            self.round = self.round.max(ticket.round);
            self.woken.extend(self.has_offer.then_some((ticket, false)));
            waker.wake();
        }
    }
}

/// A call's place in the line, which it keeps if it is woken in vain.
struct Place<'a> {
    queue: &'a Queue,
    caller: u64,
    ticket: Option<Ticket>,
}

impl Place<'_> {
    /// Returns whether it is this call's turn and the count of announcements, or `None` if nothing has changed for it.
    fn join(&mut self, waker: &Waker) -> Option<(bool, u64)> {
        self.queue.edit(|line| {
            let arriving = self.ticket.is_none();
            let ticket = *self.ticket.get_or_insert_with(|| line.ticket(self.caller));
            if line.waiting.insert(ticket, waker.clone()).is_some() {
                return None;
            }
            line.woken.remove(&ticket);
            Some((!arriving || (line.waiting.len() == 1 && line.woken.is_empty()), line.announcements))
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        self.queue.edit(|line| {
            line.waiting.remove(&ticket);
            line.woken.remove(&ticket);
            if line.woken.is_empty() {
                if line.waiting.is_empty() {
                    line.rounds.clear();
                }
                line.wake(1);
            }
        });
    }
}
