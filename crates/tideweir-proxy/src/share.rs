//! `--share`: the library's server hands each call to the library's client.

use std::sync::Arc;
use std::time::Duration;

use tideweir::client::{CallOptions, Error, ErrorKind};
use tideweir::{Connection, Context, Service};
use tideweir_thrift::{ApplicationException, Call, ExceptionKind, Protocol, Reply, Request, Response, ServerCodec};
use tokio::time::{Instant, sleep};

use crate::descriptors;
use crate::group::Group;
use crate::state::State;

/// How long a oneway call waits for some backend to be reachable, and how often it tries.
const ONEWAY_PATIENCE: Duration = Duration::from_secs(30);
const ONEWAY_RETRY: Duration = Duration::from_millis(100);

pub struct Share(pub Arc<State>);

impl Service for Share {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(&self.0.table().methods, connection)
    }

    fn methods(&self) -> Vec<String> {
        self.0.table().methods.names()
    }

    async fn call(&self, cx: &Context, request: Request) -> Response {
        let table = self.0.table();
        // A struct that ends early or late would run into the next client's call on the backend's connection.
        let checked = request.check().map_err(|error| exception(ExceptionKind::PROTOCOL_ERROR, &error));
        let route = match checked.and_then(|()| table.route(&request, cx.headers())) {
            Ok(route) => route,
            Err(exception) => return turn_away(cx, &request, exception),
        };
        let (group, protocol, is_oneway) = (&*route.group, request.protocol(), request.is_oneway());
        let options = CallOptions::new().caller(cx.connection().id()).headers(cx.headers().clone());
        let options = options.idempotent(group.idempotent.matches(request.name()));
        let call = route.call(request);
        if is_oneway {
            return Box::pin(deliver(cx, group, protocol, &call, &options)).await;
        }
        // An outcome that outlived this block would be kept in the future, which costs every call a copy.
        {
            let outcome = match group.protocols.may_share(protocol) {
                true => group.client.call(&call, &options).await,
                false => Box::pin(try_alone(group, protocol, &call, &options)).await,
            };
            if !outcome.as_ref().is_err_and(descriptors::ran_out) {
                return respond(cx, group, protocol, &call, outcome);
            }
        }
        Box::pin(await_descriptor(cx, group, protocol, &call, &options)).await
    }
}

#[inline(always)]
fn respond(cx: &Context, group: &Group, protocol: Protocol, call: &Call, outcome: Result<Reply, Error>) -> Response {
    match outcome {
        Ok(reply) if reply.protocol == protocol => {
            group.protocols.confirm(protocol);
            reply.into()
        }
        Ok(reply) => {
            let problem = format_args!("the server answers in the {} protocol", reply.protocol);
            Response::exception(exception(ExceptionKind::INVALID_PROTOCOL, &problem))
        }
        Err(error) => failure(cx, call, &error),
    }
}

/// Sends a call in a protocol that is in doubt on a connection of its own, one such call at a time.
async fn try_alone(group: &Group, protocol: Protocol, call: &Call, options: &CallOptions) -> Result<Reply, Error> {
    let trial = group.protocols.begin_trial().await;
    if group.protocols.may_share(protocol) {
        drop(trial);
        return group.client.call(call, options).await;
    }
    let reply = group.client.session().await?.call(call, options).await?;
    group.protocols.confirm(reply.protocol);
    Ok(reply)
}

/// Repeats a call for as long as no connection can be opened for want of a descriptor, within the call's time limit.
async fn await_descriptor(
    cx: &Context,
    group: &Group,
    protocol: Protocol,
    call: &Call,
    options: &CallOptions,
) -> Response {
    let began = Instant::now();
    loop {
        descriptors::wait().await;
        let options = options.clone().timeout(group.timeout.saturating_sub(began.elapsed()));
        let outcome = match group.protocols.may_share(protocol) {
            true => group.client.call(call, &options).await,
            false => try_alone(group, protocol, call, &options).await,
        };
        if !outcome.as_ref().is_err_and(descriptors::ran_out) || began.elapsed() >= group.timeout {
            return respond(cx, group, protocol, call, outcome);
        }
    }
}

/// Nobody would hear of a failure, so a oneway call waits out a short outage while its sender is slowed.
async fn deliver(cx: &Context, group: &Group, protocol: Protocol, call: &Call, options: &CallOptions) -> Response {
    let give_up = Instant::now() + ONEWAY_PATIENCE;
    loop {
        let sent = match group.protocols.may_share(protocol) {
            true => group.client.send(call, options).await,
            false => async { group.client.session().await?.send(call, options).await }.await,
        };
        match sent {
            Ok(()) => return Response::reply(Default::default()),
            Err(error) if descriptors::ran_out(&error) => descriptors::wait().await,
            Err(error) if error.kind() != ErrorKind::Invalid && !error.may_have_run() && Instant::now() < give_up => {
                sleep(ONEWAY_RETRY).await;
            }
            Err(error) => {
                cx.connection().warn(format_args!("a oneway call to {} is lost: {error}", call.name()));
                return Response::exception(exception(ExceptionKind::INTERNAL_ERROR, &error));
            }
        }
    }
}

#[cold]
fn turn_away(cx: &Context, request: &Request, exception: ApplicationException) -> Response {
    if request.is_oneway() {
        cx.connection().warn(format_args!("a oneway call to {} is lost: {exception}", request.name()));
    }
    Response::exception(exception)
}

#[cold]
fn failure(cx: &Context, call: &Call, error: &Error) -> Response {
    let hint = match error.kind() {
        ErrorKind::Refused if !error.may_have_run() => return Response::not_run(),
        ErrorKind::TimedOut if error.may_have_run() => "; if it is oneway, say so with --idl or --oneway",
        _ => "",
    };
    cx.connection().warn(format_args!("{} failed: {error}{hint}", call.name()));
    Response::exception(exception(ExceptionKind::INTERNAL_ERROR, error))
}

fn exception(kind: ExceptionKind, problem: &dyn std::fmt::Display) -> ApplicationException {
    ApplicationException::new(kind, format!("proxy: {problem}"))
}
