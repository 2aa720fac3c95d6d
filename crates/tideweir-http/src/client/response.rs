//! From bytes to the heads of responses.

use std::mem::MaybeUninit;

use bytes::Bytes;
use http::{Response, StatusCode, Version};

use crate::message::{Extent, Fields, HeadSearch, MAX_FIELDS, Violation, head_error, header_map};

pub(super) struct Head {
    pub(super) response: Response<Bytes>,
    pub(super) len: usize,
    pub(super) extent: Extent,
    pub(super) closes: bool,
}

pub(super) fn parse(bytes: &[u8], answers_head: bool) -> Result<Option<Head>, Violation> {
    let mut room = [const { MaybeUninit::uninit() }; MAX_FIELDS];
    let mut parsed = httparse::Response::new(&mut []);
    let len = match httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut parsed, bytes, &mut room)
    {
        Ok(httparse::Status::Complete(len)) => len,
        Ok(httparse::Status::Partial) => return HeadSearch::check_partial(bytes).map(|()| None),
        Err(error) => return Err(head_error(error, bytes)),
    };
    let version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    let status = match StatusCode::from_u16(parsed.code.unwrap_or_default()) {
        Ok(StatusCode::SWITCHING_PROTOCOLS) => return Err(Violation::bad("the server switches to another protocol")),
        Ok(status) => status,
        Err(_) => return Err(Violation::bad("the status is below 100")),
    };
    let fields = Fields::read(parsed.headers)?;
    let extent = match status.as_u16() {
        100..200 | 204 | 304 => Extent::Length(0),
        _ if answers_head => Extent::Length(0),
        _ => fields.extent(version)?.unwrap_or(Extent::UntilClose),
    };

    let mut response = Response::new(Bytes::new());
    (*response.status_mut(), *response.version_mut()) = (status, version);
    *response.headers_mut() = header_map(parsed.headers)?;
    let closes = fields.closes(version) || matches!(extent, Extent::UntilClose);
    Ok(Some(Head { response, len, extent, closes }))
}
