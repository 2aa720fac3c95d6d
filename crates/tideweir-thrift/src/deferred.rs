use std::sync::{Arc, OnceLock};

use tideweir::codec::Chore;

/// A value that the engine is asked to make off the I/O thread.
pub(crate) struct Deferred<T> {
    /// Until the engine takes it.
    pub(crate) chore: Option<Chore>,
    value: Arc<OnceLock<T>>,
}

impl<T: Send + Sync + 'static> Deferred<T> {
    /// `make` may block, and allocates little.
    pub(crate) fn blocking(make: impl FnOnce() -> T + Send + 'static) -> Self {
        Self::with(|slot| Chore::new(0, move || _ = slot.set(make())))
    }

    /// `make` is shown the connection's input, and allocates at most `memory` bytes.
    pub(crate) fn compute(memory: usize, make: impl FnOnce(&[u8]) -> T + Send + 'static) -> Self {
        Self::with(|slot| Chore::compute(memory, move |input| _ = slot.set(make(input))))
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    fn with(chore: impl FnOnce(Arc<OnceLock<T>>) -> Chore) -> Self {
        let value = Arc::new(OnceLock::new());
        Self { chore: Some(chore(value.clone())), value }
    }
}
