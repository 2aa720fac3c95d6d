use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;

use super::{Ticket, Waiters};
use crate::sync::{AtomicBool, AtomicUsize, Mutex};

/// A connection that holds no more than this is never the cause of a shortage.
pub(crate) const SMALL: usize = 16 << 10;
/// How far an account may lag behind the truth in the middle of a batch.
const LAG: usize = 128 << 10;

/// The memory of a whole server.
///
/// The last quarter is a reserve for small calls. Anything larger then needs the *overdraft*, of which there is one:
/// it lets one connection finish what it has begun, and so free memory for the rest, without opening the way for all.
/// Its holder may in turn wait for a call that is held back, so there is also one *pass* for such calls.
#[derive(Default)]
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    overdrawn: AtomicBool,
    /// How often the pass has been asked for since it was last free. The first to ask has it.
    pass_asked: AtomicUsize,
    /// How much of `used` is on the overdraft, and so takes nothing from the reserve.
    debt: AtomicUsize,
    for_relief: Waiters,
    /// The levels below which one of those could go on: of `used`, and of `used` less the debt.
    relief_below: [AtomicUsize; 2],
    for_overdraft: Waiters,
    /// How many accounts are held up for want of memory.
    wanting: AtomicUsize,
    /// How many connections have stalled, by the bytes that each holds.
    stalled: Mutex<BTreeMap<u32, usize>>,
}

/// How much of the budget is in use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pressure {
    Free,
    /// Only the reserve is left.
    Tight,
    Spent,
}

impl Pressure {
    /// The reserve is for the first read of a message, and not for the rest of a large one.
    #[inline]
    fn for_reading(len: usize) -> Self {
        if len < SMALL { Self::Tight } else { Self::Free }
    }
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    #[inline]
    pub(crate) fn pressure(&self) -> Pressure {
        self.pressure_with(0)
    }

    /// The pressure as it would be with `more` bytes in use.
    #[inline]
    fn pressure_with(&self, more: usize) -> Pressure {
        match self.used() + more {
            used if used < self.tight_from() => Pressure::Free,
            used if used.saturating_sub(self.debt.load(SeqCst)) < self.limit => Pressure::Tight,
            _ => Pressure::Spent,
        }
    }

    #[inline]
    fn tight_from(&self) -> usize {
        self.limit - self.limit / 4
    }

    /// Wakes those that wait for relief, if it has come for any. The rest then ask again.
    #[cold]
    fn relieve(&self) {
        let [free, tight] = &self.relief_below;
        let used = self.used();
        if used < free.load(SeqCst) || used.saturating_sub(self.debt.load(SeqCst)) < tight.load(SeqCst) {
            self.relief_below.iter().for_each(|level| level.store(0, SeqCst));
            self.for_relief.wake_all();
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("limit", &self.limit).field("used", &self.used()).finish_non_exhaustive()
    }
}

/// What one connection holds of the budget. Dropping it gives everything back.
pub(crate) struct Account {
    budget: Arc<Budget>,
    charged: usize,
    /// What was charged when it took the overdraft.
    overdrawn_from: Option<NonZeroUsize>,
    /// While it has the pass, what its calls and replies may hold before they are held back again.
    pass_up_to: Option<NonZeroUsize>,
    /// What it is listed with among the stalled, or zero.
    stalled_with: u32,
    for_relief: Ticket,
    for_overdraft: Ticket,
    wanting: bool,
}

impl Account {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        let (pass_up_to, for_relief, for_overdraft) = Default::default();
        Self {
            budget,
            charged: 0,
            overdrawn_from: None,
            pass_up_to,
            stalled_with: 0,
            for_relief,
            for_overdraft,
            wanting: false,
        }
    }

    #[inline]
    pub(crate) fn pressure(&self) -> Pressure {
        self.budget.pressure()
    }

    /// Whether the whole budget is in use, counting what is on the overdraft.
    pub(crate) fn is_past_limit(&self) -> bool {
        self.budget.used() >= self.budget.limit
    }

