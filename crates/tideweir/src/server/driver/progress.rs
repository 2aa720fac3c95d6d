//! Running calls that have been admitted, and turning what they produce into bytes.

use std::task::Poll;
use std::time::Duration;

use super::calls::{Outcome, Plan};
use super::host::{Host, ResponseOf, TagOf};
use super::turn::Turn;
use crate::codec::{Failure, ServerCodec};
use crate::flow::{Place, Pressure, SMALL};
use crate::stats::Close;

/// A frozen call may hold a lock that the oldest one needs, so it is not left frozen for long.
pub(super) const THAW_AFTER: Duration = Duration::from_millis(50);
/// If the pass stays taken, it may have the overdraft, which large messages then have to do without.
const OVERDRAW_AFTER: Duration = Duration::from_secs(1);

impl<S: Host> Turn<'_, '_, S> {
    /// Takes results from the pools and polls the calls that were woken. Says whether any went on.
    #[inline(never)]
    pub(super) fn advance(&mut self) -> bool {
        let mut advanced = false;
        loop {
            self.work.calls.collect();
            advanced |= self.take_results() | self.resume_woken();
            // A call that streams can send its next part as soon as the last is taken.
            if !self.forward_outbox() || self.unfinished {
                break;
            }
        }
        self.gives_way = self.permits.share(self.work.calls.len());
        self.unfinished |= self.gives_way;
        advanced
    }

    fn take_results(&mut self) -> bool {
        let mut any = false;
        while let Some((slot, outcome)) = self.work.calls.next_returned() {
            if let Outcome::Polled(poll) = outcome {
                self.polled(slot, poll);
                self.work.calls.handler(slot).release_reply();
                any = true;
            }
        }
        any
    }

    fn resume_woken(&mut self) -> bool {
        let mut any = false;
        for _ in 0..self.work.calls.woken_len() {
            let Some((slot, plan)) = self.work.calls.next_woken() else { continue };
            let is_due = self.work.replies.is_due(plan.place);
            if !plan.started && self.is_unwanted(&plan) {
                self.polled(slot, Poll::Ready(Err(Failure::Overloaded)));
            } else if !self.may_produce(is_due) && !self.may_thaw(plan.place) {
                self.work.calls.postpone(slot);
                self.frozen = true;
                continue;
            } else if let Some(pool) = plan.pool {
                self.will_queue_on(pool);
                let job = self.work.calls.send_away(slot).into_job(&self.server.budget, self.account.pressure());
                self.server.pools[pool as usize].resume(job);
            } else {
                let poll = self.work.calls.handler(slot).resume();
                self.polled(slot, poll);
            }
            any = true;
            if self.step() {
                break;
            }
        }
        any
    }

    /// Whether a handler may run, which could yield a reply of any size.
    ///
    /// When memory is short, only one may whose reply would leave at once, and so free its memory again.
    #[inline(always)]
    pub(super) fn may_produce(&mut self, is_due: bool) -> bool {
        self.account.pressure() == Pressure::Free || self.may_produce_when_short(is_due)
    }

    #[cold]
    fn may_produce_when_short(&mut self, is_due: bool) -> bool {
        if is_due && self.work.replies.ready.len() < SMALL {
            return self.account.allows(0, Pressure::Tight, self.cx.waker());
        }
        self.account.has_relief(self.cx.waker())
    }

    /// Frozen calls go on, one connection at a time, for as long as they produce little.
    ///
    /// A reply that can leave at once soon frees the pass again. Any other may keep it, so it is a last resort.
    #[cold]
    fn may_thaw(&mut self, place: Place) -> bool {
        if self.work.has_output() {
            return false;
        }
        let is_due = self.work.replies.is_due(place);
        // The pass comes back only when the replies made on it have left, and those wait for the oldest call.
        if is_due && place != Place::Front && self.account.has_pass() {
            return true;
        }
        let frozen_for = self.work.frozen_since.map_or(Duration::ZERO, |since| self.now - since);
        // What is still frozen after the stall timeout may never go on, unless it spends the reserve.
        (frozen_for >= self.server.settings.stall_timeout && !self.account.is_past_limit())
            || (frozen_for >= OVERDRAW_AFTER && self.account.may_thaw_on_overdraft())
            || ((is_due || frozen_for >= THAW_AFTER) && self.account.may_thaw_on_pass(self.memory_made()))
    }

    fn polled(&mut self, slot: u32, poll: Poll<Result<ResponseOf<S>, Failure>>) {
        match poll {
            Poll::Ready(result) => {
                let (tag, plan) = self.work.calls.vacate(slot);
                match result {
                    Ok(response) => self.answer(slot, tag, &plan, response),
                    Err(failure) => self.fail(Some(slot), tag, plan, failure),
                }
            }
            Poll::Pending => {
                self.work.calls.call(slot).into_iter().for_each(|(_, plan)| plan.started = true);
                self.account.update(self.memory());
            }
        }
    }

