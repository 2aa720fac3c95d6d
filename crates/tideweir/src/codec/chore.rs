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
    work: Work,
    memory: usize,
    may_block: bool,
}

type Work = Box<dyn FnOnce(&[u8]) + Send>;

impl Chore {
    /// Work that may block, and allocates at most `memory` bytes. It starts once the budget has reserved them.
    pub fn new(memory: usize, work: impl FnOnce() + Send + 'static) -> Self {
        Self { work: Box::new(|_| work()), memory, may_block: true }
    }

    /// Like [`new`](Self::new), for work that only computes. It is shown the connection's input, which saves a copy.
    pub fn compute(memory: usize, work: impl FnOnce(&[u8]) + Send + 'static) -> Self {
        Self { work: Box::new(work), memory, may_block: false }
    }

    /// Does the work on this thread, given the input as `decode` left it.
    pub fn run(self, input: &[u8]) {
        (self.work)(input);
    }

    pub(crate) fn may_block(&self) -> bool {
        self.may_block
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
