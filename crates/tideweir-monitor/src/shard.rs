use std::str::FromStr;

use xxhash_rust::xxh64::xxh64;

use crate::Error;

/// One of several monitors' part of a fleet, written `I/N`.
///
/// A target's shard depends only on its address and on N, so the monitors need not agree on the order of the list,
/// and a change to the list moves no other target. Count from 0 or from 1: `0/N` and `N/N` are the same shard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// Shard `index` of `count`.
    pub fn new(index: u32, count: u32) -> Result<Self, Error> {
        match index.checked_rem(count).filter(|_| index <= count) {
            Some(index) => Ok(Self { index, count }),
            None => Err(Error::invalid(format!("there is no shard {index} of {count}"))),
        }
    }

    pub(crate) fn has(self, target: &str) -> bool {
        xxh64(target.as_bytes(), 0) % u64::from(self.count) == u64::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once('/').map(|(index, count)| (index.trim().parse(), count.trim().parse())) {
            Some((Ok(index), Ok(count))) => Self::new(index, count),
            _ => Err(Error::invalid("write a shard as I/N, such as 1/4")),
        }
    }
}