    /// Encodes the reply to a call that has left `slot` into its place.
    #[inline(always)]
    pub(super) fn answer(&mut self, slot: u32, mut tag: TagOf<S>, plan: &Plan, response: ResponseOf<S>) {
        if S::Codec::is_refusal(&response) {
            return self.fail(Some(slot), tag, *plan, Failure::Overloaded);
        }
        if self.connection.outbox().is_some() {
            tag = self.forward_before_reply(slot, tag, plan.place);
        }
        let run = self.work.tally.run(plan.method, plan.arrived);
        run.calls += 1;
        run.errors += u64::from(S::Codec::is_error(&response));
        if !plan.oneway {
            let is_last = self.codec.is_last(&tag, &response);
            self.codec.encode(tag, response, self.work.replies.open(plan.place));
            self.work.replies.close(plan.place);
            if is_last {
                self.work.replies.end_at(plan.place);
            }
        }
        self.conclude(plan.place);
    }

    /// What a handler sent or pushed leaves before its reply.
    #[inline(never)]
    fn forward_before_reply(&mut self, slot: u32, mut tag: TagOf<S>, place: Place) -> TagOf<S> {
        self.forward_pushed();
        if let Some((_, part)) = self.connection.outbox().and_then(|outbox| outbox.take_part(|sender| sender == slot)) {
            self.work.replies.write(place, |out| self.codec.encode_part(Some(&mut tag), part, out));
        }
        tag
    }

    #[inline(always)]
    fn conclude(&mut self, place: Place) {
        self.work.replies.finish(place);
        if self.work.replies.is_cut() || self.work.replies.unsent() >= SMALL {
            self.take_stock();
        }
    }

    #[inline(never)]
    fn take_stock(&mut self) {
        if self.work.replies.is_cut() && self.work.cut_at.is_none() {
            self.cancel_calls();
        }
        self.account.update(self.memory());
    }

    /// Answers a call that has no response. It has left `slot`, or never had one.
    #[inline(never)]
    pub(super) fn fail(&mut self, slot: Option<u32>, mut tag: TagOf<S>, plan: Plan, failure: Failure) {
        if let Some(slot) = slot {
            self.work.calls.handler(slot).clear();
            tag = self.forward_before_reply(slot, tag, plan.place);
        }
        let run = self.work.tally.run(plan.method, plan.arrived);
        if failure == Failure::Panicked {
            (run.calls, run.errors) = (run.calls + 1, run.errors + 1);
            let method = self.server.routes.names().nth(plan.method as usize).unwrap_or_default();
            self.server.warn(Some(self.connection.peer()), format_args!("the handler of {method} panicked"));
        } else if !self.work.replies.is_cut() {
            run.refused += 1;
        }
        if !plan.oneway
            && !self.work.replies.is_cut()
            && let Err(error) = self.work.replies.write(plan.place, |out| self.codec.encode_failure(tag, failure, out))
        {
            self.close_for(Close::Protocol, error);
            self.work.replies.end_at(plan.place);
        }
        self.conclude(plan.place);
    }

    /// Encodes pushed messages and streamed parts while the watermarks allow. Says whether it took a part.
    pub(super) fn forward_outbox(&mut self) -> bool {
        let Some(outbox) = self.connection.outbox() else { return false };
        let mut took_part = false;
        while self.may_stream() {
            self.forward_pushed();
            let (calls, replies) = (&mut self.work.calls, &mut self.work.replies);
            let is_due = |slot| calls.call(slot).is_some_and(|(_, plan)| replies.is_due(plan.place));
            let Some((slot, part)) = outbox.take_part(is_due) else { break };
            if let Some((tag, plan)) = calls.call(slot) {
                replies.write(plan.place, |out| self.codec.encode_part(Some(tag), part, out));
            }
            took_part = true;
        }
        took_part
    }

    /// Replies that are held back do not count here: they may be waiting for the very call that streams.
    fn may_stream(&mut self) -> bool {
        let ready = self.work.replies.ready.len();
        let is_open = self.work.stream_valve.is_open(ready, self.server.settings.unsent_bytes);
        is_open && (ready < SMALL || self.account.pressure() == Pressure::Free)
    }

    pub(super) fn forward_pushed(&mut self) {
        self.connection.outbox().into_iter().for_each(|outbox| outbox.take_pushed(&mut self.work.pushed));
        for message in self.work.pushed.drain(..) {
            self.work.replies.write(Place::Front, |out| self.codec.encode_part(None, message, out));
        }
    }

    /// A pool's threads are told once for a whole batch of calls.
    pub(super) fn will_queue_on(&mut self, pool: u32) {
        if self.queued_on != Some(pool) {
            self.notify_pool();
            self.queued_on = Some(pool);
        }
    }

    pub(super) fn notify_pool(&mut self) {
        if let Some(pool) = self.queued_on.take() {
            self.server.pools[pool as usize].notify();
        }
    }
}
