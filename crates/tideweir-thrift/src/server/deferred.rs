use std::sync::{Arc, OnceLock};

use tideweir::codec::Chore;

/// A value that the engine is asked to compute off the I/O thread.
pub(super) struct Deferred<T> {
    /// Until the engine takes it.
    pub(super) chore: Option<Chore>,
    value: Arc<OnceLock<T>>,
}

impl<T: Send + Sync + 'static> Deferred<T> {
    /// `compute` allocates at most `memory` bytes.
    pub(super) fn new(memory: usize, compute: impl FnOnce() -> T + Send + 'static) -> Self {
        let value = Arc::new(OnceLock::new());
        let slot = value.clone();
        Self { chore: Some(Chore::new(memory, move || _ = slot.set(compute()))), value }
    }

    pub(super) fn get(&self) -> Option<&T> {
        self.value.get()
    }
}
