//! All that a connection's callers share with its task. It owns no socket and is told the time.

mod replies;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::calls::{Calls, ONEWAY_ID};
use super::memory::Memory;
use super::report::{Load, Membership, Report};
use crate::buffer::WriteBuf;
use crate::client::call::{Expects, Outgoing};
use crate::client::limit::Limit;
use crate::client::method::Methods;
use crate::client::{Endpoint, Error, ErrorKind, Options, Pipelining};
use crate::codec::{ClientCodec, Envelope, ProtocolError, Symptom};
use crate::flow::Valve;

pub(super) struct State<C: ClientCodec> {
    codec: C,
    pub(super) pipelines: bool,
    endpoint: Arc<Endpoint>,
    pub(super) options: Arc<Options>,
    pub(super) phase: Phase,
    pub(super) driver: Option<Waker>,
    pub(super) pool: Option<Box<Membership<C>>>,
    pub(super) report: Report,
    /// In a pipeline, the calls that have been given an outcome. Boxed, since other connections come in thousands.
    #[expect(clippy::box_collection)]
    pub(super) told: Option<Box<VecDeque<u32>>>,

    pub(super) calls: Calls<C::Response>,
    calls_valve: Valve,
    methods: Methods,
    /// How many calls are awaited, and how many have an outcome that their caller has yet to take.
    pub(super) awaited: usize,
    pub(super) unclaimed: usize,
    /// A call has come since the task last looked.
    pub(super) gathering: bool,
    /// A call found no room, so somebody must be told when there is some.
    pub(super) turned_away: bool,
    pub(super) answered: bool,
    /// Since when the server has owed a reply without giving one.
    pub(super) busy_since: Option<Instant>,
    /// No call expires before this.
    pub(super) next_expiry: Option<Instant>,

    pub(super) out: WriteBuf,
    /// Bytes ever encoded, and ever handed to the stream.
    encoded: u64,
    pub(super) written: u64,
    unsent_valve: Valve,

    pub(super) pushes: VecDeque<(C::Response, usize)>,
    /// The size of the parts and pushes that wait to be taken.
    backlog: usize,
    backlog_valve: Valve,
    /// Bytes that the codec has consumed since its last message.
    consumed: usize,
    pub(super) memory: Option<Box<Memory>>,
}

pub(super) enum Phase {
    Open,
    /// It takes no new calls, and closes when none is awaited.
    Retiring(&'static str),
    Closed(Error),
}

/// Why a connection ends.
pub(super) struct Ending {
    pub(super) kind: ErrorKind,
    pub(super) cause: ProtocolError,
    /// What the server did wrong, if anything. Otherwise no call that is still awaited has run.
    pub(super) symptom: Option<Symptom>,
}

impl<C: ClientCodec> State<C> {
    pub(super) fn new(mut codec: C, endpoint: Arc<Endpoint>, options: Arc<Options>) -> Self {
        // Being asked tells the codec that it may leave work to a chore.
        codec.chore();
        Self {
            pipelines: codec.pipelines() && options.pipelining != Pipelining::Never,
            memory: options.memory.clone().map(Memory::new),
            codec,
            endpoint,
            options,
            phase: Phase::Open,
            driver: None,
            pool: None,
            report: Report::default(),
            told: None,
            calls: Calls::new(),
            calls_valve: Valve::default(),
            methods: Methods::default(),
            awaited: 0,
            unclaimed: 0,
            gathering: false,
            turned_away: false,
            answered: false,
            busy_since: None,
            next_expiry: None,
            out: WriteBuf::new(),
            encoded: 0,
            written: 0,
            unsent_valve: Valve::default(),
            pushes: VecDeque::new(),
            backlog: 0,
            backlog_valve: Valve::default(),
            consumed: 0,
        }
    }

    /// How busy the connection is, or `None` if it can take no call now.
    #[inline]
    pub(super) fn load(&mut self) -> Option<Load> {
        let in_flight = self.calls.in_flight();
        let oldest = self.calls.oldest_unanswered();
        // A streamed reply may never end, or stop the reading, so in a pool it has its connection to itself.
        let is_reserved = self.pool.is_some() && oldest.is_some_and(|i| self.calls[i].expects == Expects::Parts);
        let has_room = self.calls_valve.is_open(in_flight, self.options.connection_calls)
            & self.unsent_valve.is_open((self.encoded - self.written) as usize, self.options.connection_bytes)
            & (self.pipelines || in_flight == 0)
            & !is_reserved;
        self.turned_away |= !has_room;
        let Self { methods, gathering, answered, busy_since, .. } = *self;
        let load = Load { in_flight, owes_replies: oldest.is_some(), methods, gathering, answered, busy_since };
        (has_room && matches!(self.phase, Phase::Open)).then_some(load)
    }

