//! What both ends of Thrift over HTTP share: each body is one message, with no frame.

use bytes::{Bytes, BytesMut};
use tideweir::codec::Headers;
use tideweir_http::header::{HeaderMap, HeaderName};

use crate::message::{Head, Short};

/// Apache's libraries send it whatever the protocol.
pub(crate) const MEDIA_TYPE: &str = "application/x-thrift";

/// The head of the message in `body`, and its struct.
pub(crate) fn read(body: &Bytes) -> Result<(Head<'_>, Bytes), &'static str> {
    // JSON that is typed by hand may begin with blanks; no other protocol begins with those bytes.
    let mut rest = body.trim_ascii_start();
    let message = Head::read(&mut rest).and_then(|head| Ok((head, head.body_len(rest)?)));
    match message {
        Ok((head, len)) => Ok((head, body.slice_ref(&rest[..len]))),
        Err(_) if matches!(**body, [_, _, _, _, 0x80, 1, ..] | [0, _, _, _, 0x82 | b'[', ..]) => {
            Err("it is framed, and HTTP carries messages without frames")
        }
        Err(Short::Malformed(reason)) => Err(reason),
        Err(_) => Err("it is empty or cut short"),
    }
}

/// Whether a field describes this one HTTP message, and so is not a header of the call that it carries.
pub(crate) fn is_envelope(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "host" | "date" | "connection" | "expect" | "accept" | "accept-encoding" | "transfer-encoding"
    ) || matches!(name.as_str(), "content-length" | "content-type" | "content-encoding")
}

/// The call's headers among `fields`. Their names are in lower case.
pub(crate) fn headers(fields: &HeaderMap) -> Headers {
    let kept = || fields.iter().filter(|(name, _)| !is_envelope(name));
    let mut text = BytesMut::with_capacity(kept().map(|(name, value)| name.as_str().len() + value.len()).sum());
    let mut own = |bytes: &[u8]| {
        text.extend_from_slice(bytes);
        text.split().freeze()
    };
    kept().map(|(name, value)| (own(name.as_ref()), own(value.as_bytes()))).collect()
}
