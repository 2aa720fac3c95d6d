//! Reading, decoding and admitting calls.

use std::ops::ControlFlow::{self, Break, Continue};
use std::task::Poll;

use tokio::time::Instant;

use super::calls::Plan;
use super::host::{Host, RequestOf, TagOf};
use super::turn::{Turn, poll_io};
use crate::buffer::ReadBuf;
use crate::codec::{Call, Failure, Headers, ProtocolError, ServerCodec};
use crate::flow::{Place, Pressure, SMALL, Ticket};
use crate::server::settings::FOREVER;
use crate::stats::{Close, Pause};
use crate::workers::{NoRoom, Terms};
use crate::{Context, Order};

/// What framing may add to a message, and what is read to find the end of a stream that cannot say what it holds.
const SLACK: usize = 64 << 10;

/// A call that has been decoded and not yet admitted.
pub(super) struct Arrived<S: Host> {
    request: RequestOf<S>,
    tag: TagOf<S>,
    headers: Headers,
    deadline: Option<Instant>,
    pub(super) plan: Plan,
}

impl<S: Host> Turn<'_, '_, S> {
    /// Starts calls until there are no more, the turn is over, or something calls for a pause.
    pub(super) fn take_in(&mut self) -> Option<Pause> {
        self.starved = false;
        if self.work.waiting.is_some()
            && let Some(pause) = self.admit_waiting()
        {
            return Some(pause);
        }
        loop {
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
                return Some(Pause::Unsent);
            }
            let outcome = match self.decode() {
                Ok(Some(call)) => self.admit(call).map_or_else(|pause| Break(Some(pause)), Continue),
                Ok(None) => self.read(),
                Err(error) => {
                    self.close_for(Close::Protocol, error);
                    self.end_input();
                    Break(None)
                }
            };
            match outcome {
                Break(pause) => return pause,
                Continue(()) if self.step() => return None,
                Continue(()) => {}
            }
        }
    }

    /// Lets reading go on to the end of what has already reached this machine, and no further.
    pub(super) fn stop_reading_soon(&mut self) {
        if self.work.stop_at.is_none() {
            // A client that has only just connected is about to send its first call.
            let unread = self.stream.unread().unwrap_or(SLACK as u64).max(u64::from(!*self.has_called));
            self.work.stop_at = Some(self.work.arrivals.received() + unread);
        }
    }

    pub(super) fn end_input(&mut self) {
        self.work.input_ended = true;
        self.work.input = ReadBuf::default();
    }

    #[inline(never)]
    fn read(&mut self) -> ControlFlow<Option<Pause>> {
        if self.work.input.must_grow() {
            // The reserve is for the first read of a message; a large one goes on only on the overdraft.
            let up_to = if self.work.input.len() < SMALL { Pressure::Tight } else { Pressure::Free };
            self.account.update(self.memory());
            if !self.account.allows(self.work.input.len(), up_to, self.cx.waker()) {
                return Break(Some(Pause::Memory));
            }
        }
        match poll_io(self.cx, |cx| self.work.input.poll_read(cx, self.stream)) {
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
            Poll::Pending if self.work.stop_at.is_some() && self.work.input.is_empty() && *self.has_called => {
                self.end_input();
            }
            Poll::Pending => {
                self.starved = true;
                self.work.arrivals.caught_up();
            }
        }
        Break(None)
    }

    #[inline(always)]
    fn decode(&mut self) -> Result<Option<Arrived<S>>, ProtocolError> {
        let (work, settings) = (&mut *self.work, &self.server.settings);
        let available = work.input.len();
        if available == 0 {
            return Ok(None);
        }
        let Some(call) = work.replies.write(Place::Back, |out| self.codec.decode(&mut work.input, out))? else {
            let limit = settings.max_message_size;
            return match work.input.len() {
                len if len > limit.saturating_add(SLACK) => {
                    Err(format!("a message of over {len} bytes is past the limit of {limit}").into())
                }
                _ => Ok(None),
            };
        };
        let Call { request, tag, method, order, oneway, last, timeout, headers, expansion } = call;
        let size = available - work.input.len() + expansion;
        let (index, method) = self.server.routes.method(method);
        let order = order.filter(|_| settings.order != Order::Serial).unwrap_or(settings.order);
        let arrived = work.arrivals.latest().unwrap_or(self.now);
        let (mut deadline, mut start_by) = (None, None);
        if timeout.is_some() || settings.max_wait.is_some() {
            work.arrivals.set_timed();
            deadline = timeout.filter(|_| !oneway).map(|timeout| arrived + timeout.min(FOREVER));
            let limits = deadline.into_iter().chain(settings.max_wait.map(|wait| arrived + wait));
            start_by = limits.min().filter(|_| !oneway && !method.exempt);
        }
        let plan = Plan {
            method: index,
            arrived,
            start_by,
            place: if oneway || order == Order::Any { Place::Front } else { Place::Back },
            pool: self.server.routes.pool(method, size, &headers).map(|pool| pool as u32),
            memory: ReadBuf::memory_of(size) + headers.overhead(),
            started: false,
            barrier: method.barrier || order == Order::Serial,
            oneway,
            exempt: method.exempt,
        };
        *self.has_called = true;
        if last {
            self.end_input();
        }
        Ok(Some(Arrived { request, tag, headers, deadline, plan }))
    }

    #[inline(never)]
    fn admit_waiting(&mut self) -> Option<Pause> {
        let call = self.work.waiting.take()?;
        self.admit(call).err()
    }

    /// Starts the call, or refuses it, or keeps it for later and says why.
    #[inline(always)]
    fn admit(&mut self, call: Arrived<S>) -> Result<(), Pause> {
        if self.is_unwanted(&call.plan) {
            self.refuse(call.tag, call.plan);
            return Ok(());
        }
        if let Some(pause) = self.hindrance(&call.plan) {
            self.work.waiting = Some(call);
            return Err(pause);
        }
        if let Some(pool) = call.plan.pool {
            return self.start_on(pool, call);
        }
        let (slot, tag, plan) = self.load(call);
        match self.work.calls.handler(slot).start() {
            Poll::Ready(result) => self.answer(Some(slot), tag, plan, result),
            Poll::Pending => self.occupy(tag, Plan { started: true, ..plan }),
        }
        Ok(())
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
        } else if !self.may_reply() {
            Some(Pause::Unsent)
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

    #[inline(never)]
    fn refuse(&mut self, tag: TagOf<S>, plan: Plan) {
        self.answer(None, tag, plan, Err(Failure::Overloaded));
    }

    #[inline(never)]
    fn start_on(&mut self, pool: u32, call: Arrived<S>) -> Result<(), Pause> {
        let Plan { start_by, oneway, .. } = call.plan;
        let (server, index) = (self.server, pool as usize);
        self.will_queue_on(pool);
        if let Some((other, mut ticket)) = self.work.pool_ticket.take_if(|(other, _)| *other != index) {
            server.pools[other].stop_waiting(&mut ticket);
        }
        let (_, ticket) = self.work.pool_ticket.get_or_insert((index, Ticket::default()));
        let terms = Terms { flow: self.connection.id(), queued_at: self.now, start_by, oneway };
        match server.pools[index].admit(terms, ticket, self.cx.waker()) {
            Ok(vacancy) => {
                let (slot, tag, plan) = self.load(call);
                self.occupy(tag, plan);
                vacancy.fill(self.work.calls.send_away(slot).into_job(&server.budget, self.account.pressure()));
                self.work.shed_at = self.work.shed_at.into_iter().chain(start_by).min();
            }
            Err(NoRoom::Hopeless) => self.refuse(call.tag, call.plan),
            Err(NoRoom::Full) => {
                self.work.waiting = Some(call);
                return Err(Pause::Pool);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn load(&mut self, call: Arrived<S>) -> (u32, TagOf<S>, Plan) {
        let Arrived { request, tag, headers, deadline, plan } = call;
        let (slot, handler) = self.work.calls.vacancy();
        let cx = Context::new(self.connection.clone(), slot, plan.oneway, deadline, headers);
        handler.load(self.host, cx, request);
        (slot, tag, plan)
    }

    #[inline(never)]
    fn occupy(&mut self, tag: TagOf<S>, mut plan: Plan) {
        if plan.place == Place::Back {
            plan.place = self.work.replies.reserve();
        }
        self.work.calls.occupy(tag, plan);
        self.account.update(self.memory());
    }
}
