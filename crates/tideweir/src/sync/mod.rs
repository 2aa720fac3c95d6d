//! The locks and atomics that wake-ups between threads depend on.
//!
//! In this crate's unit tests they are loom's, so that the `models` modules try every interleaving of the real code.

#[cfg(test)]
mod modelled;

#[cfg(not(test))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64};

#[cfg(test)]
pub(crate) use modelled::*;
#[cfg(not(test))]
pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard};
