use std::fmt;

/// Work that a codec needs done before it can decode a message, and that is too slow for an I/O thread.
///
/// The codec hands it over in [`ServerCodec::chore`](super::ServerCodec::chore), and keeps a way to its result.
///
/// ```
/// use std::sync::{Arc, OnceLock};
/// use tideweir::codec::Chore;
///
/// let verdict = Arc::new(OnceLock::new());
/// let slot = verdict.clone();
/// let chore = Chore::new(0, move || _ = slot.set("the password is right"));
///
/// chore.run(&[]); // as the server does, on a thread that may block
/// assert!(verdict.get().is_some());
/// ```
pub struct Chore {
    work: Box<Work>,
    memory: usize,
}

type Work = dyn FnOnce(&[u8]) + Send;

impl Chore {
    /// Work that allocates at most `memory` bytes. A server starts it only once its budget has room for them.
    pub fn new(memory: usize, work: impl FnOnce() + Send + 'static) -> Self {
        Self::compute(memory, |_| work())
    }

    /// Like [`new`](Self::new), for work that only computes. It is shown the input that the codec has not consumed.
    pub fn compute(memory: usize, work: impl FnOnce(&[u8]) + Send + 'static) -> Self {
        Self { work: Box::new(work), memory }
    }

    /// Does the work, on this thread.
    pub fn run(self, input: &[u8]) {
        (self.work)(input);
    }

    /// The most bytes that it allocates.
    pub fn memory(&self) -> usize {
        self.memory
    }
}

impl fmt::Debug for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chore").field("memory", &self.memory).finish_non_exhaustive()
    }
}
