use std::sync::{Arc, LazyLock};
use std::{panic, thread};

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;

static FREE_CORES: LazyLock<Mutex<usize>> =
    LazyLock::new(|| Mutex::new(thread::available_parallelism().map_or(1, usize::from)));
static FREED: Condvar = Condvar::new();

#[cfg(feature = "simulation")]
thread_local! {
    static IS_SIMULATED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Makes [`offload`] on this thread take a random time on its clock, instead of using another thread.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub fn simulate_offload() {
    IS_SIMULATED.set(true);
}

/// Runs heavy work, such as decoding a large reply, off the I/O thread. The process runs one such job for each core.
///
/// The work must not wait for anything. If the future is dropped before the work has begun, the work is skipped.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(feature = "simulation")]
    if IS_SIMULATED.get() {
        tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..4))).await;
        return work();
    }
    let Ok(runtime) = Handle::try_current() else { return work() };
    let caller = Arc::new(());
    let wanted = Arc::downgrade(&caller);
    // The thread waits for the core, since a core that was given to a future that nobody polls would be lost to all.
    let running = runtime.spawn_blocking(move || {
        let _core = Core::take();
        (wanted.strong_count() > 0).then(work)
    });
    match running.await.map_err(|error| error.try_into_panic()) {
        Ok(Some(done)) => done,
        Err(Ok(panic)) => panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task too.
        _ => std::future::pending().await,
    }
}

struct Core;

impl Core {
    fn take() -> Self {
        let mut free = FREE_CORES.lock();
        FREED.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Self
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        *FREE_CORES.lock() += 1;
        FREED.notify_one();
    }
}
