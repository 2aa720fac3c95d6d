//! From bytes to requests.

use std::mem::MaybeUninit;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Method, Request, StatusCode, Uri, Version};
use tideweir::buffer::{ReadBuf, WriteBuf};

use super::Tag;
use crate::message::{Extent, Fields, HeadSearch, MAX_FIELDS, Violation, head_error, header_map};

/// Cuts requests out of a connection's bytes.
#[derive(Debug)]
pub(super) struct Requests {
    limit: usize,
    search: HeadSearch,
    /// The length of a head whose body is arriving. Nothing parsed is kept meanwhile, since no budget would count it.
    awaited: Option<(usize, Extent)>,
}

type Tagged = (Box<Request<Bytes>>, Tag);

struct Head {
    request: Box<Request<Bytes>>,
    tag: Tag,
    len: usize,
    extent: Extent,
    expects_continue: bool,
}

impl Requests {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, search: HeadSearch::default(), awaited: None }
    }

    /// After an error, `input` still begins with the request at fault.
    #[inline]
    pub(super) fn next(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Option<Tagged>, Violation> {
        if let Some((start, extent)) = &mut self.awaited
            && !extent.has_arrived(input, *start, self.limit)?
        {
            return Ok(None);
        }
        let Some(bytes) = self.search.candidate(input) else { return Ok(None) };
        let Some(Head { mut request, tag, len, mut extent, expects_continue }) = parse(bytes)? else { return Ok(None) };
        self.search = HeadSearch::default();
        if let Some((_, arrived)) = self.awaited.take() {
            extent = arrived;
        } else if !extent.has_arrived(input, len, self.limit)? {
            if expects_continue {
                out.put(b"HTTP/1.1 100 Continue\r\n\r\n");
            }
            self.awaited = Some((len, extent));
            return Ok(None);
        }
        input.skip(len);
        *request.body_mut() = extent.take(input);
        Ok(Some((request, tag)))
    }
}

#[inline]
fn parse(bytes: &[u8]) -> Result<Option<Head>, Violation> {
    let mut room = [const { MaybeUninit::uninit() }; MAX_FIELDS];
    let mut parsed = httparse::Request::new(&mut []);
    let len = match parsed.parse_with_uninit_headers(bytes, &mut room) {
        Ok(httparse::Status::Complete(len)) => len,
        Ok(httparse::Status::Partial) => return HeadSearch::check_partial(bytes).map(|()| None),
        Err(error) => return Err(head_error(error, bytes)),
    };
    let version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let fields = Fields::read(parsed.headers)?;
    let extent = fields.extent(version)?.unwrap_or(Extent::Length(0));
    check(&fields, version)?;

    let mut request = Box::<Request<Bytes>>::default();
    *request.version_mut() = version;
    *request.method_mut() = method(parsed.method.unwrap_or_default())?;
    *request.headers_mut() = header_map(parsed.headers)?;
    // A new request's target is already `/`.
    if let Some(target) = parsed.path.filter(|target| *target != "/") {
        *request.uri_mut() = Uri::try_from(target).map_err(|_| BAD_TARGET)?;
        if !target.starts_with('/') {
            settle_unusual_target(&mut request)?;
        }
    }
    let tag = Tag::new(version, request.method() == Method::HEAD, fields.closes(version));
    let expects_continue = fields.expects_continue && version == Version::HTTP_11;
    Ok(Some(Head { request, tag, len, extent, expects_continue }))
}

const BAD_TARGET: Violation = Violation::bad("the request's target is neither a path nor an absolute URL");

#[inline]
fn check(fields: &Fields<'_>, version: Version) -> Result<(), Violation> {
    Err(match fields.hosts {
        0 if version == Version::HTTP_11 => Violation::bad("it has no Host"),
        2.. => Violation::bad("it has more than one Host"),
        _ if !is_host(fields.host) => Violation::bad("Host is not a host and port"),
        _ if fields.expects_other => {
            Violation::new(StatusCode::EXPECTATION_FAILED, "100-continue is the only supported expectation")
        }
        _ => return Ok(()),
    })
}

/// `uri-host [ ":" port ]`, which may be empty.
#[inline]
fn is_host(text: &[u8]) -> bool {
    let is_plain = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'A'..=b'Z' | b'!' | b'$'..=b'.' | b';' | b'=' | b'_' | b'~');
    let port = match text {
        [b'[', literal @ ..] => {
            let len = literal.iter().take_while(|byte| is_plain(byte) || **byte == b':').count();
            let Some(port) = literal[len..].strip_prefix(b"]") else { return false };
            port
        }
        _ => &text[text.iter().take_while(|byte| is_plain(byte)).count()..],
    };
    port.split_first().is_none_or(|(colon, digits)| *colon == b':' && digits.iter().all(u8::is_ascii_digit))
}

#[inline]
fn method(name: &str) -> Result<Method, Violation> {
    match name {
        "GET" => Ok(Method::GET),
        // A success would turn the connection into a tunnel.
        "CONNECT" => Err(Violation::new(StatusCode::NOT_IMPLEMENTED, "CONNECT is not supported")),
        _ => Method::from_bytes(name.as_bytes()).map_err(|_| Violation::bad("the method is malformed")),
    }
}

/// An absolute URL overrides `Host`, so that handlers need look in one place only.
#[cold]
fn settle_unusual_target(request: &mut Request<Bytes>) -> Result<(), Violation> {
    if request.uri() == "*" && request.method() == Method::OPTIONS {
        return Ok(());
    }
    let authority = request.uri().scheme().and(request.uri().authority()).map(|authority| authority.as_str());
    let host = authority.filter(|host| is_host(host.as_bytes())).and_then(|host| HeaderValue::from_str(host).ok());
    request.headers_mut().insert(HOST, host.ok_or(BAD_TARGET)?);
    Ok(())
}
