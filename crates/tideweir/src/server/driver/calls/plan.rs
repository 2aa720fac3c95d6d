use tokio::time::Instant;

use crate::flow::{GuessKey, Place};

/// How a call is to be run and answered.
#[derive(Clone, Copy)]
pub(in crate::server::driver) struct Plan {
    pub(super) method: u32,
    pub(super) arrived: Instant,
    pub(super) deadline: Option<Instant>,
    /// It is refused if it has not started by then.
    pub(super) start_by: Option<Instant>,
    pub(super) place: Place,
    pub(in crate::server::driver) pool: Option<u32>,
    pub(super) guess: GuessKey,
    /// The memory of its request, its slot and its future, apart from any that was reserved as input.
    pub(super) overhead: usize,
    /// The memory that is set aside for its reply.
    pub(super) allowance: usize,
    /// Its method has had no reply that the allowance could go by.
    pub(super) blind: bool,
    pub(super) started: bool,
    pub(super) barrier: bool,
    pub(super) oneway: bool,
    pub(super) exempt: bool,
}
