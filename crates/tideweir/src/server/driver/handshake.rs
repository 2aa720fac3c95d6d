use std::io::ErrorKind;
use std::pin::pin;

use futures_util::future::{Either, select};

use crate::net::tls::ServerTls;
use crate::net::{Peer, Stream};
use crate::server::shared::{Phase, Shared};

/// Runs a client's TLS handshake, unless the server stops first.
pub(super) async fn accept(tls: &ServerTls, server: &Shared, stream: Stream, peer: Peer) -> Option<Stream> {
    let stopped = server.until(|server| server.phase() > Phase::Draining);
    let Either::Left((accepted, _)) = select(pin!(tls.accept(stream)), pin!(stopped)).await else { return None };
    match accepted {
        Ok(stream) => return Some(stream),
        // Health checks connect and close all the time.
        Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {}
        Err(error) => server.warn(Some(peer), format_args!("the TLS handshake failed: {error}")),
    }
    None
}
