//! What the simulations of the engine and of the proxy share. Each is a test of this crate.

mod bound;
mod chance;
mod network;
mod referee;
pub mod seeds;

pub use bound::{Bound, PER_CONNECTION, beyond_budget};
pub use chance::{dawdle, millis_up_to, one_in, pick, watermarks};
pub use network::{Link, Pipe, Socket};
pub use referee::{Awaited, LONGEST_SILENCE, NEVER, Outcome, REST, Referee, STALL_SILENCE};

/// The bytes in a kibibyte.
pub const KIB: usize = 1 << 10;
/// The bytes in a mebibyte.
pub const MIB: usize = 1 << 20;
/// A peer that moves this many bytes a second is never closed for being slow.
pub const LEAST_RATE: usize = 4 * KIB;