    /// Whether there is room again after a call found none.
    pub(super) fn has_reopened(&mut self) -> bool {
        mem::take(&mut self.turned_away) & self.load().is_some()
    }

    /// Why no call will ever be taken again, if that is so.
    pub(super) fn end(&self) -> Option<Error> {
        match &self.phase {
            Phase::Open => None,
            Phase::Retiring(reason) => Some(self.error(ErrorKind::ConnectionLost).because(*reason)),
            Phase::Closed(error) => Some(error.clone()),
        }
    }

    /// Encodes a call and returns its slot.
    #[inline(always)]
    pub(super) fn submit(&mut self, call: &Outgoing<'_, C>, limit: Limit) -> Result<u32, Error> {
        let timeout = limit.remaining();
        if timeout == Some(Duration::ZERO) {
            return Err(self.error(ErrorKind::TimedOut).because("the call was never sent"));
        }
        let Some(id) = self.calls.next_id() else {
            return Err(self.error(ErrorKind::Refused).because("a million replies are unclaimed"));
        };
        let (oneway, streamed) = (call.expects == Expects::Nothing, call.expects == Expects::Parts);
        let expects = if oneway && self.codec.answers_oneway() { Expects::Reply } else { call.expects };
        let id = if expects == Expects::Nothing { ONEWAY_ID } else { id };
        let envelope = Envelope { id, oneway, streamed, timeout, headers: &call.options.headers };
        let before = self.out.len();
        if let Err(cause) = self.codec.encode(call.request, envelope, &mut self.out) {
            if self.out.len() != before {
                let cause = "the codec failed half-way through another call".into();
                // The task may be writing, so any call that it has been given may yet run.
                self.written = self.encoded - before as u64;
                self.close(Ending { kind: ErrorKind::ConnectionLost, cause, symptom: Some(Symptom::Closed) }, &[]);
                self.wake_driver();
            }
            return Err(self.error(ErrorKind::Invalid).because(cause));
        }
        let start = self.encoded;
        self.encoded += (self.out.len() - before) as u64;
        if !oneway {
            self.methods.set(call.method, true);
        }
        self.awaited += 1;
        self.gathering = true;
        self.wake_driver();
        Ok(self.calls.insert(call.method, expects, limit, start..self.encoded))
    }

    /// Takes a call's next part, or else its outcome. The flag says that it was the outcome, which frees the slot.
    #[inline]
    pub(super) fn claim(&mut self, index: u32, waker: &Waker) -> Poll<(Claimed<C>, bool)> {
        if let Some((part, size)) = self.calls[index].parts.pop_front() {
            self.relieve(size);
            return Poll::Ready((Ok(Some(part)), false));
        }
        if let Some(outcome) = self.take_outcome(index) {
            return Poll::Ready((outcome, true));
        }
        match &mut self.calls[index].waker {
            Some(known) => known.clone_from(waker),
            none => *none = Some(waker.clone()),
        }
        Poll::Pending
    }

    #[inline(always)]
    pub(super) fn take_outcome(&mut self, index: u32) -> Option<Claimed<C>> {
        let outcome = self.calls[index].outcome.take()?;
        self.unclaimed -= 1;
        self.release(index);
        Some(outcome)
    }

    /// Forgets the caller. A call in flight keeps its slot and its id until it is answered.
    pub(super) fn cancel(&mut self, index: u32, now: Instant) {
        let slot = &mut self.calls[index];
        slot.waker = None;
        self.unclaimed -= usize::from(slot.outcome.take().is_some());
        let untaken = mem::take(&mut slot.parts).iter().map(|(_, size)| size).sum();
        if slot.awaited {
            if slot.expects == Expects::Parts {
                self.retire("a streamed reply was dropped before its end");
            }
            self.abandon(index, now);
            self.wake_driver();
        }
        self.relieve(untaken);
        self.release(index);
    }

    #[inline]
    fn release(&mut self, index: u32) {
        if let Some(memory) = &mut self.memory
            && memory.release(index, mem::take(&mut self.calls[index].size) as usize)
        {
            self.wake_driver();
        }
        self.calls.release(index);
    }

    /// Notes that a part or a push of this size was taken.
    pub(super) fn relieve(&mut self, size: usize) {
        let was_reading = self.wants_input();
        self.backlog -= size;
        if !was_reading && self.wants_input() {
            self.wake_driver();
        }
    }

    pub(super) fn drop_pushes(&mut self) {
        let unwanted = mem::take(&mut self.pushes).iter().map(|(_, size)| size).sum();
        self.relieve(unwanted);
    }

    pub(super) fn retire(&mut self, reason: &'static str) {
        if matches!(self.phase, Phase::Open) {
            self.phase = Phase::Retiring(reason);
            self.wake_driver();
        }
    }

    #[inline]
    pub(super) fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    #[inline]
    pub(super) fn wants_input(&mut self) -> bool {
        self.backlog_valve.is_open(self.backlog, self.options.connection_bytes)
    }

