//! One call on a server: decode, run the handler, encode.

use std::any::Any;
use std::future;

use tideweir::Context;
use tideweir::buffer::WriteBuf;

use super::decode::{self, Decoded, Job};
use super::{BoxError, INLINE_EFFORT, Returned, Throws};
use crate::protocol::{Decode, DecodeError, Encode, Limits, Protocol, Type, Whole, Writer};
use crate::{ApplicationException, Error, ExceptionKind, Request, Response};

/// Answers `request` with `handle`. `throws` are the field ids of the method's exceptions.
///
/// The future is kept small: values are never held across an `await`, and the rare ways round are boxed.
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
        let protocol = request.protocol();
        let limits = Limits { memory: cx.memory_limit(), ..Limits::default() };
        let decoded = decode::attempt(request.arguments(), protocol, limits, Whole::<A>::NEW);
        let arguments = match decoded {
            Ok(decoded) => hold(cx, decoded),
            Err(job) => Box::pin(decode_elsewhere(cx, job)).await.map(decode::unbox),
        };
        let handling = match arguments {
            Ok(arguments) => handle(arguments),
            Err(error) => return bad_arguments(&error),
        };
        let encoded = encode(handling.await, throws, protocol);
        let response = match encoded {
            Ok(response) => response,
            Err(job) => Box::pin(cx.offload(job)).await,
        };
        if request.has_headers() { response.with_headers(cx.take_reply_headers()) } else { response }
    }
}

/// The body of a method that a handler leaves out. Clients see what a server without the method would send.
pub fn not_implemented<T, E>(method: &str) -> future::Ready<Result<T, Error<E>>> {
    let exception = ApplicationException::new(ExceptionKind::UNKNOWN_METHOD, format!("{method} is not implemented"));
    future::ready(Err(Error::Failed(Box::new(exception))))
}

#[inline(always)]
fn hold<A>(cx: &Context, decoded: Decoded<A>) -> Result<A, DecodeError> {
    let (arguments, memory) = decoded?;
    if memory != 0 {
        cx.hold(memory);
    }
    Ok(arguments)
}

async fn decode_elsewhere(cx: &Context, job: Job) -> Result<Box<dyn Any + Send>, DecodeError> {
    hold(cx, cx.offload(job).await)
}

/// Encodes at once if that is little work; if not, returns the job.
#[inline(always)]
fn encode<T: Returned, E: Throws>(
    result: Result<T, Error<E>>,
    throws: &'static [i16],
    protocol: Protocol,
) -> Result<Response, Box<dyn FnOnce() -> Response + Send>> {
    let outcome = match result {
        Ok(value) => Outcome::Returned(value),
        Err(Error::Declared(exception)) => Outcome::Thrown(exception, throws),
        Err(Error::Failed(error)) => return Ok(failure(error)),
    };
    let mut body = WriteBuf::new();
    if protocol.encode_within(&outcome, &mut body, INLINE_EFFORT) {
        return Ok(outcome.response(body));
    }
    Err(Box::new(move || {
        let mut body = WriteBuf::new();
        protocol.encode(&outcome, &mut body);
        outcome.response(body)
    }))
}

/// A method's result struct.
enum Outcome<T, E> {
    Returned(T),
    Thrown(E, &'static [i16]),
}

impl<T, E> Outcome<T, E> {
    #[inline(always)]
    fn response(&self, body: WriteBuf) -> Response {
        match self {
            Self::Returned(_) => Response::reply(body),
            Self::Thrown(..) => Response::thrown(body),
        }
    }
}

impl<T: Returned, E: Throws> Encode for Outcome<T, E> {
    const TYPE: Type = Type::Struct;

    #[inline]
    fn encode<W: Writer>(&self, writer: &mut W) {
        let mut fields = writer.write_struct();
        match self {
            Self::Returned(value) => value.write(&mut fields),
            Self::Thrown(exception, ids) => exception.write(ids, &mut fields),
        }
        fields.finish();
    }
}

#[cold]
fn bad_arguments(error: &DecodeError) -> Response {
    tracing::debug!(%error, "a call has bad arguments");
    Response::exception(ApplicationException::new(ExceptionKind::PROTOCOL_ERROR, format!("bad arguments: {error}")))
}

#[cold]
fn failure(error: BoxError) -> Response {
    tracing::debug!(?error, "a handler failed");
    Response::exception(match error.downcast() {
        Ok(exception) => *exception,
        Err(error) => ApplicationException::new(ExceptionKind::INTERNAL_ERROR, error.to_string()),
    })
}
