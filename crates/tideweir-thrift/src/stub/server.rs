//! One call on a server: decode, run the handler, encode.

use std::future;

use tideweir::Context;
use tideweir::buffer::WriteBuf;

use super::{BoxError, Returned, Throws, decode};
use crate::protocol::{
    Cost, Decode, DecodeError, DecodeErrorKind, Encode, INLINE_EFFORT, Input, Limits, Protocol, Type, Whole, Writer,
};
use crate::server::decoder;
use crate::{ApplicationException, Error, ExceptionKind, Method, Request, Response};

/// The engine reserves enough for a request of up to this size to be copied by its handler.
const DECODED_IN_PLACE: usize = 4 << 10;

/// A method whose arguments `A` are decoded before its call starts.
pub fn method<A: Decode + Send + 'static>(name: &'static str) -> Method {
    Method::new(name).decoded_from(0, decoder::<A>())
}

/// The same for arguments that have no container, and so take little more memory than their bytes do. A small call
/// then decodes them in place, which spares it an allocation.
pub fn flat_method<A: Decode + Send + 'static>(name: &'static str) -> Method {
    Method::new(name).decoded_from(DECODED_IN_PLACE + 1, decoder::<A>())
}

/// Answers `request` with `handle`. `throws` are the field ids of the method's exceptions.
///
/// A small call spends most of its time here on moving values, so each is moved as few times as it can be. The rare
/// ways round are boxed, to keep the future small.
#[inline(always)]
#[expect(clippy::manual_async_fn, reason = "an async fn would store its arguments twice")]
pub fn serve<A, T, E, F>(
    cx: &Context,
    request: &Request,
    throws: &'static [i16],
    handle: impl FnOnce(A) -> F,
) -> impl Future<Output = Response>
where
    A: Decode + Send + 'static,
    T: Returned,
    E: Throws,
    F: Future<Output = Result<T, Error<E>>>,
{
    async move {
        let handling = match arguments(cx, request) {
            Ok(arguments) => handle(arguments),
            Err(error) => return bad_arguments(&error),
        };
        let answer = {
            let result = handling.await;
            let mut body = WriteBuf::new();
            if let Ok(value) = &result
                && request.protocol().encode_within(&Success(value), &mut body, INLINE_EFFORT)
            {
                return with_headers(Response::reply(body), cx, request);
            }
            respond(result, throws, request.protocol())
        };
        let response = match answer {
            Answer::Ready(response) => response,
            Answer::Job(job) => Box::pin(cx.offload(job)).await,
        };
        with_headers(response, cx, request)
    }
}

/// The body of a method that a handler leaves out. Clients see what a server without the method would send.
pub fn not_implemented<T, E>(method: &str) -> future::Ready<Result<T, Error<E>>> {
    let exception = ApplicationException::new(ExceptionKind::UNKNOWN_METHOD, format!("{method} is not implemented"));
    future::ready(Err(Error::Failed(Box::new(exception))))
}

#[inline(always)]
fn arguments<A: Decode + 'static>(cx: &Context, request: &Request) -> Result<A, DecodeError> {
    if let Some(unpacked) = request.subject.take_arguments() {
        return unpacked.map(decode::unbox);
    }
    let (bytes, connection, mut cost) = (request.arguments(), cx.connection(), Cost::default());
    let limits = Limits { depth: connection.max_depth(), memory: connection.max_decoded_size() };
    let arguments = request.protocol().read(&Whole::NEW, || Input::new(bytes, limits), &mut cost);
    // A request that middleware has cloned comes here whatever its size.
    if cost.memory > DECODED_IN_PLACE && arguments.is_ok() {
        cx.hold(cost.memory);
    }
    arguments
}

#[inline(always)]
fn with_headers(response: Response, cx: &Context, request: &Request) -> Response {
    if request.has_headers() { response.with_headers(cx.take_reply_headers()) } else { response }
}

/// A response, or the job that makes it if that is much work.
enum Answer {
    Ready(Response),
    Job(Box<dyn FnOnce() -> Response + Send>),
}

/// Answers with an error, or with a value that has proved too large to encode at once.
#[inline(never)]
fn respond<T: Returned, E: Throws>(result: Result<T, Error<E>>, throws: &'static [i16], protocol: Protocol) -> Answer {
    match result {
        Ok(value) => Answer::Job(Box::new(move || Response::reply(encode(&Success(&value), protocol)))),
        Err(Error::Declared(exception)) => {
            let (thrown, mut body) = (Thrown(exception, throws), WriteBuf::new());
            if protocol.encode_within(&thrown, &mut body, INLINE_EFFORT) {
                return Answer::Ready(Response::thrown(body));
            }
            Answer::Job(Box::new(move || Response::thrown(encode(&thrown, protocol))))
        }
        Err(Error::Failed(error)) => Answer::Ready(failure(error)),
    }
}

fn encode(result: &impl Encode, protocol: Protocol) -> WriteBuf {
    let mut body = WriteBuf::new();
    protocol.encode(result, &mut body);
    body
}

/// A result struct with a value.
struct Success<'a, T>(&'a T);

impl<T: Returned> Encode for Success<'_, T> {
    const TYPE: Type = Type::Struct;

    #[inline(always)]
    fn encode<W: Writer>(&self, writer: &mut W) {
        let mut fields = writer.write_struct();
        self.0.write(&mut fields);
        fields.finish();
    }
}

/// A result struct with an exception, given the field ids of its method's exceptions.
struct Thrown<E>(E, &'static [i16]);

impl<E: Throws> Encode for Thrown<E> {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        let mut fields = writer.write_struct();
        self.0.write(self.1, &mut fields);
        fields.finish();
    }
}

#[cold]
fn bad_arguments(error: &DecodeError) -> Response {
    tracing::debug!(%error, "a call has bad arguments");
    let setting = match error.kind() {
        DecodeErrorKind::TooLarge { .. } => " (the server's max_decoded_size)",
        DecodeErrorKind::TooDeep { .. } => " (the server's max_depth)",
        _ => "",
    };
    let message = format!("bad arguments{setting}: {error}");
    Response::exception(ApplicationException::new(ExceptionKind::PROTOCOL_ERROR, message))
}

#[cold]
fn failure(error: BoxError) -> Response {
    tracing::debug!(?error, "a handler failed");
    Response::exception(match error.downcast() {
        Ok(exception) => *exception,
        Err(error) => ApplicationException::new(ExceptionKind::INTERNAL_ERROR, error.to_string()),
    })
}
