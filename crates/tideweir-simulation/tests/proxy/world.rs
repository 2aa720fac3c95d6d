//! What one run is like, the values that its calls carry, and the record of how often each has run.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tideweir::Bytes;
use tideweir_simulation::{KIB, LONGEST_SILENCE, Link, MIB, Referee, STALL_SILENCE, one_in, pick};
use tideweir_thrift::{Protocol, Transport};

use crate::store::Item;

const HUGE: usize = 2200 * KIB;
/// No item takes more on the wire.
const ITEM_ON_WIRE: usize = 24;

/// One run. It dereferences to its referee.
pub struct World {
    pub setting: Setting,
    pub referee: Arc<Referee>,
    runs: Mutex<Vec<u32>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub mode: Mode,
    pub protocol: Protocol,
    /// What the proxy speaks to each group of backends, unless it relays.
    pub transports: [Transport; 2],
    pub proxy_budget: usize,
    pub backend_budget: usize,
    /// The size of every blob, and the length of every list.
    pub blob: usize,
    pub items: usize,
    /// Some peers are slow, and some stop.
    pub has_slow_peers: bool,
    /// The load comes before the proxy has seen any reply.
    pub is_cold: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Relay,
    Translate,
    Share,
}

impl World {
    pub fn new() -> Arc<Self> {
        let has_slow_peers = one_in(4);
        let blob = if has_slow_peers { pick(&[150 * KIB, 600 * KIB]) } else { pick(&[100, 100, 20 * KIB, 150 * KIB]) };
        let setting = Setting {
            mode: pick(&[Mode::Relay, Mode::Translate, Mode::Translate, Mode::Share, Mode::Share]),
            protocol: pick(&[Protocol::Binary, Protocol::Compact]),
            transports: [(); 2].map(|()| pick(&[Transport::Framed, Transport::Buffered, Transport::Header])),
            proxy_budget: pick(&[MIB, MIB, 4 * MIB]),
            backend_budget: pick(&[MIB, MIB, 4 * MIB]),
            blob: if one_in(50) { HUGE } else { blob },
            items: if one_in(30) { 5000 } else { pick(&[3, 100, 600]) },
            has_slow_peers,
            is_cold: one_in(3),
        };
        let referee = Referee::new(if has_slow_peers { STALL_SILENCE } else { LONGEST_SILENCE });
        Arc::new(Self { setting, referee, runs: Mutex::new(vec![0]) })
    }

    /// Whether its calls are so large that it should make few.
    pub fn is_heavy(&self) -> bool {
        self.setting.blob == HUGE || self.setting.items > 1000
    }

    pub fn link(&self, rate: Option<usize>) -> Link {
        Link { largest: self.largest_message().max(4 * KIB), is_faulty: false, rate }
    }

    pub fn largest_message(&self) -> usize {
        self.setting.blob.max(self.setting.items * ITEM_ON_WIRE) + 100
    }

    pub fn list_memory(&self) -> usize {
        self.setting.items * size_of::<Item>()
    }

    /// Records a call, and returns its key.
    pub fn enter(&self) -> i32 {
        let mut runs = self.runs.lock();
        runs.push(0);
        runs.len() as i32 - 1
    }

    pub fn run(&self, key: i32) {
        self.runs.lock()[key as usize] += 1;
    }

    pub fn runs(&self, key: i32) -> u32 {
        self.runs.lock()[key as usize]
    }

    /// The blob of the call with this key.
    pub fn blob(&self, key: i32) -> Bytes {
        static PATTERN: LazyLock<Bytes> = LazyLock::new(|| (0..HUGE + 251).map(|at| (at % 251) as u8).collect());
        PATTERN.slice(key as usize % 251..).slice(..self.setting.blob)
    }

    /// The list of the call with this key.
    pub fn list(&self, key: i32) -> Vec<Item> {
        (key..).take(self.setting.items).map(|id| Item { id, name: "item".into(), ..Item::default() }).collect()
    }

    pub fn is_list(&self, key: i32, items: &[Item]) -> bool {
        items.len() == self.setting.items && items.iter().zip(key..).all(|(item, id)| item.id == id)
    }
}

impl Deref for World {
    type Target = Referee;

    fn deref(&self) -> &Referee {
        &self.referee
    }
}
