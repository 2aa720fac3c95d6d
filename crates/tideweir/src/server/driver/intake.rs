//! Reading, decoding and admitting calls.

use std::ops::ControlFlow::{self, Break, Continue};
use std::task::Poll;

use tokio::io::AsyncReadExt;

use super::calls::{Calls, Plan};
use super::chore::Errand;
use super::host::{Host, RequestOf, TagOf};
use super::turn::{Turn, poll_io};
use crate::buffer::ReadBuf;
use crate::codec::{Call, Failure, Headers, ProtocolError, ServerCodec};
use crate::flow::{Place, Pressure, Ticket};
use crate::server::Shared;
use crate::server::settings::FOREVER;
use crate::stats::{Close, Pause};
use crate::workers::{NoRoom, Terms};
use crate::{Context, Order};

/// What framing may add to a message, and what is read to find the end of a stream that cannot say what it holds.
const SLACK: usize = 64 << 10;
/// The offset at which reading stops if only the stream can say where that is.
const THE_END: u64 = u64::MAX;

/// A call that has been decoded and not yet admitted.
pub(super) struct Arrived<S: Host> {
    call: CallOf<S>,
    pub(super) plan: Plan,
}

#[derive(Clone, Copy)]
enum Obstacle {
    Unwanted,
    Pause(Pause),
    /// It belongs on that pool.
    Pool(u32),
}

type CallOf<S> = Call<RequestOf<S>, TagOf<S>>;

/// Whether to take in more and, if not, the cause of the pause if there is one.
pub(super) type Next = ControlFlow<Option<Pause>>;

impl<S: Host> Turn<'_, '_, S> {
    /// Starts calls until there are no more, the turn is over, or something calls for a pause.
    pub(super) fn take_in(&mut self) -> Option<Pause> {
        self.starved = false;
        if self.gives_way {
            return self.work.pause;
        }
        if self.work.waiting.is_some()
            && let Break(pause) = self.admit_waiting()
        {
            return pause;
        }
        if self.work.errand.is_some()
            && let Break(pause) = self.attend_to_chore()
        {
            return pause;
        }
        // Decoding can take far more memory than the bytes do, so those that were read earlier ask for it afresh.
        if self.work.is_interrupted && self.may_reply() {
            if !self.work.input.is_empty() && !self.account.allows(0, Pressure::Tight, self.cx.waker()) {
                return Some(Pause::Memory);
            }
            self.work.is_interrupted = false;
        }
        let pause = loop {
            if self.connection.is_closing() {
                self.obey_close();
            }
            if self.work.stop_at.is_some_and(|at| self.work.arrivals.received() - self.work.input.len() as u64 >= at) {
                self.end_input();
            }
            if self.work.input_ended {
                return None;
            }
            if !self.may_reply() {
                break Some(Pause::Unsent);
            }
            match if self.work.input.is_empty() { self.read() } else { self.take_call() } {
                Break(pause) => return pause,
                Continue(()) if self.step() => break None,
                Continue(()) => {}
            }
        };
        self.work.is_interrupted = true;
        pause
    }

    /// Lets reading go on to the end of what has already reached this machine, and no further.
    pub(super) fn stop_reading_soon(&mut self) {
        if self.work.stop_at.is_none() {
            let hidden = if self.stream.has_own_buffer() { SLACK as u64 } else { 0 };
            // A client that has only just connected is about to send its first call.
            let unread = (self.stream.unread().unwrap_or(0) + hidden).max(u64::from(!*self.has_called));
            self.work.stop_at = Some(self.work.arrivals.received() + unread);
        }
    }

    /// After a failed write, a stream that cannot say what it holds is read to its end, for the oneway calls in it.
    #[cold]
    pub(super) fn read_what_is_left(&mut self) {
        if self.stream.unread().is_none() {
            self.work.stop_at.get_or_insert(THE_END);
        }
    }

    pub(super) fn end_input(&mut self) {
        self.work.input_ended = true;
        (self.work.input, self.work.errand) = (ReadBuf::default(), None);
    }

