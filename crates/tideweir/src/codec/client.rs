use std::time::Duration;

use super::{Chore, Headers, ProtocolError};
use crate::buffer::{ReadBuf, WriteBuf};

/// The client's side of a protocol. Each connection has its own.
///
/// Calls are encoded in the order that they are sent, so a codec may keep state from one to the next: a cipher, or a
/// queue of what each reply needs to know of its request. Callers share the codec under a lock. Keep it to framing,
/// and leave the costly encoding and decoding of bodies to the caller.
pub trait ClientCodec: Send + 'static {
    /// What a caller sends. It is only borrowed, so a retry or a hedge encodes the same value again.
    type Request: Send + Sync + 'static;
    /// What a caller gets: a reply, a part of one, or a pushed message.
    type Response: Send + 'static;

    /// Takes a step of the exchange that comes before the first call. What it writes to `out` is sent at once.
    fn handshake(&mut self, _input: &mut ReadBuf, _out: &mut WriteBuf) -> Result<Handshake, ProtocolError> {
        Ok(Handshake::Done)
    }

    /// Appends a call to `out`. An error fails only this call, provided that nothing was written.
    fn encode(&mut self, request: &Self::Request, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError>;

    /// Takes the next message off the front of `input`, or returns `None` if it has not all arrived.
    ///
    /// An error closes the connection and fails every call on it.
    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self>;

    /// Hands over heavy work, such as inflating, after `decode` has returned `None` for want of its result.
    ///
    /// The connection reserves the chore's memory, runs it on another thread, and then calls `decode` with the same
    /// input. It also asks once before its first `decode`. A codec that has never been asked should do the work in
    /// `decode`, so that it can be driven by hand, or wrapped by a codec that knows nothing of chores.
    fn chore(&mut self) -> Option<Chore> {
        None
    }

    /// Takes the place of `decode` once the server has closed, for a reply that ends with the connection.
    fn decode_eof(&mut self, _input: &mut ReadBuf) -> Received<Self> {
        Ok(None)
    }

    /// The name of what a request asks for. The client learns how long each method takes, so that it sends no call
    /// behind a slow one, and hedges each at its own percentile.
    fn method(_request: &Self::Request) -> &[u8] {
        &[]
    }

    /// Whether a call may be sent before the previous one is answered. It is asked once, after the handshake.
    fn pipelines(&self) -> bool {
        true
    }

    /// Whether the server answers even a [oneway](Envelope::oneway) call, which then has an id and waits for that.
    fn answers_oneway(&self) -> bool {
        false
    }

    /// Names the likely cause, and the setting to change, when a server fails without ever having replied.
    ///
    /// `input` is what has arrived and is not consumed. The text becomes [`Error::hint`](crate::client::Error::hint).
    fn diagnose(&self, _symptom: Symptom, _input: &[u8]) -> Option<String> {
        None
    }
}

/// What [`ClientCodec::decode`] returns.
pub type Received<C> = Result<Option<Reply<<C as ClientCodec>::Response>>, ProtocolError>;

/// What a handshake needs next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handshake {
    /// Nothing: calls may start.
    Done,
    /// More bytes from the server.
    Read,
    /// To take its next step on a thread that may block.
    Block,
}

/// What travels with a request.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Envelope<'a> {
    /// Below 2³¹, and unlike that of any unanswered call on the connection. Oneway calls share one id, and a reply
    /// that bears it is ignored.
    pub id: u32,
    /// No reply is awaited.
    pub oneway: bool,
    /// The caller takes the reply in [parts](Content::Part). Otherwise it must be given whole.
    pub streamed: bool,
    /// How much longer the caller will wait.
    pub timeout: Option<Duration>,
    /// The caller's headers.
    pub headers: &'a Headers,
}

impl Envelope<'_> {
    /// An ordinary call with no timeout or headers, for testing a codec.
    pub fn new(id: u32) -> Self {
        static NONE: Headers = Headers::new();
        Self { id, oneway: false, streamed: false, timeout: None, headers: &NONE }
    }
}

/// A message from the server. Start from [`Reply::to`] or [`Reply::next`] and set what differs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reply<Response> {
    /// The [`Envelope::id`] of the call that it answers. Without one, it answers the oldest unanswered call.
    pub id: Option<u32>,
    /// What it says.
    pub content: Content<Response>,
    /// What becomes of the connection.
    pub reuse: Reuse,
    /// The memory that it holds beyond its bytes on the wire, as when it has been inflated.
    pub expansion: usize,
}

impl<Response> Reply<Response> {
    /// A message for the call with this id.
    #[inline]
    pub fn to(id: u32, content: Content<Response>) -> Self {
        Self { id: Some(id), content, reuse: Reuse::Keep, expansion: 0 }
    }

    /// A message for the oldest unanswered call, or a [pushed](Content::Push) one.
    #[inline]
    pub fn next(content: Content<Response>) -> Self {
        Self { id: None, content, reuse: Reuse::Keep, expansion: 0 }
    }

    /// Converts the response, for a codec that wraps another.
    #[inline]
    pub fn map<R>(self, convert: impl FnOnce(Response) -> R) -> Reply<R> {
        let content = match self.content {
            Content::Response(response) => Content::Response(convert(response)),
            Content::Part(part) => Content::Part(convert(part)),
            Content::Push(message) => Content::Push(convert(message)),
            Content::End => Content::End,
            Content::Refused(reason) => Content::Refused(reason),
        };
        Reply { id: self.id, content, reuse: self.reuse, expansion: self.expansion }
    }
}

/// What a [`Reply`] says.
#[derive(Debug)]
pub enum Content<Response> {
    /// The whole reply, or the last part of a streamed one.
    Response(Response),
    /// A part of a streamed reply, with more to come.
    Part(Response),
    /// The end of a streamed reply.
    End,
    /// A message that answers no call.
    Push(Response),
    /// The server promises that the call has not run, so it may be sent again.
    Refused(ProtocolError),
}

/// What becomes of a connection after a [`Reply`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// It carries on.
    Keep,
    /// It takes no new calls, and closes when those already sent are answered.
    Retire,
    /// It closes now, and the server promises that the calls still unanswered have not run.
    Close,
}

/// How a server that has never replied failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    /// It closed or reset the connection.
    Closed,
    /// It sent what the codec rejected.
    Garbage,
    /// It let the deadline pass.
    Silent,
}
