//! The codec for a connection to a backend.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Chore, Content, Envelope, ProtocolError, Received, Reply, Reuse, Symptom};
use tideweir_thrift::{Call, ClientCodec, Response, Tag};

use super::ledger::{Entry, Ledger, Settled};
use crate::answered::MethodKey;
use crate::group::Group;

/// Thrift's codec, changed so that a call ends with no reply once a later call has been answered.
pub struct Outbound {
    inner: ClientCodec,
    group: Arc<Group>,
    ledger: Ledger,
}

pub struct Outgoing {
    call: Call,
    /// A probe has none.
    origin: Option<Origin>,
    is_placed: AtomicBool,
}

/// What is kept of the client's call.
pub struct Origin {
    pub tag: Tag,
    pub method: MethodKey,
    pub timeout: Option<Duration>,
}

/// A backend's reply, and what the client's codec needs to encode it.
pub struct Answer {
    pub tag: Tag,
    pub response: Response,
}

impl Outgoing {
    pub fn new(call: Call, origin: Origin) -> Self {
        Self { call, origin: Some(origin), is_placed: AtomicBool::new(false) }
    }

    /// A call that the engine takes for oneway, so that it reserves nothing, and the backend for an ordinary call.
    pub fn probe(call: Call) -> Self {
        Self { call, origin: None, is_placed: AtomicBool::new(false) }
    }

    /// Whether it has its place among the connection's calls, although it may not have been written yet.
    pub fn is_placed(&self) -> bool {
        self.is_placed.load(Relaxed)
    }
}

impl Outbound {
    pub fn new(inner: ClientCodec, group: Arc<Group>) -> Self {
        Self { inner, group, ledger: Ledger::default() }
    }

    fn next(&mut self, mut decode: impl FnMut(&mut ClientCodec) -> Received<ClientCodec>) -> Received<Self> {
        loop {
            if let Some(id) = self.ledger.next_overtaken() {
                return Ok(Some(Reply::to(id, Content::End)));
            }
            let Some(received) = decode(&mut self.inner)? else { return Ok(None) };
            let mut reply = match self.ledger.settle(received.id)? {
                Settled::Awaited(entry) => {
                    Reply::to(entry.id, self.answer(entry, received.content).map_or(Content::End, Content::Response))
                }
                Settled::Overtaken(entry) => match self.answer(entry, received.content) {
                    Some(answer) => Reply::next(Content::Push(answer)),
                    None => continue,
                },
                Settled::Unwanted => continue,
            };
            // Only HTTP keeps no session on its connection, so only there can another take its place.
            reply.reuse = if codec::ClientCodec::answers_oneway(&self.inner) { received.reuse } else { Reuse::Keep };
            reply.expansion = received.expansion;
            return Ok(Some(reply));
        }
    }

    fn answer(&self, entry: Entry, content: Content<tideweir_thrift::Reply>) -> Option<Answer> {
        let response = match content {
            Content::Response(reply) => {
                // A server may answer even a oneway call with an exception, so only a result proves anything.
                if reply.exception().is_none() {
                    self.group.answered.insert(entry.method);
                }
                reply.into()
            }
            Content::Refused(_) => Response::not_run(),
            _ => return None,
        };
        Some(Answer { tag: entry.tag, response })
    }
}

impl codec::ClientCodec for Outbound {
    type Request = Outgoing;
    type Response = Answer;

    fn encode(&mut self, request: &Outgoing, mut call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        let id = call.id;
        call.oneway &= request.origin.is_some();
        call.timeout = request.origin.as_ref().and_then(|origin| origin.timeout);
        let is_answered = !call.oneway || self.inner.answers_oneway();
        call.id = if is_answered { self.ledger.next_id() } else { Ledger::UNANSWERED };
        self.inner.encode(&request.call, call, out)?;
        if is_answered {
            let entry = |origin: &Origin| Entry { id, tag: origin.tag.clone(), method: origin.method };
            self.ledger.add(request.origin.as_ref().map(entry));
        }
        request.is_placed.store(true, Relaxed);
        Ok(())
    }

    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        self.next(|inner| inner.decode(input))
    }

    fn chore(&mut self) -> Option<Chore> {
        self.inner.chore()
    }

    fn decode_eof(&mut self, input: &mut ReadBuf) -> Received<Self> {
        self.next(|inner| inner.decode_eof(input))
    }

    fn method(request: &Outgoing) -> &[u8] {
        ClientCodec::method(&request.call)
    }

    fn pipelines(&self) -> bool {
        self.inner.pipelines()
    }

    fn answers_oneway(&self) -> bool {
        self.inner.answers_oneway()
    }

    fn diagnose(&self, symptom: Symptom, input: &[u8]) -> Option<String> {
        self.inner.diagnose(symptom, input)
    }
}
