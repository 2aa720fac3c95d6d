use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;

use bytes::Bytes;
use tokio::time::Instant;

use super::arrivals::Arrivals;
use super::calls::Calls;
use super::chore::Errand;
use super::host::Host;
use super::intake::Arrived;
use super::timeouts::Pace;
use crate::buffer::ReadBuf;
use crate::flow::{Replies, Ticket, Valve};
use crate::net::Gathering;
use crate::stats::{Pause, Tally};

/// How many call slots a thread keeps for reuse.
const SPARE_SLOTS: usize = 4096;

thread_local! {
    static SPARE: RefCell<Spare> = const { RefCell::new(Spare { works: VecDeque::new(), slots: 0 }) };
}

struct Spare {
    works: VecDeque<(Box<dyn Any>, usize)>,
    slots: usize,
}

/// The state of a connection that has something to do.
pub(super) struct Work<S: Host> {
    pub(super) input: ReadBuf,
    pub(super) gathering: Gathering,
    pub(super) arrivals: Arrivals,
    /// Reading ends at the first message boundary from this offset on.
    pub(super) stop_at: Option<u64>,
    pub(super) input_ended: bool,
    /// What the codec needs done before it can decode the message at the front of `input`.
    pub(super) errand: Option<Errand>,
    /// Taking calls in stopped when `input` may still have held whole ones.
    pub(super) is_interrupted: bool,
    /// The next call, if it could not be admitted.
    pub(super) waiting: Option<Arrived<S>>,
    pub(super) pause: Option<Pause>,
    /// The pool whose queue it waits for.
    pub(super) pool_ticket: Option<(usize, Ticket)>,

    pub(super) calls: Calls<S>,
    pub(super) calls_valve: Valve,
    pub(super) tally: Tally,
    /// When the first call in a pool's queue becomes overdue.
    pub(super) shed_at: Option<Instant>,
    /// Since when calls that could go on have been held for want of memory.
    pub(super) frozen_since: Option<Instant>,

    pub(super) replies: Replies,
    pub(super) unsent_valve: Valve,
    pub(super) stream_valve: Valve,
    pub(super) pushed: VecDeque<Bytes>,
    /// The stream has taken bytes that it has not passed on.
    pub(super) unflushed: bool,

    pub(super) stalled_read: Option<Pace>,
    pub(super) stalled_write: Option<Pace>,
    /// The peer is gone, or is treated as gone: the socket closes as soon as its oneway calls are read.
    pub(super) lost: bool,
    pub(super) cut_at: Option<Instant>,
}

impl<S: Host> Work<S> {
    pub(super) fn take() -> Box<Self> {
        let spare = SPARE.with_borrow_mut(|spare| {
            let (work, slots) =
                spare.works.swap_remove_back(spare.works.iter().rposition(|(work, _)| work.is::<Self>())?)?;
            spare.slots -= slots;
            work.downcast().ok()
        });
        spare.unwrap_or_else(Self::new)
    }

    /// The work of a connection from which `input` has already been read.
    pub(super) fn resume(input: ReadBuf) -> Box<Self> {
        let mut work = Self::take();
        work.arrivals.read(input.len(), Instant::now(), || 0);
        work.input = input;
        work
    }

    /// Whether nothing is read, running or unsent.
    pub(super) fn is_idle(&self) -> bool {
        self.input.is_empty() && self.waiting.is_none() && self.calls.len() == 0 && !self.has_output()
    }

    pub(super) fn has_output(&self) -> bool {
        !self.replies.ready.is_empty() || self.unflushed
    }

    /// Keeps the work for this connection, unless it holds nothing that matters; then any connection may have it.
    pub(super) fn keep(mut self: Box<Self>) -> Option<Box<Self>> {
        let is_closing = self.input_ended || self.stop_at.is_some() || self.replies.is_cut();
        if !self.is_idle() || is_closing || self.pause.is_some() || !self.arrivals.is_caught_up() {
            return Some(self);
        }
        self.arrivals = Arrivals::default();
        let slots = self.calls.capacity() + 8;
        SPARE.with_borrow_mut(|spare| {
            spare.works.push_back((self, slots));
            spare.slots += slots;
            while spare.slots > SPARE_SLOTS {
                spare.slots -= spare.works.pop_front().map_or(0, |(_, slots)| slots);
            }
        });
        None
    }

    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            input: ReadBuf::default(),
            gathering: Gathering::default(),
            arrivals: Arrivals::default(),
            stop_at: None,
            input_ended: false,
            errand: None,
            is_interrupted: false,
            waiting: None,
            pause: None,
            pool_ticket: None,
            calls: Calls::new(),
            calls_valve: Valve::default(),
            tally: Tally::default(),
            shed_at: None,
            frozen_since: None,
            replies: Replies::default(),
            unsent_valve: Valve::default(),
            stream_valve: Valve::default(),
            pushed: VecDeque::new(),
            unflushed: false,
            stalled_read: None,
            stalled_write: None,
            lost: false,
            cut_at: None,
        })
    }
}
