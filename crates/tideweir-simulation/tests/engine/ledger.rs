//! The simulation's own count of what a server holds, and the checks of the engine's limits against that count.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tideweir::{Connection, Watermarks};
use tideweir_simulation::{Bound, PER_CONNECTION, Pipe};

use crate::codec::Request;
use crate::node::Limits;
use crate::world::{Replies, Venue, World};

/// Covers one server from its start to its stop.
pub struct Ledger {
    pub world: Arc<World>,
    pub limits: Limits,
    pub was_cut_short: Mutex<bool>,
    peers: Mutex<BTreeMap<u64, Peer>>,
    /// The largest reply that each kind of call has had.
    taught: Mutex<BTreeMap<Lesson, usize>>,
    no_rooms: Mutex<u64>,
}

/// The calls whose replies a server may take to be alike: the pool and method, and the size of the request in doublings.
pub type Lesson = (Option<u8>, u8, u32);

/// What one connection holds.
#[derive(Default)]
pub struct Peer {
    pub connection: Option<Connection>,
    requests: Pipe,
    pub replies: Pipe,
    /// Bytes that have been read and not decoded.
    pub input: usize,
    /// The bytes of its [`Live`] values.
    values: usize,
    /// What its handlers hold, and the parts that they are sending.
    pub extra: usize,
    pub encoded: usize,
    /// At most this many of the unsent bytes are parts.
    pub unsent_parts: usize,
    /// The calls that are owed a reply, by their number, each with what its request takes once unpacked.
    pub unanswered: BTreeMap<u32, (Lesson, usize)>,
    pub decoded: u32,
    last_started: u32,
    last_barrier: u32,
    pub running: usize,
    has_barrier: bool,
    pub next_is_barrier: bool,
    pub next_is_packed: bool,
    /// No call of the next one's kind had had a reply when it was read.
    pub next_is_blind: bool,
    pub oneways_owed: usize,
}

impl Peer {
    /// The input and replies of a peer that has gone are dropped.
    fn is_there(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.closed().now_or_never().is_none())
    }

    pub fn unsent(&self) -> usize {
        let unsent = self.encoded - self.replies.written();
        if unsent > 0 && self.is_there() { unsent } else { 0 }
    }
}

/// What all connections hold.
#[derive(Debug, Default)]
struct Count {
    /// Input, requests, decoded values and replies.
    live: usize,
    /// What handlers hold and send, which the promise leaves out.
    extra: usize,
    busy_connections: usize,
}

impl Ledger {
    pub fn new(world: Arc<World>, limits: Limits) -> Arc<Self> {
        let (was_cut_short, peers, taught, no_rooms) = Default::default();
        Arc::new(Self { world, limits, was_cut_short, peers, taught, no_rooms })
    }

    pub fn connect(&self, id: u64, requests: Pipe, replies: Pipe) {
        self.peers.lock().insert(id, Peer { requests, replies, ..Peer::default() });
    }

    pub fn peer<T>(&self, id: u64, change: impl FnOnce(&mut Peer) -> T) -> T {
        change(self.peers.lock().get_mut(&id).expect("it was dialled"))
    }

    /// Counts `bytes` that have just been allocated for a connection, until the result is dropped.
    pub fn allocate(self: &Arc<Self>, id: u64, bytes: usize) -> Live {
        self.peer(id, |peer| peer.values += bytes);
        if bytes > 0 {
            self.check_memory();
        }
        Live { ledger: self.clone(), id, bytes }
    }

    pub fn check_memory(&self) {
        let count = self.count();
        let bound = self.bound(&count);
        self.world
            .check(count.live <= bound.bytes(), || format!("live bytes are past the bound: {count:?}, {bound:?}"));
        self.world.note("live bytes past the budget", u64::from(count.live > bound.budget));
        self.world.note("live bytes past half of the bound", u64::from(count.live > bound.bytes() / 2));
    }

    /// Says what is wrong if the engine's `gauge` is past the bound, or leaves out memory that is in use.
    pub fn fault_in(&self, gauge: usize) -> Option<String> {
        let count = self.count();
        // The gauge counts a call's reply at the guess, which is at first the size of its request.
        let [input, decoded, reply] = self.world.largest_so_far();
        let bound = Bound { largest_call: input + decoded + reply.max(input), ..self.bound(&count) };
        if gauge > bound.bytes() + count.extra {
            return Some(format!("the gauge is past the bound: {gauge}, {count:?}, {bound:?}"));
        }
        let is_reserved = count.live <= gauge + count.busy_connections * PER_CONNECTION;
        (!is_reserved).then(|| format!("live bytes are not reserved: {gauge} are, of {count:?}"))
    }

    pub fn taught(&self, lesson: Lesson) -> Option<usize> {
        self.taught.lock().get(&lesson).copied()
    }

    pub fn teach(&self, lesson: Lesson, size: usize) {
        let mut taught = self.taught.lock();
        let largest = taught.entry(lesson).or_default();
        *largest = size.max(*largest);
    }

