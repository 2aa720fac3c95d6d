use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{self, Poll, Wake, Waker};

use tokio::time::Instant;

use super::calls::{Inbox, Outcome};
use super::host::{Host, RequestOf, ResponseOf};
use crate::Context;
use crate::codec::{Failure, ServerCodec};
use crate::flow::{Account, Budget, Pressure, SMALL};
use crate::server::context::Inherited;
use crate::sync::AtomicBool;
use crate::workers::Job;

/// Room for one call's future, with its waker. It is allocated once and used for call after call.
///
/// For a call on a pool, the whole handler travels to a worker, is polled there, and comes back through the inbox.
pub(super) struct Handler<S: Host> {
    future: Pin<Box<Option<S::Future>>>,
    alarm: Arc<Alarm<S>>,
    waker: Waker,
    deadline: Option<Instant>,
    /// For a worker: the memory pressure up to which it may poll.
    clearance: Option<(Arc<Budget>, Pressure)>,
    /// Counts a large response from when a worker has made it until the connection has.
    reply: Option<Box<Account>>,
}

impl<S: Host> Handler<S> {
    pub(super) fn new(slot: u32, inbox: Arc<Inbox<S>>) -> Box<Self> {
        let alarm = Arc::new(Alarm { slot, rung: AtomicBool::new(false), inbox });
        let future = Box::pin(None);
        Box::new(Self { future, waker: alarm.clone().into(), alarm, deadline: None, clearance: None, reply: None })
    }

    #[inline(always)]
    pub(super) fn load(&mut self, host: &S, cx: Context, request: RequestOf<S>) {
        self.deadline = cx.deadline();
        // Nobody can be waking this call yet; a late wake-up for the slot's last call does no harm.
        self.alarm.rung.store(false, Relaxed);
        // With nothing left to drop, the new future is built in place instead of being copied there.
        self.future.set(None);
        self.future.set(Some(host.begin(cx, request)));
    }

    /// Polls a call that was just loaded. `None` means that it panicked.
    #[inline(always)]
    pub(super) fn start(&mut self) -> Poll<Option<ResponseOf<S>>> {
        let mut cx = task::Context::from_waker(&self.waker);
        let Some(call) = self.future.as_mut().as_pin_mut() else { return Poll::Pending };
        let _deadline = self.deadline.map(Inherited::new);
        catch_unwind(AssertUnwindSafe(|| call.poll(&mut cx).map(Some))).unwrap_or(Poll::Ready(None))
    }

    /// Polls a call that was woken.
    pub(super) fn resume(&mut self) -> Poll<Result<ResponseOf<S>, Failure>> {
        self.alarm.rung.swap(false, AcqRel);
        self.start().map(|response| response.ok_or(Failure::Panicked))
    }

    /// Drops a call that has not finished.
    pub(super) fn clear(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.future.set(None)));
    }

    /// Readies it for a worker, which sends it back unpolled if memory has become shorter than it is now.
    pub(super) fn into_job(mut self: Box<Self>, budget: &Arc<Budget>, pressure: Pressure) -> Box<dyn Job> {
        self.clearance = Some((budget.clone(), pressure));
        self
    }

    #[inline]
    pub(super) fn release_reply(&mut self) {
        self.reply = None;
    }

    fn go_home(self: Box<Self>, outcome: Outcome<S>) {
        let alarm = self.alarm.clone();
        alarm.inbox.hand_back(alarm.slot, self, outcome);
    }
}

impl<S: Host> Job for Handler<S> {
    fn run(mut self: Box<Self>) {
        let Some((budget, _)) = self.clearance.take().filter(|(budget, up_to)| budget.pressure() <= *up_to) else {
            return self.go_home(Outcome::Deferred);
        };
        let poll = self.resume();
        if let Poll::Ready(Ok(response)) = &poll
            && let memory @ SMALL.. = S::Codec::memory_of(response)
        {
            self.reply.insert(Box::new(Account::new(budget))).settle(memory, false);
        }
        self.go_home(Outcome::Polled(poll));
    }

    fn refuse(mut self: Box<Self>) {
        self.clearance = None;
        self.go_home(Outcome::Polled(Poll::Ready(Err(Failure::Overloaded))));
    }
}

/// Wakes one call, so that a connection with a thousand in flight polls only those that can go on.
struct Alarm<S: Host> {
    slot: u32,
    rung: AtomicBool,
    inbox: Arc<Inbox<S>>,
}

impl<S: Host> Wake for Alarm<S> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.rung.swap(true, AcqRel) {
            self.inbox.wake(self.slot);
        }
    }
}
