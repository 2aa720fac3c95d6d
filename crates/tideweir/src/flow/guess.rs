use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

/// Smaller replies count as this large, so that the guesses for most methods never change.
const LEAST: usize = 512;
/// While no reply comes, the number of blind calls may double in this time.
const DOUBLING: Duration = Duration::from_millis(250);

/// How large a kind of reply has lately been. Threads update it without a lock, since a lost update does no harm.
#[derive(Debug, Default)]
pub(crate) struct Guess {
    sizes: AtomicU64,
    /// The calls in flight that started before there was a reply to go by.
    blind_calls: AtomicUsize,
}

/// A moving mean of the sizes of replies, and their peak, which fades slowly.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) mean: usize,
    pub(crate) peak: usize,
}

impl Guess {
    /// The recent sizes, unless there has been no reply yet.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<Sizes> {
        let word = self.sizes.load(Relaxed);
        (word != 0).then_some(Sizes { mean: word as u32 as usize, peak: (word >> 32) as usize })
    }

    #[inline(always)]
    pub(crate) fn observe(&self, bytes: usize) {
        if bytes > LEAST || self.sizes.load(Relaxed) != pack(LEAST, LEAST) {
            self.update(bytes);
        }
    }

    /// How long another blind call should wait for a first reply, if `at_once` of them need not.
    pub(crate) fn slow_start(&self, at_once: usize) -> Duration {
        DOUBLING * (self.blind_calls.load(Relaxed) / at_once.max(1)).checked_ilog2().map_or(0, |log| log + 1)
    }

    #[cold]
    pub(crate) fn begin_blind_call(&self) {
        self.blind_calls.fetch_add(1, Relaxed);
    }

    #[cold]
    pub(crate) fn end_blind_call(&self) {
        self.blind_calls.fetch_sub(1, Relaxed);
    }

    #[inline(never)]
    fn update(&self, bytes: usize) {
        // Rounding lets replies of about one size leave the guess as it is, so that threads need not share a write.
        let bytes = bytes.clamp(LEAST, 1 << 31);
        let bytes = bytes.next_multiple_of(bytes.next_power_of_two() / 16);
        let Sizes { mean, peak } = self.get().unwrap_or(Sizes { mean: bytes, peak: bytes });
        let mean = if bytes > mean { mean + (bytes - mean).div_ceil(4) } else { mean - (mean - bytes).div_ceil(8) };
        let word = pack(mean, (peak - peak.div_ceil(256)).max(bytes).max(mean));
        if word != self.sizes.load(Relaxed) {
            self.sizes.store(word, Relaxed);
        }
    }
}

const fn pack(mean: usize, peak: usize) -> u64 {
    mean as u64 | (peak as u64) << 32
}
