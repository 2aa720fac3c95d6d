//! Waiting out a shortage of file descriptors, which is no fault of the client or of the backend.

use std::time::Duration;

use rustix::io::Errno;
use tideweir::client::Error;
use tokio::time::sleep;

use crate::splice;

const RETRY_AFTER: Duration = Duration::from_millis(50);

/// Whether a dial failed for want of a descriptor, so that nothing was sent.
pub fn ran_out(error: &Error) -> bool {
    let errno = error.io_error().and_then(Errno::from_io_error);
    !error.may_have_run() && matches!(errno, Some(Errno::MFILE | Errno::NFILE))
}

/// Gives up the descriptors that the proxy can do without, and waits until another dial is worth trying.
pub async fn wait() {
    splice::close_spare_pipes();
    sleep(RETRY_AFTER).await;
}
