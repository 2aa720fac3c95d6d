//! Flow control: who may use how much, and when. Nothing here touches a socket or a clock.

mod watermarks;

pub(crate) use watermarks::Valve;
pub use watermarks::Watermarks;
