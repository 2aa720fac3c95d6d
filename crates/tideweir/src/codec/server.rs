use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;

use super::{Chore, Headers, ProtocolError, Room};
use crate::buffer::{ReadBuf, WriteBuf};
use crate::{Context, Service};

/// The server's side of a protocol. Each connection has its own.
///
/// Whatever a method writes to `out` is sent when its turn comes. A reply is encoded as soon as it is ready, which
/// may be before that of an earlier call, so all that it depends on belongs in its [`Tag`](Self::Tag).
pub trait ServerCodec: Send + 'static {
    /// What the service is given.
    type Request: Send + 'static;
    /// What the service returns.
    type Response: Send + 'static;
    /// What a reply needs to know of its request, such as an id to echo.
    type Tag: Send + 'static;

    /// Takes the next call off the front of `input`, or returns `None` if it has not all arrived.
    ///
    /// `out` is for what the codec says itself: a handshake, or the reason for an error. It follows the replies to
    /// earlier calls. An error closes the connection, once those replies and `out` have been sent.
    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self>;

    /// Slow work that stands between the codec and its next call. It is asked whenever `decode` has returned `None`.
    ///
    /// `decode` must have left the message in its input. It is called again once the work has been done on another
    /// thread, and the connection reads nothing meanwhile. A codec that wraps another must pass this on.
    fn chore(&mut self) -> Option<Chore> {
        None
    }

    /// Turns the bytes of a [packed](Call::packed) request into values, before any middleware or handler sees it.
    ///
    /// It allocates only what `room` has reserved, and returns how much of that the request now holds. If the room is
    /// refused, or the work is too slow for an I/O thread, it drops what it has made and returns `None`. It is then
    /// called again, with more room or on another thread. A codec that wraps another must pass this on.
    fn unpack(_request: &mut Self::Request, _room: &mut Room<'_>) -> Option<usize> {
        Some(0)
    }

    /// The name of what a request asks for, if it has no [method](Call::method). The server learns how large the
    /// replies to each name are.
    fn name(_request: &Self::Request) -> &[u8] {
        &[]
    }

    /// Writes a reply. It is not called for a [`oneway`](Call::oneway) call.
    fn encode(&mut self, tag: Self::Tag, response: Self::Response, out: &mut WriteBuf);

    /// Writes the reply to a call that has no response. An error closes the connection in the reply's place.
    fn encode_failure(&mut self, tag: Self::Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError>;

    /// Writes a part of a streamed reply or, without a tag, a message that nobody asked for.
    fn encode_part(&mut self, _tag: Option<&mut Self::Tag>, part: Bytes, out: &mut WriteBuf) {
        out.put_shared(&part);
    }

    /// About how much memory a response holds. The budget counts it before it is encoded, if it has to wait or the
    /// budget is exceeded.
    fn memory_of(_response: &Self::Response) -> usize {
        0
    }

    /// Whether the stats count this response as an error.
    fn is_error(_response: &Self::Response) -> bool {
        false
    }

    /// Whether this response stands for [`Failure::Overloaded`], as it does when a proxy has no room for the call.
    fn is_refusal(_response: &Self::Response) -> bool {
        false
    }

    /// Whether the connection closes after this reply. Later calls get no reply, and none starts once it is due.
    fn is_last(&self, _tag: &Self::Tag, _response: &Self::Response) -> bool {
        false
    }

    /// Runs a call, outside all middleware. A protocol whose responses can hold a stream [sends](Context::send) it here.
    #[inline(always)]
    fn serve<S: Service<Codec = Self>>(
        service: &S,
        cx: &Context,
        request: Self::Request,
    ) -> impl Future<Output = Self::Response> + Send {
        service.call(cx, request)
    }
}

/// What [`ServerCodec::decode`] returns.
pub type Decoded<C> = Result<Option<Call<<C as ServerCodec>::Request, <C as ServerCodec>::Tag>>, ProtocolError>;

/// A request, with what the engine must know to schedule it. Start from [`Call::new`] and set what differs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<Request, Tag> {
    /// Goes to the service.
    pub request: Request,
    /// Comes back to the codec with the response.
    pub tag: Tag,
    /// A position in [`Service::methods`](crate::Service::methods), which selects the method's settings and stats.
    pub method: Option<u32>,
    /// The order that the protocol needs or the client allows. Unset, it is the server's; a serial server stays so.
    pub order: Option<Order>,
    /// It gets no reply, so it is never refused and it runs even if its sender has gone.
    pub oneway: bool,
    /// Nothing is read after it, and the connection closes once it is answered.
    pub last: bool,
    /// How long its caller will wait.
    pub timeout: Option<Duration>,
    /// What handlers see in [`Context::headers`](crate::Context::headers).
    pub headers: Headers,
    /// Bytes that the request holds beyond those that it took from the input, as it does if it came compressed.
    pub expansion: usize,
    /// Its request has yet to be [unpacked](ServerCodec::unpack).
    pub packed: bool,
    /// Its reply comes in parts. Where replies keep their order it is then a barrier, since it could not send early.
    pub streams: bool,
}

impl<Request, Tag> Call<Request, Tag> {
    /// An ordinary call, which gets one reply.
    #[inline]
    pub fn new(request: Request, tag: Tag) -> Self {
        let headers = Headers::new();
        Self {
            request,
            tag,
            method: None,
            order: None,
            oneway: false,
            last: false,
            timeout: None,
            headers,
            expansion: 0,
            packed: false,
            streams: false,
        }
    }

    /// Converts the request and the tag, for a codec that wraps another.
    #[inline]
    pub fn map<R, T>(self, convert: impl FnOnce(Request, Tag) -> (R, T)) -> Call<R, T> {
        let Self { request, tag, method, order, oneway, last, timeout, headers, expansion, packed, streams } = self;
        let (request, tag) = convert(request, tag);
        Call { request, tag, method, order, oneway, last, timeout, headers, expansion, packed, streams }
    }
}

/// When a call may start, and when its reply may leave. Calls always start in the order that they arrived.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    /// It is a barrier: it starts when the calls before it have finished, and later ones wait for it.
    Serial,
    /// It runs beside others, and its reply follows those of earlier calls.
    #[default]
    InOrder,
    /// It runs beside others, and its reply leaves when it is ready. The client must match replies by id.
    Any,
}

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "serial" => Ok(Self::Serial),
            "in-order" => Ok(Self::InOrder),
            "any" => Ok(Self::Any),
            _ => Err("expected serial, in-order or any"),
        }
    }
}

/// Why a call has no response.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// It could not start in time. It has not run, so it is safe to send again.
    #[error("overloaded, not run")]
    Overloaded,
    /// Its handler panicked.
    #[error("the handler panicked")]
    Panicked,
    /// It has run, but its reply was far larger than expected and fitted nowhere.
    #[error("the call ran, but the server's memory_budget had no room for its reply")]
    NoRoom,
}