    pub(crate) fn charged(&self) -> usize {
        self.charged
    }

    /// Notes that the connection holds `bytes`, and tells the budget if that is a notable change.
    #[inline]
    pub(crate) fn update(&mut self, bytes: usize) {
        if bytes.abs_diff(self.charged) >= LAG.min(self.budget.limit / 64) {
            self.charge(bytes);
        }
    }

    /// Whether the connection may take `more` bytes: up to the given pressure, or past it on the overdraft.
    /// If not, `waker` is woken when that may have changed.
    #[inline]
    pub(crate) fn allows(&mut self, more: usize, up_to: Pressure, waker: &Waker) -> bool {
        self.budget.pressure_with(more) <= up_to || self.overdraw() || {
            self.budget.for_overdraft.join(&mut self.for_overdraft, waker);
            self.ask_for(more, up_to, waker) || self.overdraw()
        }
    }

    /// Whether a read buffer that holds `len` bytes may grow, as [`allows`](Self::allows) has it.
    #[inline]
    pub(crate) fn allows_reading(&mut self, len: usize, waker: &Waker) -> bool {
        self.allows(len, Pressure::for_reading(len), waker)
    }

    /// The same without the overdraft, for a message that would have to wait for the calls before it.
    #[inline]
    pub(crate) fn allows_reading_ahead(&mut self, len: usize, waker: &Waker) -> bool {
        let up_to = Pressure::for_reading(len);
        self.budget.pressure_with(len) <= up_to || self.ask_for(len, up_to, waker)
    }

    /// Whether memory is free. If not, `waker` is woken when it may be.
    pub(crate) fn has_relief(&mut self, waker: &Waker) -> bool {
        self.ask_for(0, Pressure::Free, waker)
    }

    /// Has `waker` woken when `more` bytes could be taken within that pressure, and says whether they already can.
    fn ask_for(&mut self, more: usize, up_to: Pressure, waker: &Waker) -> bool {
        if !self.wanting {
            self.wanting = true;
            self.budget.wanting.fetch_add(1, Relaxed);
        }
        self.budget.for_relief.join(&mut self.for_relief, waker);
        let [free, tight] = &self.budget.relief_below;
        match up_to {
            Pressure::Free => free.fetch_max(self.budget.tight_from().saturating_sub(more), SeqCst),
            _ => tight.fetch_max(self.budget.limit.saturating_sub(more), SeqCst),
        };
        self.budget.pressure_with(more) <= up_to
    }

    #[inline]
    pub(crate) fn stop_waiting(&mut self) {
        if self.wanting {
            self.wanting = false;
            self.budget.wanting.fetch_sub(1, Relaxed);
            self.budget.for_relief.leave(&mut self.for_relief);
            if self.budget.for_overdraft.leave(&mut self.for_overdraft) && !self.budget.overdrawn.load(SeqCst) {
                self.budget.for_overdraft.wake(1);
            }
        }
    }

    /// Takes the overdraft if it is free, and says whether this account has it.
    fn overdraw(&mut self) -> bool {
        if self.overdrawn_from.is_none() && !self.budget.overdrawn.swap(true, SeqCst) {
            self.overdrawn_from = NonZeroUsize::new(self.charged.max(1));
            self.budget.for_overdraft.leave(&mut self.for_overdraft);
        }
        self.overdrawn_from.is_some()
    }

    /// Whether it holds notably more than when it took the overdraft.
    fn is_in_debt(&self) -> bool {
        self.overdrawn_from.is_some_and(|from| self.charged > from.get() + SMALL)
    }

    /// Whether calls that were held back may go on, on the overdraft, as long as they produce little.
    pub(crate) fn may_thaw_on_overdraft(&mut self) -> bool {
        self.overdraw() && !self.is_in_debt()
    }

