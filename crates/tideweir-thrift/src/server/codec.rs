use compact_str::CompactString;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Call, Decoded, Failure, Headers, ProtocolError};
use tideweir::{Connection, Order};

use super::request::UNLISTED;
use super::sasl::Gate;
use super::{Method, Methods, Request, Response};
use crate::message::{Head, Kind, NotRun, Outgoing};
use crate::transport::header::{Meta, SERVICE, Style};
use crate::transport::sasl::{self, Status};
use crate::transport::{Incoming, Reader, Unsendable};
use crate::{ApplicationException, Encode, ExceptionKind, Protocol, Transport, WireError};

/// Thrift for a server. It detects the transport of each connection and the protocol of each call, and answers in kind.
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
    /// Set until the client has authenticated, on a server that requires it.
    pub(super) gate: Option<Box<Gate>>,
    reader: Reader,
    last_method: u32,
    /// Unset until the connection's first bytes tell it.
    transport: Option<Transport>,
}

impl ServerCodec {
    /// The codec for a new connection to a service with these methods.
    pub fn new(methods: &Methods, connection: &Connection) -> Self {
        let reader = Reader::new(connection.max_message_size());
        Self { methods: methods.clone(), gate: None, reader, last_method: UNLISTED, transport: None }
    }

    /// Settles the transport, and returns it once calls may follow.
    #[cold]
    fn open(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Option<Transport>, ProtocolError> {
        if !self.gate.as_ref().is_some_and(|gate| gate.has_begun()) {
            match (Transport::detect(input)?, &self.gate) {
                // A length that is too large needs no more bytes to be refused.
                (None, _) => return Ok(self.reader.frame_end(input).map(|_| None)?),
                (Some(Transport::Sasl), Some(_)) => {}
                (Some(Transport::Sasl), None) => {
                    sasl::write(Status::Bad, b"this server does not use SASL", out);
                    return Err("the client uses SASL, and this server does not".into());
                }
                (Some(transport), None) => self.transport = Some(transport),
                (Some(transport), Some(_)) => {
                    let reason = "this server requires SASL";
                    explain(transport, input, ExceptionKind::UNSUPPORTED_CLIENT_TYPE, reason.into(), out);
                    return Err(format!("{reason}, and the client uses the {transport} transport").into());
                }
            }
        }
        if let Some(gate) = &mut self.gate
            && gate.negotiate(input, out)?
        {
            (self.gate, self.transport) = (None, Some(Transport::Sasl));
        }
        Ok(self.transport)
    }

    /// TTHeader names the service in a header, and not in the method's name.
    #[cold]
    fn route_by_header(&mut self, headers: &Headers, request: &mut Request) {
        let Some(service) = headers.get(SERVICE) else { return };
        let labelled = [service, &b":"[..], request.name.as_bytes()].concat();
        if let Some(method) = self.methods.find(&labelled, &mut self.last_method) {
            request.method = self.last_method;
            request.oneway = method.oneway;
        }
    }
}

impl codec::ServerCodec for ServerCodec {
    type Request = Request;
    type Response = Response;
    type Tag = Tag;

    #[inline]
    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let transport = match self.transport {
            Some(transport) => transport,
            None => match self.open(input, out)? {
                Some(transport) => transport,
                None => return Ok(None),
            },
        };
        let incoming = self.reader.next(transport, input, |Head { protocol, kind, name, id }| {
            if !matches!(kind, Kind::Call | Kind::Oneway) {
                return Err(WireError::Malformed("a server was sent a reply"));
            }
            let (method, position) = match self.methods.find(name, &mut self.last_method) {
                Some(method) => (method.clone(), self.last_method),
                None => (Method::unlisted(&String::from_utf8_lossy(name)), UNLISTED),
            };
            Ok((method, position, protocol, kind, id))
        });
        let Some(Incoming { head: (method, position, protocol, kind, id), body, style, timeout, headers }) =
            incoming.inspect_err(|error| explain_error(transport, input, error, out))?
        else {
            return Ok(None);
        };

