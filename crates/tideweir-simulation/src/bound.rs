//! The promise about memory, as a number.

use crate::{KIB, MIB};

/// What a busy connection may hold outside the budget.
pub const PER_CONNECTION: usize = 208 * KIB;
const LANE_ENDS: [usize; 4] = [16 * KIB, 2 * MIB, 16 * MIB, usize::MAX];

/// The terms of the promise for one server. A simulation has one thread, so its pools earn no allowance.
#[derive(Debug, Clone, Copy)]
pub struct Bound {
    /// The server's memory budget.
    pub budget: usize,
    /// The input, decoded request and reply of the largest call, added up.
    pub largest_call: usize,
    /// The size of the largest reply.
    pub largest_reply: usize,
    /// How many connections hold anything.
    pub busy_connections: usize,
}

impl Bound {
    /// The budget, one call for each lane, one reply for the thread, and the constant for each busy connection.
    pub fn bytes(self) -> usize {
        self.budget + beyond_budget(self.largest_call) + self.largest_reply + self.busy_connections * PER_CONNECTION
    }
}

/// One call for each lane. A call's input and its work each end where the lane does, and a lane that no call can
/// reach counts for nothing. A call reaches as far as twice its size, which is what a second try at unpacking asks for.
pub fn beyond_budget(largest_call: usize) -> usize {
    let starts = [0].into_iter().chain(LANE_ENDS);
    let reached = starts.zip(LANE_ENDS).filter(|(start, _)| 2 * largest_call > *start);
    reached.map(|(_, end)| largest_call.min(end.saturating_mul(2))).sum()
}
