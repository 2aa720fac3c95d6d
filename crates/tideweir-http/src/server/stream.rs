//! Streamed responses. [`send`] runs in the call and hands parts to the engine; [`write_part`] frames them.
//!
//! The parts are [`OPENING`], then the [`head`], then the pieces of the body.

use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, Response, StatusCode, Version};
use tideweir::buffer::WriteBuf;
use tideweir::codec::ProtocolError;
use tideweir::{Context, Disconnected};

use super::body::{Kind, Pieces};
use super::response::{declared_length, has_body, write_opening};
use super::{Body, Tag};
use crate::message::{write_chunk, write_length};

/// It is known by its address, so no bytes that a handler sends can be taken for a head.
static OPENING: [u8; 1] = [0];

/// How far a response has been streamed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Progress {
    #[default]
    NotBegun,
    Opened,
    Chunked,
    Plain,
    /// An error has been sent in its place.
    Replaced,
}

/// Sends a response whose body is a stream, and returns it with a note of how that went in the body's place.
pub(super) async fn send(
    cx: &Context,
    mut response: Response<Body>,
    version: Version,
    is_head: bool,
) -> Response<Body> {
    let Kind::Stream(pieces) = std::mem::take(response.body_mut()).0 else { return response };
    let (status, length) = (response.status(), declared_length(response.headers()));
    if !has_body(status) || status.is_informational() {
        return response;
    }
    let head = head(&response, length, version);
    let sending = async {
        cx.send(&OPENING[..]).await?;
        cx.send(head).await?;
        if is_head { Ok(()) } else { send_pieces(cx, pieces, length).await }
    };
    let outcome = sending.await;
    if let Some(error) = outcome.as_ref().err().filter(|error| !error.is::<Disconnected>()) {
        tracing::warn!(peer = %cx.peer(), %error, "a streamed response failed; closing its connection");
    }
    response.map(|_| Body(Kind::Sent { is_complete: outcome.is_ok() }))
}

/// The head without its ending, after two bytes: whether chunks follow, and whether the connection then closes.
fn head(response: &Response<Body>, length: Option<u64>, version: Version) -> Bytes {
    let mut head = WriteBuf::new();
    let asks_to_close = write_opening(response.status(), response.headers(), &mut head);
    let is_chunked = length.is_none() && version == Version::HTTP_11;
    match length {
        Some(length) => write_length(length, &mut head),
        None if is_chunked => head.put(b"transfer-encoding: chunked\r\n"),
        None => {}
    }
    let closes = asks_to_close || (length.is_none() && !is_chunked);
    [&[u8::from(is_chunked), u8::from(closes)], &*head.into_bytes()].concat().into()
}

async fn send_pieces(cx: &Context, mut pieces: Pieces, mut owed: Option<u64>) -> Result<(), ProtocolError> {
    // The piece that completes a declared length waits for the stream to end well, or a failure would not show.
    let mut last = Bytes::new();
    while let Some(piece) = pieces.next().await.transpose()? {
        if let Some(owed) = &mut owed {
            *owed = owed.checked_sub(piece.len() as u64).ok_or("the body is longer than its Content-Length")?;
        }
        if owed == Some(0) && !piece.is_empty() { last = piece } else { cx.send(piece).await? }
    }
    match owed {
        Some(1..) => Err("the body is shorter than its Content-Length".into()),
        _ => Ok(cx.send(last).await?),
    }
}

pub(super) fn write_part(tag: &mut Tag, part: &Bytes, out: &mut WriteBuf) {
    match (tag.progress, &**part) {
        (Progress::Chunked, _) => write_chunk(part, out),
        (Progress::Plain, _) => out.put_shared(part),
        (Progress::NotBegun, _) if part.as_ptr() == OPENING.as_ptr() => tag.progress = Progress::Opened,
        (Progress::Opened, [is_chunked, closes, head @ ..]) => {
            *tag = tag.closing(*closes != 0);
            tag.progress = if *is_chunked != 0 && !tag.is_head() { Progress::Chunked } else { Progress::Plain };
            out.put(head);
            tag.end_head(out);
        }
        (Progress::Replaced, _) => {}
        _ => {
            let reason = "the handler used Context::send; an HTTP handler streams by returning Body::produce";
            tag.write_text(StatusCode::INTERNAL_SERVER_ERROR, &HeaderMap::new(), b"", reason, out);
            tag.progress = Progress::Replaced;
        }
    }
}
