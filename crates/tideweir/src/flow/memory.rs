use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::{Account, Budget};

/// A limit on the memory of connections that you drive yourself, as a proxy does. It works as a server's own does.
///
/// The last quarter is kept for small messages. Past the rest, one account at a time may finish a large one.
#[derive(Debug, Clone)]
pub struct MemoryBudget(Arc<Budget>);

impl MemoryBudget {
    /// A budget of so many bytes. Clones share it.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Budget::new(bytes)))
    }

    /// An account for one connection.
    pub fn account(&self) -> MemoryAccount {
        MemoryAccount(Account::new(self.0.clone()))
    }
}

/// What one connection holds of a [`MemoryBudget`], or of a server's. Dropping it gives everything back.
pub struct MemoryAccount(pub(crate) Account);

impl MemoryAccount {
    /// Charges `bytes`, in place of what was charged before.
    #[inline]
    pub fn hold(&mut self, bytes: usize) {
        self.0.settle(bytes, false);
    }

    /// Waits until the budget allows `more` bytes, which the caller then takes and [holds](Self::hold).
    #[inline]
    pub fn poll_room(&mut self, cx: &mut Context<'_>, more: usize) -> Poll<()> {
        if !self.0.allows_reading(more, cx.waker()) {
            return Poll::Pending;
        }
        self.0.stop_waiting();
        Poll::Ready(())
    }

    /// Gives up a wait for room, so that it holds up no other account.
    #[inline]
    pub fn stop_waiting(&mut self) {
        self.0.stop_waiting();
    }

    /// Notes whether the peer has stalled, and says whether it must then be dropped, since others want its memory.
    pub fn must_make_room(&mut self, has_stalled: bool) -> bool {
        self.0.set_stalled(has_stalled);
        self.0.must_make_room()
    }
}

impl fmt::Debug for MemoryAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryAccount").field(&self.0.charged()).finish()
    }
}
