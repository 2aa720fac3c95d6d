use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONNECTION, COOKIE, HOST, TRANSFER_ENCODING};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::Endpoint;
use tideweir::codec::{self, Content, Envelope, Failure, ProtocolError, Received, Reply, Reuse, Symptom};
use tideweir::net::Address;

use super::cookies::{Jar, Scope};
use super::{request, response};
use crate::NOT_RUN;
use crate::message::{Extent, HeadSearch, Piece, Violation, has_token, write_chunk};

/// HTTP/1.1 for a client. [`ClientBuilder::connector`](crate::ClientBuilder::connector) makes one for each connection.
///
/// The first part of a streamed response has the status and headers; each later part has only a piece of the body.
pub struct ClientCodec {
    settings: Arc<Settings>,
    host: HeaderValue,
    sent: VecDeque<Sent>,
    search: HeadSearch,
    arriving: Option<Box<response::Head>>,
    speaks_http: bool,
}

/// What the connections of one client share.
pub(super) struct Settings {
    pub(super) host: Option<HeaderValue>,
    pub(super) target: PathAndQuery,
    pub(super) headers: HeaderMap,
    pub(super) cookies: Option<Mutex<Jar>>,
    pub(super) is_secure: bool,
    pub(super) pipelining: bool,
    pub(super) max_message_size: usize,
}

/// What a response needs to know of its request.
struct Sent {
    id: u32,
    is_head: bool,
    streamed: bool,
    closes: bool,
    cookies: Option<Box<Scope>>,
}

impl ClientCodec {
    pub(super) fn with_settings(settings: Arc<Settings>, endpoint: &Endpoint) -> Self {
        let host = settings.headers.get(HOST).or(settings.host.as_ref()).cloned().unwrap_or_else(|| host_of(endpoint));
        let (search, arriving, speaks_http) = Default::default();
        Self { settings, host, sent: VecDeque::with_capacity(1), search, arriving, speaks_http }
    }

    /// For a protocol that rides on HTTP: writes the head of a POST to the client's path. `len` bytes must follow.
    pub fn begin_post(&mut self, len: usize, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        self.begin(&Method::POST, None, &HeaderMap::new(), Some(len), call, out)
    }

    fn begin(
        &mut self,
        method: &Method,
        target: Option<&PathAndQuery>,
        headers: &HeaderMap,
        len: Option<usize>,
        call: Envelope<'_>,
        out: &mut WriteBuf,
    ) -> Result<(), ProtocolError> {
        let (settings, headers) = (&*self.settings, &*request::merge(headers, call.headers)?);
        let (target, host) = (target.unwrap_or(&settings.target), headers.get(HOST).unwrap_or(&self.host));
        let jar = settings.cookies.as_ref();
        let jar = jar.filter(|_| !headers.contains_key(AUTHORIZATION) && !headers.contains_key(COOKIE));
        let scope = jar.map(|_| Scope { host: host.clone(), target: target.clone(), is_secure: settings.is_secure });
        let cookies = jar.zip(scope.as_ref()).and_then(|(jar, scope)| jar.lock().header(scope, SystemTime::now()));
        request::Head { method, target, host, headers, defaults: &settings.headers, cookies, len }.write(out);

        let connection = headers.get(CONNECTION).or(settings.headers.get(CONNECTION));
        self.sent.push_back(Sent {
            id: call.id,
            is_head: method == Method::HEAD,
            streamed: call.streamed,
            closes: connection.is_some_and(|value| has_token(value.as_bytes(), "close")),
            cookies: scope.map(Box::new),
        });
        Ok(())
    }

    /// Takes the next head that is not an interim one.
    fn next_head(&mut self, input: &mut ReadBuf) -> Result<Option<response::Head>, Violation> {
        while let Some(bytes) = self.search.candidate(input).filter(|bytes| !bytes.is_empty()) {
            let sent = self.sent.front();
            let Some(head) = response::parse(bytes, sent.is_some_and(|sent| sent.is_head))? else { break };
            let sent = sent.ok_or(Violation::bad("a response came that answers no request"))?;
            input.skip(head.len);
            (self.search, self.speaks_http) = (HeadSearch::default(), true);
            if !head.response.status().is_informational() {
                if let Some((jar, scope)) = self.settings.cookies.as_ref().zip(sent.cookies.as_ref()) {
                    jar.lock().store(head.response.headers(), scope, SystemTime::now());
                }
                return Ok(Some(head));
            }
        }
        Ok(None)
    }

    fn go_on(&mut self, input: &mut ReadBuf, at_eof: bool) -> Received<Self> {
        let Some(&Sent { id, streamed, .. }) = self.sent.front() else { return Ok(None) };
        let Some(head) = &mut self.arriving else { return Ok(None) };
        let ends_here = at_eof && matches!(head.extent, Extent::UntilClose);
        // The head of a response that is being streamed has gone to the caller, and left a default one here.
        if streamed && !is_refusal(&head.response) {
            return Ok(match next_piece(&mut head.extent, input)? {
                Some(piece) => Some(Reply::to(id, Content::Part(Response::new(piece)))),
                None if ends_here || has_ended(&head.extent) => {
                    self.arriving.take().and_then(|head| self.conclude(Content::End, head.closes))
                }
                None => None,
            });
        }
        let has_arrived = head.extent.has_arrived(input, 0, self.settings.max_message_size)? || ends_here;
        Ok(self.arriving.take_if(|_| has_arrived).and_then(|head| self.whole(*head, input)))
    }

