//! A connection's calls. This file admits them, in order; [`running`] takes over once they have started.

mod answers;
mod candidate;
mod handler;
#[cfg(test)]
mod models;
mod plan;
mod running;
mod slots;

use std::ops::ControlFlow::{Break, Continue};
use std::task::{Poll, Waker};
use std::time::Duration;

use self::candidate::{Candidate, Unpacking};
pub(super) use self::plan::Plan;
use self::running::{Parts, Running};
use super::arrivals::Arrivals;
use super::host::{CallOf, Host};
use super::turn::{Next, Turn};
use super::writer::Writer;
use crate::Order;
use crate::buffer::ReadBuf;
use crate::codec::{Call, Failure, ServerCodec};
use crate::flow::{GuessKey, Memory, Place, Reservation, SMALL, Ticket, Valve};
use crate::server::Shared;
use crate::server::settings::FOREVER;
use crate::stats::Pause;
use crate::workers::{NoRoom, Terms, Vacancy};

/// A request of up to this size is also charged for a copy, which its handler may make without unpacking.
const DECODED_IN_PLACE: usize = 4 << 10;
/// The default slow start. It holds only for replies that must wait their turn, since those alone can be dropped.
const BLIND_CALLS: usize = 64;

pub(super) struct Calls<S: Host> {
    /// The next call, if it could not start at once. Nothing is read meanwhile.
    waiting: Option<Waiting<S>>,
    running: Running<S>,
    valve: Valve,
    /// The pool whose queue the next call waits for.
    pool_ticket: Option<(usize, Ticket)>,
    /// It has freed permits for other connections, and starts no call in this turn.
    gives_way: bool,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each call that waits an allocation")]
enum Waiting<S: Host> {
    Here(Candidate<S>),
    Away(Unpacking<S>),
}

impl<S: Host> Calls<S> {
    pub(super) fn new() -> Self {
        Self { waiting: None, running: Running::new(), valve: Valve::default(), pool_ticket: None, gives_way: false }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_none() && self.running.len() == 0
    }

    pub(super) fn has_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Whether a handler could be polled, and waits for replies to leave.
    #[inline]
    pub(super) fn has_postponed(&self) -> bool {
        self.running.has_postponed()
    }

    #[inline]
    pub(super) fn gives_way(&self) -> bool {
        self.gives_way
    }

    /// Whether others wait for memory that its small calls or its next call hold.
    pub(super) fn is_wanted(&self) -> bool {
        self.running.answers.is_wanted() || matches!(&self.waiting, Some(Waiting::Here(next)) if next.is_wanted())
    }

    /// Readies it for another connection, and returns how many slots it has.
    #[inline]
    pub(super) fn recycle(&mut self) -> usize {
        self.running.recycle()
    }

    /// Has `task` woken when a call can go on, and says whether one can already.
    #[inline]
    pub(super) fn listen(&self, task: &Waker) -> bool {
        self.running.listen(task)
    }

