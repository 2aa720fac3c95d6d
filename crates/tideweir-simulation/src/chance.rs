//! Random choices. They all come from the thread's generator, which the seed has set.

use std::time::Duration;

use tideweir::Watermarks;
use tokio::time::sleep;

/// One of the choices, each as likely as the others.
pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

/// True once in this many times.
pub fn one_in(odds: u32) -> bool {
    fastrand::u32(..odds) == 0
}

/// A time from one millisecond up to this many.
pub fn millis_up_to(most: u64) -> Duration {
    Duration::from_millis(fastrand::u64(1..=most))
}

/// Watermarks whose high one is among these.
pub fn watermarks(highs: &[usize]) -> Watermarks {
    let high = pick(highs);
    Watermarks::new(high, pick(&[0, high / 2, high]))
}

/// Now and then, waits a little.
pub async fn dawdle() {
    if one_in(4) {
        sleep(millis_up_to(5)).await;
    }
}