    /// Starts the clock of the calls that have come since the last turn.
    pub(super) fn start_batch(&mut self, now: Instant) {
        if mem::take(&mut self.gathering) {
            let earliest = self.calls.start_new(now);
            self.next_expiry = self.next_expiry.into_iter().chain(earliest).min();
            if self.calls.oldest_unanswered().is_some() {
                self.busy_since.get_or_insert(now);
            }
        }
    }

    /// Completes the oneway calls that have been written in full, and says whether there were any.
    pub(super) fn flushed(&mut self, up_to: u64) -> bool {
        let before = self.calls.in_flight();
        while let Some(index) = self.calls.oldest_unwritten().filter(|&i| self.calls[i].bytes.end <= up_to) {
            self.report.successes += 1;
            self.finish(index, Ok(None));
        }
        self.calls.in_flight() < before
    }

    /// Notes how much has been written, and says whether a call waits for that.
    pub(super) fn wrote(&mut self, written: u64) -> bool {
        self.written = written;
        self.turned_away || self.calls.oldest_unwritten().is_some()
    }

    /// Fails the calls whose deadline has passed, and retires the connection if an abandoned one has grown old.
    pub(super) fn expire(&mut self, now: Instant, input: &[u8]) {
        if self.next_expiry.is_none_or(|expiry| now < expiry) {
            return;
        }
        self.next_expiry = None;
        for index in self.calls.indexes().collect::<Vec<_>>() {
            let deadline = self.calls[index].limit.start(now);
            if now < deadline {
                self.expire_by(deadline);
            } else if self.calls[index].awaited {
                self.report.timeouts += 1;
                let error = self.error(ErrorKind::TimedOut).hinting(self.diagnose(Symptom::Silent, input));
                self.give_up(index, error.sent(true), now);
            } else {
                self.retire("a call that timed out or was dropped was never answered");
            }
        }
    }

    /// Fails every call in flight, and takes no more.
    pub(super) fn close(&mut self, ending: Ending, input: &[u8]) {
        if matches!(self.phase, Phase::Closed(_)) {
            return;
        }
        let hint = ending.symptom.and_then(|symptom| self.diagnose(symptom, input));
        let error = self.error(ending.kind).because(ending.cause).hinting(hint);
        self.report.lost = ending.symptom.is_some() && self.awaited > 0;
        while let Some(index) = self.calls.oldest_unanswered().or(self.calls.oldest_unwritten()) {
            let sent = ending.symptom.is_some() && self.calls[index].bytes.start < self.written;
            self.finish(index, Err(error.clone().sent(sent)));
        }
        self.out = WriteBuf::new();
        self.phase = Phase::Closed(error);
    }

    /// Ends a call for both sides.
    #[inline]
    fn finish(&mut self, index: u32, outcome: Claimed<C>) {
        if mem::take(&mut self.calls[index].awaited) {
            self.awaited -= 1;
            self.tell(index, outcome);
        }
        self.land(index);
    }

    #[inline(always)]
    fn land(&mut self, index: u32) {
        self.report.finished += 1;
        self.calls.land(index);
    }

    /// Ends a call for its caller, although the server still owes a reply.
    fn give_up(&mut self, index: u32, error: Error, now: Instant) {
        self.tell(index, Err(error));
        self.abandon(index, now);
    }

    #[inline(always)]
    fn tell(&mut self, index: u32, outcome: Claimed<C>) {
        self.unclaimed += 1;
        self.calls[index].outcome = Some(outcome);
        self.calls[index].wake();
        if let Some(told) = &mut self.told {
            told.push_back(index);
        }
    }

    fn abandon(&mut self, index: u32, now: Instant) {
        self.awaited -= 1;
        let slot = &mut self.calls[index];
        slot.awaited = false;
        slot.limit = Limit::For(self.options.abandon_timeout);
        let deadline = slot.limit.start(now);
        self.expire_by(deadline);
    }

    fn expire_by(&mut self, deadline: Instant) {
        self.next_expiry = Some(deadline.min(self.next_expiry.unwrap_or(deadline)));
    }

    /// Whether the server has replied, here or on another connection, and so does speak the protocol.
    pub(super) fn is_proven(&self) -> bool {
        self.answered || self.pool.as_ref().is_some_and(|pool| pool.proven)
    }

    fn diagnose(&self, symptom: Symptom, input: &[u8]) -> Option<String> {
        if self.is_proven() || self.written == 0 { None } else { self.codec.diagnose(symptom, input) }
    }

    pub(super) fn error(&self, kind: ErrorKind) -> Error {
        Error::new(kind).at(&self.endpoint)
    }
}

/// A response, nothing (the end of a stream, or a oneway call that was written), or an error.
pub(in crate::client) type Claimed<C> = Result<Option<<C as ClientCodec>::Response>, Error>;
