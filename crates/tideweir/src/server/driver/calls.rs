use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use tokio::time::Instant;

use super::handler::Handler;
use super::host::{Host, ResponseOf, TagOf};
use crate::buffer::ReadBuf;
use crate::codec::Failure;
use crate::flow::Place;
use crate::sync::Mutex;

/// The calls in flight on one connection, each in a numbered slot.
pub(super) struct Calls<S: Host> {
    slots: Vec<Slot<S>>,
    free: Vec<u32>,
    inbox: Arc<Inbox<S>>,
    /// Calls that can go on.
    woken: VecDeque<u32>,
    returned: VecDeque<Returned<S>>,
    memory: usize,
    away: usize,
    barriers: usize,
}

struct Slot<S: Host> {
    /// `None` while it is away on a pool.
    handler: Option<Box<Handler<S>>>,
    call: Option<(TagOf<S>, Plan)>,
    woken_while_away: bool,
}

/// How a call is to be run and answered.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) method: u32,
    pub(super) arrived: Instant,
    pub(super) deadline: Option<Instant>,
    /// It is refused if it has not started by then.
    pub(super) start_by: Option<Instant>,
    pub(super) place: Place,
    pub(super) pool: Option<u32>,
    /// The bytes that its request holds.
    pub(super) size: usize,
    pub(super) started: bool,
    pub(super) barrier: bool,
    pub(super) oneway: bool,
    pub(super) exempt: bool,
}

/// What became of a handler on a pool.
pub(super) enum Outcome<S: Host> {
    Polled(Poll<Result<ResponseOf<S>, Failure>>),
    /// Memory was too short to poll it.
    Deferred,
}

type Returned<S> = (u32, Box<Handler<S>>, Outcome<S>);

