//! A server that restarts. Its codec and handler count for themselves, and check the engine's limits against that.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Call, Decoded, Failure, ProtocolError, ServerCodec};
use tideweir::net::Stream;
use tideweir::stats::Close;
use tideweir::{Bytes, Connection, Context, Handle, Order, Pool, Running, Server, Service, Watermarks};
use tokio::time::{sleep, timeout};

use crate::caller::{Caller, Ending};
use crate::network::{Pipe, Socket};
use crate::protocol::{Frame, status};
use crate::world::{KIB, Kind, Venue, World, millis_up_to, one_in, pick, watermarks};

const MEMORY_BUDGET: usize = 1024 * KIB;
/// Each is a method, which runs on the pool of its name.
const POOLS: [&str; 3] = ["first", "second", "offload"];

pub struct Node {
    world: Arc<World>,
    pub limits: Limits,
    /// A forwarder's client.
    pub onward: Option<Arc<Caller>>,
    running: Mutex<Option<(Running, Arc<Life>)>>,
    handles: Mutex<Vec<Handle>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub order: Order,
    connection_calls: Watermarks,
    server_calls: Watermarks,
    unsent_bytes: Watermarks,
    max_wait: Option<Duration>,
}

impl Node {
    pub fn new(world: &Arc<World>, onward: Option<Arc<Caller>>) -> Arc<Self> {
        let limits = Limits {
            order: pick(&[Order::Serial, Order::InOrder, Order::InOrder, Order::Any]),
            connection_calls: watermarks(&[1, 2, 5, 1024]),
            server_calls: watermarks(&[1, 3, 20, 65_536, 65_536]),
            unsent_bytes: watermarks(&[1, 100, 8 * KIB, 128 * KIB, 4096 * KIB]),
            max_wait: (world.is_impatient && one_in(3)).then(|| millis_up_to(40)),
        };
        let (running, handles) = Default::default();
        let node = Self { world: world.clone(), limits, onward, running, handles };
        node.start();
        Arc::new(node)
    }

    pub fn start(&self) {
        let (world, limits, onward) = (self.world.clone(), self.limits, self.onward.clone());
        let life = Arc::new(Life { world, limits, onward, peers: Mutex::default(), was_cut_short: false.into() });
        let mut server = Server::new(Handlers(life.clone()))
            .order(limits.order)
            .connection_calls(limits.connection_calls)
            .server_calls(limits.server_calls)
            .unsent_bytes(limits.unsent_bytes)
            .memory_budget(MEMORY_BUDGET)
            .shutdown_timeout(Duration::MAX);
        for name in POOLS {
            let pool = Pool::new(name).threads(pick(&[1, 1, 3])).queue(pick(&[1, 2, 16, 4096]));
            server = server.run_on(name, pool.simulated(millis_up_to(10)));
        }
        if let Some(wait) = limits.max_wait {
            server = server.max_wait(wait);
        }
        if self.world.is_faulty {
            server = server.stall_timeout(millis_up_to(30_000)).idle_timeout(millis_up_to(pick(&[50, 600_000])));
        }
        let running = server.start().unwrap();
        self.handles.lock().push(running.handle());
        *self.running.lock() = Some((running, life));
    }

    pub fn kill(&self) {
        let (_running, life) = self.running.lock().take().expect("it is running");
        *life.was_cut_short.lock() = true;
    }

    pub fn shut_down(&self) -> impl Future<Output = ()> + use<> {
        self.running.lock().take().expect("it is running").0.shutdown()
    }

    pub fn dial(&self) -> io::Result<Socket> {
        let running = self.running.lock();
        let (running, life) = running.as_ref().ok_or(ErrorKind::ConnectionRefused)?;
        let (near, far) = Socket::pair(&self.world);
        let peer = Peer { replies: far.outgoing.clone(), ..Peer::default() };
        life.peers.lock().insert(running.handle().stats().accepted, peer);
        running.attach(Stream::other(far));
        Ok(near)
    }

    pub fn check_memory(&self) {
        for stats in self.handles.lock().iter().map(Handle::stats) {
            self.world.check(stats.memory_held <= most_memory(&self.world), || format!("{} held", stats.memory_held));
        }
    }

