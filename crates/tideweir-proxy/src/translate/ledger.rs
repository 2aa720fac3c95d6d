use std::collections::BTreeMap;

use tideweir_thrift::Tag;

use crate::answered::MethodKey;

/// How many calls are remembered after a later one has been answered.
const MOST_OVERTAKEN: usize = 4096;

/// The unanswered calls on one backend connection, numbered in order. The backend gets the number as the call's id.
///
/// A call that a later one has overtaken is most likely oneway, and is no longer awaited. It is still remembered,
/// because some servers answer in any order. The engine reuses the id of a call that has ended, so a late reply could
/// not be matched by that id.
#[derive(Default)]
pub struct Ledger {
    /// `None` stands for a probe.
    awaited: BTreeMap<u64, Option<Entry>>,
    overtaken: BTreeMap<u64, Option<Entry>>,
    next: u64,
    /// Calls with a lower number than this have been answered or overtaken.
    passed: u64,
}

pub struct Entry {
    /// The id by which the engine's client knows the call.
    pub id: u32,
    pub tag: Tag,
    pub method: MethodKey,
}

/// What a reply answers.
pub enum Settled {
    Awaited(Entry),
    Overtaken(Entry),
    /// A probe, or a call that was marked as oneway.
    Unwanted,
}

impl Ledger {
    /// The id of calls that are known to get no reply. All other ids are lower.
    pub const UNANSWERED: u32 = 1 << 30;

    pub fn next_id(&self) -> u32 {
        self.next as u32 % Self::UNANSWERED
    }

    /// Records a call that was sent with [`next_id`](Self::next_id). A probe has no entry.
    pub fn add(&mut self, entry: Option<Entry>) {
        self.awaited.insert(self.next, entry);
        self.next += 1;
    }

    /// Removes the call that a reply answers. Without an id, that is the first one awaited.
    pub fn settle(&mut self, id: Option<u32>) -> Result<Settled, &'static str> {
        let number = match id {
            // Stock servers answer a oneway call to a method that they lack.
            Some(Self::UNANSWERED) => return Ok(Settled::Unwanted),
            Some(id) => self.next.wrapping_sub((self.next_id().wrapping_sub(id) % Self::UNANSWERED).into()),
            None => self.passed,
        };
        if let Some(entry) = self.awaited.remove(&number) {
            self.passed = self.passed.max(number + 1);
            return Ok(entry.map_or(Settled::Unwanted, Settled::Awaited));
        }
        match self.overtaken.remove(&number) {
            Some(entry) => Ok(entry.map_or(Settled::Unwanted, Settled::Overtaken)),
            None => Err("it answers no call in flight"),
        }
    }

    /// Stops awaiting one call that has been overtaken, and returns the engine's id for it.
    pub fn next_overtaken(&mut self) -> Option<u32> {
        loop {
            let (number, entry) = self.awaited.first_entry().filter(|first| *first.key() < self.passed)?.remove_entry();
            let id = entry.as_ref().map(|entry| entry.id);
            self.overtaken.insert(number, entry);
            if self.overtaken.len() > MOST_OVERTAKEN {
                self.overtaken.pop_first();
            }
            if id.is_some() {
                return id;
            }
        }
    }
}
