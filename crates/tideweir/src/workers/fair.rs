use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::mem;

/// Emptied queues kept for reuse, so that a flow coming and going allocates nothing.
const SPARE_QUEUES: usize = 32;
/// A flow stays fresh through a burst of this many items, so that one hiccup does not put it behind every backlog.
const BURST: usize = 8;
/// It loses that standing if it has not emptied after this many turns.
const FRESH_TURNS: u8 = 32;

/// A queue that serves its flows in turn.
///
/// Every other turn goes to a *fresh* flow, one that lately had nothing queued, as in fq_codel. A caller that keeps up
/// therefore waits for a job or two, however many others have a backlog.
pub(super) struct FairQueue<T> {
    flows: HashMap<u64, Flow<T>>,
    fresh: VecDeque<u64>,
    backlogged: VecDeque<u64>,
    served_fresh: bool,
    len: usize,
    spare: Vec<VecDeque<T>>,
}

struct Flow<T> {
    items: VecDeque<T>,
    /// Zero once it has a backlog.
    fresh_turns: u8,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        let (flows, fresh, backlogged, spare) = Default::default();
        Self { flows, fresh, backlogged, served_fresh: false, len: 0, spare }
    }
}

impl<T> FairQueue<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// How many items `flow` has queued, and whether one more would be part of a backlog.
    pub(super) fn standing(&self, flow: u64) -> (usize, bool) {
        self.flows.get(&flow).map_or((0, false), |it| (it.items.len(), it.fresh_turns == 0 || it.items.len() >= BURST))
    }

    /// Notes that `flow` has a backlog which is not in the queue.
    pub(super) fn set_behind(&mut self, flow: u64) {
        self.flows.get_mut(&flow).into_iter().for_each(|flow| flow.fresh_turns = 0);
    }

    /// About how many items would leave before one more from a flow that has `queued` of them.
    pub(super) fn ahead_of(&self, queued: usize) -> usize {
        let turns = if queued == 0 { self.fresh.len() * 2 } else { (queued + 1) * self.flows.len() };
        turns.min(self.len)
    }

    /// A flow that `is_behind` has a backlog elsewhere, and does not count as fresh even with nothing queued here.
    pub(super) fn push(&mut self, flow: u64, item: T, is_behind: bool) {
        let flow = self.flows.entry(flow).or_insert_with(|| {
            if is_behind { &mut self.backlogged } else { &mut self.fresh }.push_back(flow);
            Flow { items: self.spare.pop().unwrap_or_default(), fresh_turns: FRESH_TURNS }
        });
        flow.items.push_back(item);
        if is_behind {
            flow.fresh_turns = 0;
        }
        self.len += 1;
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.served_fresh = self.backlogged.is_empty() || !(self.served_fresh || self.fresh.is_empty());
        let id = if self.served_fresh { self.fresh.pop_front() } else { self.backlogged.pop_front() }?;
        let Entry::Occupied(mut entry) = self.flows.entry(id) else { unreachable!("a flow in line has a queue") };
        let flow = entry.get_mut();
        let item = flow.items.pop_front();
        flow.fresh_turns = flow.fresh_turns.saturating_sub(1);
        self.len -= 1;
        if !flow.items.is_empty() {
            if flow.fresh_turns > 0 { &mut self.fresh } else { &mut self.backlogged }.push_back(id);
        } else if let (emptied, true) = (entry.remove(), self.spare.len() < SPARE_QUEUES) {
            self.spare.push(emptied.items);
        }
        item
    }

    /// Removes and returns the items of `flow` that are `unwanted`.
    pub(super) fn extract(&mut self, flow: u64, mut unwanted: impl FnMut(&T) -> bool) -> VecDeque<T> {
        let Some(Flow { items: queue, .. }) = self.flows.get_mut(&flow) else { return VecDeque::new() };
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
