//! Polling the calls that have been admitted, and turning what they produce into bytes within the budget.

use std::mem;
use std::task::{Poll, Waker};

use bytes::Bytes;
use tokio::time::Instant;

use super::handler::Outcome;
use super::plan::Plan;
use super::slots::{Occupant, Slots};
use crate::Context;
use crate::buffer::WriteBuf;
use crate::codec::{Call, Failure, Headers, ServerCodec};
use crate::flow::{Charge, Gate, Place, Reservation, SMALL, Tab};
use crate::server::driver::host::{CallOf, Host, RequestOf, ResponseOf, TagOf};
use crate::server::driver::turn::Turn;
use crate::server::driver::writer::Writer;
use crate::stats::{Close, Tally};
use crate::workers::Job;

pub(super) struct Running<S: Host> {
    slots: Slots<S>,
    /// Pays for the small calls and their replies.
    tab: Tab,
    /// Counts what handlers hold, send and push.
    heap: Reservation,
    /// The wait of the polls that this round has postponed. The last round's is kept meanwhile, so that no admission
    /// slips in between.
    gate: Gate,
    last_gate: Gate,
    tally: Tally,
    /// A pool that has been given jobs and whose threads have not been told.
    queued_on: Option<usize>,
    /// When the first call in a pool's queue becomes overdue.
    shed_at: Option<Instant>,
}

/// What encoding added to a buffer.
#[derive(Clone, Copy)]
struct Encoded {
    len: usize,
    /// The memory that it takes. A small reply that shares a buffer with others counts as its length.
    size: usize,
}

impl<S: Host> Running<S> {
    pub(super) const SLOT_MEMORY: usize = Slots::<S>::MEMORY;

    pub(super) fn new() -> Self {
        let (tab, heap, gate, last_gate, tally) = Default::default();
        Self { slots: Slots::new(), tab, heap, gate, last_gate, tally, queued_on: None, shed_at: None }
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

    /// The work memory that its calls have reserved for themselves.
    pub(super) fn reserved(&self) -> usize {
        self.slots.reserved()
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.tab.is_wanted()
    }

    #[inline]
    pub(super) fn recycle(&mut self) -> usize {
        (self.tab, self.heap, self.shed_at) = Default::default();
        self.slots.capacity()
    }

    #[inline]
    pub(super) fn listen(&self, task: &Waker) -> bool {
        self.slots.len() > 0 && self.slots.listen(task)
    }

    #[inline(always)]
    pub(super) fn has_lease(&self, turn: &Turn<'_, '_, S>, writer: &mut Writer, more: usize) -> bool {
        self.tab.has_lease(&turn.server.memory.work, self.on_tab(writer) + more)
    }

    pub(super) fn tab_allows(&mut self, turn: &Turn<'_, '_, S>, writer: &mut Writer, more: usize) -> bool {
        self.tab.allows(&turn.server.memory.work, self.on_tab(writer), more)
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
        Call { request, tag, headers, .. }: CallOf<S>,
        plan: Plan,
        charge: Option<Box<Charge>>,
    ) {
        let slot = self.load(turn, request, headers, &plan);
        match self.slots.handler(slot).start() {
            Poll::Ready(Some(response)) => self.answer(turn, writer, slot, Occupant { tag, plan, charge }, response),
            Poll::Ready(None) => self.fail(turn, writer, Some(slot), tag, plan, Failure::Panicked),
            Poll::Pending => self.occupy(turn, writer, Occupant { tag, plan: Plan { started: true, ..plan }, charge }),
        }
    }

    /// Returns the job that runs a call on its pool.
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

    /// Answers a call that has no response. It has left `slot`, or never had one.
    #[inline(never)]
    pub(super) fn fail(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: Option<u32>,
        mut tag: TagOf<S>,
        plan: Plan,
        failure: Failure,
    ) {
        if let Some(slot) = slot {
            self.slots.handler(slot).clear();
            tag = self.forward_before_reply(turn, writer, slot, tag, plan.place);
        }
        let (run, replies) = (self.tally.run(plan.method, plan.arrived), writer.replies());
        if failure != Failure::Overloaded {
            (run.calls, run.errors) = (run.calls + 1, run.errors + 1);
            let method = turn.server.routes.names().nth(plan.method as usize).unwrap_or_default();
            turn.connection.warn(format_args!("a call of {method} failed: {failure}"));
        } else if !replies.is_cut() {
            run.refused += 1;
        }
        if !plan.oneway && !replies.is_cut() {
            let encoded = turn.codec.encode_failure(tag, failure, replies.open(plan.place));
            replies.close(plan.place);
            if let Err(error) = encoded {
                turn.close_for(Close::Protocol, error);
                replies.end_at(plan.place);
            }
        }
        replies.finish(plan.place);
    }

    /// Tells the budget what the connection holds, with `more` on its tab. Says whether any call has finished.
    #[inline]
    pub(super) fn settle(&mut self, turn: &mut Turn<'_, '_, S>, writer: &mut Writer, more: usize) -> bool {
        self.last_gate = Gate::default();
        self.tab.settle(&turn.server.memory.work, self.on_tab(writer) + more);
        self.count_heap(turn);
        let has_finished = !self.tally.is_empty();
        if has_finished {
            turn.server.recorder.record(&mut self.tally, turn.clock.read());
        }
        has_finished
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
            self.slots.vacate(slot);
            turn.clock.run_again();
        }
    }

