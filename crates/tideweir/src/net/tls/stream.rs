use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsStream;

use super::{Carrier, PeerIdentity};
use crate::net::Stream;

/// A stream whose handshake is done.
pub(in crate::net) struct Encrypted(TlsStream<Carrier>);

impl Encrypted {
    pub(super) fn stream(stream: TlsStream<Carrier>) -> Stream {
        Stream::encrypted(Self(stream))
    }

    pub(in crate::net) fn carrier(&self) -> &Stream {
        &self.0.get_ref().0.stream
    }

    pub(in crate::net) fn peer_identity(&self) -> Option<PeerIdentity> {
        PeerIdentity::of(self.0.get_ref().1.peer_certificates()?.first()?)
    }
}

impl AsyncRead for Encrypted {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.0.get_mut().0.begin_read(buf.remaining());
        let read = Pin::new(&mut self.0).poll_read(cx, buf);
        self.0.get_mut().0.end_read();
        // Many peers close without TLS's closing message. A request says where it ends, so a server loses nothing by
        // taking that for the end of the stream. A reply may end with the connection, so for a client it is an error.
        Poll::Ready(match (ready!(read), &self.0) {
            (Err(error), TlsStream::Server(_)) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
            (Err(error), TlsStream::Client(_)) if error.kind() == ErrorKind::UnexpectedEof => {
                Err(io::Error::new(error.kind(), "the server closed it without ending TLS"))
            }
            (read, _) => read,
        })
    }
}

impl AsyncWrite for Encrypted {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, bufs)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