    #[inline(never)]
    fn read(&mut self) -> Next {
        if self.work.input.must_grow() {
            self.account.update(self.memory());
            let (len, waker) = (self.work.input.len(), self.cx.waker());
            let is_allowed = match self.work.calls.len() {
                0 => self.account.allows_reading(len, waker),
                _ => self.account.allows_reading_ahead(len, waker),
            };
            if !is_allowed {
                return Break(Some(Pause::Memory));
            }
        }
        let read = match self.work.arrivals.of_one_date() {
            None => poll_io(self.cx, |cx| self.work.input.poll_read(cx, self.stream)),
            Some(len) => poll_io(self.cx, |cx| self.work.input.poll_read(cx, &mut (&mut *self.stream).take(len))),
        };
        match read {
            Poll::Ready(Ok(0)) => self.end_input(),
            Poll::Ready(Ok(len)) => {
                self.read += len;
                self.work.arrivals.read(len, self.now, || self.stream.unread().unwrap_or(0));
                return Continue(());
            }
            Poll::Ready(Err(error)) => {
                tracing::debug!(peer = %self.connection.peer(), %error, "cannot read");
                self.end_input();
                self.lose_peer();
            }
            Poll::Pending if self.work.stop_at.is_some_and(|at| at != THE_END) && self.has_read_all() => {
                self.end_input()
            }
            Poll::Pending => {
                self.starved = true;
                self.work.arrivals.caught_up();
            }
        }
        Break(None)
    }

    /// The kernel is asked too, since the runtime may not have heard of the newest bytes yet.
    fn has_read_all(&self) -> bool {
        self.work.input.is_empty() && *self.has_called && self.stream.unread().unwrap_or(0) == 0
    }

    /// The path of every call. Whatever is rare is kept in other functions, which keeps this one's values in registers.
    #[inline(never)]
    fn take_call(&mut self) -> Next {
        let available = self.work.input.len();
        let decoded = self.codec.decode(&mut self.work.input, self.work.replies.open(Place::Back));
        self.work.replies.close(Place::Back);
        let Ok(Some(call)) = &decoded else { return self.no_call(decoded.err()) };
        let plan = self.plan(call, available - self.work.input.len() + call.expansion);
        *self.has_called = true;
        if call.last {
            self.end_input();
        }
        let obstacle = self.obstacle(&plan);
        match decoded {
            Ok(Some(call)) if let Some(obstacle) = obstacle => self.divert(call, plan, obstacle),
            Ok(Some(Call { request, tag, headers, .. })) => self.start(request, tag, headers, plan),
            _ => unreachable!("there is a call"),
        }
    }

    #[inline(never)]
    fn no_call(&mut self, error: Option<ProtocolError>) -> Next {
        if error.is_none()
            && let Some(chore) = self.codec.chore()
        {
            self.work.errand = Some(Errand::AwaitingMemory(chore));
            return self.attend_to_chore();
        }
        let (len, limit) = (self.work.input.len(), self.server.settings.max_message_size);
        let is_endless = len > limit.saturating_add(SLACK);
        let endless =
            || is_endless.then(|| format!("a message of over {len} bytes is past the limit of {limit}").into());
        let Some(error) = error.or_else(endless) else { return self.read() };
        self.close_for(Close::Protocol, error);
        self.end_input();
        Break(None)
    }

    #[inline(always)]
    fn plan(&mut self, call: &CallOf<S>, size: usize) -> Plan {
        let Shared { settings, routes, .. } = self.server;
        let (index, method) = routes.method(call.method);
        let order = call.order.filter(|_| settings.order != Order::Serial).unwrap_or(settings.order);
        let arrived = self.work.arrivals.latest().unwrap_or(self.now);
        let (mut deadline, mut start_by) = (None, None);
        if !call.oneway && (call.timeout.is_some() || settings.max_wait.is_some()) {
            self.work.arrivals.set_timed();
            deadline = call.timeout.map(|timeout| arrived + timeout.min(FOREVER));
            let wait = call.timeout.unwrap_or(FOREVER).min(settings.max_wait.unwrap_or(FOREVER));
            start_by = (!method.exempt).then(|| arrived + wait);
        }
        Plan {
            method: index,
            arrived,
            deadline,
            start_by,
            place: if call.oneway || order == Order::Any { Place::Front } else { Place::Back },
            pool: routes.pool(method, size, &call.headers).map(|pool| pool as u32),
            size: size + call.headers.overhead(),
            started: false,
            barrier: method.barrier || order == Order::Serial,
            oneway: call.oneway,
            exempt: method.exempt,
        }
    }

    #[inline(never)]
    fn admit_waiting(&mut self) -> Next {
        let Some(Arrived { call, plan }) = self.work.waiting.take() else { return Continue(()) };
        let may_go = self.may_reply() || self.is_unwanted(&plan);
        match if may_go { self.obstacle(&plan) } else { Some(Obstacle::Pause(Pause::Unsent)) } {
            Some(obstacle) => self.divert(call, plan, obstacle),
            None => self.start(call.request, call.tag, call.headers, plan),
        }
    }

