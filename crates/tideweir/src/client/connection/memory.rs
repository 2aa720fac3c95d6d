use std::sync::Arc;
use std::task::Waker;

use crate::buffer::ReadBuf;
use crate::flow::{Account, Budget, Pressure};

/// A connection that holds no more than this is not counted, so small replies pay nothing and are never held up.
const UNCOUNTED: usize = 128 << 10;

/// What a connection holds of its client's [memory budget](crate::client::Options::memory_budget).
pub(super) struct Memory {
    account: Account,
    /// Replies that their callers have yet to take.
    unclaimed: usize,
}

impl Memory {
    pub(super) fn new(budget: Arc<Budget>) -> Box<Self> {
        Box::new(Self { account: Account::new(budget), unclaimed: 0 })
    }

    #[inline]
    pub(super) fn hold(&mut self, reply: usize) {
        self.unclaimed += reply;
    }

    /// Returns whether the connection's task should look again.
    #[inline]
    pub(super) fn release(&mut self, reply: usize) -> bool {
        self.unclaimed -= reply;
        self.account.charged() > 0
    }

    /// Brings the account up to date, and says whether the connection may read on. If not, `waker` is woken when it may.
    #[inline]
    pub(super) fn allows_reading(&mut self, input: &ReadBuf, waker: &Waker) -> bool {
        // A buffer counts as large as the next read makes it, or shrinking it would lift the pause that caused that.
        let held = self.unclaimed + if input.is_empty() { 0 } else { input.memory().max(ReadBuf::READ_SIZE) };
        let counted = if held > UNCOUNTED { held } else { 0 };
        // The overdraft is for finishing a reply, not for piling them up.
        let may_overdraw = self.unclaimed <= UNCOUNTED;
        self.account.settle(counted, false);
        let allowed = counted == 0
            || (may_overdraw && (!input.must_grow() || self.account.allows(input.len(), Pressure::Free, waker)))
            || (!may_overdraw && self.account.has_relief(waker));
        if allowed {
            self.account.stop_waiting();
        }
        allowed
    }
}
