//! Thrift over HTTP for a server: each POST, to any path, is one call.

use std::sync::LazyLock;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Call, Decoded, Headers, ProtocolError, ServerCodec as _};
use tideweir_http::StatusCode;
use tideweir_http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, ORIGIN};

use super::codec::Detour;
use super::{Method, Request, ServerCodec, Tag};
use crate::message::{Head, Kind, Outgoing};
use crate::transport::header::Style;
use crate::transport::{Unsendable, http};
use crate::{Bytes, Encode, Transport};

type Post = tideweir_http::Request<Bytes>;

static FIELDS: LazyLock<HeaderMap> =
    LazyLock::new(|| HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(http::MEDIA_TYPE))]));

impl ServerCodec {
    #[inline(never)]
    pub(super) fn decode_http(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let Some(Detour::Http(codec)) = self.detour.as_deref_mut() else { return Ok(None) };
        let Some(Call { request: post, tag: envelope, order, last, .. }) = codec.decode(input, out)? else {
            return Ok(None);
        };
        let (Head { protocol, kind, name, id }, arguments) =
            read(&post).map_err(|(status, reason)| reject(envelope, status, &reason, out))?;
        let (method, position) = match self.methods.find(name, &mut self.last_method) {
            Some(method) => (method.clone(), self.last_method),
            None => *self.methods.unlisted(name),
        };
        let (subject, Method { reply_name, oneway, .. }) = (method.subject(arguments.len()), method);
        let (transport, oneway) = (Transport::Http, oneway || kind == Kind::Oneway);
        if oneway {
            // Stock clients wait for this, so it must not wait for the handler.
            let _ = envelope.write_head(StatusCode::OK, &FIELDS, 0, out);
        }
        let request = Request { arguments, subject, method: position, protocol, transport, oneway };
        let tag = Tag { name: reply_name, id, style: Style::default(), protocol, transport, envelope };
        let mut call = Call::new(request, tag);
        (call.method, call.order, call.oneway, call.last) = (call.request.method(), order, oneway, last);
        (call.headers, call.packed) = (http::headers(post.headers()), call.request.subject.is_packed());
        Ok(Some(call))
    }
}

impl Tag {
    #[inline(never)]
    pub(super) fn write_http(
        &self,
        status: StatusCode,
        message: &Outgoing<'_>,
        headers: &Headers,
        out: &mut WriteBuf,
    ) -> Result<(), Unsendable> {
        let fields = if headers.is_empty() { &*FIELDS } else { &fields(headers)? };
        if self.envelope.write_head(status, fields, message.len(), out) {
            message.write(out);
        }
        Ok(())
    }

    /// The status is for proxies and most clients, and the exception for those that read the body whatever the status.
    #[cold]
    pub(super) fn refuse_http(&self, exception: &impl Encode, out: &mut WriteBuf) {
        let body = &self.protocol.serialize(exception).into();
        let message = Outgoing { protocol: self.protocol, kind: Kind::Exception, name: &self.name, id: self.id, body };
        let sent = self.write_http(StatusCode::SERVICE_UNAVAILABLE, &message, &Headers::new(), out);
        debug_assert!(sent.is_ok());
    }
}

/// Tells an HTTP client why its connection closes.
#[cold]
pub(super) fn reject(tag: tideweir_http::Tag, status: StatusCode, reason: &str, out: &mut WriteBuf) -> ProtocolError {
    let allow = (status == StatusCode::METHOD_NOT_ALLOWED).then_some((ALLOW, HeaderValue::from_static("POST")));
    tag.reject(status, &HeaderMap::from_iter(allow), reason, out);
    format!("an HTTP request was refused: {reason}").into()
}

fn read(post: &Post) -> Result<(Head<'_>, Bytes), (StatusCode, String)> {
    let (status, reason) = if post.method() != tideweir_http::Method::POST {
        (StatusCode::METHOD_NOT_ALLOWED, "this is a Thrift server: POST a call to it".to_owned())
    } else if is_forged(post.headers()) {
        (StatusCode::FORBIDDEN, format!("a call from a web page must have the Content-Type {}", http::MEDIA_TYPE))
    } else if post.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        (StatusCode::UNSUPPORTED_MEDIA_TYPE, "a call cannot be compressed".to_owned())
    } else {
        match http::read(post.body()) {
            Ok((head, arguments)) if matches!(head.kind, Kind::Call | Kind::Oneway) => return Ok((head, arguments)),
            Ok(_) => (StatusCode::BAD_REQUEST, "the body is a Thrift reply, not a call".to_owned()),
            Err(reason) => (StatusCode::BAD_REQUEST, format!("the body is not a Thrift call: {reason}")),
        }
    };
    Err((status, reason))
}

/// Any web page can make a browser post a form or plain text here. For Thrift's types, the browser asks us first.
fn is_forged(fields: &HeaderMap) -> bool {
    let media_type = || fields.get(CONTENT_TYPE).map_or(&b""[..], HeaderValue::as_bytes);
    let is_thrift = |known: &str| media_type().starts_with(known.as_bytes());
    fields.contains_key(ORIGIN) && !is_thrift(http::MEDIA_TYPE) && !is_thrift("application/vnd.apache.thrift")
}

fn fields(headers: &Headers) -> Result<HeaderMap, Unsendable> {
    let mut fields = FIELDS.clone();
    for (name, value) in headers.iter() {
        let unfit = || Unsendable::Field(name.escape_ascii().to_string());
        let field = HeaderName::from_bytes(name).map_err(|_| unfit())?;
        if !http::is_envelope(&field) {
            let value = HeaderValue::from_maybe_shared(value.clone()).map_err(|_| unfit())?;
            fields.try_append(field, value).map_err(|_| unfit())?;
        }
    }
    Ok(fields)
}