    /// Begins a round of a turn by letting started calls go on, and says whether any did.
    #[inline]
    pub(super) fn advance(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> bool {
        self.running.begin_round();
        if self.running.len() == 0 {
            return false;
        }
        let advanced = self.running.advance(turn, writer);
        self.gives_way = turn.permits.share(self.running.len());
        if self.gives_way {
            turn.clock.run_again();
        }
        advanced
    }

    /// Passes on what the round's calls have sent and queued.
    #[inline]
    pub(super) fn end_round(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) {
        self.running.forward_outbox(turn, writer);
        self.running.notify_pool(turn);
    }

    #[inline(always)]
    pub(super) fn plan(turn: &Turn<'_, '_, S>, call: &CallOf<S>, size: usize, arrivals: &mut Arrivals) -> Plan {
        let Shared { settings, routes, .. } = turn.server;
        let (index, method) = routes.method(call.method);
        let order = call.order.filter(|_| settings.order != Order::Serial).unwrap_or(settings.order);
        let arrived = arrivals.latest().unwrap_or(turn.clock.now());
        let (mut deadline, mut start_by) = (None, None);
        if !call.oneway && (call.timeout.is_some() || settings.max_wait.is_some()) {
            arrivals.set_timed();
            deadline = call.timeout.map(|timeout| arrived + timeout.min(FOREVER));
            let wait = call.timeout.unwrap_or(FOREVER).min(settings.max_wait.unwrap_or(FOREVER));
            start_by = (!method.exempt).then(|| arrived + wait);
        }
        let guess = match (call.oneway, routes.is_listed(index)) {
            (true, _) => GuessKey::default(),
            (false, true) => GuessKey::listed(index, size),
            (false, false) => GuessKey::named(S::Codec::name(&call.request), size),
        };
        let in_order = !call.oneway && order != Order::Any;
        Plan {
            method: index,
            arrived,
            deadline,
            start_by,
            place: if in_order { Place::Back } else { Place::Front },
            pool: routes.pool(method, size, &call.headers).map(|pool| pool as u32),
            guess,
            overhead: Running::<S>::SLOT_MEMORY + call.headers.overhead() + Self::memory_of(size),
            allowance: 0,
            blind: false,
            started: false,
            barrier: method.barrier || order == Order::Serial || (in_order && (method.streams || call.streams)),
            oneway: call.oneway,
            exempt: method.exempt,
        }
    }

    /// Whether this is a small call that may [start](Self::start) now, on the tab. Any other is [admitted](Self::admit).
    #[inline(always)]
    pub(super) fn admits_at_once(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        call: &CallOf<S>,
        plan: &mut Plan,
    ) -> bool {
        let Some(sizes) = turn.server.memory.guess(plan.guess).get() else { return false };
        plan.allowance = sizes.peak;
        let needed = plan.overhead + plan.allowance;
        !call.packed
            && needed <= SMALL
            && self.running.answers.has_lease(turn, writer.replies(), needed)
            && !Running::is_unwanted(turn, writer, plan)
            && self.pause_for_calls(turn, plan).is_none()
            && turn.permits.acquire(self.running.len(), plan.exempt, turn.cx.waker())
    }

    /// Starts a call that was [admitted at once](Self::admits_at_once) and belongs on no pool.
    #[inline(always)]
    pub(super) fn start(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, call: Parts<S>, plan: Plan) {
        self.running.start(turn, writer, call, plan, None);
    }

    /// Starts a call whose request has `size` bytes once every limit allows it, and keeps it until then.
    #[inline(never)]
    pub(super) fn admit(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        call: CallOf<S>,
        mut plan: Plan,
        size: usize,
        input: Reservation,
    ) -> Next {
        plan.overhead -= if input.is_empty() { 0 } else { Self::memory_of(size) };
        self.try_candidate(turn, writer, Candidate::new(call, plan, size, input))
    }

    #[inline]
    pub(super) fn admit_waiting(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> Next {
        if self.waiting.is_none() { Continue(()) } else { self.retry_waiting(turn, writer) }
    }

    pub(super) fn drop_waiting(&mut self) {
        self.waiting = None;
    }

    /// Brings the shared counters up to date, once for the whole turn. Says whether any call has finished.
    #[inline]
    pub(super) fn settle(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, pause: Option<Pause>) -> bool {
        self.gives_way = false;
        if pause != Some(Pause::ServerCalls) {
            turn.permits.stop_waiting();
        }
        if let Some((pool, mut ticket)) = self.pool_ticket.take_if(|_| pause != Some(Pause::Pool)) {
            turn.server.pools[pool].stop_waiting(&mut ticket);
        }
        turn.permits.settle(self.running.len());
        let waiting = if let Some(Waiting::Here(next)) = &self.waiting { next.on_tab() } else { 0 };
        self.running.settle(turn, writer, waiting)
    }

    /// Sees to it that calls which cannot start in time are refused.
    pub(super) fn watch_deadlines(&mut self, turn: &mut Turn<'_, '_, S>) {
        if let Some(Waiting::Here(Candidate { plan: Plan { start_by: Some(time), .. }, .. })) = self.waiting
            && turn.clock.has_come(time)
        {
            turn.clock.run_again();
        }
        self.running.shed_overdue(turn);
    }

    /// Takes back the calls that wait on pools and whose replies nobody can get.
    pub(super) fn withdraw_queued(&mut self, turn: &Turn<'_, '_, S>) {
        self.running.withdraw_queued(turn);
    }

    /// Drops the handlers whose replies nobody can get.
    pub(super) fn abandon(&mut self, turn: &mut Turn<'_, '_, S>) {
        self.running.abandon(turn);
    }

    #[inline(always)]
    fn memory_of(size: usize) -> usize {
        // A small buffer is rounded up to at most twice its contents.
        if size <= DECODED_IN_PLACE { 3 * size } else { ReadBuf::memory_of(size) }
    }

    #[inline(always)]
    fn pause_for_calls(&mut self, turn: &Turn<'_, '_, S>, plan: &Plan) -> Option<Pause> {
        let in_flight = self.running.len();
        if !self.valve.is_open(in_flight, turn.server.settings.connection_calls) {
            Some(Pause::ConnectionCalls)
        } else {
            (in_flight > 0 && (plan.barrier || self.running.has_barrier())).then_some(Pause::Barrier)
        }
    }

    #[inline(never)]
    fn retry_waiting(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> Next {
        match self.waiting.take() {
            Some(Waiting::Here(next)) => self.try_candidate(turn, writer, next),
            Some(Waiting::Away(mut unpacking)) => match unpacking.as_mut().poll(turn.cx) {
                Poll::Ready(next) => self.try_candidate(turn, writer, next.expect("unpacking catches its panics")),
                Poll::Pending => {
                    self.waiting = Some(Waiting::Away(unpacking));
                    Break(None)
                }
            },
            None => Continue(()),
        }
    }

    /// Each limit is looked at afresh every time, so a call starts only when all of them allow it.
    fn try_candidate(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, mut next: Candidate<S>) -> Next {
        if next.is_broken() || Running::is_unwanted(turn, writer, &next.plan) {
            let failure = if next.is_broken() { Failure::Panicked } else { Failure::Overloaded };
            self.running.answers.fail(turn, writer, None, next.call.tag, next.plan, failure);
            return Continue(());
        }
        let unsent = (!writer.takes_calls(turn)).then_some(Pause::Unsent);
        if let Some(pause) = unsent.or_else(|| self.pause_for_calls(turn, &next.plan)) {
            next.stop_reserving();
            return self.keep(next, pause);
        }
        let is_due = writer.replies().is_due(next.plan.place);
        match self.poll_reserve(turn, writer, &mut next, is_due) {
            Poll::Pending => return self.keep(next, Pause::Memory),
            Poll::Ready(true) if next.is_broken() => return self.try_candidate(turn, writer, next),
            Poll::Ready(true) => {}
            Poll::Ready(false) => {
                self.waiting = Some(Waiting::Away(next.unpack_elsewhere(turn)));
                return self.retry_waiting(turn, writer);
            }
        }
        if !self.running.may_poll(turn, &next.plan, is_due) {
            return self.keep(next, Pause::Memory);
        }
        if !turn.permits.acquire(self.running.len(), next.plan.exempt, turn.cx.waker()) {
            return self.keep(next, Pause::ServerCalls);
        }
        match next.plan.pool.map(|pool| self.vacancy(turn, pool as usize, &next.plan)) {
            Some(Err(no_room)) => return self.turn_away(turn, writer, next, no_room),
            Some(Ok(vacancy)) => {
                let charge = next.take_charge();
                vacancy.fill(self.running.start_elsewhere(turn, writer, next.call, next.plan, charge));
            }
            None => {
                let charge = next.take_charge();
                let Call { request, tag, headers, .. } = next.call;
                self.running.start(turn, writer, (request, tag, headers), next.plan, charge);
            }
        }
        Continue(())
    }

    /// Finds the memory for a call, on the tab or as [`Candidate::poll_reserve`] does.
    fn poll_reserve(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        next: &mut Candidate<S>,
        is_due: bool,
    ) -> Poll<bool> {
        if next.is_reserved() {
            return Poll::Ready(true);
        }
        let Shared { memory, settings, .. } = turn.server;
        let first = Memory::first_allowance(next.size).max(if is_due { 0 } else { settings.first_reply_guess });
        let allowance = memory.allowance(next.plan.guess, is_due);
        (next.plan.allowance, next.plan.blind) = (allowance.unwrap_or(first), allowance.is_none());
        if next.plan.blind && Self::awaits_first_reply(turn, &next.plan, is_due) {
            next.stop_reserving();
            return Poll::Pending;
        }
        let needed = next.plan.overhead.saturating_add(next.plan.allowance);
        if needed <= SMALL && next.is_plain() && self.running.answers.tab_allows(turn, writer.replies(), needed) {
            next.stop_reserving();
            Poll::Ready(true)
        } else if needed > SMALL
            && !is_due
            && self.running.answers.reserved().saturating_add(needed) > memory.most_ahead
        {
            next.stop_reserving();
            Poll::Pending
        } else {
            next.poll_reserve(turn)
        }
    }

    /// Whether a blind call waits, for a while, to learn the size of its reply from those that have started.
    #[cold]
    fn awaits_first_reply(turn: &mut Turn<'_, '_, S>, plan: &Plan, is_due: bool) -> bool {
        let at_once = turn.server.settings.slow_start.or((!is_due).then_some(BLIND_CALLS)).filter(|_| !plan.exempt);
        let wait = at_once.map_or(Duration::ZERO, |at_once| turn.server.memory.guess(plan.guess).slow_start(at_once));
        if wait.is_zero() || turn.clock.has_come(plan.arrived + wait) {
            return false;
        }
        // This happens once for each method, so looking again is cheaper than a list of waiters on every reply's path.
        let now = turn.clock.now();
        !turn.clock.has_come(now + Duration::from_millis(1) + (now - plan.arrived) / 8)
    }

    /// Queues a call that was [admitted at once](Self::admits_at_once) on its pool.
    #[inline(always)]
    pub(super) fn start_on_pool(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        pool: usize,
        call: CallOf<S>,
        plan: Plan,
    ) -> Next {
        match self.vacancy(turn, pool, &plan) {
            Ok(vacancy) => vacancy.fill(self.running.start_elsewhere(turn, writer, call, plan, None)),
            Err(no_room) => {
                return self.turn_away(turn, writer, Candidate::new(call, plan, 0, Default::default()), no_room);
            }
        }
        Continue(())
    }

    #[inline(always)]
    fn vacancy<'a>(&mut self, turn: &Turn<'a, '_, S>, pool: usize, plan: &Plan) -> Result<Vacancy<'a>, NoRoom> {
        self.running.will_queue_on(turn, pool);
        if let Some((other, mut ticket)) = self.pool_ticket.take_if(|(other, _)| *other != pool) {
            turn.server.pools[other].stop_waiting(&mut ticket);
        }
        let (_, ticket) = self.pool_ticket.get_or_insert((pool, Ticket::default()));
        let Plan { start_by, oneway, .. } = *plan;
        let terms = Terms { flow: turn.connection.id(), queued_at: turn.clock.now(), start_by, oneway };
        turn.server.pools[pool].admit(terms, ticket, turn.cx.waker())
    }

    #[inline(never)]
    fn turn_away(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, next: Candidate<S>, why: NoRoom) -> Next {
        if let NoRoom::Full = why {
            return self.keep(next, Pause::Pool);
        }
        self.running.answers.fail(turn, writer, None, next.call.tag, next.plan, Failure::Overloaded);
        Continue(())
    }

    fn keep(&mut self, next: Candidate<S>, pause: Pause) -> Next {
        self.waiting = Some(Waiting::Here(next));
        Break(Some(pause))
    }
}
