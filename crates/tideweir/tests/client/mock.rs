//! A line protocol, and servers for it whose every move a test can choose and count.
//!
//! A request is `ID TEXT` and so is its reply. The text is echoed, after `N` milliseconds if it starts with `@N`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tideweir::Order;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::{CallOptions, Client, Connection, Connector, Endpoint, Error, Options};
use tideweir::codec::{ClientCodec, Content, Envelope, ProtocolError, Received, Reply, Reuse, Symptom};
use tideweir::net::{Io, Stream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, ReadHalf, WriteHalf, duplex, split};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinHandle, JoinSet};
use tokio::time::{Instant, sleep};

pub static PLAIN: CallOptions = CallOptions::new();
pub static IDEMPOTENT: CallOptions = CallOptions::new().idempotent(true);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Replies name their call by id, or by position if the id is `-`.
pub struct Line;

impl ClientCodec for Line {
    type Request = String;
    type Response = String;

    fn encode(&mut self, request: &String, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        if request.contains('\n') {
            return Err("a request is one line".into());
        }
        let timeout = call.timeout.map_or("none".to_owned(), |timeout| timeout.as_millis().to_string());
        Ok(writeln!(out, "{} {}", call.id, request.replace("$timeout", &timeout))?)
    }

    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let line = input.take(end + 1);
        let (id, text) = str::from_utf8(&line[..end])?.split_once(' ').ok_or("a reply needs an id")?;
        let content = match text.split_once(' ').unwrap_or((text, "")) {
            ("part", part) => Content::Part(part.to_owned()),
            ("push", message) => Content::Push(message.to_owned()),
            ("end", _) => Content::End,
            ("refused", _) => Content::Refused("overloaded".into()),
            _ => Content::Response(text.to_owned()),
        };
        let mut reply = if id == "-" { Reply::next(content) } else { Reply::to(id.parse()?, content) };
        reply.reuse = if text == "goodbye" { Reuse::Close } else { Reuse::Keep };
        Ok(Some(reply))
    }

    fn decode_eof(&mut self, input: &mut ReadBuf) -> Received<Self> {
        let rest = input.take(input.len());
        Ok(rest
            .strip_prefix(b"until eof: ")
            .map(|text| Reply::next(Content::Response(text.escape_ascii().to_string()))))
    }

    fn method(request: &String) -> &[u8] {
        request.split_once(" method ").map_or(&[], |(_, name)| name.as_bytes())
    }

    fn diagnose(&self, symptom: Symptom, _input: &[u8]) -> Option<String> {
        Some(format!("{symptom:?}"))
    }
}

/// A server. Clones are the same one.
#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<Facts>>);

#[derive(Default)]
pub struct Facts {
    pub order: Order,
    /// Added to every call.
    pub latency: Duration,
    pub delays: Option<Box<dyn FnMut() -> Duration + Send>>,
    pub refusing: bool,
    pub down: bool,
    /// Dials get no answer at all.
    pub silent: bool,
    /// Limits how many connections are served at once; others are accepted and left to wait.
    pub threads: Option<Arc<Semaphore>>,
    pub dials: usize,
    pub open: usize,
    /// Each request, with the number of its connection.
    pub calls: Vec<(usize, String)>,
    tasks: Vec<AbortHandle>,
}

impl Server {
    pub fn new(order: Order) -> Self {
        Self(Arc::new(Mutex::new(Facts { order, ..Facts::default() })))
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock()
    }

    pub fn calls(&self) -> usize {
        self.facts().calls.len()
    }

    pub fn client(&self, options: Options) -> Client<Line> {
        client_of(std::slice::from_ref(self), options)
    }

    pub fn close_connections(&self) {
        self.facts().tasks.drain(..).for_each(|task| task.abort());
    }

    pub fn kill(&self) {
        self.facts().down = true;
        self.close_connections();
    }

    pub fn accept(&self, io: impl Io) -> io::Result<()> {
        let mut facts = self.facts();
        facts.dials += 1;
        if facts.down {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        facts.open += 1;
        let task = tokio::spawn(self.clone().serve(facts.dials, io));
        facts.tasks.push(task.abort_handle());
        Ok(())
    }

    async fn serve(self, number: usize, io: impl Io) {
        let order = self.facts().order;
        let threads = self.facts().threads.clone();
        let _thread = match &threads {
            Some(threads) => threads.acquire().await.ok(),
            None => None,
        };
        let (input, mut output) = split(io);
        let (replies, mut outbox) = mpsc::unbounded_channel::<(Instant, String)>();
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            while let Some((due, reply)) = outbox.recv().await {
                until(due).await;
                let _ = output.write_all(reply.as_bytes()).await;
            }
        });
        let mut lines = BufReader::new(input).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let (due, reply) = self.answer(number, &line);
            let replies = replies.clone();
            let send = async move {
                until(if order == Order::InOrder { Instant::now() } else { due }).await;
                let _ = replies.send((due, reply));
            };
            if order == Order::Any { _ = tasks.spawn(send) } else { send.await }
        }
        self.facts().open -= 1;
    }

    fn answer(&self, connection: usize, line: &str) -> (Instant, String) {
        let (id, text) = line.split_once(' ').unwrap();
        let mut facts = self.facts();
        facts.calls.push((connection, text.to_owned()));
        if facts.refusing {
            return (Instant::now(), format!("{id} refused\n"));
        }
        let delay = text.strip_prefix('@').map_or(0, |rest| rest.split(' ').next().unwrap().parse().unwrap());
        let drawn = facts.delays.as_mut().map_or(Duration::ZERO, |draw| draw());
        (Instant::now() + facts.latency + drawn + ms(delay), format!("{id} {text}\n"))
    }
}

