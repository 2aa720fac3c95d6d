use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

use super::Request;
use crate::transport::header::RETIRE;
use crate::{ApplicationException, ExceptionKind, Protocol, Reply};

/// What a service answers: a result that is already encoded, or an application exception.
#[derive(Debug)]
pub struct Response {
    pub(super) body: WriteBuf,
    pub(super) rare: Option<Box<Rare>>,
    verdict: Verdict,
}

/// A whole word, since the engine moves a response several times and a lone byte makes each move stall.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
enum Verdict {
    Succeeded,
    Failed,
}

#[derive(Debug, Default)]
pub(super) struct Rare {
    pub(super) exception: Option<ApplicationException>,
    pub(super) headers: Headers,
    pub(super) not_run: bool,
}

impl Response {
    /// A success. `body` is the result struct, in the [request's protocol](Request::protocol).
    #[inline]
    pub fn reply(body: WriteBuf) -> Self {
        Self { body, rare: None, verdict: Verdict::Succeeded }
    }

    /// Like [`reply`](Self::reply), for a result that holds a declared exception. The stats count it as an error.
    #[inline]
    pub fn thrown(body: WriteBuf) -> Self {
        Self { body, rare: None, verdict: Verdict::Failed }
    }

    /// A failure that the IDL does not declare. Whatever it says, clients do not take it for "not run".
    pub fn exception(exception: ApplicationException) -> Self {
        let rare = Rare { exception: Some(exception), ..Rare::default() };
        Self { body: WriteBuf::new(), rare: Some(Box::new(rare)), verdict: Verdict::Failed }
    }

    /// "Overloaded, not run", which lets the client send the call again. Only for a call that has had no effect at all.
    pub fn not_run() -> Self {
        Self {
            body: WriteBuf::new(),
            rare: Some(Box::new(Rare { not_run: true, ..Rare::default() })),
            verdict: Verdict::Failed,
        }
    }

    /// The answer to a method that the service does not have.
    #[cold]
    pub fn unknown_method(request: &Request) -> Self {
        let hint = if request.name().contains(':') { " (no such method, or no service with that label)" } else { "" };
        let message = format!("Invalid method name: '{}'{hint}", request.name().escape_debug());
        Self::exception(ApplicationException::new(ExceptionKind::UNKNOWN_METHOD, message))
    }

    /// Adds headers to the reply. A transport with no room for them leaves them out.
    #[inline]
    #[must_use]
    pub fn with_headers(mut self, headers: Headers) -> Self {
        if !headers.is_empty() {
            let held = &mut self.rare.get_or_insert_default().headers;
            headers.iter().for_each(|(name, value)| held.push(name.clone(), value.clone()));
        }
        self
    }

    /// Whether it is an exception of either kind.
    #[inline]
    pub fn is_error(&self) -> bool {
        self.verdict == Verdict::Failed
    }
}

/// Passes on a reply that a client received, which must be in the protocol of the request.
impl From<Reply> for Response {
    #[inline(always)]
    fn from(reply: Reply) -> Self {
        // A result's only field is 0 unless it holds a declared exception.
        let failed = match (reply.protocol, &reply.body[..]) {
            (Protocol::Binary, [1..=0xff, high, low, ..]) => (high | low) != 0,
            (Protocol::Compact, [header @ 1..=0xff, id, ..]) => ((header >> 4) | id) != 0,
            (Protocol::Json, [b'{', b'"', id, ..]) => *id != b'0',
            _ => false,
        };
        let verdict = if failed { Verdict::Failed } else { Verdict::Succeeded };
        let response = match reply.exception() {
            Some(exception) => Self::exception(exception),
            None => Self { body: reply.body.into(), rare: None, verdict },
        };
        if reply.headers.is_empty() {
            return response;
        }
        // That header speaks of the connection that the reply came on.
        let kept = reply.headers.iter().filter(|(name, _)| *name != RETIRE);
        response.with_headers(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}
