//! Matching what the server sends to the calls in flight.

use std::mem;
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::{Claimed, Ending, State};
use crate::buffer::ReadBuf;
use crate::client::ErrorKind;
use crate::client::call::Expects;
use crate::client::connection::calls::ONEWAY_ID;
use crate::client::connection::driver::Owner;
use crate::client::connection::memory::Memory;
use crate::client::limit::{FOREVER, Limit};
use crate::client::method::Methods;
use crate::codec::{Chore, ClientCodec, Content, ProtocolError, Reply, Reuse, Symptom};

impl<C: ClientCodec> State<C> {
    /// Hands out the messages in `input`, until too many wait to be taken or the codec needs a chore done.
    #[inline]
    pub(in crate::client::connection) fn receive(
        &mut self,
        input: &mut ReadBuf,
        at_eof: bool,
        now: Instant,
        waker: &Waker,
        owner: &mut impl Owner<C>,
    ) -> Result<Option<Chore>, Ending> {
        let garbage = |cause| Ending { kind: ErrorKind::Protocol, cause, symptom: Some(Symptom::Garbage) };
        while at_eof || (self.wants_input() && self.memory.as_mut().is_none_or(|it| it.allows_decoding(waker))) {
            let before = input.len();
            let reply = if at_eof { self.codec.decode_eof(input) } else { self.codec.decode(input) };
            self.consumed += before.saturating_sub(input.len());
            let Some(reply) = reply.map_err(garbage)? else { return Ok(self.await_message(input)) };
            let reuse = reply.reuse;
            let is_large = self.memory.as_ref().is_some_and(|memory| !memory.incoming.is_empty());
            self.deliver(reply, now, owner).map_err(garbage)?;
            if is_large && let Some(memory) = &mut self.memory {
                memory.finish_large(input);
            }
            match reuse {
                Reuse::Keep => {}
                Reuse::Retire => self.retire("the server asked for it to be closed"),
                Reuse::Close => {
                    let cause = "the server said that it was closing".into();
                    return Err(Ending { kind: ErrorKind::ConnectionLost, cause, symptom: None });
                }
            }
        }
        Ok(None)
    }

    /// Returns any chore that the next message needs, and learns from that message's size as soon as it shows.
    #[inline]
    fn await_message(&mut self, input: &ReadBuf) -> Option<Chore> {
        let chore = self.codec.chore();
        if let Some(memory) = self.memory.as_ref().filter(|_| self.told.is_none())
            && let size @ 1.. = chore.as_ref().map_or_else(|| Memory::declared(input), Chore::memory)
            // Its id is not known yet. If replies are out of order, the next ones correct the guess.
            && let Some(oldest) = self.calls.oldest_unanswered()
        {
            memory.budgets.observe(self.calls[oldest].method, size, false);
        }
        chore
    }

    /// Whether to read. If memory is what it lacks, `waker` is woken when there is some.
    #[inline]
    pub(in crate::client::connection) fn may_read(&mut self, input: &ReadBuf, waker: &Waker) -> bool {
        self.wants_input() && self.memory.as_mut().is_none_or(|it| it.allows_reading(input, self.consumed, waker))
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        reply: Reply<C::Response>,
        now: Instant,
        owner: &mut impl Owner<C>,
    ) -> Result<(), ProtocolError> {
        let size = mem::take(&mut self.consumed) + reply.expansion + size_of::<(C::Response, usize)>();
        let index = reply.id.map_or(self.calls.oldest_unanswered(), |id| self.calls.find(id));
        match (index.filter(|&i| self.calls[i].bytes.start < self.written), reply.content) {
            (Some(index), Content::Response(response)) => self.answer(index, Ok(Some(response)), size, now, owner),
            // Nobody can listen to a pooled connection or a pipeline.
            (_, Content::Push(_)) if self.pool.is_some() || self.told.is_some() => {}
            (_, Content::Push(message)) => {
                self.backlog += size;
                self.pushes.push_back((message, size));
            }
            (None, _) if reply.id == Some(ONEWAY_ID) => {}
            (None, _) => return Err("it answers no call in flight".into()),
            (Some(index), Content::Part(part)) => self.deliver_part(index, part, size, now),
            (Some(index), Content::End) => self.answer(index, Ok(None), size, now, owner),
            (Some(index), Content::Refused(cause)) => {
                self.answer(index, Err(self.error(ErrorKind::Refused).because(cause)), size, now, owner);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn answer(&mut self, index: u32, outcome: Claimed<C>, size: usize, now: Instant, owner: &mut impl Owner<C>) {
        self.answered = true;
        if self.pool.is_some() {
            self.report_reply(index, outcome.is_ok(), now);
        }
        if self.calls[index].awaited {
            self.awaited -= 1;
            self.calls[index].awaited = false;
            owner.hear(self, index, outcome, size);
        }
        self.land(index);
        if self.calls.oldest_unanswered().is_none() {
            self.busy_since = None;
            self.methods = Methods::default();
        }
    }

    #[inline]
    fn report_reply(&mut self, index: u32, is_served: bool, now: Instant) {
        self.report.methods = self.methods;
        self.report.reordered |= Some(index) != self.calls.oldest_unanswered();
        let since = self.busy_since.replace(now).filter(|&since| since != now);
        self.report.busy += since.map_or(Duration::ZERO, |since| now - since);
        let slot = &self.calls[index];
        if is_served {
            self.report.replies += 1;
            self.report.successes += u32::from(slot.awaited);
            self.report.latency += now - slot.started.unwrap_or(now);
        } else {
            self.report.refusals += 1;
        }
    }

    /// Keeps a reply of this size for its caller.
    #[inline(always)]
    pub(in crate::client::connection) fn keep(&mut self, index: u32, outcome: Claimed<C>, size: usize) {
        if let Some(memory) = &mut self.memory {
            let slot = &mut self.calls[index];
            if outcome.is_ok() {
                // A large reply keeps its whole buffer, but a small one may only have arrived in a large buffer.
                memory.budgets.observe(slot.method, memory.incoming.bytes().clamp(size, size.saturating_mul(2)), true);
            }
            slot.size = memory.hold(index, size.min(u32::MAX as usize)) as u32;
        }
        if !self.calls[index].parts.is_empty() {
            self.keep_last_parts(index);
        }
        self.tell(index, outcome);
    }

    /// Once a stream has ended, its parts count as a whole reply does. In the backlog they could stop the next stream.
    #[cold]
    fn keep_last_parts(&mut self, index: u32) {
        let slot = &mut self.calls[index];
        let size: usize = slot.parts.iter_mut().map(|(_, size)| mem::take(size)).sum();
        self.backlog -= size;
        if let Some(memory) = &mut self.memory {
            slot.size += memory.hold_small(size.min((u32::MAX - slot.size) as usize)) as u32;
        }
    }

    fn deliver_part(&mut self, index: u32, part: C::Response, size: usize, now: Instant) {
        self.answered = true;
        let slot = &mut self.calls[index];
        if slot.awaited && slot.expects == Expects::Parts {
            // From here on the caller times each wait itself, since it sets the pace.
            slot.limit = Limit::Until(now + FOREVER);
            self.memory.iter().for_each(|memory| memory.budgets.observe(slot.method, size, false));
            slot.parts.push_back((part, size));
            slot.wake();
            self.backlog += size;
        } else if slot.awaited {
            let error = self.error(ErrorKind::Protocol).because("it comes in parts, so ask for it with `stream`");
            self.give_up(index, error.sent(true), now);
        }
    }
}