    #[inline(always)]
    fn on_tab(&self, writer: &mut Writer) -> usize {
        self.slots.on_tab() + writer.replies().uncovered()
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

    #[inline(never)]
    fn occupy(&mut self, turn: &Turn<'_, '_, S>, writer: &mut Writer, mut call: Occupant<S>) {
        if call.plan.place == Place::Back {
            call.plan.place = writer.replies().reserve();
        }
        self.slots.occupy(call);
        self.count_heap(turn);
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
                self.polled(turn, writer, slot, poll);
            }
            any = true;
            if turn.clock.step() {
                break;
            }
        }
        any
    }

    fn polled(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: u32,
        poll: Poll<Result<ResponseOf<S>, Failure>>,
    ) {
        let Poll::Ready(result) = poll else { return self.slots.set_started(slot) };
        let call = self.slots.vacate(slot);
        match result {
            Ok(response) => self.answer(turn, writer, slot, call, response),
            Err(failure) => self.fail(turn, writer, Some(slot), call.tag, call.plan, failure),
        }
    }

    /// Encodes the reply to a call that has left `slot` into its place.
    #[inline(always)]
    fn answer(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: u32,
        Occupant { mut tag, plan, mut charge }: Occupant<S>,
        response: ResponseOf<S>,
    ) {
        if S::Codec::is_refusal(&response) {
            return self.fail(turn, writer, Some(slot), tag, plan, Failure::Overloaded);
        }
        if !writer.replies().is_due(plan.place)
            && let size = S::Codec::memory_of(&response)
            && size > plan.allowance
            && !self.make_room(turn, writer, &plan, &mut charge, size)
        {
            return self.fail(turn, writer, Some(slot), tag, plan, Failure::NoRoom);
        }
        if turn.connection.outbox().is_some() {
            tag = self.forward_before_reply(turn, writer, slot, tag, plan.place);
        }
        let run = self.tally.run(plan.method, plan.arrived);
        run.calls += 1;
        run.errors += u64::from(S::Codec::is_error(&response));
        if !plan.oneway {
            let is_last = turn.codec.is_last(&tag, &response);
            let encoded = Self::encode(
                writer,
                plan.place,
                #[inline(always)]
                |out| turn.codec.encode(tag, response, out),
            );
            turn.server.memory.guess(plan.guess).observe(encoded.size);
            if encoded.size > plan.allowance || charge.is_some() {
                self.cover(turn, writer, plan.place, encoded, charge, plan.overhead);
            }
            if is_last {
                writer.replies().end_at(plan.place);
            }
        }
        writer.replies().finish(plan.place);
    }

    #[inline(always)]
    fn encode(writer: &mut Writer, place: Place, encode: impl FnOnce(&mut WriteBuf)) -> Encoded {
        let out = writer.replies().open(place);
        let (len, memory) = (out.len(), out.memory());
        encode(out);
        let (len, memory) = (out.len() - len, out.memory().saturating_sub(memory));
        writer.replies().close(place);
        let has_own_buffer = len > SMALL || (matches!(place, Place::Reserved(_)) && !writer.replies().is_due(place));
        Encoded { len, size: if has_own_buffer { len.max(memory) } else { len } }
    }

    /// Finds room for a reply of about `size`, which is past its allowance and cannot leave yet.
    #[cold]
    fn make_room(
        &mut self,
        turn: &Turn<'_, '_, S>,
        writer: &mut Writer,
        plan: &Plan,
        charge: &mut Option<Box<Charge>>,
        size: usize,
    ) -> bool {
        let memory = &turn.server.memory;
        let has_room = (charge.is_none() && size <= SMALL && self.tab_allows(turn, writer, size))
            || charge.get_or_insert_default().work.cover_reply(&memory.work, size, false);
        if !has_room {
            memory.guess(plan.guess).observe(size);
            turn.server.recorder.dropped_reply();
        }
        has_room
    }

    /// Pays for what was just encoded into `place` until it is sent, with the call's `charge` if it has one.
    #[inline(never)]
    fn cover(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        place: Place,
        Encoded { len, size }: Encoded,
        charge: Option<Box<Charge>>,
        overhead: usize,
    ) {
        let budget = &turn.server.memory.work;
        let on_tab = self.on_tab(writer).saturating_sub(size);
        if writer.replies().is_cut() || (charge.is_none() && size <= SMALL && self.tab.allows(budget, on_tab, size)) {
            return;
        }
        // A large reply may share the bytes of its request, and so keep all of them alive.
        let (mut charge, may_share) = (charge.unwrap_or_default(), len >= WriteBuf::LINK_FROM);
        if !may_share {
            charge.input = Reservation::default();
        }
        let (is_due, reserved) = (writer.replies().is_due(place), charge.work.bytes());
        let fits = charge.work.cover_reply(budget, size + if may_share { overhead } else { 0 }, is_due);
        // What a codec adds around a response is no reason to drop it, and goes on the tab.
        if fits || is_due || len <= reserved + SMALL {
            return writer.replies().cover(place, size.min(charge.work.bytes()), Some(charge));
        }
        // The codec did not say how large the response was, and now that it is encoded it cannot fail alone.
        turn.server.recorder.dropped_reply();
        turn.close_for(Close::Memory, format_args!("memory_budget has no room for a reply of {len} bytes"));
        writer.replies().end_at(Place::Front);
    }

    /// What a handler sent or pushed leaves before its reply.
    #[inline(never)]
    fn forward_before_reply(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: u32,
        mut tag: TagOf<S>,
        place: Place,
    ) -> TagOf<S> {
        writer.take_pushed(turn);
        if let Some((_, part)) = turn.connection.outbox().and_then(|it| it.take_part(|sender, _| sender == slot)) {
            let encoded = Self::encode_part(turn, writer, &mut tag, place, part);
            self.cover(turn, writer, place, encoded, None, 0);
        }
        tag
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
            if let Some(Occupant { tag, plan: Plan { place, .. }, .. }) = self.slots.occupant(slot) {
                let (place, encoded) = (*place, Self::encode_part(turn, writer, tag, *place, part));
                self.cover(turn, writer, place, encoded, None, 0);
            }
            took_part = true;
        }
        took_part
    }

    fn encode_part(
        turn: &mut Turn<'_, '_, S>,
        to: &mut Writer,
        tag: &mut TagOf<S>,
        place: Place,
        part: Bytes,
    ) -> Encoded {
        Self::encode(to, place, |out| turn.codec.encode_part(Some(tag), part, out))
    }
}
