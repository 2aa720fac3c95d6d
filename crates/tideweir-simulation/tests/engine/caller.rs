//! A client. It checks each outcome against the ledger, and its codec checks the order and the client's limits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::{CallOptions, Client, Connector, Endpoint, Error, ErrorKind, Options, Pipelining};
use tideweir::codec::{Chore, ClientCodec, Content, Envelope, ProtocolError, Received, Reply};
use tideweir::net::Stream;
use tideweir::{Order, Watermarks};
use tideweir_simulation::{KIB, Pipe, dawdle, millis_up_to, one_in, pick, watermarks};
use tokio::time::{Instant, sleep};

use crate::handlers::Parts;
use crate::node::Node;
use crate::protocol::{Frame, status};
use crate::world::{Kind, Promise, Script, World};

/// Timers are rounded up to a millisecond.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// A request with this word cannot be encoded.
const UNENCODABLE: u32 = 1;

pub struct Caller {
    world: Arc<World>,
    client: Client<Codec>,
}

pub enum Ending {
    /// With this status.
    Answered(u32),
    Failed,
}

impl Caller {
    pub fn new(world: &Arc<World>, nodes: &[Arc<Node>]) -> Arc<Self> {
        let mut options = Options::new()
            .max_in_flight(pick(&[2, 10, usize::MAX, usize::MAX, usize::MAX]))
            .pipelining(pick(&[Pipelining::Auto, Pipelining::Always, Pipelining::Always, Pipelining::Never]))
            .hedging(one_in(3));
        if one_in(3) {
            options = options.memory_budget(pick(&[256 * KIB, 1024 * KIB]));
        }
        if world.setting.is_impatient {
            options = options.max_wait(pick(&[millis_up_to(30), Duration::MAX])).abandon_timeout(millis_up_to(100));
        }
        if world.setting.is_faulty {
            options = options.idle_timeout(millis_up_to(pick(&[20, 60_000])));
        }
        Self::with(world, nodes, options, pick(&[1, 1, 2, 4, 32]), None)
    }

    /// A caller with one connection, which moves no more than `rate` bytes a second.
    pub fn alone(world: &Arc<World>, node: &Arc<Node>, rate: Option<usize>) -> Arc<Self> {
        Self::with(world, std::slice::from_ref(node), Options::new().pipelining(Pipelining::Always), 1, rate)
    }

    fn with(
        world: &Arc<World>,
        nodes: &[Arc<Node>],
        options: Options,
        max_connections: usize,
        rate: Option<usize>,
    ) -> Arc<Self> {
        let routes = Arc::new(Routes {
            world: world.clone(),
            nodes: nodes.iter().map(|node| (node.clone(), Mutex::default())).collect(),
            calls: watermarks(&[1, 3, 1024, 1024, 1024]),
            bytes: watermarks(&[1, 100, 128 * KIB, 4096 * KIB]),
            max_connections,
            rate,
        });
        let dialer = routes.clone();
        let options = options
            .connection_calls(routes.calls)
            .connection_bytes(routes.bytes)
            .max_connections(max_connections)
            .dialer(move |endpoint| dialer.clone().dial(endpoint));
        let addresses: Vec<_> = (1..=nodes.len()).map(|port| format!("127.0.0.1:{port}")).collect();
        let client = Connector::new(options, move |endpoint| routes.codec(endpoint)).client(addresses.join(","));
        Arc::new(Self { world: world.clone(), client: client.unwrap() })
    }

    /// A caller that holds one connection, if it can get one.
    pub async fn session(&self) -> Option<Arc<Self>> {
        Some(Arc::new(Self { world: self.world.clone(), client: self.client.session().await.ok()? }))
    }

