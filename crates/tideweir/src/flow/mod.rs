//! Flow control: who may use how much, and when. Nothing here touches a socket or a clock.

mod admission;
mod guess;
mod lanes;
mod memory;
#[cfg(test)]
mod models;
mod pace;
mod replies;
mod reservation;
mod tab;
mod waiters;
mod watermarks;

pub(crate) use admission::{Admission, Permits};
pub(crate) use guess::Guess;
pub(crate) use lanes::SMALL;
pub(crate) use memory::{Charge, GuessKey, Memory};
pub(crate) use pace::Pace;
pub(crate) use replies::{Place, Replies};
pub(crate) use reservation::{Budget, Gate, Reservation};
pub(crate) use tab::{FREE, Tab};
pub(crate) use waiters::{Ticket, Waiters};
pub(crate) use watermarks::Valve;
pub use watermarks::Watermarks;
