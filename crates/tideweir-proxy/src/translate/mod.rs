//! Carries one client's calls to connections of its own, message by message, to change their framing or route them.
//!
//! Calls and replies flow independently, and each side is read only when the other has taken all that is for it. A
//! call that is never answered therefore holds up nothing, except where [`Translator::catch_up`] is needed.
//! Each read and each inflation first waits for room in the calls' or the replies' budget.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use futures_util::future::join_all;
use tideweir::buffer::WriteBuf;
use tideweir::codec::{self, Chore, ClientCodec as _, Content, Envelope, ProtocolError, Reuse, ServerCodec as _};
use tideweir::net::Stream;
use tideweir::{Intercepted, MemoryAccount};
use tideweir_thrift::{
    ApplicationException, Call, ClientCodec, ExceptionKind, Protocol, Request, Response, ServerCodec, Str, Tag,
    Transport,
};
use tokio::io::AsyncWrite;
use tokio::time::timeout;

use self::ledger::Ledger;
use self::link::Link;
use self::pace::Pace;
use crate::group::Group;
use crate::state::{GOODBYE, QUIET, State};
use crate::table::Table;

mod ledger;
mod link;
mod pace;

/// How long replies are awaited before the backend is asked whether any is coming.
const PROBE_AFTER: Duration = Duration::from_millis(100);
/// A method that no server has. Each answers it with an exception, in its turn.
const PROBE: &str = "__tideweir_probe__";
/// One read may bring a thousand times its size in compressed messages, so decoding pauses when this much is unsent.
const BATCH: usize = 64 << 10;

pub async fn run(client: Intercepted, transport: Transport, table: &Table, state: &State) {
    let mut translator = Translator {
        codec: ServerCodec::new(&table.methods, &client.connection),
        client,
        transport,
        output: WriteBuf::new(),
        replies: state.replies.account(),
        pace: None,
        has_left: false,
        in_hand: 0,
        is_starved: false,
        links: Vec::new(),
        latest: None,
        ledger: Ledger::default(),
    };
    if translator.forward_calls(table, state).await.is_ok() {
        translator.await_replies().await;
    }
    translator.close().await;
}

struct Translator {
    client: Intercepted,
    transport: Transport,
    codec: ServerCodec,
    output: WriteBuf,
    /// What `output` and the links' input hold. Calls are on the client's own account.
    replies: MemoryAccount,
    /// While the client has not taken all of `output`.
    pace: Option<Pace>,
    /// Nothing can be sent to the client any more. What it sent is still delivered.
    has_left: bool,
    /// The size of a call that has been decoded and not yet forwarded.
    in_hand: usize,
    /// Replies wait for memory, so no more are asked for.
    is_starved: bool,
    links: Vec<Link>,
    /// The group, name and protocol of the latest call that may be answered.
    latest: Option<(Arc<Group>, Str, Protocol)>,
    ledger: Ledger,
}

/// The client's connection has to close.
struct Broken;

impl Translator {
    /// Runs until the client has no more to send.
    async fn forward_calls(&mut self, table: &Table, state: &State) -> Result<(), Broken> {
        let mut closing = pin!(state.closing());
        loop {
            let mut said = WriteBuf::new();
            let decoded = self.codec.decode(&mut self.client.input, &mut said);
            if !said.is_empty() {
                self.catch_up().await?;
                self.output.append(said);
            }
            match decoded {
                Ok(Some(call)) => {
                    let (is_last, was_inflated) = (call.last, call.expansion > 0);
                    self.in_hand = call.request.arguments().len();
                    if was_inflated {
                        self.charge_calls();
                    }
                    let forwarded = self.forward(call, table).await;
                    self.in_hand = 0;
                    forwarded?;
                    if is_last {
                        return Ok(());
                    }
                    if was_inflated && self.held() > BATCH {
                        self.await_room(0).await?;
                    }
                }
                Ok(None) => match self.codec.chore() {
                    Some(chore) => self.do_chore(chore).await?,
                    None if self.read(closing.as_mut()).await? == 0 => return Ok(()),
                    None => {}
                },
                Err(error) => {
                    self.broken(error);
                    return Ok(());
                }
            }
        }
    }