    /// Makes one call, perhaps while handling another, to which it passes on the parts of the reply.
    pub async fn call(&self, script: Script, handling: Option<&mut Parts<'_>>) -> Ending {
        let world = &*self.world;
        let key = world.enter(script);
        let _awaited = world.await_call();
        let timeout = match (world.setting.is_impatient, world.setting.is_faulty) {
            (true, _) => millis_up_to(pick(&[20, 200, 30_000])),
            (false, true) => Duration::from_secs(30),
            (false, false) => Duration::MAX,
        };
        let inherited = handling.as_ref().and_then(|parts| parts.cx.deadline());
        let deadline = Instant::now().checked_add(timeout).into_iter().chain(inherited).min();
        let options = CallOptions::new().timeout(timeout).idempotent(script.is_idempotent).caller(fastrand::u64(..3));
        let word = if handling.is_none() && one_in(40) { UNENCODABLE } else { 0 };
        let request = Frame { id: 0, key, word, size: script.request_size };

        // A handler's poll may wait for replies to leave, and so hear late of its outcome.
        let may_be_late = handling.is_some() || matches!(script.kind, Kind::Streamed { .. });
        let outcome = self.exchange(script, request, &options, handling).await;
        let check = |holds, what: &str| world.check(holds, || format!("{what}: {outcome:?} for {script:?}"));
        let now = Instant::now();
        check(may_be_late || deadline.is_none_or(|at| now <= at + TIMER_SLACK), "a call outlived its deadline");
        let (promise, ending) = match &outcome {
            Ok(None) => ((!world.setting.is_faulty).then_some(Promise::Ran), Ending::Answered(status::DONE)),
            Ok(Some(reply)) => {
                check(reply.key == key, "a call got the reply to another");
                let expected = if script.panics { status::PANICKED } else { status::DONE };
                // The hop that failed a call has checked that it had cause to.
                check([expected, status::FAILED, status::NO_ROOM].contains(&reply.word), "the status is wrong");
                (Some(Promise::Ran), Ending::Answered(reply.word))
            }
            Err(error) => {
                let is_fair = match error.kind() {
                    ErrorKind::Invalid => word == UNENCODABLE,
                    ErrorKind::TimedOut => deadline.is_some_and(|at| now >= at),
                    ErrorKind::Refused => !world.is_calm(),
                    ErrorKind::Connect => world.setting.is_faulty,
                    ErrorKind::ConnectionLost => {
                        world.setting.is_faulty || (world.setting.is_impatient && !error.may_have_run())
                    }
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

/// One client's way to its backends.
struct Routes {
    world: Arc<World>,
    /// Each with the pipes that lead to it, the newest last.
    nodes: Vec<(Arc<Node>, Mutex<Vec<Pipe>>)>,
    calls: Watermarks,
    bytes: Watermarks,
    max_connections: usize,
    rate: Option<usize>,
}

impl Routes {
    fn to(&self, endpoint: &Endpoint) -> &(Arc<Node>, Mutex<Vec<Pipe>>) {
        let port: usize = endpoint.to_string().rsplit_once(':').unwrap().1.parse().unwrap();
        &self.nodes[port - 1]
    }

    async fn dial(self: Arc<Self>, endpoint: Endpoint) -> std::io::Result<Stream> {
        dawdle().await;
        if self.world.setting.is_faulty && one_in(20) {
            sleep(millis_up_to(15_000)).await;
        }
        let (node, pipes) = self.to(&endpoint);
        let (socket, mut pipes) = (node.dial(self.rate)?, pipes.lock());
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
        Codec {
            routes: self.clone(),
            requests,
            is_ordered,
            encoded: 0,
            unanswered: VecDeque::new(),
            chore: None,
            is_inflated: false,
        }
    }
}

struct Codec {
    routes: Arc<Routes>,
    requests: Pipe,
    is_ordered: bool,
    encoded: usize,
    unanswered: VecDeque<u32>,
    chore: Option<Chore>,
    /// The message at the front has had its chore.
    is_inflated: bool,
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
        let Some(frame) = Frame::peek(input) else { return Ok(None) };
        // The reply to a compressed request is compressed too.
        let expansion = if frame.word == status::DONE { world.call(frame.key).script.expansion } else { 0 };
        self.is_inflated = expansion > 0 && !self.is_inflated;
        if self.is_inflated {
            let referee = world.referee.clone();
            self.chore = Some(Chore::compute(expansion, move |_| referee.stir()));
            return Ok(None);
        }
        frame.take(input).inspect_err(|error| world.check(false, || error.to_string()))?;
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
        let is_next = self.is_ordered && frame.key % 2 == 0;
        let mut reply = if is_next { Reply::next(content) } else { Reply::to(frame.id, content) };
        reply.expansion = expansion;
        Ok(Some(reply))
    }

    fn chore(&mut self) -> Option<Chore> {
        self.chore.take()
    }
}
