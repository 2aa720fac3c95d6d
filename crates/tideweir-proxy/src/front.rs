//! What is decided for each connection when it opens.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tideweir::Intercepted;
use tideweir_thrift::Transport;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::relay;
use crate::state::{QUIET, State};
use crate::table::Table;
use crate::translate::Translate;

/// Carries a connection to its end, or gives it back to the server, which shares its calls out or translates them.
pub async fn receive(state: Arc<State>, mut client: Intercepted) -> Option<Intercepted> {
    let table = state.table();
    if let Some(tls) = &table.tls {
        client.stream = match Box::pin(tls.accept(client.stream)).await {
            Ok(stream) => stream,
            // Health checks connect and close all the time.
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                return None;
            }
            Err(error) => {
                client.connection.warn(format_args!("the TLS handshake failed: {error}"));
                return None;
            }
        };
    }
    let only = table.only_group().filter(|_| !table.share);
    let group = match only {
        Some(group) if matches!(group.transport, None | Some(Transport::Sasl)) => group,
        _ => match (detect(&state, &mut client, &table).await?, only) {
            (Transport::Sasl, _) => table.fallback().or_else(|| {
                client.connection.warn("a SASL client needs a route that takes every call, and there is none");
                None
            })?,
            _ if table.share => return Some(client),
            (transport, Some(group)) if group.transport == Some(transport) => group,
            _ => {
                let service = Translate::new(&client.connection, table.clone(), state);
                return Some(client.serve_with(service));
            }
        },
    };
    match group.tunnel().await {
        Ok(backend) => relay::run(client, backend, &state).await,
        Err(error) => client.connection.warn(format_args!("closing a connection: {error}")),
    }
    None
}

/// Reads enough to tell the client's transport, unless the client leaves or has to.
async fn detect(state: &State, client: &mut Intercepted, table: &Table) -> Option<Transport> {
    let detecting = async {
        loop {
            // The codec will tell the client, and the log, what is wrong with bytes that are not Thrift.
            if let Some(transport) = Transport::detect(&client.input).unwrap_or(Some(Transport::Framed)) {
                return Some(transport);
            }
            poll_fn(|cx| poll_read(cx, client)).await.ok().filter(|len| *len > 0)?;
        }
    };
    let patience = if table.share { table.fixed.idle_timeout } else { Duration::MAX };
    let quiet = async {
        state.closing().await;
        sleep(QUIET).await;
        // If this process was stalled, a call may have come without the runtime having looked yet.
        yield_now().await;
    };
    tokio::select! {
        biased;
        detected = timeout(patience, detecting) => detected.ok()?,
        () = quiet => None,
    }
}

/// Reads once. A client that has yet to speak holds no buffer.
fn poll_read(cx: &mut Context<'_>, client: &mut Intercepted) -> Poll<io::Result<usize>> {
    let read = client.input.poll_read(cx, &mut client.stream);
    if read.is_pending() {
        client.input.shrink();
    }
    read
}
