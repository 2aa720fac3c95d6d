//! A client. It checks each outcome against the ledger, and its codec checks the order and the client's limits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::{BackendStats, CallOptions, Client, Connector, Endpoint, Error, ErrorKind, Options, Pipelining};
use tideweir::codec::{ClientCodec, Content, Envelope, ProtocolError, Received, Reply};
use tideweir::net::Stream;
use tideweir::{Order, Watermarks};
use tokio::time::{Instant, sleep};

use crate::network::Pipe;
use crate::node::{Node, Parts};
use crate::protocol::{Frame, status};
use crate::world::{KIB, Kind, Promise, Script, World, dawdle, millis_up_to, one_in, pick, watermarks};

/// Timers are rounded up to a millisecond.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// A request with this word cannot be encoded.
const UNENCODABLE: u32 = 1;

pub struct Caller {
    world: Arc<World>,
    client: Client<Codec>,
    /// Replies that nobody takes can stop it reading.
    pub has_budget: bool,
}

pub enum Ending {
    /// With this status.
    Answered(u32),
    Failed,
}

impl Caller {
    pub fn new(world: &Arc<World>, nodes: &[Arc<Node>]) -> Arc<Self> {
        let routes = Arc::new(Routes {
            world: world.clone(),
            nodes: nodes.iter().map(|node| (node.clone(), Mutex::default())).collect(),
            calls: watermarks(&[1, 3, 1024, 1024]),
            bytes: watermarks(&[1, 100, 128 * KIB, 4096 * KIB]),
            max_connections: pick(&[1, 2, 4, 32]),
        });
        let dialer = routes.clone();
        let mut options = Options::new()
            .connection_calls(routes.calls)
            .connection_bytes(routes.bytes)
            .max_connections(routes.max_connections)
            .max_in_flight(pick(&[2, 10, usize::MAX, usize::MAX]))
            .pipelining(pick(&[Pipelining::Auto, Pipelining::Always, Pipelining::Always, Pipelining::Never]))
            .hedging(one_in(3))
            .dialer(move |endpoint| dialer.clone().dial(endpoint));
        let has_budget = one_in(3);
        if has_budget {
            options = options.memory_budget(256 * KIB);
        }
        if world.is_impatient {
            options = options.max_wait(pick(&[millis_up_to(30), Duration::MAX])).abandon_timeout(millis_up_to(100));
        }
        if world.is_faulty {
            options = options.idle_timeout(millis_up_to(pick(&[20, 60_000])));
        }
        let addresses: Vec<_> = (1..=nodes.len()).map(|port| format!("127.0.0.1:{port}")).collect();
        let client = Connector::new(options, move |endpoint| routes.codec(endpoint)).client(addresses.join(","));
        Arc::new(Self { world: world.clone(), client: client.unwrap(), has_budget })
    }

    /// A caller that holds one connection, if it can get one.
    pub async fn session(&self) -> Option<Arc<Self>> {
        Some(Arc::new(Self { world: self.world.clone(), client: self.client.session().await.ok()?, ..*self }))
    }

    /// Whether `holds` for any backend.
    pub fn has_backend(&self, holds: impl Fn(&BackendStats) -> bool) -> bool {
        self.client.stats().backends.iter().any(holds)
    }

    /// Makes one call, perhaps while handling another, to which it passes on the parts of the reply.
    pub async fn call(&self, script: Script, handling: Option<&mut Parts<'_>>) -> Ending {
        let world = &*self.world;
        let key = world.begin_call(script);
        let _awaited = Awaited(world);
        let timeout = match (world.is_impatient, world.is_faulty) {
            (true, _) => millis_up_to(pick(&[20, 200, 30_000])),
            (false, true) => Duration::from_secs(30),
            (false, false) => Duration::MAX,
        };
        let inherited = handling.as_ref().and_then(|parts| parts.cx.deadline());
        let deadline = Instant::now().checked_add(timeout).into_iter().chain(inherited).min();
        let options = CallOptions::new().timeout(timeout).idempotent(script.is_idempotent).caller(fastrand::u64(..3));
        let word = if handling.is_none() && one_in(40) { UNENCODABLE } else { 0 };
        let request = Frame { id: 0, key, word, size: script.request_size };

        // A handler may be held back for want of memory, and so hear late of its outcome.
        let may_be_late = handling.is_some() || matches!(script.kind, Kind::Streamed { .. });
        let outcome = self.exchange(script, request, &options, handling).await;
        let check = |holds, what: &str| world.check(holds, || format!("{what}: {outcome:?} for {script:?}"));
        let now = Instant::now();
        check(may_be_late || deadline.is_none_or(|at| now <= at + TIMER_SLACK), "a call outlived its deadline");
        let (promise, ending) = match &outcome {
            Ok(None) => ((!world.is_faulty).then_some(Promise::Ran), Ending::Answered(status::DONE)),
            Ok(Some(reply)) => {
                check(reply.key == key, "a call got the reply to another");
                let expected = if script.panics { status::PANICKED } else { status::DONE };
                check(reply.word == expected || reply.word == status::FAILED, "the status is wrong");
                (Some(Promise::Ran), Ending::Answered(reply.word))
            }
            Err(error) => {
                let is_fair = match error.kind() {
                    ErrorKind::Invalid => word == UNENCODABLE,
                    ErrorKind::TimedOut => deadline.is_some_and(|at| now >= at),
                    ErrorKind::Refused => !world.is_calm(),
                    ErrorKind::Connect => world.is_faulty,
                    ErrorKind::ConnectionLost => world.may_fail() || (world.is_impatient && !error.may_have_run()),
                    _ => false,
                };
                check(is_fair, "a call failed without cause");
                ((!error.may_have_run()).then(|| Promise::NotRun(error.to_string())), Ending::Failed)
            }
        };
        world.call(key).promise = promise;
        ending
    }

