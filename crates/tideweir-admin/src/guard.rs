//! Keeps the other web pages in the operator's browser away from this one.

use std::net::IpAddr;

use tideweir::Bytes;
use tideweir::net::Address;
use tideweir_http::header::{HOST, HeaderValue};
use tideweir_http::http::uri::Authority;
use tideweir_http::{Body, Request, Response};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub(crate) struct Guard {
    /// The names that it answers to besides `localhost`, if it is on loopback. Elsewhere any name may lead to it.
    hosts: Option<Vec<String>>,
}

impl Guard {
    pub(crate) fn new(address: &Address, hosts: Vec<String>) -> Self {
        let is_loopback = matches!(address, Address::Ip(address) if address.ip().to_canonical().is_loopback());
        Self { hosts: is_loopback.then_some(hosts) }
    }

    /// Says why the request may not be answered, if that is so.
    pub(crate) fn objection(&self, request: &Request<Bytes>) -> Option<&'static str> {
        let header = |name: &str| request.headers().get(name).map(HeaderValue::as_bytes);
        if header(HOST.as_str()).is_some_and(|host| !self.answers_to(host)) {
            return Some(
                "This page is on loopback, so it answers only to localhost and IP addresses. \
                 To allow another name, use --admin-host or Admin::allow_host.\n",
            );
        }
        // Other sites may link to the page, but not fetch or embed it.
        let is_foreign = matches!(header("sec-fetch-site"), Some(b"cross-site" | b"same-site"));
        (is_foreign && header("sec-fetch-dest") != Some(b"document")).then_some("Other sites may not use this page.\n")
    }

    fn answers_to(&self, host: &[u8]) -> bool {
        let Some(allowed) = &self.hosts else { return true };
        Authority::try_from(host).is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || allowed.iter().map(String::as_str).chain(["localhost"]).any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    pub(crate) fn protect(response: &mut Response<Body>) {
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
    }
}
