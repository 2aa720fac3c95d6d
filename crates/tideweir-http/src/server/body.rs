use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, future};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tideweir::codec::ProtocolError;

/// The body of a response: bytes that are at hand, or a stream of them. The default is empty.
///
/// A stream is asked for more only as the client reads, so one of any length takes constant memory. It is sent in
/// chunks, unless the response has a `Content-Length`. If it fails, or misses that length, the connection closes in a
/// way that the client sees as a truncated response.
pub struct Body(pub(super) Kind);

pub(super) enum Kind {
    Whole(Bytes),
    Stream(Pieces),
    /// What is left once a stream has been sent, in full or not.
    Sent {
        is_complete: bool,
    },
}

pub(super) type Pieces = Pin<Box<dyn Stream<Item = Result<Bytes, ProtocolError>> + Send>>;

impl Body {
    /// A body that `write` produces piece by piece. It is dropped if the client goes away.
    ///
    /// ```
    /// use tideweir_http::{Body, text};
    ///
    /// let response = text(Body::produce(async |mut out| {
    ///     for line in 0..1_000_000_000 {
    ///         out.send(format!("{line}\n")).await;
    ///     }
    ///     Ok(())
    /// }));
    /// ```
    pub fn produce<F>(write: impl FnOnce(BodySender) -> F) -> Self
    where
        F: Future<Output = Result<(), ProtocolError>> + Send + 'static,
    {
        let slot = Arc::new(Mutex::new(Slot::default()));
        let (mut writing, mut outcome) = (Box::pin(write(BodySender(slot.clone()))), None);
        Self(Kind::Stream(Box::pin(stream::poll_fn(move |cx| {
            if outcome.is_none()
                && let Poll::Ready(result) = writing.as_mut().poll(cx)
            {
                outcome = Some(result.err());
            }
            match (slot.lock().take(cx), &mut outcome) {
                (Some(piece), _) => Poll::Ready(Some(Ok(piece))),
                (None, Some(error)) => Poll::Ready(error.take().map(Err)),
                (None, None) => Poll::Pending,
            }
        }))))
    }

    /// A body that is read from `pieces`.
    pub fn stream<T: Into<Bytes>, E: Into<ProtocolError>>(
        pieces: impl Stream<Item = Result<T, E>> + Send + 'static,
    ) -> Self {
        Self(Kind::Stream(Box::pin(pieces.map(|piece| piece.map(T::into).map_err(E::into)))))
    }

    /// The bytes, unless it is a stream.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        if let Kind::Whole(bytes) = &self.0 { Some(bytes) } else { None }
    }
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    #[inline]
    fn from(bytes: T) -> Self {
        Self(Kind::Whole(bytes.into()))
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("len", &self.as_bytes().map(Bytes::len)).finish()
    }
}

/// Where the closure of [`Body::produce`] writes.
#[derive(Debug)]
pub struct BodySender(Arc<Mutex<Slot>>);

impl BodySender {
    /// Sends the next piece, and waits while the connection's unsent bytes are above their watermark.
    pub async fn send(&mut self, piece: impl Into<Bytes>) {
        let mut piece = Some(piece.into());
        future::poll_fn(|cx| self.0.lock().give(cx, &mut piece)).await;
    }
}

/// One piece on its way from the sender to the stream, and whichever of them waits for the other.
#[derive(Debug, Default)]
struct Slot {
    piece: Option<Bytes>,
    waiting: Option<Waker>,
}

impl Slot {
    fn give(&mut self, cx: &Context<'_>, piece: &mut Option<Bytes>) -> Poll<()> {
        if self.piece.is_some() {
            self.waiting = Some(cx.waker().clone());
            return Poll::Pending;
        }
        self.piece = piece.take();
        self.wake();
        Poll::Ready(())
    }

    fn take(&mut self, cx: &Context<'_>) -> Option<Bytes> {
        match self.piece {
            Some(_) => self.wake(),
            None => self.waiting = Some(cx.waker().clone()),
        }
        self.piece.take()
    }

    fn wake(&mut self) {
        self.waiting.take().into_iter().for_each(Waker::wake);
    }
}
