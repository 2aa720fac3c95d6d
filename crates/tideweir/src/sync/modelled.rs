//! loom's atomics and locks, behind the interfaces that the engine uses, and what the models share.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{self, SeqCst};
use std::task::{Poll, Waker};

/// Faults of this kind need few switches at the wrong moment. `LOOM_MAX_PREEMPTIONS` allows more.
const PREEMPTIONS: usize = 2;

/// Runs `scene` in every interleaving. It fails if a thread panics or is left waiting.
pub(crate) fn model(scene: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.check(scene);
}

/// Acts as a task with no timer: it tries again only when the waker has been woken.
pub(crate) fn wait_until(mut attempt: impl FnMut(&Waker) -> bool) {
    loom::future::block_on(poll_fn(|cx| if attempt(cx.waker()) { Poll::Ready(()) } else { Poll::Pending }));
}

/// loom takes a `SeqCst` access for an `AcqRel` one, and knows `SeqCst` fences. So each such write is followed by one.
macro_rules! atomic {
    ($name:ident, $value:ty, $($change:ident),*) => {
        #[derive(Default)]
        pub(crate) struct $name(loom::sync::atomic::$name);

        #[allow(dead_code, reason = "the engine does not use every method of every type")]
        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self(value.into())
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                self.0.load(order)
            }

            pub(crate) fn store(&self, value: $value, order: Ordering) {
                if order == SeqCst { _ = self.swap(value, order) } else { self.0.store(value, order) }
            }

            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.0.fetch_update(set, fetch, change).map(|old| fenced(old, set))
            }

            $(pub(crate) fn $change(&self, value: $value, order: Ordering) -> $value {
                fenced(self.0.$change(value, order), order)
            })*
        }
    };
}

atomic!(AtomicBool, bool, swap);
atomic!(AtomicU64, u64, swap);

fn fenced<T>(result: T, order: Ordering) -> T {
    if order == SeqCst {
        loom::sync::atomic::fence(SeqCst);
    }
    result
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

pub(crate) struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    held: Option<loom::sync::MutexGuard<'a, T>>,
}

#[derive(Default)]
pub(crate) struct Condvar(loom::sync::Condvar);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, held: self.0.lock().ok() }
    }
}

impl<T> MutexGuard<'_, T> {
    pub(crate) fn unlocked<R>(guard: &mut Self, run: impl FnOnce() -> R) -> R {
        guard.held = None;
        let result = run();
        *guard = guard.mutex.lock();
        result
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().expect("it is locked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().expect("it is locked")
    }
}

impl Condvar {
    pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        guard.held = guard.held.take().and_then(|held| self.0.wait(held).ok());
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}
