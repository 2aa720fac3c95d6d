use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Chore, Content, Envelope, Failure, Handshake, ProtocolError, Received, Reuse, Symptom};

use super::hint::hint;
use super::http::Carrier;
use super::sasl::{Exchange, Layer};
use super::{Call, Reply};
use crate::message::{Head, Kind, MAX_NAME, NotRun, Outgoing};
use crate::transport::header::{Meta, RETIRE, Style};
use crate::transport::inflation::{self, Inflation};
use crate::transport::{Incoming, Reader, zlib};
use crate::{Protocol, Transport, WireError};

/// Thrift for a client: one transport, and for each call the protocol of its arguments.
///
/// [`ClientBuilder::codec`](crate::ClientBuilder::codec) makes one.
pub struct ClientCodec {
    pub(super) transport: Transport,
    /// That of the latest call, for hints.
    pub(super) protocol: Protocol,
    pub(super) zlib: bool,
    pub(super) any_order: bool,
    pub(super) reader: Reader,
    pub(super) inflation: Option<Inflation>,
    /// Whoever drives the codec has asked for chores, and so will run them.
    pub(super) may_defer: bool,
    pub(super) exchange: Option<Box<Exchange>>,
    /// Set if SASL agreed to sign or encrypt.
    pub(super) layer: Option<Box<Layer>>,
    pub(super) http: Option<Box<Carrier>>,
    /// The server is known to use our transport. HTTP never sets it, and so keeps off the common path.
    pub(super) confirmed: bool,
}

impl codec::ClientCodec for ClientCodec {
    type Request = Call;
    type Response = Reply;

    fn handshake(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Handshake, ProtocolError> {
        let Some(exchange) = &mut self.exchange else { return Ok(Handshake::Done) };
        let next = exchange.step(input, out)?;
        if next == Handshake::Done {
            self.layer = self.exchange.take().and_then(|exchange| exchange.into_layer());
            self.confirmed = true;
        }
        Ok(next)
    }

    #[inline]
    fn encode(&mut self, request: &Call, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        let (transport, protocol, id) = (self.transport, request.protocol, call.id as i32);
        if request.name.len() > MAX_NAME || protocol == Protocol::Json {
            check_unusual(transport, request)?;
        }
        self.protocol = protocol;
        // Kitex and Volo take the service from a header.
        let split = if transport == Transport::TtHeader { request.name.split_once(':') } else { None };
        let (service, name) = split.map_or((None, &*request.name), |(service, name)| (Some(service), name));
        let kind = if call.oneway { Kind::Oneway } else { Kind::Call };
        let message = Outgoing { protocol, kind, name, id, body: &request.arguments };
        if let Some(layer) = &mut self.layer {
            return layer.write(&message, out);
        }
        if let Some(http) = &mut self.http {
            return http.write(&message, call, out);
        }
        let style = Style { id, any_order: self.any_order, zlib: self.zlib, framed: transport == Transport::TtHeader };
        let timeout = call.timeout.filter(|_| !call.oneway);
        Ok(transport.write(&message, &Meta { style, timeout, headers: call.headers, service }, out)?)
    }

    #[inline(always)]
    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        if !self.confirmed {
            if let Some(http) = &mut self.http {
                return http.read(input, false);
            }
            match Transport::detect(input)? {
                None => return Ok(None),
                Some(found) if found == self.transport => self.confirmed = true,
                Some(found) => return Err(WireError::OtherTransport(found).into()),
            }
        }
        let (transport, input) = match &mut self.layer {
            None => (self.transport, input),
            Some(layer) => (Transport::Buffered, layer.read(input, self.reader.limit())?),
        };
        let keep = |Head { protocol, kind, id, .. }: Head<'_>| match kind {
            Kind::Reply | Kind::Exception => Ok((protocol, kind == Kind::Exception, id)),
            Kind::Call | Kind::Oneway => Err(WireError::Malformed("a client was sent a call")),
        };
        let inflate = |input: &[u8], range, limit| match self.may_defer {
            true => inflation::inflate(&mut self.inflation, input, range, limit),
            false => zlib::inflate(&input[range], limit).map(Some),
        };
        let incoming = self.reader.next(transport, input, keep, inflate)?;
        let Some(Incoming { head: (protocol, is_exception, id), body, headers, style, .. }) = incoming else {
            return Ok(None);
        };
        let retire = transport == Transport::TtHeader && headers.get(RETIRE).is_some();
        let expansion = if style.zlib { body.len() } else { 0 };
        let content = match is_exception && NotRun::marks(protocol, &body) {
            true => Content::Refused(Failure::Overloaded.into()),
            false => Content::Response(Reply { body, protocol, headers, is_exception }),
        };
        let mut reply = codec::Reply::to(id as u32, content);
        reply.reuse = if retire { Reuse::Retire } else { Reuse::Keep };
        reply.expansion = expansion;
        Ok(Some(reply))
    }

    #[inline]
    fn chore(&mut self) -> Option<Chore> {
        self.may_defer = true;
        self.inflation.as_mut()?.chore.take()
    }

    fn decode_eof(&mut self, input: &mut ReadBuf) -> Received<Self> {
        self.http.as_mut().map_or(Ok(None), |http| http.read(input, true))
    }

    fn pipelines(&self) -> bool {
        self.http.as_ref().is_none_or(|http| http.pipelines())
    }

    fn answers_oneway(&self) -> bool {
        self.http.is_some()
    }

    #[inline]
    fn method(request: &Call) -> &[u8] {
        request.name.as_bytes()
    }

    fn diagnose(&self, symptom: Symptom, input: &[u8]) -> Option<String> {
        if let Some(http) = &self.http {
            return http.diagnose(symptom, input);
        }
        let understood = self.confirmed || self.exchange.as_ref().is_some_and(|exchange| exchange.is_past_doubt());
        if understood { None } else { hint(self.transport, self.protocol, symptom, input) }
    }
}

#[cold]
fn check_unusual(transport: Transport, call: &Call) -> Result<(), ProtocolError> {
    if call.name.len() > MAX_NAME {
        return Err(format!("a method name of {} bytes is over the limit of {MAX_NAME}", call.name.len()).into());
    }
    if matches!(transport, Transport::Header | Transport::TtHeader) {
        return Err(format!("the {transport} transport cannot carry JSON: set `protocol` to binary or compact").into());
    }
    if call.name.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
        return Err(format!("{:?} is not a method name", call.name).into());
    }
    Ok(())
}