        let Method { name, reply_name, oneway } = method;
        let mut request = Request { arguments: body, name, method: position, protocol, transport, oneway };
        if transport == Transport::TtHeader && !headers.is_empty() {
            self.route_by_header(&headers, &mut request);
        }
        request.oneway |= kind == Kind::Oneway;
        let (method, oneway) = (request.method(), request.oneway);
        let mut call = Call::new(request, Tag { name: reply_name, id, style, protocol, transport });
        (call.method, call.oneway, call.timeout, call.headers) = (method, oneway, timeout, headers);
        // A blocking client's next call must see what its oneway call did, as it would on Apache's servers.
        call.order = if oneway { Some(Order::Serial) } else { style.any_order.then_some(Order::Any) };
        Ok(Some(call))
    }

    #[inline]
    fn encode(&mut self, tag: Tag, response: Response, out: &mut WriteBuf) {
        let Response { mut body, rare, .. } = response;
        body.freeze();
        let sent = match rare.as_deref() {
            None => tag.write(Kind::Reply, &body, &Headers::new(), out),
            Some(rare) => tag.write_rare(rare.exception.as_ref(), &body, &rare.headers, out),
        };
        if let Err(error) = sent {
            tag.fail(&ApplicationException::new(ExceptionKind::INTERNAL_ERROR, error.to_string()), out);
        }
    }

    fn encode_failure(&mut self, tag: Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        match failure {
            Failure::Overloaded => tag.fail(&NotRun(true), out),
            other => tag.fail(&ApplicationException::new(ExceptionKind::INTERNAL_ERROR, other.to_string()), out),
        }
        Ok(())
    }

    #[inline]
    fn is_error(response: &Response) -> bool {
        response.is_error()
    }
}

/// What a reply echoes of its call.
#[derive(Debug)]
pub struct Tag {
    name: CompactString,
    id: i32,
    style: Style,
    protocol: Protocol,
    transport: Transport,
}

impl Tag {
    #[inline(always)]
    fn write(&self, kind: Kind, body: &WriteBuf, headers: &Headers, out: &mut WriteBuf) -> Result<(), Unsendable> {
        // Apache's C++ client cannot inflate a large reply.
        let meta = Meta { style: Style { zlib: false, ..self.style }, timeout: None, headers, service: None };
        self.transport.write(
            &Outgoing { protocol: self.protocol, kind, name: &self.name, id: self.id, body },
            &meta,
            out,
        )
    }

    #[inline(never)]
    fn write_rare(
        &self,
        exception: Option<&impl Encode>,
        result: &WriteBuf,
        headers: &Headers,
        out: &mut WriteBuf,
    ) -> Result<(), Unsendable> {
        let mut body = WriteBuf::new();
        exception.inspect(|exception| self.protocol.encode(*exception, &mut body));
        let (kind, body) = if exception.is_some() { (Kind::Exception, &body) } else { (Kind::Reply, result) };
        self.write(kind, body, headers, out)
    }

    /// Writes an exception of our own, which is short.
    fn fail(&self, exception: &impl Encode, out: &mut WriteBuf) {
        let sent = self.write_rare(Some(exception), &WriteBuf::new(), &Headers::new(), out);
        debug_assert!(sent.is_ok());
    }
}

#[cold]
fn explain_error(transport: Transport, input: &[u8], error: &WireError, out: &mut WriteBuf) {
    let kind = match error {
        WireError::Transform(_) => ExceptionKind::INVALID_TRANSFORM,
        WireError::HeaderProtocol(_) => ExceptionKind::INVALID_PROTOCOL,
        _ => ExceptionKind::PROTOCOL_ERROR,
    };
    explain(transport, input, kind, error.to_string(), out);
}

/// Tells the sender of the message at the front of `input` why its connection is about to close, if it can be told.
fn explain(transport: Transport, input: &[u8], kind: ExceptionKind, reason: String, out: &mut WriteBuf) {
    let tag = match Reader::salvage(transport, input) {
        (Some(Head { protocol, name, id, .. }), style) => {
            let name = Method::unlisted(&String::from_utf8_lossy(name)).reply_name;
            Tag { name, id, style, protocol, transport }
        }
        (None, style) if transport.has_headers() => {
            Tag { name: CompactString::default(), id: style.id, style, protocol: Protocol::Binary, transport }
        }
        (None, _) => return,
    };
    tag.fail(&ApplicationException::new(kind, reason), out);
}
