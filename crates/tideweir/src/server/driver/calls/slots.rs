use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::handler::{Handler, Inbox, Outcome, Returned};
use super::plan::Plan;
use crate::flow::Charge;
use crate::server::driver::host::{Host, TagOf};

/// The calls in flight on one connection, each in a numbered slot.
pub(super) struct Slots<S: Host> {
    slots: Vec<Slot<S>>,
    free: Vec<u32>,
    inbox: Arc<Inbox<S>>,
    /// Calls that can go on.
    woken: VecDeque<u32>,
    returned: VecDeque<Returned<S>>,
    away: usize,
    barriers: usize,
}

struct Slot<S: Host> {
    /// `None` while it is away on a pool.
    handler: Option<Box<Handler<S>>>,
    call: Option<Occupant<S>>,
    woken_while_away: bool,
}

/// What a connection keeps of a call until it is answered.
pub(super) struct Occupant<S: Host> {
    pub(super) tag: TagOf<S>,
    pub(super) plan: Plan,
    /// A call without one is on its connection's tab.
    pub(super) charge: Option<Box<Charge>>,
}

impl<S: Host> Slots<S> {
    /// What a call's slot and future take.
    pub(super) const MEMORY: usize = size_of::<(Slot<S>, Handler<S>, S::Future)>();

    pub(super) fn new() -> Self {
        let (slots, free, woken, returned) = Default::default();
        Self { slots, free, inbox: Inbox::new(), woken, returned, away: 0, barriers: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn any_away(&self) -> bool {
        self.away > 0
    }

    #[inline]
    pub(super) fn has_barrier(&self) -> bool {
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

    #[inline]
    pub(super) fn occupy(&mut self, call: Occupant<S>) {
        let slot = self.free.pop().expect("the vacancy is still free");
        self.barriers += usize::from(call.plan.barrier);
        self.slots[slot as usize].call = Some(call);
    }

    #[inline]
    pub(super) fn vacate(&mut self, slot: u32) -> Occupant<S> {
        let call = self.slots[slot as usize].call.take().expect("the slot is occupied");
        self.free.push(slot);
        self.barriers -= usize::from(call.plan.barrier);
        call
    }

    #[inline]
    pub(super) fn handler(&mut self, slot: u32) -> &mut Handler<S> {
        self.slots[slot as usize].handler.as_mut().expect("the handler is not away")
    }

    pub(super) fn occupant(&mut self, slot: u32) -> Option<&mut Occupant<S>> {
        self.slots.get_mut(slot as usize)?.call.as_mut()
    }

    pub(super) fn set_started(&mut self, slot: u32) {
        if let Some(call) = self.occupant(slot) {
            call.plan.started = true;
        }
    }

    /// The slots of the calls that are not away and whose caller waits for a reply.
    pub(super) fn abandonable(&self) -> Vec<u32> {
        let wanted =
            |slot: &Slot<S>| slot.handler.is_some() && slot.call.as_ref().is_some_and(|call| !call.plan.oneway);
        (0..).zip(&self.slots).filter(|(_, slot)| wanted(slot)).map(|(index, _)| index).collect()
    }

    pub(super) fn send_away(&mut self, slot: u32) -> Box<Handler<S>> {
        self.away += 1;
        self.slots[slot as usize].handler.take().expect("the handler is not away")
    }

    /// Empties the inbox. Until [`listen`](Self::listen), more mail does not wake the task.
    pub(super) fn collect(&mut self) {
        self.inbox.collect(&mut self.woken, &mut self.returned);
    }

    /// Has `task` woken by the next mail, and says whether there is some already.
    pub(super) fn listen(&self, task: &Waker) -> bool {
        self.inbox.listen(task)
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
        Some((index, slot.call.as_ref().filter(|_| slot.handler.is_some())?.plan))
    }

    pub(super) fn postpone(&mut self, slot: u32) {
        self.woken.push_back(slot);
    }
}

/// A returned handler and the inbox refer to each other, so neither would be freed by itself.
impl<S: Host> Drop for Slots<S> {
    fn drop(&mut self) {
        self.inbox.close(&mut self.returned);
    }
}
