use std::sync::Arc;
use std::{fmt, io};

use super::Endpoint;
use crate::codec::ProtocolError;

/// Why a call has no reply, and whether it may have run. Its text includes the cause and any hint.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    may_have_run: bool,
    endpoint: Option<Arc<Endpoint>>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    hint: Option<Arc<str>>,
}

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server, or the client's own limit, turned the call away. It has not run.
    Refused,
    /// The deadline passed.
    TimedOut,
    /// No connection could be made: there is no backend, or the dial, a handshake or the hook failed.
    Connect,
    /// The connection closed before the reply came.
    ConnectionLost,
    /// The server sent something that the protocol does not allow.
    Protocol,
    /// The request or a setting is wrong, so nothing was sent.
    Invalid,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the server may have acted on the call. If not, it is safe to send again.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }

    /// The backend that was tried last.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.0.endpoint.as_deref()
    }

    /// The likely cause and the setting to change, if it looks as if the server speaks something else.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The error of the codec, the hook or the system that lies behind this one.
    pub fn cause(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// The cause, if it is the system's.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.cause()?.downcast_ref()
    }

    /// An error of the kind [`Invalid`](ErrorKind::Invalid), for a layer above that finds fault with a call.
    pub fn invalid(cause: impl Into<ProtocolError>) -> Self {
        Self::new(ErrorKind::Invalid).because(cause)
    }

    /// An error of a call that has not run.
    pub(super) fn new(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, may_have_run: false, endpoint: None, cause: None, hint: None }))
    }

    pub(super) fn because(mut self, cause: impl Into<ProtocolError>) -> Self {
        self.0.cause = Some(cause.into().into());
        self
    }

    pub(super) fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(super) fn at(mut self, endpoint: &Arc<Endpoint>) -> Self {
        self.0.endpoint = Some(endpoint.clone());
        self
    }

    pub(super) fn hinting(mut self, hint: Option<String>) -> Self {
        self.0.hint = hint.map(Arc::from);
        self
    }

    /// Notes that an attempt at the call may have run. Nothing takes that back.
    pub(super) fn sent(mut self, sent: bool) -> Self {
        self.0.may_have_run |= sent;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, preposition) = match self.0.kind {
            ErrorKind::Refused => ("call refused", "for"),
            ErrorKind::TimedOut => ("timed out", "waiting for"),
            ErrorKind::Connect => ("cannot connect", "to"),
            ErrorKind::ConnectionLost => ("lost the connection", "to"),
            ErrorKind::Protocol => ("bad reply", "from"),
            ErrorKind::Invalid => ("cannot make the call", "to"),
        };
        f.write_str(what)?;
        if let Some(endpoint) = &self.0.endpoint {
            write!(f, " {preposition} {endpoint}")?;
        }
        if self.0.may_have_run {
            f.write_str(" (the call may have run)")?;
        }
        if let Some(cause) = &self.0.cause {
            write!(f, ": {cause}")?;
        }
        self.0.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:?})", self.0.kind, self.to_string())
    }
}

impl std::error::Error for Error {}