    /// Checks that a server could do nothing else than drop this reply. `known` is what it had been taught of the
    /// call's kind when it read the call.
    pub fn judge_no_room(&self, id: u64, number: u32, size: usize, known: Option<usize>) {
        let check = |holds, what: &str| {
            self.world.check(holds, || format!("a reply of {size} bytes found no room, {what}: {:?}", self.limits));
        };
        *self.no_rooms.lock() += 1;
        self.world.note("a reply found no room", 1);
        check(known.is_none_or(|known| size > known), "though its method had had one as large");
        let is_held = self.peer(id, |peer| peer.unanswered.range(..number).count() > 0);
        self.world.note("a reply that could leave found no room", u64::from(!is_held));
        check(!is_held || self.world.setting.replies != Replies::Predictable, "though `first_reply_guess` covered it");

        // Replies share the budget, less the reserves of the small lanes and what sizes are rounded up by.
        let (live, peers) = (self.count().live, self.peers.lock());
        let calls = peers.values().flat_map(|peer| peer.unanswered.values());
        let promised: usize = calls.map(|(lesson, request)| request + self.taught(*lesson).unwrap_or(0)).sum();
        check(live + promised > self.limits.budget / 10 * 6, "though memory was not full");
    }

    pub fn no_rooms(&self) -> u64 {
        *self.no_rooms.lock()
    }

    /// Checks that a call may start now, and counts it as running.
    pub fn admit(&self, id: u64, request: &Request) {
        let Limits { connection_calls, server_calls, unsent_bytes, .. } = self.limits;
        let describe = |what| format!("{what}: {:?}, {:?}", request.script, self.limits);
        let check = |holds, what: &'static str| self.world.check(holds, || describe(what));
        let mut peers = self.peers.lock();
        let on_server: usize = peers.values().map(|peer| peer.running).sum();
        check(on_server < server_calls.high, "a call started above the server's high watermark");
        check(request.is_unpacked(), "a call started before it was unpacked");

        let peer = peers.get_mut(&id).expect("it was dialled");
        check(peer.running < connection_calls.high, "a call started above the connection's high watermark");
        check(peer.running == 0 || !(request.is_barrier || peer.has_barrier), "a barrier did not run alone");
        check(peer.last_barrier < request.number, "a barrier overtook a call");
        // A call on a pool starts some time after it was admitted.
        if !matches!(request.script.venue, Venue::Pool(_)) {
            check(!request.met_high || peer.running <= connection_calls.low, "a call resumed above the low watermark");
            check(peer.unsent() < unsent_bytes.high, "a call started with too many bytes unsent");
            check(peer.last_started < request.number, "calls started out of order");
            peer.last_started = request.number;
        }
        peer.has_barrier = request.is_barrier;
        if request.is_barrier {
            peer.last_barrier = request.number;
        }
        peer.running += 1;
    }

    /// A call that has been read and not started, although every watermark is at or below its low mark.
    ///
    /// It can tell only in a calm run without pools, where its own counts are the engine's.
    pub fn idle_call(&self) -> Option<(u64, u32)> {
        let (peers, limits) = (self.peers.lock(), self.limits);
        let is_low = |level, marks: Watermarks| level <= marks.low && level < marks.high;
        let is_idle = |peer: &Peer| {
            peer.last_started < peer.decoded
                && !peer.next_is_packed
                && !(peer.next_is_blind && limits.starts_slowly)
                && (peer.running == 0 || !(peer.has_barrier || peer.next_is_barrier))
                && is_low(peer.running, limits.connection_calls)
                && is_low(peer.unsent(), limits.unsent_bytes)
        };
        let (id, peer) = peers.iter().find(|(_, peer)| is_idle(peer))?;
        is_low(peers.values().map(|peer| peer.running).sum(), limits.server_calls).then_some((*id, peer.decoded))
    }

    fn count(&self) -> Count {
        let mut count = Count::default();
        for peer in self.peers.lock().values_mut() {
            // A message that the peer has broken off is dropped.
            let has_input = peer.input > 0 && peer.is_there() && !peer.requests.is_read_out();
            let (input, unsent) = (if has_input { peer.input } else { 0 }, peer.unsent());
            peer.unsent_parts = if unsent > 0 { peer.unsent_parts } else { 0 };
            count.live += input + peer.values + unsent.saturating_sub(peer.unsent_parts);
            count.extra += peer.extra + peer.unsent_parts;
            count.busy_connections += usize::from(peer.input + peer.values + unsent + peer.running > 0);
        }
        count
    }

    fn bound(&self, &Count { busy_connections, .. }: &Count) -> Bound {
        let sizes @ [_, _, largest_reply] = self.world.largest_so_far();
        Bound { budget: self.limits.budget, largest_call: sizes.iter().sum(), largest_reply, busy_connections }
    }
}

/// Bytes that a request, a decoded value or a response stands for.
pub struct Live {
    ledger: Arc<Ledger>,
    id: u64,
    bytes: usize,
}

impl Live {
    /// Counts more bytes for the same connection.
    pub fn beside(&self, bytes: usize) -> Self {
        self.ledger.allocate(self.id, bytes)
    }

    pub fn world(&self) -> &World {
        &self.ledger.world
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.ledger.peer(self.id, |peer| peer.values -= self.bytes);
    }
}