impl<S: Host> Calls<S> {
    pub(super) fn new() -> Self {
        let mail = Mail { woken: VecDeque::new(), returned: VecDeque::new(), task: None, closed: false };
        let (slots, free, woken, returned) = Default::default();
        let inbox = Arc::new(Inbox(Mutex::new(mail)));
        Self { slots, free, inbox, woken, returned, memory: 0, away: 0, barriers: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.memory
    }

    /// What a call holds: its request, its slot and its future.
    pub(super) fn memory_of(plan: &Plan) -> usize {
        ReadBuf::memory_of(plan.size) + size_of::<(Slot<S>, Handler<S>, S::Future)>()
    }

    pub(super) fn any_away(&self) -> bool {
        self.away > 0
    }

    #[inline]
    pub(super) fn any_barrier(&self) -> bool {
        self.barriers > 0
    }

    /// The slot for the next call. It stays free unless the call has to wait and [`occupy`](Self::occupy) is called.
    #[inline(always)]
    pub(super) fn vacancy(&mut self) -> (u32, &mut Handler<S>) {
        let slot = self.free.last().copied().unwrap_or_else(|| self.add_slot());
        (slot, self.handler(slot))
    }

    #[cold]
    fn add_slot(&mut self) -> u32 {
        let slot = self.slots.len() as u32;
        self.slots.push(Slot {
            handler: Some(Handler::new(slot, self.inbox.clone())),
            call: None,
            woken_while_away: false,
        });
        self.free.push(slot);
        slot
    }

    pub(super) fn occupy(&mut self, tag: TagOf<S>, plan: Plan) {
        let slot = self.free.pop().expect("the vacancy is still free");
        self.memory += Self::memory_of(&plan);
        self.barriers += usize::from(plan.barrier);
        self.slots[slot as usize].call = Some((tag, plan));
    }

    pub(super) fn vacate(&mut self, slot: u32) -> (TagOf<S>, Plan) {
        let (tag, plan) = self.slots[slot as usize].call.take().expect("the slot is occupied");
        self.free.push(slot);
        self.memory -= Self::memory_of(&plan);
        self.barriers -= usize::from(plan.barrier);
        (tag, plan)
    }

    #[inline]
    pub(super) fn handler(&mut self, slot: u32) -> &mut Handler<S> {
        self.slots[slot as usize].handler.as_mut().expect("the handler is not away")
    }

    pub(super) fn call(&mut self, slot: u32) -> Option<&mut (TagOf<S>, Plan)> {
        self.slots.get_mut(slot as usize)?.call.as_mut()
    }

    /// The slots of the calls that are not away and whose caller waits for a reply.
    pub(super) fn abandonable(&self) -> Vec<u32> {
        let wanted =
            |slot: &Slot<S>| slot.handler.is_some() && slot.call.as_ref().is_some_and(|(_, plan)| !plan.oneway);
        (0..).zip(&self.slots).filter(|(_, slot)| wanted(slot)).map(|(index, _)| index).collect()
    }

    pub(super) fn send_away(&mut self, slot: u32) -> Box<Handler<S>> {
        self.away += 1;
        self.slots[slot as usize].handler.take().expect("the handler is not away")
    }

    /// Empties the inbox. Until [`listen`](Self::listen), more mail does not wake the task.
    pub(super) fn collect(&mut self) {
        let mut mail = self.inbox.0.lock();
        mail.task = None;
        self.woken.append(&mut mail.woken);
        self.returned.append(&mut mail.returned);
    }

    /// Has `task` woken by the next mail, and says whether there is some already.
    pub(super) fn listen(&self, task: &Waker) -> bool {
        let mut mail = self.inbox.0.lock();
        let has_mail = !mail.woken.is_empty() || !mail.returned.is_empty();
        mail.task = (!has_mail).then(|| task.clone());
        has_mail
    }

    /// Puts a handler that a pool has sent back into its slot.
    pub(super) fn next_returned(&mut self) -> Option<(u32, Outcome<S>)> {
        let (index, handler, outcome) = self.returned.pop_front()?;
        let slot = &mut self.slots[index as usize];
        slot.handler = Some(handler);
        self.away -= 1;
        if mem::take(&mut slot.woken_while_away) || matches!(outcome, Outcome::Deferred) {
            self.woken.push_back(index);
        }
        Some((index, outcome))
    }

    pub(super) fn woken_len(&self) -> usize {
        self.woken.len()
    }

    /// Takes the first wake-up off the list, and returns its call if that can be polled.
    pub(super) fn next_woken(&mut self) -> Option<(u32, Plan)> {
        let index = self.woken.pop_front()?;
        let slot = &mut self.slots[index as usize];
        slot.woken_while_away = slot.handler.is_none();
        Some((index, slot.call.as_ref().filter(|_| slot.handler.is_some())?.1))
    }

    pub(super) fn postpone(&mut self, slot: u32) {
        self.woken.push_back(slot);
    }
}

/// A returned handler and the inbox refer to each other, so neither would be freed by itself.
impl<S: Host> Drop for Calls<S> {
    fn drop(&mut self) {
        let mut mail = self.inbox.0.lock();
        (mail.closed, mail.task) = (true, None);
        self.returned.append(&mut mail.returned);
    }
}

/// Where wakers and workers leave word for a connection. A batch of words wakes it once.
pub(super) struct Inbox<S: Host>(Mutex<Mail<S>>);

struct Mail<S: Host> {
    woken: VecDeque<u32>,
    returned: VecDeque<Returned<S>>,
    task: Option<Waker>,
    closed: bool,
}

impl<S: Host> Inbox<S> {
    pub(super) fn wake(&self, slot: u32) {
        // Calls that end at once share a slot, and no mail is collected while none is in flight.
        self.deliver(|mail| {
            if mail.woken.back() != Some(&slot) {
                mail.woken.push_back(slot);
            }
        });
    }

    pub(super) fn hand_back(&self, slot: u32, handler: Box<Handler<S>>, outcome: Outcome<S>) {
        self.deliver(|mail| mail.returned.push_back((slot, handler, outcome)));
    }

    fn deliver(&self, put: impl FnOnce(&mut Mail<S>)) {
        let mut mail = self.0.lock();
        if mail.closed {
            return;
        }
        put(&mut mail);
        let task = mail.task.take();
        drop(mail);
        task.into_iter().for_each(Waker::wake);
    }
}