    /// A call that has been read and not started, although every limit is at or below its low watermark.
    ///
    /// It can tell only in a calm run without pools, where its own counts are the engine's.
    pub fn idle_call(&self) -> Option<(u64, u32)> {
        let running = self.running.lock();
        let (running, life) = running.as_ref()?;
        let (peers, limits) = (life.peers.lock(), self.limits);
        let is_low = |level, marks: Watermarks| level <= marks.low && level < marks.high;
        let is_idle = |peer: &Peer| {
            peer.last_started < peer.decoded
                && (peer.running == 0 || !(peer.has_barrier || peer.next_is_barrier))
                && is_low(peer.running, limits.connection_calls)
                && is_low(peer.unsent(), limits.unsent_bytes)
        };
        let (id, peer) = peers.iter().find(|(_, peer)| is_idle(peer))?;
        let has_room = is_low(peers.values().map(|peer| peer.running).sum(), limits.server_calls)
            && running.handle().stats().memory_held < MEMORY_BUDGET / 4 * 3;
        has_room.then_some((*id, peer.decoded))
    }

    /// Whether a forwarder's replies, while they wait for their turn, hold what earlier calls need: the room in its client
    /// or on a backend, which only a streamed one can, or the memory budget of its client.
    pub fn is_clogged(&self, backends: &[Arc<Node>]) -> bool {
        let running = self.running.lock();
        let (Some((running, life)), Some(onward)) = (running.as_ref(), &self.onward) else { return false };
        let stats = running.handle().stats();
        let has_early_part = life.peers.lock().values().any(|peer| peer.parts_waiting > 0 && peer.running > 1);
        let lacks_room =
            onward.has_backend(|it| it.in_flight > 0 && it.waiting > 0) || backends.iter().any(|it| it.lacks_room());
        let is_full = stats.memory_held >= MEMORY_BUDGET / 4 * 3 && stats.unsent_bytes > 16 * KIB;
        let lacks_memory = onward.has_budget && onward.has_backend(|it| it.in_flight > 0);
        self.limits.order == Order::InOrder
            && (has_early_part && lacks_room || (has_early_part || is_full) && lacks_memory)
    }

    /// Whether it has read a call that it has not started, and runs more than it would resume at.
    fn lacks_room(&self) -> bool {
        let running = self.running.lock();
        let Some((_, life)) = running.as_ref() else { return false };
        let (peers, marks) = (life.peers.lock(), self.limits.server_calls);
        let in_flight: usize = peers.values().map(|peer| peer.running).sum();
        peers.values().any(|peer| peer.last_started < peer.decoded) && in_flight > marks.low.min(marks.high - 1)
    }

    /// Checks the gauges of every server that it has been, stopped ones too.
    pub fn check_at_rest(&self, may_be_connected: bool) {
        for handle in self.handles.lock().iter() {
            let stats = handle.stats();
            let connections = if may_be_connected { 0 } else { stats.connections };
            let pools = stats.pools.iter().filter(|_| handle.is_serving()).map(|pool| pool.queued + pool.busy).sum();
            let gauges = [stats.calls_in_flight, stats.memory_held, stats.unsent_bytes, stats.most_unsent_bytes, pools];
            let describe = || format!("at rest, a server has {connections} connections and gauges {gauges:?}");
            self.world.check(gauges == [0; 5] && connections == 0, describe);
            for &cause in Close::ALL {
                let is_fair = cause == Close::Idle || (self.world.may_fail() && cause != Close::Protocol);
                self.world
                    .check(is_fair || stats.closes(cause) == 0, || format!("a sound connection was closed: {cause:?}"));
            }
        }
    }
}

/// The budget may be passed by a request and its reply on the overdraft, two replies on the pass, and the reply that
/// reaches it.
fn most_memory(world: &World) -> usize {
    MEMORY_BUDGET + 5 * world.largest + 64 * KIB
}

/// A server from its start to its stop.
struct Life {
    world: Arc<World>,
    limits: Limits,
    onward: Option<Arc<Caller>>,
    peers: Mutex<BTreeMap<u64, Peer>>,
    was_cut_short: Mutex<bool>,
}

/// What one connection holds.
#[derive(Default)]
struct Peer {
    connection: Option<Connection>,
    replies: Pipe,
    encoded: usize,
    decoded: u32,
    last_started: u32,
    last_barrier: u32,
    running: usize,
    running_bytes: usize,
    /// Parts that have been sent and not yet encoded.
    parts_waiting: usize,
    has_barrier: bool,
    next_is_barrier: bool,
    oneways_owed: usize,
}

