use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Call, Decoded, Failure, Headers, ProtocolError};
use tideweir::{Connection, Order};

use super::request::UNLISTED;
use super::sasl::Gate;
use super::{Method, Methods, Request, Response, Tag};
use crate::message::{Head, Kind, NotRun};
use crate::transport::header::SERVICE;
use crate::transport::sasl::{self, Status};
use crate::transport::{Incoming, MAX_FRAME, Reader};
use crate::{ApplicationException, ExceptionKind, Transport, WireError};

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
    pub(super) detour: Option<Box<Detour>>,
    reader: Reader,
    pub(super) last_method: u32,
    /// How much is still to come of a frame that was refused for its size.
    unwanted: u32,
    /// Unset until the connection's first bytes tell it, and while it is on a detour.
    transport: Option<Transport>,
}

/// What takes a connection off the common path.
pub(super) enum Detour {
    /// The server requires SASL, and the client has not yet authenticated.
    Gate(Gate),
    Http(tideweir_http::ServerCodec),
}

impl ServerCodec {
    /// The codec for a new connection to a service with these methods.
    pub fn new(methods: &Methods, connection: &Connection) -> Self {
        let reader = Reader::new(connection.max_message_size());
        Self { methods: methods.clone(), detour: None, reader, last_method: UNLISTED, unwanted: 0, transport: None }
    }

    /// Settles the transport, and returns it once calls may follow.
    #[cold]
    fn open(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Option<Transport>, ProtocolError> {
        let gate = match self.detour.as_deref_mut() {
            Some(Detour::Http(_)) => return Ok(Some(Transport::Http)),
            Some(Detour::Gate(gate)) => Some(gate),
            None => None,
        };
        if !gate.as_ref().is_some_and(|gate| gate.has_begun()) {
            match (Transport::detect(input)?, &gate) {
                // A length that is too large needs no more bytes to be refused.
                (None, _) => return Ok(self.reader.frame_end(input).map(|_| None)?),
                (Some(Transport::Sasl), Some(_)) => {}
                (Some(Transport::Sasl), None) => {
                    sasl::write(Status::Bad, b"this server does not use SASL", out);
                    return Err("the client uses SASL, and this server does not".into());
                }
                (Some(Transport::Http), None) => {
                    let codec = tideweir_http::ServerCodec::with_max_message_size(self.reader.limit());
                    self.detour = Some(Box::new(Detour::Http(codec)));
                    return Ok(Some(Transport::Http));
                }
                (Some(Transport::Http), Some(_)) => {
                    let status = tideweir_http::StatusCode::FORBIDDEN;
                    return Err(super::http::reject(Default::default(), status, "this server requires SASL", out));
                }
                (Some(transport), None) => self.transport = Some(transport),
                (Some(transport), Some(_)) => {
                    let reason = "this server requires SASL";
                    let exception = ApplicationException::new(ExceptionKind::UNSUPPORTED_CLIENT_TYPE, reason);
                    Tag::salvage(transport, input).inspect(|tag| tag.fail(&exception, out));
                    return Err(format!("{reason}, and the client uses the {transport} transport").into());
                }
            }
        }
        if let Some(gate) = gate
            && gate.negotiate(input, out)?
        {
            (self.detour, self.transport) = (None, Some(Transport::Sasl));
        }
        Ok(self.transport)
    }

    /// Tells the sender of the message at the front of `input` what is wrong with it.
    ///
    /// A frame that is only too large can be skipped, which spares the calls behind it. All else closes the connection.
    #[cold]
    fn refuse(
        &mut self,
        transport: Transport,
        input: &[u8],
        error: WireError,
        out: &mut WriteBuf,
    ) -> Result<(), ProtocolError> {
        let kind = match error {
            WireError::Transform(_) => ExceptionKind::INVALID_TRANSFORM,
            WireError::HeaderProtocol(_) => ExceptionKind::INVALID_PROTOCOL,
            _ => ExceptionKind::PROTOCOL_ERROR,
        };
        Tag::salvage(transport, input)
            .inspect(|tag| tag.fail(&ApplicationException::new(kind, error.to_string()), out));

        // A oneway call's sender reads no answer, so only a close tells it, and the log, that the call was lost.
        let is_answered = Reader::salvage(transport, input).0.is_some_and(|Head { kind, name, .. }| {
            kind == Kind::Call && !self.methods.find(name, &mut self.last_method).is_some_and(|method| method.oneway)
        });
        let frame_len = input.first_chunk().copied().map(u32::from_be_bytes).filter(|len| *len as usize <= MAX_FRAME);
        match (&error, frame_len) {
            (WireError::TooLarge { .. }, Some(len)) if is_answered && transport != Transport::Buffered => {
                self.unwanted = 4 + len;
                Ok(())
            }
            _ => Err(error.into()),
        }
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
                Some(Transport::Http) => return self.decode_http(input, out),
                Some(transport) => transport,
                None => return Ok(None),
            },
        };
        let Incoming { head: (method, position, protocol, kind, id), body, style, timeout, headers } = loop {
            if self.unwanted > 0 {
                let len = input.len().min(self.unwanted as usize);
                input.skip(len);
                self.unwanted -= len as u32;
            }
            let incoming = self.reader.next(transport, input, |Head { protocol, kind, name, id }| {
                if !matches!(kind, Kind::Call | Kind::Oneway) {
                    return Err(WireError::Malformed("a server was sent a reply"));
                }
                let (method, position) = match self.methods.find(name, &mut self.last_method) {
                    Some(method) => (method.clone(), self.last_method),
                    None => self.methods.unlisted(name),
                };
                Ok((method, position, protocol, kind, id))
            });
            match incoming {
                Ok(Some(incoming)) => break incoming,
                Ok(None) => return Ok(None),
                Err(error) => self.refuse(transport, input, error, out)?,
            }
        };

        let Method { name, reply_name, oneway } = method;
        let mut request = Request { arguments: body, name, method: position, protocol, transport, oneway };
        if transport == Transport::TtHeader && !headers.is_empty() {
            self.route_by_header(&headers, &mut request);
        }
        request.oneway |= kind == Kind::Oneway;
        let (method, oneway) = (request.method(), request.oneway);
        let expansion = if style.zlib { request.arguments.len() } else { 0 };
        let mut call =
            Call::new(request, Tag { name: reply_name, id, style, protocol, transport, envelope: Default::default() });
        (call.method, call.oneway, call.expansion) = (method, oneway, expansion);
        (call.timeout, call.headers) = (timeout, headers);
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
            Some(rare) if rare.not_run => return drop(self.encode_failure(tag, Failure::Overloaded, out)),
            Some(rare) => tag.write_rare(rare.exception.as_ref(), &body, &rare.headers, out),
        };
        if let Err(error) = sent {
            tag.fail(&ApplicationException::new(ExceptionKind::INTERNAL_ERROR, error.to_string()), out);
        }
    }

    fn encode_failure(&mut self, tag: Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        match failure {
            Failure::Overloaded if tag.transport == Transport::Http => tag.refuse_http(&NotRun(true), out),
            Failure::Overloaded => tag.fail(&NotRun(true), out),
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