    fn whole(&mut self, head: response::Head, input: &mut ReadBuf) -> Option<Reply<Response<Bytes>>> {
        let response = head.response.map(|_| head.extent.take(input));
        let content = match is_refusal(&response) {
            true => Content::Refused(Failure::Overloaded.into()),
            false => Content::Response(response),
        };
        self.conclude(content, head.closes)
    }

    fn conclude(&mut self, content: Content<Response<Bytes>>, closes: bool) -> Option<Reply<Response<Bytes>>> {
        let sent = self.sent.pop_front()?;
        let mut reply = Reply::to(sent.id, content);
        // RFC 9112 section 9.6: after a response that closes, a server processes no further request.
        reply.reuse = if closes || sent.closes { Reuse::Close } else { Reuse::Keep };
        Some(reply)
    }
}

impl codec::ClientCodec for ClientCodec {
    type Request = Request<Bytes>;
    type Response = Response<Bytes>;

    fn encode(
        &mut self,
        request: &Request<Bytes>,
        call: Envelope<'_>,
        out: &mut WriteBuf,
    ) -> Result<(), ProtocolError> {
        let (method, uri, headers, body) = (request.method(), request.uri(), request.headers(), request.body());
        if method == Method::CONNECT {
            return Err("CONNECT is not supported".into());
        }
        if uri
            .authority()
            .is_some_and(|authority| !authority.as_str().as_bytes().eq_ignore_ascii_case(self.host.as_ref()))
        {
            return Err("the request names a host other than the client's: give only a path that begins with /".into());
        }
        let is_chunked = headers.contains_key(TRANSFER_ENCODING);
        if headers.get_all(TRANSFER_ENCODING).iter().any(|value| !value.as_bytes().eq_ignore_ascii_case(b"chunked")) {
            return Err("chunked is the only supported transfer coding".into());
        }
        self.begin(method, uri.path_and_query(), headers, (!is_chunked).then_some(body.len()), call, out)?;
        if is_chunked {
            write_chunk(body, out);
            out.put(b"0\r\n\r\n");
        } else {
            out.put_shared(body);
        }
        Ok(())
    }

    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        if self.arriving.is_some() {
            return self.go_on(input, false);
        }
        let Some(mut head) = self.next_head(input)? else { return Ok(None) };
        let streamed = self.sent.front().filter(|sent| sent.streamed && !is_refusal(&head.response));
        let reply = match streamed {
            Some(sent) => Some(Reply::to(sent.id, Content::Part(std::mem::take(&mut head.response)))),
            None if head.extent.has_arrived(input, 0, self.settings.max_message_size)? => {
                return Ok(self.whole(head, input));
            }
            None => None,
        };
        self.arriving = Some(Box::new(head));
        Ok(reply)
    }

    fn decode_eof(&mut self, input: &mut ReadBuf) -> Received<Self> {
        self.decode(input)?.map_or_else(|| self.go_on(input, true), |reply| Ok(Some(reply)))
    }

    fn pipelines(&self) -> bool {
        self.settings.pipelining
    }

    fn answers_oneway(&self) -> bool {
        true
    }

    fn diagnose(&self, symptom: Symptom, input: &[u8]) -> Option<String> {
        let hint = match (symptom, input) {
            _ if self.speaks_http || input.starts_with(b"HTTP/") => return None,
            (_, [0x15 | 0x16, ..]) => "the server expects TLS: use an https:// URL",
            (Symptom::Silent, _) => return None,
            _ if self.settings.is_secure => "the server may not speak HTTP/1.1",
            _ => "the server may not speak HTTP/1.1, or may expect https://",
        };
        Some(hint.to_owned())
    }
}

fn is_refusal(response: &Response<Bytes>) -> bool {
    response.status() == StatusCode::SERVICE_UNAVAILABLE && response.headers().contains_key(NOT_RUN)
}

/// Takes whatever has arrived of a body, without its framing.
fn next_piece(extent: &mut Extent, input: &mut ReadBuf) -> Result<Option<Bytes>, Violation> {
    let len = match extent {
        Extent::Length(owed) => {
            let len = (*owed).min(input.len() as u64);
            *owed -= len;
            len as usize
        }
        Extent::Chunked { chunks, .. } => loop {
            match chunks.next(input)? {
                Some(Piece::Framing(len)) => input.skip(len),
                Some(Piece::Data(len)) => break len,
                None => break 0,
            }
        },
        Extent::UntilClose => input.len(),
    };
    Ok((len > 0).then(|| input.take(len)))
}

fn has_ended(extent: &Extent) -> bool {
    match extent {
        Extent::Length(owed) => *owed == 0,
        Extent::Chunked { chunks, .. } => chunks.have_ended(),
        Extent::UntilClose => false,
    }
}

fn host_of(endpoint: &Endpoint) -> HeaderValue {
    let host = endpoint.host();
    let port = match endpoint.address() {
        Address::Ip(address) => format!(":{}", address.port()),
        Address::Host(_, port) => format!(":{port}"),
        Address::Unix(_) => String::new(),
    };
    let host = if host.contains(':') { format!("[{host}]{port}") } else { host + &port };
    HeaderValue::try_from(host).unwrap_or(HeaderValue::from_static(""))
}
