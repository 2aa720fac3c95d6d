//! The part of RFC 6265 that a client of one service needs. A cookie goes back only to the host and port that set it.

use std::time::{Duration, SystemTime};

use http::header::SET_COOKIE;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue};

const MAX_COOKIES: usize = 1024;
const MAX_COOKIE_LEN: usize = 8 << 10;
/// The most that one host may make us send, so that a request stays within common limits on headers.
const MAX_HOST_LEN: usize = 32 << 10;
const MAX_AGE: Duration = Duration::from_secs(400 * 24 * 60 * 60);

/// The cookies of one client, the oldest first.
#[derive(Default)]
pub(super) struct Jar(Vec<Cookie>);

/// What decides which cookies belong to a request.
pub(super) struct Scope {
    pub(super) host: HeaderValue,
    pub(super) target: PathAndQuery,
    pub(super) is_secure: bool,
}

struct Cookie {
    host: HeaderValue,
    path: String,
    name: String,
    value: String,
    expires: Option<SystemTime>,
    needs_tls: bool,
}

impl Jar {
    /// The value of a request's `Cookie` header, if it needs one.
    pub(super) fn header(&self, scope: &Scope, now: SystemTime) -> Option<Vec<u8>> {
        let mut cookies: Vec<_> = self.0.iter().filter(|cookie| cookie.is_for(scope) && cookie.is_live(now)).collect();
        cookies.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        let pairs: Vec<_> = cookies.iter().map(|cookie| format!("{}={}", cookie.name, cookie.value)).collect();
        (!pairs.is_empty()).then(|| pairs.join("; ").into_bytes())
    }

    pub(super) fn store(&mut self, headers: &HeaderMap, scope: &Scope, now: SystemTime) {
        let lines = headers.get_all(SET_COOKIE).iter().filter(|line| line.len() <= MAX_COOKIE_LEN);
        for new in lines.filter_map(|line| Cookie::parse(str::from_utf8(line.as_bytes()).ok()?, scope, now)) {
            self.0.retain(|old| (&old.host, &old.path, &old.name) != (&new.host, &new.path, &new.name));
            self.0.push(new);
            self.0.retain(|cookie| cookie.is_live(now));
            self.make_room(&scope.host);
        }
    }

    fn make_room(&mut self, host: &HeaderValue) {
        let size = |cookie: &Cookie| if cookie.host == host { cookie.name.len() + cookie.value.len() + 3 } else { 0 };
        let mut excess = self.0.iter().map(size).sum::<usize>().saturating_sub(MAX_HOST_LEN);
        self.0.retain(|cookie| {
            let is_kept = excess == 0 || cookie.host != host;
            excess = excess.saturating_sub(size(cookie));
            is_kept
        });
        self.0.drain(..self.0.len().saturating_sub(MAX_COOKIES));
    }
}

impl Cookie {
    fn parse(line: &str, scope: &Scope, now: SystemTime) -> Option<Self> {
        let (pair, attributes) = line.split_once(';').unwrap_or((line, ""));
        let (name, value) = pair.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
        let mut path = scope.target.path().rsplit_once('/').map_or("", |(folder, _)| folder);
        let (mut max_age, mut expires, mut needs_tls) = (None, None, false);
        for attribute in attributes.split(';') {
            let (key, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            match (&*key.trim().to_ascii_lowercase(), value.trim()) {
                ("path", value) if value.starts_with('/') => path = value,
                ("max-age", value) => max_age = value.parse::<i64>().ok().or(max_age),
                ("expires", value) => expires = parse_date(value).or(expires),
                ("secure", _) => needs_tls = true,
                _ => {}
            }
        }
        let lasts = max_age.map(|seconds| Duration::from_secs(seconds.max(0) as u64).min(MAX_AGE));
        Some(Self {
            host: scope.host.clone(),
            path: if path.is_empty() { "/" } else { path }.to_owned(),
            name: name.trim().to_owned(),
            value: value.trim().to_owned(),
            expires: lasts.map(|lasts| now + lasts).or(expires),
            needs_tls,
        })
    }

    fn is_for(&self, scope: &Scope) -> bool {
        let rest = scope.target.path().strip_prefix(&self.path);
        let is_within = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/'));
        is_within && self.host == scope.host && (scope.is_secure || !self.needs_tls)
    }

    fn is_live(&self, now: SystemTime) -> bool {
        self.expires.is_none_or(|expires| expires > now)
    }
}

/// Java's servers write `01-Jan-1970`, which is none of HTTP's three forms.
fn parse_date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).or_else(|_| httpdate::parse_http_date(&text.replace('-', " "))).ok()
}