    async fn do_chore(&mut self, chore: Chore) -> Result<(), Broken> {
        self.await_room(chore.memory()).await?;
        self.client.run_chore(chore, self.held()).await.map_err(|error| self.broken(error))
    }

    /// Waits until both sides have taken what is for them, and the budget allows `more` bytes.
    async fn await_room(&mut self, more: usize) -> Result<(), Broken> {
        poll_fn(|cx| {
            self.pump(cx)?;
            if self.takes_calls() { self.client.account.poll_room(cx, more).map(Ok) } else { Poll::Pending }
        })
        .await
    }

    /// Reads once from the client. It gives 0 at the end, and between calls if the proxy is closing.
    async fn read(&mut self, mut closing: Pin<&mut impl Future>) -> Result<usize, Broken> {
        let is_within_call = !self.client.input.is_empty();
        let mut stalled = pin!(is_within_call.then(|| tokio::time::sleep(GOODBYE)));
        poll_fn(|cx| {
            self.pump(cx)?;
            let has_room = self.takes_calls();
            if has_room && let Poll::Ready(read) = self.client.poll_read(cx, self.held()) {
                self.has_left |= read.is_err();
                return Poll::Ready(Ok(read.unwrap_or(0)));
            }
            match stalled.as_mut().as_pin_mut() {
                Some(stalled) if has_room => stalled.poll(cx).map(|()| Err(self.broken("it stalled within a call"))),
                None if self.ledger.awaited() == 0 => closing.as_mut().poll(cx).map(|_| Ok(0)),
                _ => Poll::Pending,
            }
        })
        .await
    }

    async fn forward(&mut self, call: codec::Call<Request, Tag>, table: &Table) -> Result<(), Broken> {
        let codec::Call { request, tag, oneway, timeout, headers, .. } = call;
        let route = match table.route(&request, &headers) {
            Ok(route) => route,
            Err(exception) if oneway => return Err(self.broken(format_args!("a oneway call is lost: {exception}"))),
            Err(exception) => return self.refuse(tag, exception).await,
        };
        let is_same = self.latest.as_ref().is_some_and(|(group, ..)| Arc::ptr_eq(group, &route.group));
        let pipelines = self.link_to(&route.group).is_some_and(|link| link.codec.pipelines());
        if (!oneway && !is_same) || !pipelines || self.ledger.is_full() {
            self.catch_up().await?;
        }
        if self.link_to(&route.group).is_none() {
            let link = Link::open(&route.group, self.transport).await.map_err(|error| self.broken(error))?;
            self.links.push(link);
        }

        let call = route.call(request);
        let Some(link) = self.links.iter_mut().find(|link| Arc::ptr_eq(&link.group, &route.group)) else {
            return Err(Broken);
        };
        let is_answered = !oneway || link.codec.answers_oneway();
        let mut envelope = Envelope::new(if is_answered { self.ledger.next_id() } else { Ledger::UNANSWERED });
        (envelope.oneway, envelope.timeout, envelope.headers) = (oneway, timeout, &headers);
        match link.codec.encode(&call, envelope, &mut link.output) {
            Ok(()) if is_answered => {
                self.ledger.add((!oneway).then_some(tag));
                self.latest = Some((route.group.clone(), call.name().into(), call.protocol()));
                Ok(())
            }
            Ok(()) => Ok(()),
            Err(error) if oneway => Err(self.broken(error)),
            Err(error) => {
                self.refuse(tag, ApplicationException::new(ExceptionKind::PROTOCOL_ERROR, error.to_string())).await
            }
        }
    }

    async fn refuse(&mut self, tag: Tag, exception: ApplicationException) -> Result<(), Broken> {
        self.catch_up().await?;
        self.codec.encode(tag, Response::exception(exception), &mut self.output);
        Ok(())
    }