    async fn exchange(
        &self,
        script: Script,
        request: Frame,
        options: &CallOptions,
        mut handling: Option<&mut Parts<'_>>,
    ) -> Result<Option<Frame>, Error> {
        let parts = match script.kind {
            Kind::Plain => return self.client.call(&request, options).await.map(Some),
            Kind::Oneway => return self.client.send(&request, options).await.map(|()| None),
            Kind::Streamed { parts } => parts,
        };
        let mut replies = self.client.stream(&request, options).await?;
        let mut next = status::PART;
        loop {
            let reply = replies.next().await?.expect("a streamed reply ends with a status");
            let is_due = match reply.word {
                status::FAILED => true,
                status::PART.. => reply.word == next && reply.key == request.key,
                _ => next == status::PART + parts,
            };
            self.world.check(is_due, || format!("{reply:?} is out of place in {script:?}"));
            if reply.word < status::PART {
                return Ok(Some(reply));
            }
            next += 1;
            self.world.stir();
            if let Some(parts) = &mut handling
                && !parts.pass_on().await
            {
                return Ok(Some(Frame { word: status::FAILED, ..reply }));
            }
            dawdle().await;
        }
    }

    pub fn check_at_rest(&self) {
        for backend in self.client.stats().backends {
            self.world.check(backend.in_flight + backend.waiting == 0, || format!("at rest, a client has {backend:?}"));
        }
    }
}

struct Awaited<'a>(&'a World);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.end_call();
    }
}

/// One client's way to its backends.
struct Routes {
    world: Arc<World>,
    /// Each with the pipes that lead to it, the newest last.
    nodes: Vec<(Arc<Node>, Mutex<Vec<Pipe>>)>,
    calls: Watermarks,
    bytes: Watermarks,
    max_connections: usize,
}

impl Routes {
    fn to(&self, endpoint: &Endpoint) -> &(Arc<Node>, Mutex<Vec<Pipe>>) {
        let port: usize = endpoint.to_string().rsplit_once(':').unwrap().1.parse().unwrap();
        &self.nodes[port - 1]
    }

    async fn dial(self: Arc<Self>, endpoint: Endpoint) -> std::io::Result<Stream> {
        dawdle().await;
        if self.world.is_faulty && one_in(20) {
            sleep(millis_up_to(15_000)).await;
        }
        let (node, pipes) = self.to(&endpoint);
        let (socket, mut pipes) = (node.dial()?, pipes.lock());
        pipes.retain(Pipe::is_open);
        pipes.push(socket.outgoing.clone());
        // A run has at most one session, which does not wait for the connection whose place it takes to close.
        self.world.check(pipes.len() <= self.max_connections + 1, || "too many connections are open".to_owned());
        Ok(Stream::other(socket))
    }

    /// A codec is made right after its dial.
    fn codec(self: &Arc<Self>, endpoint: &Endpoint) -> Codec {
        let (node, pipes) = self.to(endpoint);
        let (requests, is_ordered) = (pipes.lock().last().unwrap().clone(), node.limits.order != Order::Any);
        Codec { routes: self.clone(), requests, is_ordered, encoded: 0, unanswered: VecDeque::new() }
    }
}

struct Codec {
    routes: Arc<Routes>,
    requests: Pipe,
    is_ordered: bool,
    encoded: usize,
    unanswered: VecDeque<u32>,
}

impl ClientCodec for Codec {
    type Request = Frame;
    type Response = Frame;

    fn encode(&mut self, request: &Frame, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        let Routes { world, calls, bytes, .. } = &*self.routes;
        if request.word == UNENCODABLE {
            return Err("on purpose".into());
        }
        world.check(self.unanswered.len() < calls.high, || "a client passed its watermark on calls".to_owned());
        let unsent = self.encoded - self.requests.written();
        world.check(unsent < bytes.high, || format!("a client took a call with {unsent} bytes unsent"));
        if !call.oneway {
            self.unanswered.push_back(call.id);
        }
        let word = call.timeout.map_or(0, |timeout| timeout.as_millis() as u32);
        self.encoded += Frame { id: call.id, word, ..*request }.write(out);
        Ok(())
    }

    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        let world = &self.routes.world;
        let read = Frame::read(input).inspect_err(|error| world.check(false, || error.to_string()));
        let Some(frame) = read? else { return Ok(None) };
        let position = self.unanswered.iter().position(|&id| id == frame.id);
        let is_due = position.is_some_and(|position| position == 0 || !self.is_ordered);
        world.check(is_due, || format!("{frame:?} came when {:?} were unanswered", self.unanswered));
        self.unanswered.retain(|&id| id != frame.id || frame.word >= status::PART);
        let content = match frame.word {
            status::PART.. => Content::Part(frame),
            status::REFUSED => Content::Refused("overloaded".into()),
            _ => Content::Response(frame),
        };
        // Ordered replies are matched in both ways.
        Ok(Some(if self.is_ordered && frame.key % 2 == 0 {
            Reply::next(content)
        } else {
            Reply::to(frame.id, content)
        }))
    }
}
