use std::collections::BTreeMap;

use tideweir_thrift::Tag;

/// How many calls may be awaited, and how many more are remembered after a later one has been answered.
const MOST_AWAITED: u64 = 1024;
const MOST_OVERTAKEN: usize = 4096;

/// A client's unanswered calls, numbered in order. A backend gets the number, and the client its own id back.
///
/// A call that a later one has overtaken is most likely oneway, and is no longer awaited. It is still remembered,
/// because some servers answer in any order.
#[derive(Default)]
pub struct Ledger {
    /// `None` stands for a reply that the client does not get.
    calls: BTreeMap<u64, Option<Tag>>,
    first_awaited: u64,
    next: u64,
}

impl Ledger {
    /// The id of calls that are known to get no reply. All other ids are lower.
    pub const UNANSWERED: u32 = 1 << 30;

    pub fn next_id(&self) -> u32 {
        self.next as u32 % Self::UNANSWERED
    }

    pub fn add(&mut self, tag: Option<Tag>) {
        self.calls.insert(self.next, tag);
        self.next += 1;
        if self.calls.len() > MOST_OVERTAKEN + MOST_AWAITED as usize {
            self.calls.pop_first();
        }
    }

    /// Removes the call that a reply answers. Without an id, that is the first one awaited.
    pub fn settle(&mut self, id: Option<u32>) -> Result<Option<Tag>, &'static str> {
        let number = match id {
            // Stock servers answer a oneway call to a method that they lack.
            Some(Self::UNANSWERED) => return Ok(None),
            Some(id) => self.next.wrapping_sub((self.next_id().wrapping_sub(id) % Self::UNANSWERED).into()),
            None => self.first_awaited,
        };
        let tag = self.calls.remove(&number).ok_or("it answers no call in flight")?;
        self.first_awaited = self.first_awaited.max(number + 1);
        Ok(tag)
    }

    pub fn awaited(&self) -> u64 {
        self.next - self.first_awaited
    }

    pub fn is_full(&self) -> bool {
        self.awaited() >= MOST_AWAITED
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }
}
