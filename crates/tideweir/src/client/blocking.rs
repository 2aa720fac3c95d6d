//! Calls from programs without async.
//!
//! Whichever thread enters the runtime first does the I/O for all. A lone caller is quickest doing its own, since
//! handing a call to another thread and back costs more than the call. Otherwise a background thread does it, so that
//! no caller's decoding holds up the rest, and so that a server that closes or moves between calls is noticed.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::sleep;

/// How often the background thread reconsiders, while there are calls.
const PERIOD: Duration = Duration::from_millis(10);
/// So many calls in a period, one after another, are left to their caller.
const BUSY: usize = 8;
/// The background thread would need about this long to notice a close too.
const MOMENT: Duration = Duration::from_micros(20);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("cannot make the client's runtime");
    thread::Builder::new()
        .name("tideweir-client".to_owned())
        .spawn(stand_in)
        .expect("cannot start the client's thread");
    runtime
});
static CALLERS: AtomicUsize = AtomicUsize::new(0);
/// The calls of this period, and whether any began during another.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static OVERLAPPED: AtomicBool = AtomicBool::new(false);
static FIRST_CALL: Notify = Notify::const_new();
/// The callers that the background thread has yet to wake.
static ANSWERED: Mutex<Vec<Arc<Relayed>>> = Mutex::new(Vec::new());
static HAS_ANSWERED: Notify = Notify::const_new();

thread_local! {
    static IS_STAND_IN: Cell<bool> = const { Cell::new(false) };
    static LEFT_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Makes a call, or runs any other future, from a program without async.
///
/// Any number of threads may use it at once, on the same client. They share one runtime, which the first use starts, so
/// as in any async code the future must not block its thread.
///
/// ```no_run
/// # use tideweir::client::{CallOptions, Connector, Options, block_on};
/// # use tideweir::codec::Lines;
/// let client = Connector::new(Options::new(), Lines::client).client("127.0.0.1:7000")?;
/// let reply = block_on(client.call(&"hello".into(), &CallOptions::new()))?;
/// # Ok::<(), tideweir::client::Error>(())
/// ```
///
/// # Panics
/// If it is called from async code, or the runtime cannot be started.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let _caller = Caller::arrive();
    RUNTIME.block_on(async {
        if LEFT_AT.get().is_none_or(|left| left.elapsed() > MOMENT) {
            // This looks at the sockets, so that no call is written to a connection that has closed since the last.
            yield_now().await;
        }
        let mut future = pin!(future.into_future());
        let relayed = |cx: &Context<'_>| Waker::from(Arc::new(Relayed(cx.waker().clone())));
        poll_fn(|cx| future.as_mut().poll(&mut Context::from_waker(&relayed(cx)))).await
    })
}

struct Caller;

impl Caller {
    fn arrive() -> Self {
        if CALLERS.fetch_add(1, Relaxed) > 0 {
            OVERLAPPED.store(true, Relaxed);
        }
        if CALLS.fetch_add(1, Relaxed) == 0 {
            FIRST_CALL.notify_one();
        }
        Self
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        CALLERS.fetch_sub(1, Relaxed);
        LEFT_AT.set(Some(Instant::now()));
    }
}

/// A caller's waker, which the background thread uses only once the task that it is running has returned.
///
/// A woken thread often takes the core at once. It would find its connection locked, and make its next call alone.
struct Relayed(Waker);

impl Wake for Relayed {
    fn wake(self: Arc<Self>) {
        if IS_STAND_IN.get() {
            ANSWERED.lock().push(self);
            HAS_ANSWERED.notify_one();
        } else {
            self.0.wake_by_ref();
        }
    }
}

async fn wake_answered() {
    loop {
        HAS_ANSWERED.notified().await;
        let callers = mem::take(&mut *ANSWERED.lock());
        callers.into_iter().for_each(|caller| caller.0.wake_by_ref());
    }
}

/// The background thread, which drives the runtime except while a lone caller is busy.
fn stand_in() {
    IS_STAND_IN.set(true);
    RUNTIME.spawn(wake_answered());
    let has_lone_caller = || (CALLS.swap(0, Relaxed) >= BUSY) & !OVERLAPPED.swap(false, Relaxed);
    loop {
        RUNTIME.block_on(async {
            while !has_lone_caller() {
                FIRST_CALL.notified().await;
                sleep(PERIOD).await;
            }
        });
        thread::sleep(PERIOD);
        while has_lone_caller() {
            thread::sleep(PERIOD);
        }
    }
}
