//! A protocol of lines, `VERB [NUMBER]...`, each answered by a line that starts with the call's number.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Call, Decoded, Failure, ProtocolError, ServerCodec};
use tideweir::net::{Address, Io, Stream};
use tideweir::stats::Stats;
use tideweir::{Bytes, Connection, Context, Order, Pusher, Running, Server, Service};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
const VERBS: &[&str] = &["echo", "sleep", "wait", "blob", "block", "panic", "note", "health", "thread"];

#[derive(Default)]
pub struct Lines {
    scanned: usize,
    calls: u64,
}

impl ServerCodec for Lines {
    type Request = Bytes;
    type Response = Bytes;
    type Tag = u64;

    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let Some(end) = input[self.scanned..].iter().position(|byte| *byte == b'\n') else {
            self.scanned = input.len();
            return Ok(None);
        };
        let mut line = input.take(std::mem::take(&mut self.scanned) + end);
        input.skip(1);
        if line == "garbage" {
            out.put(b"goodbye\n");
            return Err("this is garbage".into());
        }
        let mut timeout = None;
        if line.starts_with(b"within ") {
            timeout = Some(millis(numbers(&line)[0]));
            line = line.slice(line.iter().position(|byte| *byte == b':').unwrap() + 2..);
        }
        self.calls += 1;
        let method = VERBS.iter().position(|known| known.as_bytes() == verb(&line));
        let mut call = Call::new(line, self.calls);
        call.method = method.map(|index| index as u32);
        call.timeout = timeout;
        call.oneway = verb(&call.request) == b"note";
        call.order = call.oneway.then_some(Order::Serial);
        call.expansion = if verb(&call.request) == b"inflate" { numbers(&call.request)[0] } else { 0 };
        call.last = verb(&call.request) == b"last";
        Ok(Some(call))
    }

    fn encode(&mut self, call: u64, response: Bytes, out: &mut WriteBuf) {
        use std::io::Write;
        write!(out, "{call} ").unwrap();
        out.put_shared(&response);
        out.put(b"\n");
    }

    fn encode_failure(&mut self, call: u64, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        self.encode(call, failure.to_string().into(), out);
        Ok(())
    }

    fn encode_part(&mut self, call: Option<&mut u64>, part: Bytes, out: &mut WriteBuf) {
        self.encode(call.map_or(0, |call| *call), part, out);
    }

    fn memory_of(response: &Bytes) -> usize {
        response.len()
    }

    fn is_error(response: &Bytes) -> bool {
        response == "unknown"
    }
}

/// What the handlers did, and the gates that hold them.
pub struct Probe {
    pub started: AtomicUsize,
    pub running: AtomicUsize,
    pub peak: AtomicUsize,
    pub notes: AtomicUsize,
    pub parts: AtomicUsize,
    pub cancelled: AtomicUsize,
    /// Each permit lets one `wait` finish.
    pub gate: Semaphore,
    pub pushers: Mutex<Vec<Pusher>>,
    blocks_allowed: (Mutex<usize>, Condvar),
    lock: tokio::sync::Mutex<()>,
}

impl Probe {
    /// Lets that many `block` calls finish.
    pub fn unblock(&self, count: usize) {
        *self.blocks_allowed.0.lock().unwrap() += count;
        self.blocks_allowed.1.notify_all();
    }

    pub fn started(&self) -> usize {
        self.started.load(SeqCst)
    }

    pub fn running(&self) -> usize {
        self.running.load(SeqCst)
    }
}

pub struct Verbs(Arc<Probe>);

impl Service for Verbs {
    type Codec = Lines;

    fn codec(&self, _: &Connection) -> Lines {
        Lines::default()
    }

    fn methods(&self) -> Vec<String> {
        VERBS.iter().map(|verb| verb.to_string()).collect()
    }

