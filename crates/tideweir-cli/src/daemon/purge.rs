//! Gives memory that is no longer used back to the system.
//!
//! mimalloc has no thread of its own, and returns freed pages only during later calls to it. A daemon that falls quiet
//! after a burst makes no such calls, and would keep its peak for ever. A busy one keeps freed pages for a second,
//! which is long enough for large messages of mixed sizes to leave as much freed memory as there is live memory.

use std::fs::File;
use std::hint::black_box;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// A busy mimalloc purges this often by itself, so steady traffic pays little more for page faults.
const PERIOD: Duration = Duration::from_secs(1);
/// How often resident memory is read when it is close to the ceiling.
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);
/// About the most bytes a second by which resident memory grows, which says how soon it can reach the ceiling.
const FASTEST_GROWTH: f64 = 4e9;
/// An early purge waits for at least this many bytes of growth.
const SMALLEST_GAIN: usize = 8 << 20;

/// Until a command names its budget, resident memory has no ceiling.
static BUDGET: AtomicUsize = AtomicUsize::new(usize::MAX);
static THREAD: OnceLock<Thread> = OnceLock::new();

/// Starts a thread that returns freed memory every second, until the process ends.
pub fn start() -> io::Result<()> {
    let thread = thread::Builder::new().name("tideweir-purge".to_owned()).spawn(purge_for_ever)?;
    THREAD.get_or_init(|| thread.thread().clone());
    Ok(())
}

/// Returns freed memory at once whenever resident memory is well above `budget`, the bytes that may be in use.
pub fn keep_resident_near(budget: usize) {
    BUDGET.store(budget, Ordering::Relaxed);
    THREAD.get().into_iter().for_each(Thread::unpark);
}

fn purge_for_ever() {
    let status = File::open("/proc/self/status").ok();
    let resident = || status.as_ref().and_then(resident_bytes);
    let mut next_round = Instant::now() + PERIOD;
    loop {
        let live = resident().unwrap_or(0);
        while let Some(left) = next_round.checked_duration_since(Instant::now()) {
            let ceiling = ceiling(BUDGET.load(Ordering::Relaxed), live);
            thread::park_timeout(match resident() {
                Some(bytes) if bytes > ceiling => break,
                Some(bytes) => {
                    let seconds = ((ceiling - bytes) as f64 / FASTEST_GROWTH).min(left.as_secs_f64());
                    Duration::from_secs_f64(seconds).max(SHORTEST_SLEEP)
                }
                None => left,
            });
        }
        if Instant::now() >= next_round {
            tideweir::buffer::release_idle();
            next_round = Instant::now() + PERIOD;
        }
        purge_allocator();
    }
}

/// The resident bytes at which to purge early. That is 1.75 times the budget, or more if much is live.
///
/// What a purge leaves is live, and purging again before there is much more would only cause page faults.
fn ceiling(budget: usize, live: usize) -> usize {
    live.max(budget.saturating_add(budget / 2)).saturating_add((budget / 4).max(SMALLEST_GAIN))
}

fn resident_bytes(status: &File) -> Option<usize> {
    let mut text = [0; 4096];
    let len = status.read_at(&mut text, 0).ok()?;
    let kib = str::from_utf8(&text[..len]).ok()?.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kib.parse::<usize>().ok()? << 10)
}

/// Before mimalloc refuses a request, it returns all its free pages to the system. A request that cannot be met is
/// therefore a way to `mi_collect(true)`, for which the `mimalloc` crate has no safe function.
fn purge_allocator() {
    let mut impossible = Vec::<u8>::new();
    let _ = impossible.try_reserve_exact(isize::MAX as usize);
    // The compiler may remove an allocation that nothing uses.
    black_box(impossible);
}