async fn until(due: Instant) {
    if Instant::now() < due {
        tokio::time::sleep_until(due).await;
    }
}

pub fn servers<const N: usize>() -> [Server; N] {
    std::array::from_fn(|_| Server::new(Order::Any))
}

/// Reaches `servers` as `s0:1`, `s1:1` and so on.
pub fn connector(servers: &[Server], options: Options) -> Connector<Line> {
    let named: HashMap<_, _> =
        servers.iter().enumerate().map(|(i, server)| (format!("s{i}"), server.clone())).collect();
    let dial = move |endpoint: Endpoint| {
        let (near, far) = duplex(64 << 10);
        let server = named[&endpoint.host()].clone();
        async move {
            if server.facts().silent {
                std::future::pending::<()>().await;
            }
            server.accept(far).map(|()| Stream::other(near))
        }
    };
    Connector::new(options.dialer(dial), |_| Line)
}

pub fn client_of(servers: &[Server], options: Options) -> Client<Line> {
    let names: Vec<_> = (0..servers.len()).map(|i| format!("s{i}:1")).collect();
    connector(servers, options).client(names.join(",")).unwrap()
}

pub async fn call(client: &Client<Line>, text: &str) -> Result<String, Error> {
    client.call(&text.to_owned(), &PLAIN).await
}

/// Makes a call in its own task, which gives the outcome and how long it took.
pub fn spawn(client: &Client<Line>, text: impl Into<String>, options: &CallOptions) -> Timed {
    let (client, text, options, started) = (client.clone(), text.into(), options.clone(), Instant::now());
    tokio::spawn(async move { (client.call(&text, &options).await, started.elapsed()) })
}

pub type Timed = JoinHandle<(Result<String, Error>, Duration)>;

/// Starts `per_ms` calls each millisecond, whatever becomes of them, and returns their latencies.
pub async fn offer(count: usize, per_ms: usize, mut start: impl FnMut(usize) -> Timed) -> Vec<Duration> {
    let mut calls = Vec::new();
    for index in 0..count {
        calls.push(start(index));
        if (index + 1) % per_ms == 0 {
            sleep(ms(1)).await;
        }
    }
    let mut latencies = Vec::new();
    for call in calls {
        let (outcome, latency) = call.await.unwrap();
        outcome.unwrap();
        latencies.push(latency);
    }
    latencies
}

pub fn scratch(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{name}", std::process::id()))
}

/// Lets every task run until it waits.
pub async fn settle() {
    sleep(ms(1)).await;
}

/// The server's end of one connection, worked by hand.
pub struct Peer {
    input: Lines<BufReader<ReadHalf<DuplexStream>>>,
    pub output: WriteHalf<DuplexStream>,
}

impl Peer {
    /// Options whose one dial reaches the peer, through a pipe that holds 1 KiB.
    pub fn behind(options: Options) -> (Options, Self) {
        let (near, far) = duplex(1024);
        let near = Mutex::new(Some(Stream::other(near)));
        let dial = move |_| std::future::ready(near.lock().take().ok_or(io::ErrorKind::ConnectionRefused.into()));
        let (input, output) = split(far);
        (options.dialer(dial), Self { input: BufReader::new(input).lines(), output })
    }

    pub async fn connected(options: Options) -> (Connection<Line>, Self) {
        let (options, peer) = Self::behind(options);
        (Connector::new(options, |_| Line).connect(&"peer:1".parse().unwrap()).await.unwrap(), peer)
    }

    pub async fn session(options: Options) -> (Client<Line>, Self) {
        let (connection, peer) = Self::connected(options).await;
        (connection.into(), peer)
    }

    /// The next line, or `None` if the client has closed.
    pub async fn read(&mut self) -> Option<String> {
        self.input.next_line().await.unwrap()
    }

    pub async fn say(&mut self, line: &str) {
        self.output.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }
}
