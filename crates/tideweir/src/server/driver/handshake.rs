use std::io::ErrorKind;
use std::pin::pin;

use futures_util::future::{Either, select};

use crate::net::{Peer, Stream};
use crate::server::shared::{Phase, Shared};

/// Runs a client's TLS handshake if the server requires one, unless the server stops first.
pub(super) async fn accept(server: &Shared, stream: Stream, peer: Peer) -> Option<Stream> {
    let Some(tls) = &server.settings.tls else { return Some(stream) };
    let stopped = server.reached(Phase::Stopped);
    let Either::Left((accepted, _)) = select(pin!(tls.accept(stream)), pin!(stopped)).await else { return None };
    match accepted {
        Ok(stream) => return Some(stream),
        // Health checks connect and close all the time.
        Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {}
        Err(error) => server.warn(Some(peer), format_args!("the TLS handshake failed: {error}")),
    }
    None
}