    /// Most verbs take a number and then, optionally, the size of their reply.
    async fn call(&self, cx: &Context, line: Bytes) -> Bytes {
        let probe = &*self.0;
        let _running = Counted::new(probe);
        let [first, size] = if verb(&line) == b"echo" { [0, 0] } else { numbers(&line) };
        match verb(&line) {
            b"echo" => return line.slice(5..),
            b"blob" => return vec![b'x'; first].into(),
            b"sleep" => sleep(millis(first)).await,
            b"inflate" => settle().await,
            b"wait" => {
                cx.hold(first);
                probe.gate.acquire().await.unwrap().forget();
            }
            b"block" => {
                let (allowed, changed) = &probe.blocks_allowed;
                *changed.wait_while(allowed.lock().unwrap(), |allowed| *allowed == 0).unwrap() -= 1;
            }
            b"lock" => {
                sleep(millis(first)).await;
                let _locked = probe.lock.lock().await;
                sleep(millis(100)).await;
            }
            b"panic" => {
                cx.hold(size);
                if first > 0 {
                    sleep(millis(first)).await;
                }
                std::panic::resume_unwind(Box::new("on purpose"));
            }
            b"note" => {
                if first > 0 {
                    sleep(millis(first)).await;
                }
                if size > 0 {
                    let _ = cx.send(vec![b'x'; size]).await;
                }
                probe.notes.fetch_add(1, SeqCst);
            }
            b"notes" => return probe.notes.load(SeqCst).to_string().into(),
            b"count" => return (cx.connection().state::<AtomicUsize>().fetch_add(1, SeqCst) + 1).to_string().into(),
            b"peer" => return cx.peer().to_string().into(),
            b"thread" => return thread_name().into(),
            b"offload" => return cx.offload(thread_name).await.into(),
            b"cores" => return cores().into(),
            b"deadline" => return format!("{:?}", cx.deadline().map(|at| at - tokio::time::Instant::now())).into(),
            b"watch" => {
                cx.cancelled().await;
                probe.cancelled.fetch_add(usize::from(cx.is_cancelled()), SeqCst);
            }
            b"stream" => {
                for _ in 0..first {
                    if cx.send(vec![b'x'; size]).await.is_err() {
                        break;
                    }
                    probe.parts.fetch_add(1, SeqCst);
                }
                return "end".into();
            }
            b"subscribe" => probe.pushers.lock().unwrap().push(cx.connection().pusher()),
            b"quit" => cx.connection().close(),
            b"health" | b"last" => {}
            _ => return "unknown".into(),
        }
        if size == 0 { "ok".into() } else { vec![b'x'; size].into() }
    }
}

struct Counted<'a>(&'a Probe);

impl<'a> Counted<'a> {
    fn new(probe: &'a Probe) -> Self {
        probe.peak.fetch_max(probe.running.fetch_add(1, SeqCst) + 1, SeqCst);
        probe.started.fetch_add(1, SeqCst);
        Self(probe)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

fn verb(line: &[u8]) -> &[u8] {
    line.split(|byte| *byte == b' ').next().unwrap()
}

fn numbers(line: &[u8]) -> [usize; 2] {
    let mut numbers = str::from_utf8(line).unwrap().split([' ', ':']).filter_map(|word| word.parse().ok());
    [(); 2].map(|()| numbers.next().unwrap_or(0))
}

fn thread_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

fn cores() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
}

pub fn millis(count: usize) -> Duration {
    Duration::from_millis(count as u64)
}

/// On a paused clock, returns once every other task has done all that it can.
pub async fn settle() {
    sleep(millis(1)).await;
}

/// On the real clock, waits for what other threads or the kernel will do.
pub async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            sleep(millis(1)).await;
        }
    };
    timeout(Duration::from_secs(20), poll).await.expect("the condition comes true");
}

