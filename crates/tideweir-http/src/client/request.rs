//! From requests to bytes.

use std::borrow::Cow;

use http::header::{COOKIE, HOST, TRANSFER_ENCODING};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

use crate::message::{is_framing, write_field, write_length};

/// The head of a request, checked and ready to write.
pub(super) struct Head<'a> {
    pub(super) method: &'a Method,
    pub(super) target: &'a PathAndQuery,
    pub(super) host: &'a HeaderValue,
    pub(super) headers: &'a HeaderMap,
    pub(super) defaults: &'a HeaderMap,
    pub(super) cookies: Option<Vec<u8>>,
    /// The body's length, or none if it goes in chunks.
    pub(super) len: Option<usize>,
}

impl Head<'_> {
    pub(super) fn write(&self, out: &mut WriteBuf) {
        out.put(self.method.as_str().as_bytes());
        // The target of `http://host?query` lacks its slash.
        out.put(if self.target.as_str().starts_with('?') { b" /" } else { b" " });
        out.put(self.target.as_str().as_bytes());
        out.put(b" HTTP/1.1\r\n");
        write_field(&HOST, self.host, out);
        let defaults = self.defaults.iter().filter(|(name, _)| !self.headers.contains_key(*name));
        for (name, value) in self.headers.iter().chain(defaults) {
            if name != HOST && !is_framing(name) && !(name == COOKIE && self.cookies.is_some()) {
                write_field(name, value, out);
            }
        }
        if let Some(cookies) = &self.cookies {
            // A request has one Cookie line.
            let fixed = self.defaults.get(COOKIE).map(|fixed| [fixed.as_bytes(), b"; "].concat()).unwrap_or_default();
            [&b"cookie: "[..], &fixed, cookies, b"\r\n"].into_iter().for_each(|bytes| out.put(bytes));
        }
        match self.len {
            None => write_field(&TRANSFER_ENCODING, &HeaderValue::from_static("chunked"), out),
            Some(0) if self.method.is_safe() || self.method == Method::DELETE => {}
            Some(len) => write_length(len as u64, out),
        }
        out.put(b"\r\n");
    }
}

/// A request's headers, with those of the call's options added.
pub(super) fn merge<'a>(headers: &'a HeaderMap, added: &Headers) -> Result<Cow<'a, HeaderMap>, String> {
    let mut headers = Cow::Borrowed(headers);
    for (name, value) in added.iter() {
        let (name, value) = field(name, value)?;
        headers.to_mut().try_append(name, value).map_err(|_| "there are too many headers")?;
    }
    Ok(headers)
}

/// The error does not quote the value, which may be a secret.
pub(super) fn field(name: &[u8], value: &[u8]) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::from_bytes(name).map_err(|_| format!("\"{}\" is not a header name", name.escape_ascii()))?;
    let problem = |_| format!("the value of the header {name} has a line break or another control character");
    let value = HeaderValue::from_bytes(value).map_err(problem)?;
    Ok((name, value))
}
