//! The [memory budget](super::Options::memory_budget), and how a call reserves for its reply before it is sent.

use std::future::poll_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::call::{Expects, Outgoing};
use super::limit::Limit;
use super::method::Method;
use super::queue::within;
use super::{Error, Options};
use crate::codec::ClientCodec;
use crate::flow::Guess;
use crate::flow::SMALL;
use crate::flow::{Budget, Reservation};

/// Until a method's first reply, this many of its calls start at once, and their number doubles with each step.
const FIRST_CALLS: u64 = 8;
const STEP: Duration = Duration::from_millis(50);
const MOST_STEPS: u32 = 9;

/// What a call has reserved for the reply that it expects. It is boxed, since few calls have one.
pub(super) type Allowance = Option<Box<Reservation>>;

#[derive(Debug)]
pub(super) struct Budgets {
    /// Replies that are being read or inflated, or that wait for their callers.
    pub(super) replies: Arc<Budget>,
    /// Replies that have been asked for. Keeping these within the same size means that a reply seldom has to wait.
    expected: Arc<Budget>,
    methods: [History; Method::COUNT],
}

#[derive(Debug, Default)]
struct History {
    guess: Guess,
    became_known: Notify,
    first_call: OnceLock<Instant>,
    blind_calls: AtomicU64,
}

impl Budgets {
    pub(super) fn new(bytes: usize) -> Arc<Self> {
        let methods = std::array::from_fn(|_| History::default());
        Arc::new(Self { replies: Budget::new(bytes, 0), expected: Budget::new(bytes, 0), methods })
    }

    /// The budgets that this call must [`reserve`](Self::reserve) from, unless its reply is sure to be small.
    #[inline]
    pub(super) fn needed_by<'a, C: ClientCodec>(call: &Outgoing<'_, C>, options: &'a Options) -> Option<&'a Self> {
        let budgets = options.memory.as_deref().filter(|_| call.expects != Expects::Nothing)?;
        budgets.methods[call.method.index()].guess.get().is_none_or(|sizes| sizes.mean > SMALL).then_some(budgets)
    }

    /// Waits until a call of `method` may be sent.
    pub(super) async fn reserve(
        &self,
        method: Method,
        limit: &mut Limit,
        max_wait: Duration,
    ) -> Result<Allowance, Error> {
        let (history, now) = (&self.methods[method.index()], Instant::now());
        let became_known = history.became_known.notified();
        let reserving = async {
            if history.guess.get().is_none() {
                let steps = (history.blind_calls.fetch_add(1, Relaxed) / FIRST_CALLS + 1) as f64;
                let start = *history.first_call.get_or_init(|| now) + STEP.mul_f64(steps.log2().min(MOST_STEPS.into()));
                if now < start {
                    // Mere caution is no reason to refuse a call, so it ends with `max_wait`.
                    let _ = timeout_at(start.min(Limit::For(max_wait).start(now)), became_known).await;
                }
            }
            let bytes = history.guess.get().map(|sizes| sizes.mean).filter(|&mean| mean > SMALL)?;
            let mut allowance = Box::<Reservation>::default();
            poll_fn(|cx| match allowance.poll_reserve(&self.expected, bytes, cx.waker()) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            })
            .await;
            Some(allowance)
        };
        within(limit.start(now), max_wait, reserving).await
    }

    /// Learns from a reply's size. One that is not `whole` counts only if nothing else is known.
    #[inline]
    pub(super) fn observe(&self, method: Method, bytes: usize, whole: bool) {
        let history = &self.methods[method.index()];
        let is_first = history.guess.get().is_none();
        if is_first || whole {
            history.guess.observe(bytes);
        }
        if is_first {
            history.became_known.notify_waiters();
        }
    }
}
