use std::future::pending;
use std::sync::LazyLock;
use std::thread;

use tokio::runtime::{Builder, Handle};

/// Connections and discovery need a thread between calls too, to notice that a server has closed or moved.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("cannot make the client's runtime");
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name("tideweir-client".to_owned());
    thread.spawn(move || runtime.block_on(pending::<()>())).expect("cannot start the client's thread");
    handle
});

/// Makes a call, or runs any other future, from a program without async.
///
/// Any number of threads may use it at once, on the same client. Its connections live on one background thread, which
/// the first use starts.
///
/// # Panics
/// If it is called from async code, or the thread cannot be started.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    RUNTIME.block_on(future.into_future())
}