    /// Waits until a reply from elsewhere would overtake none that is coming.
    ///
    /// The calls before may be oneway, though not marked so. If they are, the reply to a later one is all that shows it.
    async fn catch_up(&mut self) -> Result<(), Broken> {
        if self.ledger.awaited() == 0 {
            return Ok(());
        }
        if let Ok(outcome) = timeout(PROBE_AFTER, poll_fn(|cx| self.poll_caught_up(cx))).await {
            return outcome;
        }
        if let Some((group, name, protocol)) = self.latest.clone()
            && let id = self.ledger.next_id()
            && let Some(link) = self.link_to(&group).filter(|link| link.codec.pipelines())
            && link.codec.encode(&probe(&name, protocol), Envelope::new(id), &mut link.output).is_ok()
        {
            self.ledger.add(None);
        }
        poll_fn(|cx| self.poll_caught_up(cx)).await
    }

    fn poll_caught_up(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        self.pump(cx)?;
        if self.ledger.awaited() == 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Passes the client's end on, and relays what the backends still have to say.
    async fn await_replies(&mut self) {
        let mut told = vec![false; self.links.len()];
        loop {
            let answered = poll_fn(|cx| {
                let _ = self.pump(cx);
                for (link, told) in self.links.iter_mut().zip(&mut told) {
                    *told = *told
                        || (link.output.is_empty() && Pin::new(&mut link.tunnel.stream).poll_shutdown(cx).is_ready());
                }
                let is_delivered = self.links.iter().all(|link| link.output.is_empty());
                let is_over = self.has_left || self.ledger.is_empty() || self.links.iter().all(|link| link.ended);
                if is_delivered && is_over { Poll::Ready(()) } else { Poll::Pending }
            });
            if timeout(QUIET, answered).await.is_ok() {
                return;
            }
            self.has_left |= self.client.stream.is_reset();
        }
    }

    async fn close(mut self) {
        self.client.account.stop_waiting();
        self.replies.stop_waiting();
        self.links.iter_mut().for_each(|link| link.input = Default::default());
        self.charge_calls();
        self.charge_replies();
        let backends = mem::take(&mut self.links).into_iter().map(|mut link| async move {
            let _ = timeout(GOODBYE, poll_fn(|cx| send(cx, &mut link.output, &mut link.tunnel.stream))).await;
            link.tunnel.stream.linger(GOODBYE).await;
        });
        let client = async {
            poll_fn(|cx| self.deliver(cx)).await;
            self.replies.hold(0);
            self.client.stream.linger(GOODBYE).await;
        };
        tokio::join!(client, join_all(backends));
    }

    /// Writes what there is to write, and turns replies into output for as long as the client takes it.
    fn pump(&mut self, cx: &mut Context<'_>) -> Result<(), Broken> {
        let mut moved = true;
        while mem::take(&mut moved) {
            let sent = self.deliver(cx);
            self.is_starved = false;
            for index in 0..self.links.len() {
                let link = &mut self.links[index];
                // A backend that takes nothing more will show that by ending its replies.
                let _ = send(cx, &mut link.output, &mut link.tunnel.stream);
                if sent.is_ready() && !link.ended && !self.is_starved {
                    moved |= self.take_replies(cx, index).unwrap_or_else(|error| {
                        self.links[index].ended = true;
                        self.broken(format_args!("bad reply from {}: {error}", self.links[index].tunnel.endpoint()));
                        true
                    });
                }
            }
            // HTTP has no sessions on connections, and its servers close them at will.
            if self.ledger.awaited() == 0 {
                self.links.retain(|link| !link.ended || !link.codec.answers_oneway());
            }
        }
        self.charge_calls();
        self.charge_replies();
        if self.links.iter().any(|link| link.ended) { Err(Broken) } else { Ok(()) }
    }

    /// Writes to the client. One that has stalled is dropped if others want the memory that it holds.
    fn deliver(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let unsent = self.output.len();
        if let Poll::Ready(sent) = send(cx, &mut self.output, &mut self.client.stream) {
            self.has_left |= sent.is_err();
        } else {
            self.pace.get_or_insert_with(Pace::new).taken += unsent - self.output.len();
            while let Some(pace) = &mut self.pace {
                let has_stalled = ready!(pace.poll_stalled(cx));
                if self.must_make_room(has_stalled) {
                    break;
                }
            }
            self.broken(format_args!("it has stalled holding {unsent} bytes, and memory is short"));
            (self.client.stream, self.output) = (Stream::other(tokio::io::empty()), WriteBuf::new());
            self.has_left = true;
        }
        if self.pace.take().is_some() {
            self.must_make_room(false);
        }
        Poll::Ready(())
    }

    /// Reads at most once from a backend, and says whether anything came of it.
    fn take_replies(&mut self, cx: &mut Context<'_>, index: usize) -> Result<bool, ProtocolError> {
        self.charge_replies();
        let link = &mut self.links[index];
        if link.is_interrupted || link.input.must_grow() {
            let more = if link.is_interrupted { 0 } else { link.input.len() };
            self.is_starved = self.replies.poll_room(cx, more).is_pending();
            if self.is_starved {
                return Ok(false);
            }
        }
        if !mem::take(&mut link.is_interrupted) {
            let Poll::Ready(read) = link.input.poll_read(cx, &mut link.tunnel.stream) else {
                link.input.shrink();
                return Ok(false);
            };
            link.ended = !matches!(read, Ok(1..));
        }
        let decode = if link.ended { ClientCodec::decode_eof } else { ClientCodec::decode };
        while let Some(reply) = decode(&mut link.codec, &mut link.input)? {
            link.ended |= reply.reuse != Reuse::Keep && link.codec.answers_oneway();
            let response = match (self.ledger.settle(reply.id)?, reply.content) {
                (Some(tag), Content::Response(reply)) => Some((tag, reply.into())),
                (Some(tag), Content::Refused(_)) => Some((tag, Response::not_run())),
                _ => None,
            };
            if let Some((tag, response)) = response {
                self.codec.encode(tag, response, &mut self.output);
            }
            if self.output.len() > BATCH && !link.ended {
                link.input.shrink();
                link.is_interrupted = true;
                break;
            }
        }
        Ok(true)
    }

    fn takes_calls(&self) -> bool {
        !self.is_starved && self.output.is_empty() && self.links.iter().all(|link| link.output.is_empty())
    }

    /// The memory of its calls, besides the client's input.
    fn held(&self) -> usize {
        self.in_hand + self.links.iter().map(|link| link.output.memory()).sum::<usize>()
    }

    fn charge_calls(&mut self) {
        self.client.account.hold(self.client.input.memory() + self.held());
    }

    fn charge_replies(&mut self) {
        self.replies.hold(self.output.memory() + self.links.iter().map(|link| link.input.memory()).sum::<usize>());
    }

    fn must_make_room(&mut self, has_stalled: bool) -> bool {
        self.replies.must_make_room(has_stalled) | self.client.account.must_make_room(has_stalled)
    }

    fn link_to(&mut self, group: &Arc<Group>) -> Option<&mut Link> {
        self.links.iter_mut().find(|link| Arc::ptr_eq(&link.group, group))
    }

    fn broken(&self, why: impl Display) -> Broken {
        self.client.connection.warn(format_args!("closing a connection: {why}"));
        Broken
    }
}

/// A call to no method, under the label in `name`, since a multiplexing server hangs up on any other.
fn probe(name: &str, protocol: Protocol) -> Call {
    let label = name.split_inclusive(':').next().filter(|label| label.ends_with(':')).unwrap_or_default();
    let mut arguments = WriteBuf::new();
    arguments.put(if protocol == Protocol::Json { b"{}" } else { &[0] });
    Call::new([label, PROBE].concat(), protocol, arguments)
}

/// Writes and flushes all of `output`. After an error, it is dropped.
fn send(cx: &mut Context<'_>, output: &mut WriteBuf, stream: &mut Stream) -> Poll<io::Result<()>> {
    while !output.is_empty() {
        ready!(output.poll_write(cx, stream)).inspect_err(|_| *output = WriteBuf::new())?;
    }
    Pin::new(stream).poll_flush(cx)
}
