use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::limit::Limit;
use super::{Error, ErrorKind};

/// A call that has been woken keeps its turn for one to two of these.
const TICK: Duration = Duration::from_millis(20);

/// Calls that wait for room. Each caller's calls keep their order, and callers take turns.
///
/// It holds only wakers: a request stays with its caller until there is room for it.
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
    /// Those that have been woken and have yet to try, and whether the usher has seen that.
    woken: BTreeMap<Ticket, bool>,
    usher: Option<AbortHandle>,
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
        let patience = Limit::For(max_wait).start(Instant::now());
        let mut place = Place { queue: self, caller, ticket: None };
        let waiting = poll_fn(|cx| {
            // Joining before trying means that room which appears in between still wakes this call.
            let outcome = place.join(cx.waker()).and_then(&mut attempt);
            outcome.map_or(Poll::Pending, Poll::Ready)
        });
        match timeout_at(deadline.min(patience), waiting).await {
            Ok(outcome) => outcome,
            Err(_) if patience < deadline => {
                Err(Error::new(ErrorKind::Refused).because(format!("no room within max_wait ({max_wait:?})")))
            }
            Err(_) => Err(Error::new(ErrorKind::TimedOut).because("the call was never sent")),
        }
    }

    /// Lets the first `count` calls try. If the last of them finds room, the next one tries too.
    #[inline]
    pub(super) fn wake(&self, count: usize) {
        if self.len() > 0 {
            self.edit(|line| line.wake(count));
        }
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Line) -> T) -> T {
        self.shared.get_or_init(Arc::default).edit(edit)
    }
}

impl Shared {
    fn edit<T>(self: &Arc<Self>, edit: impl FnOnce(&mut Line) -> T) -> T {
        let mut line = self.line.lock();
        let result = edit(&mut line);
        self.len.store(line.waiting.len(), Relaxed);
        self.occupied.store(line.waiting.len() + line.woken.len() > 0, Relaxed);
        if line.waits_for_woken() && line.usher.as_ref().is_none_or(AbortHandle::is_finished) {
            line.usher = Handle::try_current().ok().map(|runtime| runtime.spawn(self.clone().usher()).abort_handle());
        }
        result
    }

    /// Takes the turn away from a call that nobody polls, such as one whose handler is held back for want of memory.
    async fn usher(self: Arc<Self>) {
        while self.edit(Line::pass_over_absent) {
            sleep(TICK).await;
        }
    }
}

impl Line {
    fn waits_for_woken(&self) -> bool {
        !self.waiting.is_empty() && !self.woken.is_empty()
    }

    /// Returns whether to look again.
    fn pass_over_absent(&mut self) -> bool {
        let before = self.woken.len();
        self.woken.retain(|_, was_seen| !mem::replace(was_seen, true));
        if self.woken.len() < before {
            // Any number of the next ones may be absent too.
            self.wake(usize::MAX);
        }
        if !self.waits_for_woken() {
            self.usher = None;
        }
        self.usher.is_some()
    }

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
            self.woken.insert(ticket, false);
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
    /// Returns whether it is this call's turn, or `None` if nothing has changed for it.
    fn join(&mut self, waker: &Waker) -> Option<bool> {
        self.queue.edit(|line| {
            let arriving = self.ticket.is_none();
            let ticket = *self.ticket.get_or_insert_with(|| line.ticket(self.caller));
            if line.waiting.insert(ticket, waker.clone()).is_some() {
                return None;
            }
            line.woken.remove(&ticket);
            Some(!arriving || (line.waiting.len() == 1 && line.woken.is_empty()))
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
                line.wake(1);
            }
            if line.woken.is_empty() {
                line.rounds.clear();
            }
        });
    }
}