    /// What keeps a call from starting on this thread now.
    #[inline(always)]
    fn obstacle(&mut self, plan: &Plan) -> Option<Obstacle> {
        if self.is_unwanted(plan) {
            return Some(Obstacle::Unwanted);
        }
        self.hindrance(plan).map(Obstacle::Pause).or(plan.pool.map(Obstacle::Pool))
    }

    #[inline(always)]
    fn start(&mut self, request: RequestOf<S>, tag: TagOf<S>, headers: Headers, plan: Plan) -> Next {
        let slot = self.load(request, headers, &plan);
        match self.work.calls.handler(slot).start() {
            Poll::Ready(Some(response)) => self.answer(slot, tag, &plan, response),
            Poll::Ready(None) => self.fail(Some(slot), tag, plan, Failure::Panicked),
            Poll::Pending => self.occupy(tag, Plan { started: true, ..plan }),
        }
        Continue(())
    }

    #[inline(never)]
    fn divert(&mut self, call: CallOf<S>, plan: Plan, obstacle: Obstacle) -> Next {
        match obstacle {
            Obstacle::Pool(pool) => self.start_on(pool, call, plan),
            Obstacle::Unwanted => {
                self.fail(None, call.tag, plan, Failure::Overloaded);
                Continue(())
            }
            Obstacle::Pause(pause) => {
                self.work.waiting = Some(Arrived { call, plan });
                Break(Some(pause))
            }
        }
    }

    /// Whether a call that has not started is overdue, or its caller is known to have gone.
    #[inline(always)]
    pub(super) fn is_unwanted(&self, plan: &Plan) -> bool {
        (self.work.replies.is_cut() && !plan.oneway) || plan.start_by.is_some_and(|start_by| start_by <= self.now)
    }

    /// Each cause is looked at afresh every time, so a call starts only when all of them have cleared.
    #[inline(always)]
    fn hindrance(&mut self, plan: &Plan) -> Option<Pause> {
        let in_flight = self.work.calls.len();
        if !self.work.calls_valve.is_open(in_flight, self.server.settings.connection_calls) {
            Some(Pause::ConnectionCalls)
        } else if in_flight > 0 && (plan.barrier || self.work.calls.any_barrier()) {
            Some(Pause::Barrier)
        } else if !self.may_produce(in_flight == 0) {
            Some(Pause::Memory)
        } else if !self.permits.acquire(in_flight, plan.exempt, self.cx.waker()) {
            Some(Pause::ServerCalls)
        } else {
            None
        }
    }

    #[inline(always)]
    fn may_reply(&mut self) -> bool {
        self.work.unsent_valve.is_open(self.work.replies.unsent(), self.server.settings.unsent_bytes)
    }

    fn start_on(&mut self, pool: u32, call: CallOf<S>, plan: Plan) -> Next {
        let Plan { start_by, oneway, .. } = plan;
        let (server, index) = (self.server, pool as usize);
        self.will_queue_on(pool);
        if let Some((other, mut ticket)) = self.work.pool_ticket.take_if(|(other, _)| *other != index) {
            server.pools[other].stop_waiting(&mut ticket);
        }
        let (_, ticket) = self.work.pool_ticket.get_or_insert((index, Ticket::default()));
        let terms = Terms { flow: self.connection.id(), queued_at: self.now, start_by, oneway };
        match server.pools[index].admit(terms, ticket, self.cx.waker()) {
            Ok(vacancy) => {
                let slot = self.load(call.request, call.headers, &plan);
                self.occupy(call.tag, plan);
                vacancy.fill(self.work.calls.send_away(slot).into_job(&server.budget, self.account.pressure()));
                self.work.shed_at = self.work.shed_at.into_iter().chain(start_by).min();
                Continue(())
            }
            Err(NoRoom::Hopeless) => self.divert(call, plan, Obstacle::Unwanted),
            Err(NoRoom::Full) => self.divert(call, plan, Obstacle::Pause(Pause::Pool)),
        }
    }

    #[inline(always)]
    fn load(&mut self, request: RequestOf<S>, headers: Headers, plan: &Plan) -> u32 {
        let (slot, handler) = self.work.calls.vacancy();
        let cx = Context::new(self.connection.clone(), slot, plan.oneway, plan.deadline, headers);
        handler.load(self.host, cx, request);
        slot
    }

    #[inline(never)]
    fn occupy(&mut self, tag: TagOf<S>, mut plan: Plan) {
        if plan.place == Place::Back {
            plan.place = self.work.replies.reserve();
        }
        self.work.calls.occupy(tag, plan);
        self.account.extend_pass(Calls::<S>::memory_of(&plan));
        self.account.update(self.memory());
    }
}
