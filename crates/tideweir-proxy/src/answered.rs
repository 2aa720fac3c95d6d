use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 4096;

/// The methods for which a group has returned a result, and which are therefore not oneway.
///
/// Clients choose the names, so the table has a fixed size. A method that loses its slot only costs another probe.
pub struct Answered {
    hasher: RandomState,
    slots: Box<[AtomicU64]>,
}

/// Stands for a method of one service.
#[derive(Clone, Copy)]
pub struct MethodKey(u64);

impl Answered {
    pub fn new() -> Self {
        Self { hasher: RandomState::new(), slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect() }
    }

    /// `service` is for a call that names its service in a header, and not in a label.
    pub fn key(&self, service: Option<&[u8]>, name: &str) -> MethodKey {
        MethodKey(self.hasher.hash_one((service, name)))
    }

    pub fn contains(&self, key: MethodKey) -> bool {
        self.slot(key).load(Relaxed) == key.0
    }

    pub fn insert(&self, key: MethodKey) {
        // Threads share the table, and nearly every reply is to a method that is already in it.
        if !self.contains(key) {
            self.slot(key).store(key.0, Relaxed);
        }
    }

    fn slot(&self, key: MethodKey) -> &AtomicU64 {
        &self.slots[key.0 as usize % SLOTS]
    }
}
