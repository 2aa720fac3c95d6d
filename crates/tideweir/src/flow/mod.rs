//! Flow control: who may use how much, and when. Nothing here touches a socket or a clock.

mod admission;
mod budget;
#[allow(dead_code)]
pub(crate) mod guess;
#[allow(dead_code)]
pub(crate) mod lanes;
mod memory;
#[allow(dead_code)]
pub(crate) mod reservation;
#[allow(dead_code)]
pub(crate) mod tab;
#[cfg(test)]
mod models;
mod replies;
mod waiters;
mod watermarks;

pub(crate) use admission::{Admission, Permits};
pub(crate) use budget::{Account, Budget, Pressure, SMALL};
pub use memory::{MemoryAccount, MemoryBudget};
pub(crate) use replies::{Place, Replies};
pub(crate) use waiters::{Ticket, Waiters};
pub(crate) use watermarks::Valve;
pub use watermarks::Watermarks;