pub fn server() -> (Server<Verbs>, Arc<Probe>) {
    let probe = Arc::new(Probe {
        started: 0.into(),
        running: 0.into(),
        peak: 0.into(),
        notes: 0.into(),
        parts: 0.into(),
        cancelled: 0.into(),
        gate: Semaphore::new(0),
        pushers: Mutex::default(),
        blocks_allowed: Default::default(),
        lock: Default::default(),
    });
    (Server::new(Verbs(probe.clone())), probe)
}

pub fn start(configure: impl FnOnce(Server<Verbs>) -> Server<Verbs>) -> (Running, Arc<Probe>) {
    let (server, probe) = server();
    (configure(server).bind("127.0.0.1:0").unwrap(), probe)
}

pub fn stats(server: &Running) -> Stats {
    server.handle().stats()
}

pub fn holds_nothing(server: &Running) -> bool {
    let stats = stats(server);
    (stats.calls_in_flight, stats.memory_held, stats.unsent_bytes) == (0, 0, 0)
}

pub struct Client(pub BufReader<Box<dyn Io>>);

impl Client {
    /// Connects over a pipe that holds 4 KiB of replies and any amount of requests.
    pub fn attach(server: &Running) -> Self {
        let ((requests_in, requests_out), (replies_in, replies_out)) =
            (tokio::io::duplex(1 << 30), tokio::io::duplex(4 * KIB));
        server.attach(Stream::other(tokio::io::join(requests_out, replies_in)));
        Self(BufReader::new(Box::new(tokio::io::join(replies_out, requests_in))))
    }

    pub fn over(io: impl Io) -> Self {
        Self(BufReader::new(Box::new(io)))
    }

    pub async fn connect(address: &Address) -> Self {
        Self(BufReader::new(match address {
            Address::Unix(path) => Box::new(UnixStream::connect(path).await.unwrap()),
            _ => Box::new(TcpStream::connect(address.to_string()).await.unwrap()),
        }))
    }

    /// Connects over TCP in such a way that dropping the client resets the connection.
    pub async fn rude(server: &Running) -> Self {
        let stream = TcpStream::connect(server.address().to_string()).await.unwrap();
        stream.set_zero_linger().unwrap();
        Self(BufReader::new(Box::new(stream)))
    }

    pub async fn send(&mut self, lines: impl AsRef<[u8]>) {
        self.0.write_all(lines.as_ref()).await.unwrap();
    }

    /// The next line, or `None` at a clean end. A long run of `x` is given as its length.
    pub async fn next(&mut self) -> Option<String> {
        let mut line = String::new();
        timeout(Duration::from_secs(3600), self.0.read_line(&mut line)).await.expect("a reply").unwrap();
        let line = line.strip_suffix('\n')?;
        let head = line.trim_end_matches('x');
        Some(if head == line { head.to_owned() } else { format!("{head}{}x", line.len() - head.len()) })
    }

    pub async fn replies(&mut self, count: usize) -> Vec<String> {
        let mut replies = Vec::new();
        for _ in 0..count {
            replies.push(self.next().await.expect("the connection stays open"));
        }
        replies
    }

    pub async fn rest(&mut self) -> Vec<String> {
        let mut replies = Vec::new();
        while let Some(reply) = self.next().await {
            replies.push(reply);
        }
        replies
    }

    /// Makes one call and returns its reply without the number.
    pub async fn call(&mut self, line: &str) -> String {
        self.send(format!("{line}\n")).await;
        self.next().await.expect("the connection stays open").split_once(' ').unwrap().1.to_owned()
    }
}

/// The replies to calls `1..=count` that all say `text`.
pub fn numbered(count: usize, text: &str) -> Vec<String> {
    (1..=count).map(|call| format!("{call} {text}")).collect()
}

/// Attaches clients that each send `lines` and do not read yet.
pub async fn crowd(server: &Running, count: usize, lines: &str) -> Vec<Client> {
    let mut clients = Vec::new();
    for _ in 0..count {
        let mut client = Client::attach(server);
        client.send(lines).await;
        clients.push(client);
    }
    clients
}
