use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, Version};
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Call, Decoded, Failure, ProtocolError};
use tideweir::{Connection, Context, Order, Service};

use super::body::Kind;
use super::request::Requests;
use super::response::asks_to_close;
use super::stream::{self, Progress};
use super::{Body, Tag};
use crate::NOT_RUN;
use crate::message::{Violation, recycle};

/// About what a `HeaderMap` takes for each field that it has room for.
const FIELD_MEMORY: usize = 112;

/// HTTP/1.1 for a server. [`service`](crate::service) makes one for each connection.
///
/// Pipelined requests with a safe method run concurrently, others run alone, and responses leave in order.
///
/// - Middleware and a [`Service`] of your own get the request in a `Box`. Its trailers are checked and dropped.
/// - `Expect: 100-continue` is answered in its turn, once the head has passed the checks below.
/// - Keep-alive is the default in HTTP/1.1, and on request in HTTP/1.0. A response with `Connection: close` is the
///   last.
/// - The codec writes `Content-Length`, `Transfer-Encoding`, `Connection` and `Date`. No value can hold a line break.
/// - For `HEAD`, 204 and 304, the body is not sent and a stream is not started. HTTP/1.0 gets streams without chunks.
///
/// Folded headers, ambiguous lengths, a missing or repeated `Host`, and any transfer coding but chunked are refused. So
/// is a head over 64 KiB or 128 headers (414 or 431), and a body over the size limit (413). The refusal names the cause
/// and follows the earlier responses, and then the connection closes.
#[derive(Debug)]
pub struct ServerCodec {
    requests: Requests,
    paths: &'static [&'static str],
}

impl ServerCodec {
    /// The codec for a new connection.
    pub fn new(connection: &Connection) -> Self {
        Self::with_max_message_size(connection.max_message_size())
    }

    /// A codec that takes bodies of up to `bytes`, which should not be more than the server's own limit.
    pub fn with_max_message_size(bytes: usize) -> Self {
        Self { requests: Requests::new(bytes), paths: &[] }
    }

    /// Makes a request for one of `paths` a call to the [method](Service::methods) at the same position.
    ///
    /// That gives the path its own stats, and lets settings such as `run_on` and `exempt` name it.
    #[must_use]
    pub fn paths(self, paths: &'static [&'static str]) -> Self {
        Self { paths, ..self }
    }
}

impl codec::ServerCodec for ServerCodec {
    /// Boxed, since a request is 256 bytes and is moved a dozen times on its way to a handler.
    type Request = Box<Request<Bytes>>;
    type Response = Response<Body>;
    type Tag = Tag;

    #[inline]
    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let (request, tag) = match self.requests.next(input, out) {
            Ok(Some(next)) => next,
            Ok(None) => return Ok(None),
            Err(violation) => return Err(reject(violation, input, out)),
        };
        let mut call = Call::new(request, tag);
        let request = &call.request;
        call.method = self.paths.iter().position(|path| *path == request.uri().path()).map(|index| index as u32);
        call.order = Some(if request.method().is_safe() { Order::InOrder } else { Order::Serial });
        call.expansion = request.headers().capacity() * FIELD_MEMORY;
        call.last = tag.closes();
        Ok(Some(call))
    }

    #[inline]
    fn name(request: &Self::Request) -> &[u8] {
        request.uri().path().as_bytes()
    }

    #[inline]
    async fn serve<S: Service<Codec = Self>>(service: &S, cx: &Context, request: Self::Request) -> Response<Body> {
        let (version, is_head) = (request.version(), request.method() == Method::HEAD);
        let sending = {
            let response = service.call(cx, request).await;
            if !matches!(response.body().0, Kind::Stream(_)) {
                return response;
            }
            Box::pin(stream::send(cx, response, version, is_head))
        };
        sending.await
    }

    #[inline]
    fn encode(&mut self, tag: Tag, mut response: Response<Body>, out: &mut WriteBuf) {
        match (tag.progress, &response.body().0) {
            (Progress::NotBegun, Kind::Whole(body)) if !response.status().is_informational() => {
                let body_follows = tag.write_head(response.status(), response.headers(), body.len(), out);
                if body_follows {
                    out.put_shared(body);
                }
            }
            (Progress::NotBegun, _) => {
                let tag = tag.closing(self.is_last(&tag, &response));
                let reason = "the handler's response is not a final one";
                tag.write_text(StatusCode::INTERNAL_SERVER_ERROR, &HeaderMap::new(), b"", reason, out);
            }
            (Progress::Chunked, Kind::Sent { is_complete: true }) => out.put(b"0\r\n\r\n"),
            _ => {}
        }
        recycle(response.headers_mut());
    }

    fn encode_failure(&mut self, tag: Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        if tag.progress != Progress::NotBegun {
            return Err(format!("{failure} halfway through a response").into());
        }
        let (status, extra) = match failure {
            Failure::Overloaded => (StatusCode::SERVICE_UNAVAILABLE, format!("{NOT_RUN}: 1\r\n")),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
        };
        tag.write_text(status, &HeaderMap::new(), extra.as_bytes(), &failure.to_string(), out);
        Ok(())
    }

    /// HTTP/1.1 has no place for a message that nobody asked for, so pushes are dropped.
    fn encode_part(&mut self, tag: Option<&mut Tag>, part: Bytes, out: &mut WriteBuf) {
        if let Some(tag) = tag {
            stream::write_part(tag, &part, out);
        }
    }

    #[inline]
    fn memory_of(response: &Response<Body>) -> usize {
        response.body().as_bytes().map_or(0, |body| body.len())
    }

    fn is_error(response: &Response<Body>) -> bool {
        response.status().is_server_error() || matches!(response.body().0, Kind::Sent { is_complete: false })
    }

    #[inline]
    fn is_last(&self, tag: &Tag, response: &Response<Body>) -> bool {
        match response.body().0 {
            Kind::Sent { is_complete } => tag.closes() || !is_complete,
            _ => asks_to_close(response.headers()),
        }
    }
}

#[cold]
fn reject(violation: Violation, input: &[u8], out: &mut WriteBuf) -> ProtocolError {
    let tag = Tag::new(Version::HTTP_11, input.starts_with(b"HEAD "), true);
    tag.reject(violation.status, &HeaderMap::new(), violation.reason, out);
    format!("bad HTTP request: {violation}").into()
}
