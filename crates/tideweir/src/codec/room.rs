use std::fmt;
use std::sync::Arc;

use crate::flow::{Budget, Reservation};

/// The first step is this large, so that a small request asks the budget once.
const LEAST_STEP: usize = 8 << 10;

/// The memory that a codec may use to [unpack](super::ServerCodec::unpack) one request, and the server's limits on it.
#[non_exhaustive]
pub struct Room<'a> {
    /// The server's [`max_decoded_size`](crate::Server::max_decoded_size). A larger request should be refused.
    pub max_size: usize,
    /// The server's [`max_depth`](crate::Server::max_depth).
    pub max_depth: usize,
    /// This is an I/O thread, so work that takes more than about a millisecond should be put off.
    pub is_io_thread: bool,
    pub(crate) budget: &'a Arc<Budget>,
    pub(crate) reservation: &'a mut Reservation,
    /// The part of the reservation that is for the rest of the call.
    pub(crate) base: usize,
    /// The size that could not be reserved at once.
    pub(crate) refused: Option<usize>,
}

impl Room<'_> {
    /// How many bytes the request may allocate.
    pub fn size(&self) -> usize {
        self.reservation.bytes().saturating_sub(self.base).min(self.max_size)
    }

    /// Raises the [size](Self::size) to at least `bytes` if that takes no waiting, and says whether it has.
    pub fn reserve(&mut self, bytes: usize) -> bool {
        if bytes <= self.size() || bytes > self.max_size {
            return bytes <= self.size();
        }
        let total = |bytes: usize| self.base.saturating_add(bytes.min(self.max_size));
        let (ample, enough) = (total(bytes.saturating_mul(2).max(LEAST_STEP)), total(bytes.saturating_add(bytes / 8)));
        // A spare has no rivals to get ahead of, and what it takes is beyond the budget.
        let is_reserved = (!self.reservation.is_spare() && self.reservation.try_grow(self.budget, ample, false))
            || self.reservation.try_grow(self.budget, enough, true);
        self.refused = (!is_reserved).then_some(bytes);
        is_reserved
    }
}

impl fmt::Debug for Room<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Room").field("size", &self.size()).finish_non_exhaustive()
    }
}
