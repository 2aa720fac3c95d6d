//! Polling the calls that have been admitted, on this thread or on their pools.

use std::mem;
use std::task::{Poll, Waker};

use tokio::time::Instant;

use super::answers::Answers;
use super::handler::Outcome;
use super::plan::Plan;
use super::slots::{Occupant, Slots};
use crate::Context;
use crate::codec::{Call, Failure, Headers};
use crate::flow::{Charge, Gate, Place, Reservation, SMALL};
use crate::server::driver::host::{CallOf, Host, RequestOf, ResponseOf, TagOf};
use crate::server::driver::turn::Turn;
use crate::server::driver::writer::Writer;
use crate::workers::Job;

/// What is left of a call once it has been planned.
pub(in crate::server::driver) type Parts<S> = (RequestOf<S>, TagOf<S>, Headers);

pub(super) struct Running<S: Host> {
    slots: Slots<S>,
    pub(super) answers: Answers,
    /// Counts what handlers hold, send and push.
    heap: Reservation,
    /// The wait of the polls that this round has postponed. The last round's is kept meanwhile, so that no admission
    /// slips in between.
    gate: Gate,
    last_gate: Gate,
    /// A pool that has been given jobs and whose threads have not been told.
    queued_on: Option<usize>,
    /// When the first call in a pool's queue becomes overdue.
    shed_at: Option<Instant>,
}

impl<S: Host> Running<S> {
    pub(super) const SLOT_MEMORY: usize = Slots::<S>::MEMORY;