    /// The same on the pass. `made` is what the connection's calls and replies hold.
    ///
    /// If another has the pass, an account that is waiting is woken when it comes back.
    pub(crate) fn may_thaw_on_pass(&mut self, made: usize) -> bool {
        if self.pass_up_to.is_none() && self.budget.pass_asked.fetch_add(1, SeqCst) == 0 {
            self.pass_up_to = NonZeroUsize::new(made + SMALL);
        }
        self.pass_up_to.is_some_and(|most| made <= most.get())
    }

    #[inline]
    pub(crate) fn has_pass(&self) -> bool {
        self.pass_up_to.is_some()
    }

    /// Notes a call that was admitted while it has the pass, and so was not made on it.
    #[inline]
    pub(crate) fn extend_pass(&mut self, bytes: usize) {
        self.pass_up_to = self.pass_up_to.map(|most| most.saturating_add(bytes));
    }

    /// Gives up the pass, unless what was made on it is still held or `keep` is set.
    #[cold]
    pub(crate) fn return_pass(&mut self, made: usize, keep: bool) {
        let is_free = self.pressure() == Pressure::Free;
        let was_held = self.pass_up_to.take_if(|most| is_free || !(keep || made > most.get())).is_some();
        if was_held && self.budget.pass_asked.swap(0, SeqCst) > 1 {
            self.budget.for_relief.wake_all();
        }
    }

    /// Charges exactly `bytes` at the end of a batch, and gives up the overdraft unless it is in use or `keep` is set.
    #[inline]
    pub(crate) fn settle(&mut self, bytes: usize, keep: bool) {
        if bytes != self.charged {
            self.charge(bytes);
        }
        if self.wanting && !self.budget.overdrawn.load(SeqCst) {
            self.budget.for_overdraft.pass_on(&mut self.for_overdraft);
        }
        if self.overdrawn_from.is_some() && (self.pressure() == Pressure::Free || !(keep || self.is_in_debt())) {
            self.overdrawn_from = None;
            self.budget.debt.store(0, SeqCst);
            self.budget.overdrawn.store(false, SeqCst);
            self.budget.for_overdraft.wake(1);
        }
    }

    fn charge(&mut self, bytes: usize) {
        let budget = &*self.budget;
        budget.used.fetch_add(bytes.wrapping_sub(self.charged), SeqCst);
        self.overdrawn_from.inspect(|from| budget.debt.store(bytes.saturating_sub(from.get()), SeqCst));
        self.charged = bytes;
        if !budget.for_relief.is_empty() {
            budget.relieve();
        }
    }

    /// Lists the connection among those whose peer has stopped sending or reading, or takes it off the list.
    #[inline]
    pub(crate) fn set_stalled(&mut self, stalled: bool) {
        let bytes = if stalled && self.charged > SMALL { self.charged.try_into().unwrap_or(u32::MAX) } else { 0 };
        if bytes != self.stalled_with {
            self.relist(bytes);
        }
    }

    fn relist(&mut self, bytes: u32) {
        let mut stalled = self.budget.stalled.lock();
        if let Some(count) = stalled.get_mut(&self.stalled_with) {
            *count -= 1;
            if *count == 0 {
                stalled.remove(&self.stalled_with);
            }
        }
        if bytes > 0 {
            *stalled.entry(bytes).or_default() += 1;
        }
        self.stalled_with = bytes;
    }

    /// Whether this stalled connection must close for the sake of others: closing all larger ones would not do.
    pub(crate) fn must_make_room(&self) -> bool {
        let budget = &*self.budget;
        let others_want = || budget.wanting.load(Relaxed) > usize::from(self.wanting);
        if self.stalled_with == 0 || self.pressure() == Pressure::Free || !others_want() {
            return false;
        }
        let excess = budget.used().saturating_sub(budget.tight_from() - budget.limit / 8);
        let stalled = budget.stalled.lock();
        let larger: usize =
            stalled.range(self.stalled_with.saturating_add(1)..).map(|(bytes, count)| *bytes as usize * count).sum();
        larger < excess || self.overdrawn_from.is_some() || self.has_pass()
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.stop_waiting();
        self.set_stalled(false);
        self.settle(0, false);
        self.return_pass(0, false);
    }
}
