use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use crate::buffer::ReadBuf;
use crate::client::memory::Budgets;
use crate::flow::{Budget, Reservation, SMALL};

/// This much of a connection's small replies is not counted, so that small calls seldom touch the budget.
const UNCOUNTED: usize = 128 << 10;
/// Room for the bytes that a read buffer skips at its front, to align a large message.
const ALIGNMENT: usize = 64;

/// What a connection holds of its client's [memory budget](crate::client::Options::memory_budget).
pub(super) struct Memory {
    pub(super) budgets: Arc<Budgets>,
    /// The connector's hook is still using the connection.
    pub(super) is_in_hook: bool,
    /// For the large message that is being read or inflated.
    pub(super) incoming: Reservation,
    /// For the latest large part or push, until the connection goes on to the next message.
    backlog: Reservation,
    /// For each large reply that its caller has yet to take, by slot.
    large: BTreeMap<u32, Reservation>,
    /// The sum of the other unclaimed replies, and blocks of [`SMALL`] bytes that cover it. One growing reservation
    /// could take the spare of a larger lane, and then grow without waiting.
    small: usize,
    blocks: Vec<Reservation>,
    awaits_block: bool,
}

impl Memory {
    pub(super) fn new(budgets: Arc<Budgets>) -> Box<Self> {
        let (incoming, backlog, large, blocks) = Default::default();
        Box::new(Self { budgets, is_in_hook: false, incoming, backlog, large, small: 0, blocks, awaits_block: false })
    }

    /// Whether the small replies so far are covered, so that another may be decoded. If not, `waker` is woken later.
    #[inline]
    pub(super) fn allows_decoding(&mut self, waker: &Waker) -> bool {
        while self.awaits_block || self.blocks.len() < self.blocks_needed() {
            self.blocks.extend((!self.awaits_block).then(Reservation::default));
            let budget = &self.budgets.replies;
            self.awaits_block = self.blocks.last_mut().is_some_and(|last| !last.poll_grow(budget, SMALL, waker));
            if self.awaits_block {
                return false;
            }
        }
        true
    }

    /// Reserves for the next read, after the codec has `consumed` some of the message. If that must wait, `waker` is
    /// woken later.
    #[inline]
    pub(super) fn allows_reading(&mut self, input: &ReadBuf, consumed: usize, waker: &Waker) -> bool {
        if self.awaits_block {
            return false;
        }
        self.backlog = Reservation::default();
        let buffer = input.size_for_next_read(ReadBuf::READ_SIZE).unwrap_or(input.memory());
        let taken = if consumed > ReadBuf::READ_SIZE { consumed } else { 0 };
        let bytes = buffer.max(Self::declared(input)) + taken;
        if bytes <= ReadBuf::READ_SIZE {
            self.incoming = Reservation::default();
        }
        bytes <= self.incoming.bytes().max(ReadBuf::READ_SIZE)
            || self.incoming.poll_grow(&self.budgets.replies, bytes, waker)
    }

    /// Gives a chore the budget and the message's reservation. The last message's goes, or the chore might wait for it.
    pub(super) fn begin_chore(&mut self) -> (Arc<Budget>, Reservation) {
        self.backlog = Reservation::default();
        (self.budgets.replies.clone(), mem::take(&mut self.incoming))
    }

    /// The memory that the message at the front will take, if it is known to be large, and otherwise 0.
    #[inline]
    pub(super) fn declared(input: &ReadBuf) -> usize {
        // The length comes from the peer, so it is cut down to one that cannot overflow.
        let len = (input.len() + input.missing()).min(usize::MAX / 16);
        if input.missing() > 0 && len > ReadBuf::READ_SIZE { ReadBuf::memory_of(len + ALIGNMENT) } else { 0 }
    }

    /// Counts the reply just decoded until its slot is released. Returns how much of `size` counts as small.
    #[inline]
    pub(super) fn hold(&mut self, slot: u32, size: usize) -> usize {
        if self.incoming.is_empty() {
            return self.hold_small(size);
        }
        let covered = self.incoming.bytes();
        self.large.insert(slot, mem::take(&mut self.incoming));
        self.hold_small(size.saturating_sub(covered))
    }

    #[inline]
    pub(super) fn hold_small(&mut self, size: usize) -> usize {
        self.small += size;
        size
    }

    /// Parts with the buffer of a large message that has been delivered, and with its reservation if no reply took it.
    #[cold]
    pub(super) fn finish_large(&mut self, input: &mut ReadBuf) {
        input.detach();
        if !self.incoming.is_empty() {
            self.backlog = mem::take(&mut self.incoming);
        }
    }

    /// Gives back a reply's memory, and returns whether the connection's task should look again.
    #[inline]
    pub(super) fn release(&mut self, slot: u32, small: usize) -> bool {
        self.small -= small;
        if !self.large.is_empty() {
            self.large.remove(&slot);
        }
        if self.blocks.len() <= self.blocks_needed() {
            return false;
        }
        self.blocks.truncate(self.blocks_needed());
        mem::take(&mut self.awaits_block)
    }

    /// Keeps only what covers unclaimed replies, once the connection has closed.
    pub(super) fn close(&mut self) {
        (self.incoming, self.backlog) = Default::default();
    }

    #[inline]
    fn blocks_needed(&self) -> usize {
        self.small.saturating_sub(UNCOUNTED).div_ceil(SMALL)
    }
}