    pub(super) fn new() -> Self {
        let (answers, heap, gate, last_gate) = Default::default();
        Self { slots: Slots::new(), answers, heap, gate, last_gate, queued_on: None, shed_at: None }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(super) fn has_barrier(&self) -> bool {
        self.slots.has_barrier()
    }

    #[inline]
    pub(super) fn has_postponed(&self) -> bool {
        self.gate.is_waiting()
    }

    #[inline]
    pub(super) fn recycle(&mut self) -> usize {
        (self.heap, self.shed_at) = Default::default();
        self.slots.capacity()
    }

    #[inline]
    pub(super) fn listen(&self, task: &Waker) -> bool {
        self.slots.len() > 0 && self.slots.listen(task)
    }

    /// Whether a call that has not started is overdue, or its caller is known to have gone.
    #[inline(always)]
    pub(super) fn is_unwanted(turn: &Turn<'_, '_, S>, writer: &mut Writer, plan: &Plan) -> bool {
        (writer.replies().is_cut() && !plan.oneway) || plan.start_by.is_some_and(|time| time <= turn.clock.now())
    }

    /// Whether a handler may be polled, given how large a reply it might make.
    #[inline]
    pub(super) fn may_poll(&mut self, turn: &Turn<'_, '_, S>, plan: &Plan, is_due: bool) -> bool {
        let memory = &turn.server.memory;
        let risk = memory.risk(plan.guess, plan.allowance);
        risk.is_none_or(|bytes| self.gate.allows(&memory.work, bytes, !plan.started && !is_due, turn.cx.waker()))
    }

    /// Runs a call on this thread.
    #[inline(always)]
    pub(super) fn start(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        (request, tag, headers): Parts<S>,
        plan: Plan,
        charge: Option<Box<Charge>>,
    ) {
        let slot = self.load(turn, request, headers, &plan);
        match self.slots.handler(slot).start() {
            Poll::Ready(Some(response)) => {
                self.answers.answer(turn, writer, slot, Occupant { tag, plan, charge }, response)
            }
            Poll::Ready(None) => self.fail(turn, writer, slot, Occupant { tag, plan, charge }, Failure::Panicked),
            Poll::Pending => self.occupy(turn, writer, Occupant { tag, plan: Plan { started: true, ..plan }, charge }),
        }
    }

    /// Returns the job that runs a call on its pool.
    #[inline(always)]
    pub(super) fn start_elsewhere(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        Call { request, tag, headers, .. }: CallOf<S>,
        plan: Plan,
        charge: Option<Box<Charge>>,
    ) -> Box<dyn Job> {
        let (slot, is_due) = (self.load(turn, request, headers, &plan), writer.replies().is_due(plan.place));
        self.occupy(turn, writer, Occupant { tag, plan, charge });
        self.shed_at = self.shed_at.into_iter().chain(plan.start_by).min();
        self.slots.send_away(slot).into_job(&turn.server.memory, &plan, is_due)
    }

    #[inline]
    pub(super) fn begin_round(&mut self) {
        if self.gate.is_waiting() {
            self.last_gate = mem::take(&mut self.gate);
        }
    }

    /// Takes results from the pools and polls the calls that were woken. Says whether any went on.
    #[inline(never)]
    pub(super) fn advance(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> bool {
        let mut advanced = false;
        loop {
            self.slots.collect();
            while let Some((slot, outcome)) = self.slots.next_returned() {
                if let Outcome::Polled(poll, overrun) = outcome {
                    drop(overrun);
                    self.polled(turn, writer, slot, poll);
                    advanced = true;
                }
            }
            advanced |= self.resume_woken(turn, writer);
            // A call that streams can send its next part as soon as the last is taken.
            if !self.forward_outbox(turn, writer) || turn.clock.is_unfinished() {
                return advanced;
            }
        }
    }

    /// Encodes pushed messages and streamed parts while the limits allow. Says whether it took a part.
    #[inline]
    pub(super) fn forward_outbox(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> bool {
        turn.connection.outbox().is_some() && self.forward_parts(turn, writer)
    }

    /// A pool's threads are told once for a whole batch of calls.
    pub(super) fn will_queue_on(&mut self, turn: &Turn<'_, '_, S>, pool: usize) {
        if self.queued_on != Some(pool) {
            self.notify_pool(turn);
            self.queued_on = Some(pool);
        }
    }

    #[inline]
    pub(super) fn notify_pool(&mut self, turn: &Turn<'_, '_, S>) {
        if let Some(pool) = self.queued_on.take() {
            turn.server.pools[pool].notify();
        }
    }

    /// Tells the budget what the connection holds, with `more` on its tab. Says whether any call has finished.
    #[inline]
    pub(super) fn settle(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, more: usize) -> bool {
        self.last_gate = Gate::default();
        self.count_heap(turn);
        self.answers.settle(turn, writer.replies(), more)
    }

    pub(super) fn shed_overdue(&mut self, turn: &mut Turn<'_, '_, S>) {
        if self.shed_at.is_some_and(|time| turn.clock.has_come(time)) {
            let pools = turn.server.pools.iter();
            self.shed_at = pools.filter_map(|pool| pool.shed_overdue(turn.connection.id(), turn.clock.now())).min();
            self.shed_at.inspect(|time| _ = turn.clock.has_come(*time));
        }
    }

    pub(super) fn withdraw_queued(&mut self, turn: &Turn<'_, '_, S>) {
        if self.slots.any_away() {
            turn.server.pools.iter().for_each(|pool| _ = pool.withdraw(turn.connection.id(), |terms| !terms.oneway));
        }
    }

    pub(super) fn abandon(&mut self, turn: &mut Turn<'_, '_, S>) {
        for slot in self.slots.abandonable() {
            self.slots.handler(slot).clear();
            self.vacate(turn, slot);
            turn.clock.run_again();
        }
    }

    #[inline]
    fn count_heap(&mut self, turn: &Turn<'_, '_, S>) {
        self.heap.set_heap(&turn.server.memory.work, turn.connection.heap());
    }

    #[inline(always)]
    fn load(&mut self, turn: &Turn<'_, '_, S>, request: RequestOf<S>, headers: Headers, plan: &Plan) -> u32 {
        let (slot, handler) = self.slots.vacancy();
        let cx = Context::new(turn.connection.clone(), slot, plan.oneway, plan.deadline, headers);
        handler.load(turn.host, cx, request);
        slot
    }

    #[inline]
    fn occupy(&mut self, turn: &Turn<'_, '_, S>, writer: &mut Writer, mut call: Occupant<S>) {
        if call.plan.place == Place::Back {
            call.plan.place = writer.replies().reserve();
        }
        if call.plan.blind {
            turn.server.memory.guess(call.plan.guess).begin_blind_call();
        }
        self.answers.count(&call, usize::wrapping_add);
        self.slots.occupy(call);
        self.count_heap(turn);
    }

    #[inline(always)]
    fn vacate(&mut self, turn: &Turn<'_, '_, S>, slot: u32) -> Occupant<S> {
        let call = self.slots.vacate(slot);
        if call.plan.blind {
            turn.server.memory.guess(call.plan.guess).end_blind_call();
        }
        self.answers.count(&call, usize::wrapping_sub);
        call
    }

    #[cold]
    fn fail(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, slot: u32, call: Occupant<S>, why: Failure) {
        self.slots.handler(slot).clear();
        self.answers.fail(turn, writer, Some(slot), call.tag, call.plan, why);
    }

    fn resume_woken(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> bool {
        let mut any = false;
        for _ in 0..self.slots.woken_len() {
            let Some((slot, plan)) = self.slots.next_woken() else { continue };
            let is_due = writer.replies().is_due(plan.place);
            if !plan.started && Self::is_unwanted(turn, writer, &plan) {
                self.polled(turn, writer, slot, Poll::Ready(Err(Failure::Overloaded)));
            } else if !self.may_poll(turn, &plan, is_due) {
                self.slots.postpone(slot);
                continue;
            } else if let Some(pool) = plan.pool {
                self.will_queue_on(turn, pool as usize);
                let job = self.slots.send_away(slot).into_job(&turn.server.memory, &plan, is_due);
                turn.server.pools[pool as usize].resume(job);
            } else {
                let poll = self.slots.handler(slot).resume();
                self.polled(turn, writer, slot, poll.map(|response| response.ok_or(Failure::Panicked)));
            }
            any = true;
            if turn.clock.step() {
                break;
            }
        }
        any
    }

    #[inline(always)]
    fn polled(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: u32,
        poll: Poll<Result<ResponseOf<S>, Failure>>,
    ) {
        let Poll::Ready(result) = poll else { return self.slots.set_started(slot) };
        let call = self.vacate(turn, slot);
        match result {
            Ok(response) => self.answers.answer(turn, writer, slot, call, response),
            Err(failure) => self.fail(turn, writer, slot, call, failure),
        }
    }

    fn forward_parts(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer) -> bool {
        let (budget, mut took_part) = (&turn.server.memory.work, false);
        while let Some(outbox) = turn.connection.outbox().filter(|_| writer.takes_parts(turn)) {
            writer.take_pushed(turn);
            let may_leave = |slot, len| {
                self.slots.occupant(slot).is_some_and(|call| writer.replies().is_due(call.plan.place))
                    && ((len <= SMALL && budget.has_room()) || self.gate.allows(budget, len, false, turn.cx.waker()))
            };
            let Some((slot, part)) = outbox.take_part(may_leave) else { break };
            if let Some(call) = self.slots.occupant(slot) {
                self.answers.send_part(turn, writer, &mut call.tag, call.plan.place, part);
            }
            took_part = true;
        }
        took_part
    }
}
