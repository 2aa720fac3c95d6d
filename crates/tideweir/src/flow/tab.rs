use std::sync::Arc;

use super::lanes::Source;
use super::reservation::{Budget, LEASE, Reservation};

/// What a connection may hold of each budget without a reservation, so that a small call never waits for others.
pub(crate) const FREE: usize = 8 << 10;

/// The small amounts that a connection holds of a budget, added up.
///
/// While the budget has room, a connection takes them under a lease and settles once for its whole turn. A batch of
/// calls that end at once therefore writes to nothing that threads share.
#[derive(Default)]
pub(crate) struct Tab(Reservation);

impl Tab {
    /// Whether the connection may hold `total` bytes under its present lease.
    #[inline(always)]
    pub(crate) fn has_lease(&self, budget: &Budget, total: usize) -> bool {
        budget.has_room() && total <= self.0.bytes() + LEASE
    }

    /// Whether the connection, which holds `held` bytes, may take `more`. It takes a new lease if it needs one.
    pub(crate) fn allows(&mut self, budget: &Arc<Budget>, held: usize, more: usize) -> bool {
        held + more <= FREE + self.0.bytes() || self.has_lease(budget, held + more) || {
            // `held` leaves out a call that waits. Lowering the tab for each try would wake the polls that wait for
            // memory, and with them this connection, for ever.
            self.settle(budget, held.max(FREE + self.0.bytes()));
            self.has_lease(budget, held + more)
        }
    }

    #[inline]
    pub(crate) fn settle(&mut self, budget: &Arc<Budget>, held: usize) {
        self.0.force(budget, held.saturating_sub(FREE), Source::Budget);
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.0.is_wanted()
    }
}