impl Peer {
    /// Replies to a peer that has gone are dropped.
    fn unsent(&self) -> usize {
        let is_there = self.connection.as_ref().is_some_and(|connection| connection.closed().now_or_never().is_none());
        if is_there { self.encoded - self.replies.written() } else { 0 }
    }
}

impl Life {
    fn peer<T>(&self, id: u64, change: impl FnOnce(&mut Peer) -> T) -> T {
        change(self.peers.lock().get_mut(&id).expect("it was dialled"))
    }

    /// Checks that a call may start now, and counts it as running.
    fn admit(&self, id: u64, request: &Request) {
        let Limits { connection_calls, server_calls, unsent_bytes, .. } = self.limits;
        let check = |holds, what: &str| self.world.check(holds, || format!("{what}: {request:?}, {:?}", self.limits));
        let mut peers = self.peers.lock();
        let on_server: usize = peers.values().map(|peer| peer.running).sum();
        check(on_server < server_calls.high, "a call started above the server's high watermark");
        let held: usize = peers.values().map(|peer| peer.running_bytes + peer.unsent()).sum();
        check(held <= most_memory(&self.world), "requests and replies hold more than the budget");

        let peer = peers.get_mut(&id).expect("it was dialled");
        check(peer.running < connection_calls.high, "a call started above the connection's high watermark");
        check(peer.running == 0 || !(request.is_barrier || peer.has_barrier), "a barrier did not run alone");
        check(peer.last_barrier < request.number, "a barrier overtook a call");
        // A call on a pool starts some time after it was admitted.
        if request.pool.is_none() {
            check(!request.met_high || peer.running <= connection_calls.low, "a call resumed above the low watermark");
            check(peer.unsent() < unsent_bytes.high, "a call started with too many bytes unsent");
            check(peer.last_started < request.number, "calls started out of order");
            peer.last_started = request.number;
        }
        peer.has_barrier = request.is_barrier;
        if request.is_barrier {
            peer.last_barrier = request.number;
        }
        (peer.running, peer.running_bytes) = (peer.running + 1, peer.running_bytes + request.frame.size);
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Request {
    frame: Frame,
    number: u32,
    is_oneway: bool,
    is_barrier: bool,
    pool: Option<u32>,
    /// When it was decoded, its connection was at the high watermark.
    met_high: bool,
}

pub struct Response {
    status: u32,
    size: usize,
}

pub struct Codec {
    life: Arc<Life>,
    id: u64,
}

impl Codec {
    fn write(&self, frame: Frame, out: &mut WriteBuf) {
        self.life.peer(self.id, |peer| peer.encoded += frame.write(out));
    }
}

impl ServerCodec for Codec {
    type Request = Request;
    type Response = Response;
    /// The reply, with the status of its next part.
    type Tag = Frame;

    fn decode(&mut self, input: &mut ReadBuf, _: &mut WriteBuf) -> Decoded<Self> {
        let Some(frame) = Frame::read(input)? else { return Ok(None) };
        let (script, limits) = (self.life.world.call(frame.key).script, self.life.limits);
        let is_oneway = script.kind == Kind::Oneway;
        let is_barrier = limits.order == Order::Serial || (is_oneway && frame.key % 2 == 0);
        let pool = if let Venue::Pool(pool) = script.venue { Some(pool) } else { None };
        let request = self.life.peer(self.id, |peer| {
            (peer.decoded, peer.next_is_barrier) = (peer.decoded + 1, is_barrier);
            peer.oneways_owed += usize::from(is_oneway);
            let met_high = peer.running >= limits.connection_calls.high;
            Request { frame, number: peer.decoded, is_oneway, is_barrier, pool, met_high }
        });
        let mut call = Call::new(request, Frame { word: status::PART, size: script.reply_size, ..frame });
        (call.oneway, call.order) = (is_oneway, is_barrier.then_some(Order::Serial));
        call.method = pool;
        call.timeout = (frame.word > 0).then(|| Duration::from_millis(frame.word.into()));
        Ok(Some(call))
    }

    fn encode(&mut self, reply: Frame, response: Response, out: &mut WriteBuf) {
        self.write(Frame { word: response.status, ..reply }, out);
    }

    fn memory_of(response: &Response) -> usize {
        response.size
    }

    fn encode_failure(&mut self, reply: Frame, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        let word = if failure == Failure::Overloaded { status::REFUSED } else { status::PANICKED };
        self.write(Frame { word, size: 0, ..reply }, out);
        Ok(())
    }

    fn encode_part(&mut self, reply: Option<&mut Frame>, _: Bytes, out: &mut WriteBuf) {
        let reply = reply.expect("nothing is pushed");
        self.write(*reply, out);
        reply.word += 1;
        self.life.peer(self.id, |peer| peer.parts_waiting -= 1);
    }
}

impl Drop for Codec {
    fn drop(&mut self) {
        let owed = self.life.peer(self.id, |peer| {
            peer.connection = None;
            peer.oneways_owed
        });
        let is_excused = *self.life.was_cut_short.lock();
        self.life.world.check(owed == 0 || is_excused, || format!("{owed} oneway calls were read and not finished"));
    }
}

struct Handlers(Arc<Life>);

impl Service for Handlers {
    type Codec = Codec;

    fn codec(&self, connection: &Connection) -> Codec {
        self.0.peer(connection.id(), |peer| peer.connection = Some(connection.clone()));
        Codec { life: self.0.clone(), id: connection.id() }
    }

    fn methods(&self) -> Vec<String> {
        POOLS.map(String::from).into()
    }

    async fn call(&self, cx: &Context, request: Request) -> Response {
        let (life, id) = (&*self.0, cx.connection().id());
        life.admit(id, &request);
        let _running = Started { life, id, request };
        let script = {
            let mut record = life.world.call(request.frame.key);
            record.runs += 1;
            record.script
        };
        life.world.stir();
        if script.venue == Venue::Offload {
            let world = life.world.clone();
            cx.offload(move || world.stir()).await;
        }
        let mut parts =
            Parts { life, cx, size: script.reply_size, sent: 0, from: life.peer(id, |it| it.replies.written()) };
        let status = match &life.onward {
            Some(caller) => match caller.call(script, Some(&mut parts)).await {
                Ending::Answered(status) => status,
                Ending::Failed => status::FAILED,
            },
            None => {
                if !script.takes.is_zero() {
                    sleep(script.takes).await;
                }
                if let Kind::Streamed { parts: count } = script.kind {
                    for _ in 0..count {
                        parts.send().await;
                    }
                }
                if script.panics { status::PANICKED } else { status::DONE }
            }
        };
        life.peer(id, |peer| peer.oneways_owed -= usize::from(request.is_oneway));
        if status == status::PANICKED {
            std::panic::resume_unwind(Box::new("on purpose"));
        }
        Response { status, size: script.reply_size }
    }
}

/// Sends the parts of a reply, and checks that they do not pile up.
pub struct Parts<'a> {
    life: &'a Life,
    pub cx: &'a Context,
    size: usize,
    sent: usize,
    /// What the connection had written when the call started.
    from: usize,
}

impl Parts<'_> {
    /// Passes a backend's part on, and says whether that was done in time. The call holds that backend's connection.
    pub async fn pass_on(&mut self) -> bool {
        timeout(Duration::from_secs(120), self.send()).await.is_ok()
    }

    async fn send(&mut self) {
        if self.cx.send(vec![0; self.size]).await.is_ok() {
            self.sent += self.size;
            self.life.peer(self.cx.connection().id(), |peer| peer.parts_waiting += 1);
            let written = self.life.peer(self.cx.connection().id(), |peer| peer.replies.written()) - self.from;
            let most = written + self.life.limits.unsent_bytes.high + 2 * self.size;
            self.life.world.check(self.sent <= most, || "a streamed reply ran ahead of its reader".to_owned());
        }
    }
}

/// Counts a call as running until its handler ends or is dropped.
struct Started<'a> {
    life: &'a Life,
    id: u64,
    request: Request,
}

impl Drop for Started<'_> {
    fn drop(&mut self) {
        self.life.world.stir();
        self.life.peer(self.id, |peer| {
            peer.running -= 1;
            peer.running_bytes -= self.request.frame.size;
        });
    }
}
