use std::ops::Range;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Call, Chore, Decoded, Failure, ProtocolError, Room};
use tideweir::{Connection, Order};

use super::request::UNLISTED;
use super::sasl::Gate;
use super::{Methods, Request, Response, Tag};
use crate::message::{Head, Kind};
use crate::transport::header::SERVICE;
use crate::transport::inflation::{self, Inflation};
use crate::transport::{Incoming, Reader};
use crate::{ApplicationException, Bytes, ExceptionKind, Transport, WireError};

/// Thrift for a server. It detects the transport of each connection and the protocol of each call, and answers in kind.
///
/// A reply echoes its call's sequence id and method name, whatever they are. A message that is marked as oneway is
/// never answered. Nor is a call of a oneway method that is sent as an ordinary call, as Go's client sends it.
///
/// Generated services use it. So can one that has no IDL:
///
/// ```
/// use tideweir::{Connection, Context, Service};
/// use tideweir_thrift::{Method, Methods, Request, Response, ServerCodec};
///
/// /// Answers with the struct that it was sent.
/// struct Mirror(Methods);
///
/// impl Service for Mirror {
///     type Codec = ServerCodec;
///
///     fn codec(&self, connection: &Connection) -> ServerCodec {
///         ServerCodec::new(&self.0, connection)
///     }
///
///     async fn call(&self, _: &Context, request: Request) -> Response {
///         match request.method() {
///             Some(_) => Response::reply(request.into_arguments().into()),
///             None => Response::unknown_method(&request),
///         }
///     }
/// }
///
/// let service = Mirror(Methods::new([Method::new("mirror")]));
/// ```
pub struct ServerCodec {
    pub(super) methods: Methods,
    pub(super) detour: Option<Box<Detour>>,
    pub(super) reader: Reader,
    pub(super) last_method: u32,
    /// How much is still to come of a frame that was refused for its size.
    pub(super) unwanted: u32,
    /// Unset until the connection's first bytes tell it, before a SASL login, and for HTTP.
    pub(super) transport: Option<Transport>,
}

/// What takes a connection off the common path.
pub(super) enum Detour {
    /// The server requires SASL, and the client has not yet authenticated.
    Gate(Gate),
    Http(tideweir_http::ServerCodec),
    /// The frame at the front of the input is being inflated.
    Inflation(Inflation),
}

impl ServerCodec {
    /// The codec for a new connection to a service with these methods.
    pub fn new(methods: &Methods, connection: &Connection) -> Self {
        Self::with_max_message_size(methods, connection.max_message_size())
    }

    /// A codec that takes messages of up to `bytes`, which should not be more than the server's own limit.
    pub fn with_max_message_size(methods: &Methods, bytes: usize) -> Self {
        let reader = Reader::new(bytes);
        Self { methods: methods.clone(), detour: None, reader, last_method: UNLISTED, unwanted: 0, transport: None }
    }

