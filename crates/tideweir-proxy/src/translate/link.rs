//! One client's connection to one group.

use std::future::{poll_fn, ready};
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem};

use tideweir::buffer::WriteBuf;
use tideweir::client::{CallOptions, Connection, Connector, Error, Submitted};
use tideweir::codec::{ProtocolError, ServerCodec as _};
use tideweir::net::Stream;
use tideweir::{Pusher, Watermarks};
use tideweir_thrift::{Call, Methods, Protocol, ServerCodec, Transport};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::outbound::{Answer, Origin, Outbound, Outgoing};
use crate::group::Group;

/// How long a reply is awaited before the backend is asked whether one is coming.
const PROBE_AFTER: Duration = Duration::from_millis(100);
/// A method that no server has. Each answers it with an exception, in its turn.
const PROBE: &str = "__tideweir_probe__";

pub struct Link {
    group: Arc<Group>,
    connection: Connection<Outbound>,
    is_http: bool,
    /// How many calls have been submitted, and how many of those have a probe behind them.
    submitted: AtomicU64,
    probed: AtomicU64,
    probes: watch::Sender<Option<Call>>,
    _task: JoinSet<()>,
}

/// A call that has its place on a link.
pub struct Sent {
    reply: Submitted<Outbound>,
    number: u64,
    /// What to send if the call stays unanswered, since it may be oneway.
    probe: Option<Call>,
}

impl Link {
    pub async fn open(group: &Arc<Group>, transport: Transport, client: Pusher) -> Result<Self, ProtocolError> {
        if transport == Transport::Sasl {
            return Err("its route leads to a server that wants SASL, and the client does not use that".into());
        }
        // The group's client chooses, counts and secures the stream, but its codec is fixed. This one's depends on
        // the client, so the stream is handed to a connector of its own.
        let mut tunnel = group.tunnel().await?;
        let stream = Mutex::new(Some(mem::replace(&mut tunnel.stream, Stream::other(tokio::io::empty()))));
        let take = move || stream.lock().ok()?.take();
        let options =
            group.plain_options.clone().dialer(move |_| ready(take().ok_or(io::ErrorKind::NotConnected.into())));
        // The server already limits a client's calls in flight, and a second limit would hold up probes.
        let options = options.timeout(Duration::MAX).connection_calls(Watermarks::new(usize::MAX, 0));
        let (builder, owner) = (group.builder.clone().transport(transport).in_order(), group.clone());
        let connector = Connector::new(options, move |endpoint| Outbound::new(builder.codec(endpoint), owner.clone()));
        let connection = connector.connect(tunnel.endpoint()).await?;

        let (is_http, backend, mut task) = (transport == Transport::Http, connection.clone(), JoinSet::new());
        let (probes, wanted) = watch::channel(None);
        task.spawn(async move {
            // The tunnel holds the connection's place among its backend's `max_connections`.
            let _place = tunnel;
            tokio::select! {
                () = pass_on_late_replies(&backend, &client) => {}
                () = send_probes(&backend, wanted) => {}
            }
            // An HTTP server keeps no session on a connection, and closes it at will.
            if !is_http {
                client.connection().close();
            }
        });
        let (submitted, probed) = Default::default();
        Ok(Self { group: group.clone(), connection, is_http, submitted, probed, probes, _task: task })
    }

    pub fn leads_to(&self, group: &Arc<Group>) -> bool {
        Arc::ptr_eq(&self.group, group)
    }

    /// Whether its server has closed it, and a new connection would do as well.
    pub fn is_spent(&self) -> bool {
        self.is_http && self.connection.is_closed()
    }

    /// Waits until an ordinary call has its place.
    pub async fn submit(&self, call: Call, origin: Origin, options: &CallOptions) -> Result<Sent, Error> {
        let may_be_oneway = !self.is_http && !self.group.answered.contains(origin.method);
        let probe = may_be_oneway.then(|| probe_behind(&call));
        let reply = self.connection.submit(&Outgoing::new(call, origin), options).await?;
        Ok(Sent { reply, number: self.submitted.fetch_add(1, Relaxed), probe })
    }

    /// Waits until the call is answered or overtaken.
    pub async fn reply(&self, Sent { mut reply, number, probe }: Sent) -> Result<Option<Answer>, Error> {
        let Some(probe) = probe else { return reply.await };
        if let Ok(outcome) = timeout(PROBE_AFTER, &mut reply).await {
            return outcome;
        }
        // One probe serves all the calls before it.
        if self.probed.load(Relaxed) <= number {
            self.probed.store(self.submitted.load(Relaxed), Relaxed);
            self.probes.send_replace(Some(probe));
        }
        reply.await
    }

    /// Waits until a oneway call is written. It drops `turn` as soon as the call has its place, so that the calls
    /// behind it can share the write.
    pub async fn send<T>(&self, call: Call, origin: Origin, options: &CallOptions, turn: T) -> Result<(), Error> {
        let (outgoing, mut turn) = (Outgoing::new(call, origin), Some(turn));
        let mut sending = pin!(self.connection.send(&outgoing, options));
        poll_fn(|cx| {
            let sent = sending.as_mut().poll(cx);
            turn.take_if(|_| outgoing.is_placed());
            sent
        })
        .await
    }
}

/// Gives the client the replies to overtaken calls, until either connection ends.
async fn pass_on_late_replies(backend: &Connection<Outbound>, client: &Pusher) {
    while let Ok(Answer { tag, response }) = backend.pushed().await {
        let mut message = WriteBuf::new();
        ServerCodec::new(&Methods::new([]), client.connection()).encode(tag, response, &mut message);
        if client.send(message.into_bytes()).await.is_err() {
            return;
        }
    }
}

/// A handler that waited for its own probe to be written could not take its reply meanwhile, so the link sends them.
async fn send_probes(backend: &Connection<Outbound>, mut wanted: watch::Receiver<Option<Call>>) {
    while wanted.changed().await.is_ok() {
        let Some(probe) = wanted.borrow_and_update().clone() else { continue };
        // If the connection is lost, the calls' own outcomes say so.
        let _ = Box::pin(backend.send(&Outgoing::probe(probe), &CallOptions::new())).await;
    }
}

/// A call to no method, under the label of `call`, since a multiplexing server hangs up on any other.
fn probe_behind(call: &Call) -> Call {
    let label = call.name().split_inclusive(':').next().filter(|label| label.ends_with(':')).unwrap_or_default();
    let arguments: &'static [u8] = if call.protocol() == Protocol::Json { b"{}" } else { &[0] };
    Call::new([label, PROBE].concat(), call.protocol(), tideweir::Bytes::from_static(arguments).into())
}
