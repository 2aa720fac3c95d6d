//! What one run is like, and the record of its calls.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tideweir_simulation::{KIB, LONGEST_SILENCE, Link, MIB, Outcome, Referee, STALL_SILENCE};
use tideweir_simulation::{millis_up_to, one_in, pick};

/// How many methods each venue has for ordinary calls. Each has its own size of reply.
pub const METHODS: u8 = 4;
/// The most that a message may have on the wire.
pub const HUGE: usize = 2200 * KIB;
const VENUES: [Venue; 5] = [Venue::IoThread, Venue::Offload, Venue::Pool(0), Venue::Pool(0), Venue::Pool(1)];

/// One run. It dereferences to its referee.
pub struct World {
    pub setting: Setting,
    pub referee: Arc<Referee>,
    calls: Mutex<Calls>,
}

#[derive(Debug, Clone, Copy)]
pub struct Setting {
    /// Streams stall and reset, and servers restart.
    pub is_faulty: bool,
    /// Calls have deadlines, are cancelled and are shed.
    pub is_impatient: bool,
    /// Some peers are slow, and some stop.
    pub has_slow_peers: bool,
    /// The slow peers are alone with a bystander, and the servers have seen replies of the sizes that they ask for.
    pub is_warm: bool,
    pub has_forwarder: bool,
    pub has_pools: bool,
    pub has_locks: bool,
    /// The size of the largest request, reply or part on the wire.
    pub largest: usize,
    /// The most that a request grows by when it is inflated or decoded, and that a handler holds. These bytes are only
    /// counted, so they cost no time.
    pub counted: usize,
    pub replies: Replies,
}

/// How well the size of a method's next reply can be told from its earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    /// Each method has one size, and the servers have been told the largest.
    Predictable,
    /// They are small for this many calls, and large from then on.
    Growing(usize),
    Erratic,
}

#[derive(Default)]
struct Calls {
    records: Vec<Record>,
    /// The largest input, decoded request and reply.
    largest: [usize; 3],
}

/// What a call asks for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Script {
    pub kind: Kind,
    pub method: u8,
    pub request_size: usize,
    /// What inflating the request adds.
    pub expansion: usize,
    /// What unpacking the request adds.
    pub decoded: usize,
    /// What its handler holds.
    pub held: usize,
    pub reply_size: usize,
    pub takes: Duration,
    pub panics: bool,
    pub is_idempotent: bool,
    pub venue: Venue,
    pub lock: Option<Lock>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Plain,
    Oneway,
    Streamed {
        parts: u32,
    },
}

/// Where a handler runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Venue {
    #[default]
    IoThread,
    /// On the I/O thread, with a part of its work offloaded.
    Offload,
    /// On the pool of that number.
    Pool(u8),
}

/// What a call shares with all the others on its server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    /// A permit, which middleware holds around the whole handler.
    Semaphore,
    /// A lock, which the handler holds while it works and streams.
    Mutex,
}

/// One call over one hop.
#[derive(Debug)]
pub struct Record {
    pub script: Script,
    pub runs: u32,
    pub found_no_room: bool,
    /// What the caller was told, if it was told how often the call ran.
    pub promise: Option<Promise>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Promise {
    Ran,
    NotRun(String),
}

impl World {
    pub fn new() -> Arc<Self> {
        let has_slow_peers = one_in(10);
        let growing = Replies::Growing(fastrand::usize(..40));
        let replies = if one_in(4) { pick(&[growing, Replies::Erratic]) } else { Replies::Predictable };
        let largest = match replies {
            _ if has_slow_peers => pick(&[100 * KIB, 200 * KIB, 400 * KIB]),
            Replies::Predictable => pick(&[40, 40, 40, 2 * KIB, 12 * KIB, 40 * KIB, 200 * KIB]),
            _ => pick(&[12 * KIB, 40 * KIB, 200 * KIB]),
        };
        let setting = Setting {
            is_faulty: !has_slow_peers && one_in(3),
            is_impatient: !has_slow_peers && one_in(3),
            has_slow_peers,
            is_warm: has_slow_peers && fastrand::bool(),
            has_forwarder: one_in(3),
            has_pools: fastrand::bool(),
            has_locks: fastrand::bool(),
            largest: if one_in(if has_slow_peers { 10 } else { 100 }) { HUGE } else { largest },
            counted: pick(&[0, 0, 0, 60 * KIB, 300 * KIB, 300 * KIB, 3 * MIB, 40 * MIB]),
            replies,
        };
        let longest_silence = match setting {
            Setting { is_faulty: true, .. } => Duration::MAX,
            Setting { has_slow_peers: true, .. } => STALL_SILENCE,
            _ => LONGEST_SILENCE,
        };
        Arc::new(Self { setting, referee: Referee::new(longest_silence), calls: Mutex::default() })
    }

