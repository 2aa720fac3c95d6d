use std::fmt;
use std::str::FromStr;

use http::uri::PathAndQuery;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use tideweir::net::Address;

use super::builder::basic_auth;

/// Where requests go: `http://host:8080/path?query`, or the same with `https`.
///
/// A user and password before the host are sent as Basic authentication, and never shown.
///
/// ```
/// let url: tideweir_http::Url = "https://ada:secret@tides.internal/rpc".parse()?;
/// assert_eq!(url.address().to_string(), "tides.internal:443");
/// assert_eq!(url.to_string(), "https://tides.internal/rpc");
/// # Ok::<(), tideweir_http::UrlError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    address: Address,
    is_https: bool,
    pub(super) host: HeaderValue,
    pub(super) target: PathAndQuery,
    pub(super) authorization: Option<HeaderValue>,
}

/// Text that is not a [`Url`]. The message does not quote it, since it may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a URL: {0}")]
pub struct UrlError(&'static str);

impl Url {
    /// Whether `text` is meant as a URL, rather than as an address or a list of backends.
    pub fn is_meant(text: &str) -> bool {
        let scheme = text.trim_start().split_once("://").map_or("", |(scheme, _)| scheme);
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    }

    /// The host and port to connect to.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Whether it asks for TLS.
    pub fn is_https(&self) -> bool {
        self.is_https
    }
}

impl FromStr for Url {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        const MALFORMED: UrlError = UrlError("it has no host, or a character that must be percent-encoded");
        if !Self::is_meant(text) {
            return Err(UrlError("it must begin with http:// or https://"));
        }
        let uri: Uri = text.trim().parse().map_err(|_| MALFORMED)?;
        let is_https = uri.scheme_str() == Some("https");
        let authority = uri.authority().ok_or(MALFORMED)?.as_str();
        let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let address = match uri.host() == Some(host) {
            true => format!("{host}:{}", if is_https { 443 } else { 80 }).parse(),
            false => host.parse(),
        };
        let target = format!("{}{}", uri.path(), uri.query().map(|query| format!("?{query}")).unwrap_or_default());
        Ok(Self {
            address: address.map_err(|_| UrlError("its host or port is malformed"))?,
            is_https,
            host: HeaderValue::from_str(host).map_err(|_| MALFORMED)?,
            target: target.parse().map_err(|_| MALFORMED)?,
            authorization: user.map(|user| {
                let (user, password) = user.split_once(':').unwrap_or((user, ""));
                let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
                basic_auth(&decode(user), &decode(password))
            }),
        })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_https { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.host.as_bytes().escape_ascii(), self.target)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Url({self})")
    }
}
