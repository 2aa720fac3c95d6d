use std::collections::BTreeSet;
use std::fmt;
use std::iter::Enumerate;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use super::CallOptions;

/// Runs `calls`, at most `concurrency` at a time, and gives their results as they arrive until `timeout` has passed.
///
/// Inside a handler it ends no later than the call being handled.
///
/// ```
/// # use std::time::Duration;
/// # use tideweir::client::{CallOptions, Client, Error, fan_out};
/// # async fn search<C: tideweir::codec::ClientCodec>(client: Client<C>, query: C::Request) -> Result<(), Error> {
/// let (shards, options) = (client.each_backend().await?, CallOptions::new());
/// let calls = shards.iter().map(|shard| shard.call(&query, &options));
/// let mut results = fan_out(calls, 16, Duration::from_millis(200));
/// while let Some((shard, result)) = results.next().await {
///     println!("shard {shard} answered: {}", result.is_ok());
/// }
/// println!("too slow: {:?}", results.unfinished());
/// # Ok(()) }
/// ```
pub fn fan_out<F: Future>(calls: impl IntoIterator<Item = F>, concurrency: usize, timeout: Duration) -> FanOut<F> {
    let waiting: Vec<_> = calls.into_iter().collect();
    FanOut {
        unfinished: (0..waiting.len()).collect(),
        waiting: waiting.into_iter().enumerate(),
        running: FuturesUnordered::new(),
        concurrency: concurrency.max(1),
        deadline: CallOptions::new().limit(timeout).start(Instant::now()),
    }
}

/// The results of [`fan_out`]. Dropping it cancels the calls that are left.
#[must_use]
pub struct FanOut<F> {
    waiting: Enumerate<std::vec::IntoIter<F>>,
    running: FuturesUnordered<Numbered<F>>,
    unfinished: BTreeSet<usize>,
    concurrency: usize,
    deadline: Instant,
}

impl<F: Future> FanOut<F> {
    /// The next result with the position of its call, or `None` when all are in or the time is up.
    pub async fn next(&mut self) -> Option<(usize, F::Output)> {
        if Instant::now() < self.deadline {
            let starting = self.waiting.by_ref().take(self.concurrency - self.running.len());
            self.running.extend(starting.map(|(position, call)| Numbered(position, Box::pin(call))));
        }
        let Ok(next) = timeout_at(self.deadline, self.running.next()).await else {
            self.running.clear();
            return None;
        };
        next.inspect(|(position, _)| _ = self.unfinished.remove(position))
    }

    /// The positions of the calls that have given no result.
    pub fn unfinished(&self) -> Vec<usize> {
        self.unfinished.iter().copied().collect()
    }
}

impl<F> fmt::Debug for FanOut<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FanOut").field("unfinished", &self.unfinished).finish_non_exhaustive()
    }
}

struct Numbered<F>(usize, Pin<Box<F>>);

impl<F: Future> Future for Numbered<F> {
    type Output = (usize, F::Output);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.1.as_mut().poll(cx).map(|output| (self.0, output))
    }
}