    /// Whether every call must succeed.
    pub fn is_calm(&self) -> bool {
        !self.setting.is_faulty && !self.setting.is_impatient
    }

    /// Whether one connection has many calls in flight when their replies turn large. No watermark limits them, so
    /// only the budget can.
    pub fn has_burst(&self) -> bool {
        let Setting { replies, largest, has_slow_peers, .. } = self.setting;
        matches!(replies, Replies::Growing(_)) && largest == 200 * KIB && !has_slow_peers
    }

    pub fn link(&self, rate: Option<usize>) -> Link {
        Link { largest: self.setting.largest, is_faulty: self.setting.is_faulty, rate }
    }

    /// Makes up an ordinary call.
    pub fn script(&self) -> Script {
        let Setting { largest, counted, has_pools, has_locks, .. } = self.setting;
        let up_to = |most| pick(&[0, fastrand::usize(..40), fastrand::usize(..=most), most]).min(most);
        let sometimes = |odds| if one_in(odds) { up_to(counted) } else { 0 };
        // A stream has no flow control of its own, so to its backend a forwarder that waits looks like a stalled peer.
        let may_stream = !(self.setting.has_slow_peers && self.setting.has_forwarder);
        let kind = match fastrand::u32(..7) {
            0 => Kind::Oneway,
            1 if may_stream => Kind::Streamed { parts: fastrand::u32(..if largest == HUGE { 3 } else { 8 }) },
            _ => Kind::Plain,
        };
        let (method, longest) = (fastrand::u8(..METHODS), if self.setting.is_faulty && one_in(20) { 5000 } else { 20 });
        let reply_size = match self.setting.replies {
            Replies::Predictable => [0, 30, largest / 8, largest][usize::from(method)],
            Replies::Growing(after) if self.calls.lock().records.len() < after || method == 0 => 30,
            Replies::Growing(_) => largest,
            Replies::Erratic => up_to(largest),
        };
        Script {
            kind,
            method,
            request_size: if one_in(2) { up_to(largest) } else { 0 },
            expansion: sometimes(4),
            decoded: sometimes(2),
            held: sometimes(8),
            reply_size,
            takes: pick(&[Duration::ZERO, millis_up_to(longest)]),
            panics: one_in(20),
            is_idempotent: one_in(3),
            venue: pick(if has_pools { &VENUES } else { &VENUES[..1] }),
            lock: pick(&[None, Some(Lock::Semaphore), Some(Lock::Mutex)]).filter(|_| has_locks),
        }
    }

    /// Records a call, and returns its key.
    pub fn enter(&self, script: Script) -> u32 {
        let mut calls = self.calls.lock();
        let sizes = [script.request_size + script.expansion, script.decoded, script.reply_size];
        calls.largest = [0, 1, 2].map(|at| calls.largest[at].max(sizes[at]));
        calls.records.push(Record { script, runs: 0, found_no_room: false, promise: None });
        calls.records.len() as u32 - 1
    }

    pub fn call(&self, key: u32) -> MappedMutexGuard<'_, Record> {
        MutexGuard::map(self.calls.lock(), |calls| &mut calls.records[key as usize])
    }

    /// The largest input, decoded request and reply that have been asked for so far.
    pub fn largest_so_far(&self) -> [usize; 3] {
        self.calls.lock().largest
    }

    /// Compares what callers were told with what ran, and gives the outcome of the run.
    pub fn verdict(&self) -> Outcome {
        let calls = self.calls.lock();
        for call in &calls.records {
            let is_true = match call.promise {
                _ if call.runs > 1 && !call.script.is_idempotent => false,
                Some(Promise::Ran) => call.runs > 0,
                Some(Promise::NotRun(_)) => call.runs == 0,
                None => true,
            };
            self.check(is_true, || format!("a call ran too often or not at all: {call:?}"));
        }
        self.note("calls", calls.records.len() as u64);
        self.note("a call of over 2 MiB", u64::from(calls.largest.iter().any(|size| *size > 2 * MIB)));
        self.note("a call of over 16 MiB", u64::from(calls.largest.iter().any(|size| *size > 16 * MIB)));
        self.outcome(&self.setting)
    }
}

impl Deref for World {
    type Target = Referee;

    fn deref(&self) -> &Referee {
        &self.referee
    }
}