    /// Takes the next call off `input`. It is inlined for each common transport, and sheds the others' code there.
    #[inline(always)]
    fn next(&mut self, transport: Transport, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let incoming = self.reader.next(
            transport,
            input,
            #[inline(always)]
            |Head { protocol, kind, name, id }| {
                if !matches!(kind, Kind::Call | Kind::Oneway) {
                    return Err(WireError::Malformed("a server was sent a reply"));
                }
                let is_listed = self.methods.find(name, &mut self.last_method).is_some();
                Ok(((!is_listed).then(|| self.methods.unlisted(name)), protocol, kind, id))
            },
            |input, range, limit| inflate(&mut self.detour, input, range, limit),
        );
        let Incoming { head: (unlisted, protocol, kind, id), body, style, timeout, headers } = match incoming {
            Ok(Some(incoming)) => incoming,
            Ok(None) => return Ok(None),
            Err(error) => return self.refuse(transport, input, error, out),
        };

        let (mut method, mut position) = match unlisted.as_deref() {
            Some((method, position)) => (method, *position),
            None => (&self.methods.all()[self.last_method as usize], self.last_method),
        };
        if transport == Transport::TtHeader
            && let Some(service) = headers.get(SERVICE)
            && let Some(labelled) = self.methods.find_labelled(service, &method.name, &mut self.last_method)
        {
            (method, position) = (labelled, self.last_method);
        }
        let oneway = method.oneway || kind == Kind::Oneway;
        let expansion = if style.zlib { body.len() } else { 0 };
        let (subject, reply_name) = (method.subject(body.len()), method.reply_name.clone());
        let mut call = Call::new(
            Request { arguments: body, subject, method: position, protocol, transport, oneway },
            Tag { name: reply_name, id, style, protocol, transport, envelope: Default::default() },
        );
        (call.method, call.oneway, call.expansion) = ((position != UNLISTED).then_some(position), oneway, expansion);
        (call.timeout, call.headers, call.packed) = (timeout, headers, call.request.subject.is_packed());
        // A blocking client's next call must see what its oneway call did, as it would on Apache's servers.
        call.order = if oneway { Some(Order::Serial) } else { style.any_order.then_some(Order::Any) };
        Ok(Some(call))
    }

    #[inline(never)]
    pub(super) fn next_of_any(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let transport = match self.transport {
            Some(transport) => transport,
            None => match self.open(input, out)? {
                Some(Transport::Http) => return self.decode_http(input, out),
                Some(transport) => transport,
                None => return Ok(None),
            },
        };
        self.discard(input);
        self.next(transport, input, out)
    }
}

impl codec::ServerCodec for ServerCodec {
    type Request = Request;
    type Response = Response;
    type Tag = Tag;

    #[inline(never)]
    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        match self.transport {
            Some(Transport::Framed) if self.unwanted == 0 => self.next(Transport::Framed, input, out),
            Some(Transport::Buffered) => self.next(Transport::Buffered, input, out),
            _ => self.next_of_any(input, out),
        }
    }

    #[inline]
    fn chore(&mut self) -> Option<Chore> {
        match self.detour.as_deref_mut()? {
            Detour::Gate(gate) => gate.chore(),
            Detour::Inflation(inflation) => inflation.chore.take(),
            Detour::Http(_) => None,
        }
    }

    fn unpack(request: &mut Request, room: &mut Room<'_>) -> Option<usize> {
        request.subject.unpack(&request.arguments, request.protocol, room)
    }

    #[inline]
    fn name(request: &Request) -> &[u8] {
        request.name().as_bytes()
    }

    #[inline(never)]
    fn encode(&mut self, tag: Tag, mut response: Response, out: &mut WriteBuf) {
        response.body.freeze();
        if response.rare.is_some() || !tag.write_plain(&response.body, out) {
            tag.write_response(&response, out);
        }
    }

    fn memory_of(response: &Response) -> usize {
        response.body.memory()
    }

    fn encode_failure(&mut self, tag: Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        match failure {
            Failure::Overloaded => tag.refuse(out),
            other => tag.fail(&ApplicationException::new(ExceptionKind::INTERNAL_ERROR, other.to_string()), out),
        }
        Ok(())
    }

    #[inline]
    fn is_error(response: &Response) -> bool {
        response.is_error()
    }

    #[inline]
    fn is_refusal(response: &Response) -> bool {
        response.rare.as_ref().is_some_and(|rare| rare.not_run)
    }
}

/// Keeps a pending inflation in the codec's detour, so that the codec of an idle connection stays small.
#[inline(never)]
fn inflate(
    detour: &mut Option<Box<Detour>>,
    input: &[u8],
    range: Range<usize>,
    limit: usize,
) -> Result<Option<Bytes>, WireError> {
    let mut pending = if let Some(Detour::Inflation(it)) = detour.take().map(|it| *it) { Some(it) } else { None };
    let inflated = inflation::inflate(&mut pending, input, range, limit);
    *detour = pending.map(|pending| Box::new(Detour::Inflation(pending)));
    inflated
}
