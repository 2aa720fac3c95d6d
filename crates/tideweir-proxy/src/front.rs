//! What is decided for each connection when it opens.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tideweir::Intercepted;
use tideweir_thrift::Transport;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::state::{QUIET, State};
use crate::table::Table;
use crate::{relay, translate};

/// Carries a connection to its end, or gives it back to the server, which shares its calls out.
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
            (transport, _) => {
                Box::pin(translate::run(client, transport, &table, &state)).await;
                return None;
            }
        },
    };
    match group.client.tunnel().await {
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
            poll_fn(|cx| client.poll_read(cx, 0)).await.ok().filter(|len| *len > 0)?;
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
