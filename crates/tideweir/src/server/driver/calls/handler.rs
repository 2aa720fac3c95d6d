use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::task::{self, Poll, Wake, Waker};

use tokio::time::Instant;

use super::plan::Plan;
use crate::Context;
use crate::codec::{Failure, ServerCodec};
use crate::flow::{GuessKey, Memory, Reservation, SMALL};
use crate::server::context::Inherited;
use crate::server::driver::host::{Host, RequestOf, ResponseOf};
use crate::sync::{AtomicBool, Mutex};
use crate::workers::Job;

/// Room for one call's future, with its waker. It is allocated once and used for call after call.
///
/// For a call on a pool, the whole handler travels to a worker, is polled there, and comes back through the inbox.
pub(super) struct Handler<S: Host> {
    future: Pin<Box<Option<S::Future>>>,
    alarm: Arc<Alarm<S>>,
    waker: Waker,
    deadline: Option<Instant>,
    terms: Option<Terms>,
}

/// What a worker needs to keep a poll within the budget.
struct Terms {
    memory: Arc<Memory>,
    guess: GuessKey,
    allowance: usize,
    can_wait: bool,
}

/// What became of a handler on a pool.
pub(super) enum Outcome<S: Host> {
    /// The reservation pays for a response that is past its allowance, until the connection does.
    Polled(Poll<Result<ResponseOf<S>, Failure>>, Option<Box<Reservation>>),
    /// The budget did not allow the poll.
    Deferred,
}

pub(super) type Returned<S> = (u32, Box<Handler<S>>, Outcome<S>);

impl<S: Host> Handler<S> {
    pub(super) fn new(slot: u32, inbox: Arc<Inbox<S>>) -> Box<Self> {
        let alarm = Arc::new(Alarm { slot, rung: AtomicBool::new(false), inbox });
        let future = Box::pin(None);
        Box::new(Self { future, waker: alarm.clone().into(), alarm, deadline: None, terms: None })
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
    #[inline(always)]
    pub(super) fn resume(&mut self) -> Poll<Option<ResponseOf<S>>> {
        self.alarm.rung.swap(false, AcqRel);
        self.start()
    }

    /// Drops a call that has not finished.
    pub(super) fn clear(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.future.set(None)));
    }

    /// Readies it for a worker, which sends it back unpolled if the budget no longer allows the poll.
    pub(super) fn into_job(mut self: Box<Self>, memory: &Arc<Memory>, plan: &Plan, is_due: bool) -> Box<dyn Job> {
        let Plan { guess, allowance, started, .. } = *plan;
        // The last job's reference is kept, which spares each call two writes to a count that all threads share.
        let kept = self.terms.take().map(|terms| terms.memory).filter(|kept| Arc::ptr_eq(kept, memory));
        let memory = kept.unwrap_or_else(|| memory.clone());
        self.terms = Some(Terms { memory, guess, allowance, can_wait: !started && !is_due });
        self
    }

    #[inline(always)]
    fn poll_within(&mut self, terms: &Terms) -> Outcome<S> {
        let Terms { ref memory, guess, allowance, can_wait } = *terms;
        if memory.risk(guess, allowance).is_some_and(|bytes| !memory.work.allows_poll(bytes, can_wait)) {
            return Outcome::Deferred;
        }
        let poll = self.resume().map(|response| response.ok_or(Failure::Panicked));
        let size = if let Poll::Ready(Ok(response)) = &poll { S::Codec::memory_of(response) } else { 0 };
        if size <= allowance.max(SMALL) || guess == GuessKey::default() {
            return Outcome::Polled(poll, None);
        }
        let (may_overflow, mut overrun) = (memory.may_overflow(guess, size), Box::default());
        memory.guess(guess).observe(size);
        let is_kept = memory.cover_reply(&mut overrun, size - allowance, may_overflow) || may_overflow;
        Outcome::Polled(if is_kept { poll } else { Poll::Ready(Err(Failure::NoRoom)) }, Some(overrun))
    }

    fn go_home(self: Box<Self>, outcome: Outcome<S>) {
        let alarm = self.alarm.clone();
        alarm.inbox.hand_back(alarm.slot, self, outcome);
    }
}

impl<S: Host> Job for Handler<S> {
    fn run(mut self: Box<Self>) {
        let terms = self.terms.take().expect("a job has terms");
        let outcome = self.poll_within(&terms);
        self.terms = Some(terms);
        self.go_home(outcome);
    }

    fn refuse(self: Box<Self>) {
        self.go_home(Outcome::Polled(Poll::Ready(Err(Failure::Overloaded)), None));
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

/// The calls that were woken or finished on other threads. The connection's task is woken once for each batch.
pub(super) struct Inbox<S: Host>(Mutex<Mail<S>>);

struct Mail<S: Host> {
    woken: VecDeque<u32>,
    returned: VecDeque<Returned<S>>,
    task: Option<Waker>,
    closed: bool,
}

impl<S: Host> Inbox<S> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Mail {
            woken: VecDeque::new(),
            returned: VecDeque::new(),
            task: None,
            closed: false,
        })))
    }

    pub(super) fn collect(&self, woken: &mut VecDeque<u32>, returned: &mut VecDeque<Returned<S>>) {
        let mut mail = self.0.lock();
        mail.task = None;
        woken.append(&mut mail.woken);
        returned.append(&mut mail.returned);
    }

    pub(super) fn listen(&self, task: &Waker) -> bool {
        let mut mail = self.0.lock();
        let has_mail = !mail.woken.is_empty() || !mail.returned.is_empty();
        mail.task = (!has_mail).then(|| task.clone());
        has_mail
    }

    pub(super) fn close(&self, returned: &mut VecDeque<Returned<S>>) {
        let mut mail = self.0.lock();
        (mail.closed, mail.task) = (true, None);
        returned.append(&mut mail.returned);
    }

    fn wake(&self, slot: u32) {
        // Calls that end at once share a slot, and no mail is collected while none is in flight.
        self.deliver(|mail| {
            if mail.woken.back() != Some(&slot) {
                mail.woken.push_back(slot);
            }
        });
    }

    fn hand_back(&self, slot: u32, handler: Box<Handler<S>>, outcome: Outcome<S>) {
        self.deliver(|mail| mail.returned.push_back((slot, handler, outcome)));
    }

    fn deliver(&self, put: impl FnOnce(&mut Mail<S>)) {
        let mut mail = self.0.lock();
        if mail.closed {
            return;
        }
        put(&mut mail);
        let task = mail.task.take();
        drop(mail);
        task.into_iter().for_each(Waker::wake);
    }
}
