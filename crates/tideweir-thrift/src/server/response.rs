use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

use super::Request;
use crate::{ApplicationException, ExceptionKind};

/// What a service answers: a result that is already encoded, or an application exception.
#[derive(Debug)]
pub struct Response {
    pub(super) body: WriteBuf,
    pub(super) rare: Option<Box<Rare>>,
    pub(super) failed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Rare {
    pub(super) exception: Option<ApplicationException>,
    pub(super) headers: Headers,
}

impl Response {
    /// A success. `body` is the result struct, in the [request's protocol](Request::protocol).
    #[inline]
    pub fn reply(body: WriteBuf) -> Self {
        Self { body, rare: None, failed: false }
    }

    /// Like [`reply`](Self::reply), for a result that holds a declared exception. The stats count it as an error.
    #[inline]
    pub fn thrown(body: WriteBuf) -> Self {
        Self { body, rare: None, failed: true }
    }

    /// A failure that the IDL does not declare. Whatever it says, clients do not take it for "not run".
    pub fn exception(exception: ApplicationException) -> Self {
        let rare = Rare { exception: Some(exception), headers: Headers::new() };
        Self { body: WriteBuf::new(), rare: Some(Box::new(rare)), failed: true }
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
        self.failed
    }
}
