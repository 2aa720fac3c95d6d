use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::mem;

/// Emptied queues kept for reuse, so that a flow coming and going allocates nothing.
const SPARE_QUEUES: usize = 32;

/// A queue that serves its flows in turn.
///
/// Every other turn goes to a flow that had nothing queued, as in fq_codel. A caller that sends one call at a time
/// therefore waits for a job or two, however many others have a backlog.
pub(super) struct FairQueue<T> {
    flows: HashMap<u64, VecDeque<T>>,
    fresh: VecDeque<u64>,
    backlogged: VecDeque<u64>,
    served_fresh: bool,
    len: usize,
    spare: Vec<VecDeque<T>>,
}

impl<T> FairQueue<T> {
    pub(super) fn new() -> Self {
        let (flows, fresh, backlogged, spare) = Default::default();
        Self { flows, fresh, backlogged, served_fresh: false, len: 0, spare }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn len_of(&self, flow: u64) -> usize {
        self.flows.get(&flow).map_or(0, VecDeque::len)
    }

    /// About how many items would leave before one more from a flow that has `queued` of them.
    pub(super) fn ahead_of(&self, queued: usize) -> usize {
        let turns = if queued == 0 { self.fresh.len() * 2 } else { (queued + 1) * self.flows.len() };
        turns.min(self.len)
    }

    /// A flow that `is_behind` has a backlog elsewhere, and does not count as fresh even with nothing queued here.
    pub(super) fn push(&mut self, flow: u64, item: T, is_behind: bool) {
        let queue = self.flows.entry(flow).or_insert_with(|| {
            if is_behind { &mut self.backlogged } else { &mut self.fresh }.push_back(flow);
            self.spare.pop().unwrap_or_default()
        });
        queue.push_back(item);
        self.len += 1;
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.served_fresh = self.backlogged.is_empty() || !(self.served_fresh || self.fresh.is_empty());
        let flow = if self.served_fresh { self.fresh.pop_front() } else { self.backlogged.pop_front() }?;
        let Entry::Occupied(mut queue) = self.flows.entry(flow) else { unreachable!("a flow in line has a queue") };
        let item = queue.get_mut().pop_front();
        self.len -= 1;
        if !queue.get().is_empty() {
            self.backlogged.push_back(flow);
        } else if let (emptied, true) = (queue.remove(), self.spare.len() < SPARE_QUEUES) {
            self.spare.push(emptied);
        }
        item
    }

    /// Removes and returns the items of `flow` that are `unwanted`.
    pub(super) fn extract(&mut self, flow: u64, mut unwanted: impl FnMut(&T) -> bool) -> VecDeque<T> {
        let Some(queue) = self.flows.get_mut(&flow) else { return VecDeque::new() };
        let removed: VecDeque<T>;
        (removed, *queue) = mem::take(queue).into_iter().partition(|item| unwanted(item));
        self.len -= removed.len();
        if queue.is_empty() {
            self.flows.remove(&flow);
            self.fresh.retain(|other| *other != flow);
            self.backlogged.retain(|other| *other != flow);
        }
        removed
    }
}
