//! Each thread keeps the [`Work`] of connections that have gone idle, for the next connection that gets busy.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;

use super::host::Host;
use super::work::Work;

/// How many call slots a thread keeps for reuse.
const SPARE_SLOTS: usize = 4096;

thread_local! {
    static SPARE: RefCell<Spare> = const { RefCell::new(Spare { works: VecDeque::new(), slots: 0 }) };
}

struct Spare {
    works: VecDeque<(Box<dyn Any>, usize)>,
    slots: usize,
}

pub(super) fn take<S: Host>() -> Box<Work<S>> {
    let spare = SPARE.with_borrow_mut(|spare| {
        let (work, slots) =
            spare.works.swap_remove_back(spare.works.iter().rposition(|(work, _)| work.is::<Work<S>>())?)?;
        spare.slots -= slots;
        work.downcast().ok()
    });
    spare.unwrap_or_else(Work::new)
}

/// Takes the work if its connection is idle, and otherwise hands it back.
pub(super) fn offer<S: Host>(mut work: Box<Work<S>>) -> Option<Box<Work<S>>> {
    let Some(slots) = work.recycle().map(|slots| slots + 8) else { return Some(work) };
    SPARE.with_borrow_mut(|spare| {
        spare.works.push_back((work, slots));
        spare.slots += slots;
        while spare.slots > SPARE_SLOTS {
            spare.slots -= spare.works.pop_front().map_or(0, |(_, slots)| slots);
        }
    });
    None
}
