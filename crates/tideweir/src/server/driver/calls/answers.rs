//! Turning what calls produce into bytes, and paying for those from the budget.

use bytes::Bytes;

use super::plan::Plan;
use super::slots::Occupant;
use crate::buffer::WriteBuf;
use crate::codec::{Failure, ServerCodec};
use crate::flow::{Charge, Place, Replies, Reservation, SMALL, Tab};
use crate::server::driver::host::{Host, ResponseOf, TagOf};
use crate::server::driver::turn::Turn;
use crate::server::driver::writer::Writer;
use crate::stats::{Close, Tally};

#[derive(Default)]
pub(super) struct Answers {
    /// Pays for the small calls and their replies.
    tab: Tab,
    /// The memory of the small calls that are in flight.
    small_calls: usize,
    /// The work memory that the other calls in flight have reserved for themselves.
    reserved: usize,
    tally: Tally,
}

/// What encoding added to a buffer.
#[derive(Clone, Copy)]
struct Encoded {
    len: usize,
    /// The memory that it takes. A small reply that shares a buffer with others counts as its length.
    size: usize,
}

impl Answers {
    pub(super) fn reserved(&self) -> usize {
        self.reserved
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.tab.is_wanted()
    }

    /// Adds a call that has not finished at once to the sums, or subtracts it again.
    #[inline(always)]
    pub(super) fn count<S: Host>(&mut self, call: &Occupant<S>, apply: fn(usize, usize) -> usize) {
        match &call.charge {
            Some(charge) => self.reserved = apply(self.reserved, charge.work.bytes()),
            None => self.small_calls = apply(self.small_calls, call.plan.overhead + call.plan.allowance),
        }
    }

    #[inline(always)]
    pub(super) fn has_lease<S: Host>(&self, turn: &Turn<'_, '_, S>, replies: &Replies, more: usize) -> bool {
        self.tab.has_lease(&turn.server.memory.work, self.small_calls + replies.uncovered() + more)
    }

    pub(super) fn tab_allows<S: Host>(&mut self, turn: &Turn<'_, '_, S>, replies: &Replies, more: usize) -> bool {
        self.tab.allows(&turn.server.memory.work, self.small_calls + replies.uncovered(), more)
    }

    /// Settles the tab, with `more` on it, and records the calls that have finished. Says whether there were any.
    #[inline]
    pub(super) fn settle<S: Host>(&mut self, turn: &mut Turn<'_, '_, S>, replies: &Replies, more: usize) -> bool {
        self.tab.settle(&turn.server.memory.work, self.small_calls + replies.uncovered() + more);
        let has_finished = !self.tally.is_empty();
        if has_finished {
            turn.server.recorder.record(&mut self.tally, turn.clock.read());
        }
        has_finished
    }

    /// Encodes the reply to a call that has left `slot` into its place.
    #[inline(always)]
    pub(super) fn answer<S: Host>(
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
        let is_due = writer.replies().is_due(plan.place);
        if (!is_due || turn.server.memory.work.is_overflowing())
            && let size = S::Codec::memory_of(&response)
            && size > plan.allowance
            && !(is_due && (plan.oneway || turn.server.memory.may_overflow(plan.guess, size)))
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
                is_due,
                #[inline(always)]
                |out| turn.codec.encode(tag, response, out),
            );
            turn.server.memory.guess(plan.guess).observe(encoded.size);
            match charge {
                None if encoded.size <= plan.allowance => {}
                charge => self.cover(turn, writer, plan.place, encoded, charge, plan.overhead),
            }
            if is_last {
                writer.replies().end_at(plan.place);
            }
        }
        writer.replies().finish(plan.place);
    }

    /// Answers a call that has no response. It has left `slot`, or never had one.
    #[inline(never)]
    pub(super) fn fail<S: Host>(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: Option<u32>,
        mut tag: TagOf<S>,
        plan: Plan,
        failure: Failure,
    ) {
        if let Some(slot) = slot {
            tag = self.forward_before_reply(turn, writer, slot, tag, plan.place);
        }
        let (run, replies) = (self.tally.run(plan.method, plan.arrived), writer.replies());
        if failure == Failure::NoRoom && !replies.is_cut() {
            turn.server.recorder.dropped_reply();
        }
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

    /// Encodes a part of a reply.
    pub(super) fn send_part<S: Host>(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        tag: &mut TagOf<S>,
        place: Place,
        part: Bytes,
    ) {
        let is_due = writer.replies().is_due(place);
        let encoded = Self::encode(writer, place, is_due, |out| turn.codec.encode_part(Some(tag), part, out));
        self.cover(turn, writer, place, encoded, None, 0);
    }

    #[inline(always)]
    fn encode(writer: &mut Writer, place: Place, is_due: bool, encode: impl FnOnce(&mut WriteBuf)) -> Encoded {
        let out = writer.replies().open(place);
        let before = out.len();
        encode(out);
        let len = out.len() - before;
        // A reply that is large or held early has buffers of its own, which are the last ones in `out`.
        let has_own_buffers = len > SMALL || (!is_due && before == 0);
        let size = if has_own_buffers { out.memory_of_last(len) } else { len };
        writer.replies().close(place);
        Encoded { len, size }
    }

    /// Finds room for a reply of about `size`, which is past its allowance and may not overflow.
    #[cold]
    fn make_room<S: Host>(
        &mut self,
        turn: &Turn<'_, '_, S>,
        writer: &mut Writer,
        plan: &Plan,
        charge: &mut Option<Box<Charge>>,
        size: usize,
    ) -> bool {
        let memory = &turn.server.memory;
        let has_room = (charge.is_none() && size <= SMALL && self.tab_allows(turn, writer.replies(), size))
            || memory.cover_reply(&mut charge.get_or_insert_default().work, size, false);
        if !has_room {
            memory.guess(plan.guess).observe(size);
        }
        has_room
    }

    /// Pays for what was just encoded into `place` until it is sent, with the call's `charge` if it has one.
    #[inline(never)]
    fn cover<S: Host>(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        place: Place,
        Encoded { len, size }: Encoded,
        charge: Option<Box<Charge>>,
        overhead: usize,
    ) {
        let budget = &turn.server.memory.work;
        let on_tab = (self.small_calls + writer.replies().uncovered()).saturating_sub(size);
        if writer.replies().is_cut() || (charge.is_none() && size <= SMALL && self.tab.allows(budget, on_tab, size)) {
            return;
        }
        // A large reply may share the bytes of its request, and so keep all of them alive.
        let (mut charge, may_share) = (charge.unwrap_or_default(), len >= WriteBuf::LINK_FROM);
        if !may_share {
            charge.input = Reservation::default();
        }
        let (is_due, reserved) = (writer.replies().is_due(place), charge.work.bytes());
        let fits =
            turn.server.memory.cover_reply(&mut charge.work, size + if may_share { overhead } else { 0 }, is_due);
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
    fn forward_before_reply<S: Host>(
        &mut self,
        turn: &mut Turn<'_, '_, S>,
        writer: &mut Writer,
        slot: u32,
        mut tag: TagOf<S>,
        place: Place,
    ) -> TagOf<S> {
        writer.take_pushed(turn);
        if let Some((_, part)) = turn.connection.outbox().and_then(|it| it.take_part(|sender, _| sender == slot)) {
            self.send_part(turn, writer, &mut tag, place, part);
        }
        tag
    }
}
