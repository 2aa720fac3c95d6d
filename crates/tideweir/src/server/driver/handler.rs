use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{self, Poll, Wake, Waker};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::Local;
use super::calls::{Inbox, Outcome};
use crate::codec::{Failure, ServerCodec};
use crate::flow::{Budget, Pressure};
use crate::server::context::with_deadline;
use crate::workers::Job;
use crate::{Context, RequestOf, ResponseOf, Service};

/// Room for one call's future, with its waker. It is allocated once and used for call after call.
///
/// For a call on a pool, the whole handler travels to a worker, is polled there, and comes back through the inbox.
pub(super) struct Handler<S: Service> {
    future: Pin<Box<dyn Reusable<S>>>,
    alarm: Arc<Alarm<S>>,
    waker: Waker,
    deadline: Option<Instant>,
    /// For a worker: the memory pressure up to which it may poll.
    clearance: Option<(Arc<Budget>, Pressure)>,
}

impl<S: Service> Handler<S> {
    pub(super) fn new(slot: u32, inbox: Arc<Inbox<S>>) -> Box<Self> {
        let begin = |service: Arc<Local<S>>, cx: Context, request| async move {
            S::Codec::serve(&*service.0, &cx, request).await
        };
        let alarm = Arc::new(Alarm { slot, rung: AtomicBool::new(false), inbox });
        let future = Box::pin(Storage { begin, future: None });
        Box::new(Self { future, waker: alarm.clone().into(), alarm, deadline: None, clearance: None })
    }

    #[inline]
    pub(super) fn load(&mut self, service: Arc<Local<S>>, cx: Context, request: RequestOf<S>) {
        self.deadline = cx.deadline();
        // Nobody can be waking this call yet; a late wake-up for the slot's last call does no harm.
        self.alarm.rung.store(false, Relaxed);
        self.future.as_mut().load(service, cx, request);
    }

    /// Polls a call that was just loaded.
    #[inline]
    pub(super) fn start(&mut self) -> Poll<Result<ResponseOf<S>, Failure>> {
        let mut cx = task::Context::from_waker(&self.waker);
        let poll = AssertUnwindSafe(|| self.future.as_mut().poll(&mut cx));
        match with_deadline(self.deadline, || catch_unwind(poll)) {
            Ok(poll) => poll.map(Ok),
            Err(_) => Poll::Ready(Err(Failure::Panicked)),
        }
    }

    /// Polls a call that was woken.
    pub(super) fn resume(&mut self) -> Poll<Result<ResponseOf<S>, Failure>> {
        self.alarm.rung.swap(false, AcqRel);
        self.start()
    }

    /// Drops a call that has not finished.
    pub(super) fn clear(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.future.as_mut().clear()));
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.future)
    }

    /// Readies it for a worker, which sends it back unpolled if memory has become shorter than it is now.
    pub(super) fn into_job(mut self: Box<Self>, budget: &Arc<Budget>, pressure: Pressure) -> Box<dyn Job> {
        self.clearance = Some((budget.clone(), pressure));
        self
    }

    fn go_home(self: Box<Self>, outcome: Outcome<S>) {
        let alarm = self.alarm.clone();
        alarm.inbox.hand_back(alarm.slot, self, outcome);
    }
}

impl<S: Service> Job for Handler<S> {
    fn run(mut self: Box<Self>) {
        let cleared = self.clearance.take().is_none_or(|(budget, up_to)| budget.pressure() <= up_to);
        let outcome = if cleared { Outcome::Polled(self.resume()) } else { Outcome::Deferred };
        self.go_home(outcome);
    }

    fn refuse(mut self: Box<Self>) {
        self.clearance = None;
        self.go_home(Outcome::Polled(Poll::Ready(Err(Failure::Overloaded))));
    }
}

/// Wakes one call, so that a connection with a thousand in flight polls only those that can go on.
struct Alarm<S: Service> {
    slot: u32,
    rung: AtomicBool,
    inbox: Arc<Inbox<S>>,
}

impl<S: Service> Wake for Alarm<S> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.rung.swap(true, AcqRel) {
            self.inbox.wake(self.slot);
        }
    }
}

/// Hides the type of a service's future, which cannot be named.
trait Reusable<S: Service>: Send {
    fn load(self: Pin<&mut Self>, service: Arc<Local<S>>, cx: Context, request: RequestOf<S>);
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<ResponseOf<S>>;
    fn clear(self: Pin<&mut Self>);
}

pin_project! {
    struct Storage<B, F> {
        begin: B,
        #[pin]
        future: Option<F>,
    }
}

impl<S, B, F> Reusable<S> for Storage<B, F>
where
    S: Service,
    B: Fn(Arc<Local<S>>, Context, RequestOf<S>) -> F + Send,
    F: Future<Output = ResponseOf<S>> + Send,
{
    fn load(self: Pin<&mut Self>, service: Arc<Local<S>>, cx: Context, request: RequestOf<S>) {
        let mut this = self.project();
        this.future.set(Some((this.begin)(service, cx, request)));
    }

    /// A future that has returned holds nothing, so it is left in place until the next is loaded.
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<ResponseOf<S>> {
        self.project().future.as_pin_mut().map_or(Poll::Pending, |future| future.poll(cx))
    }

    fn clear(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }
}
