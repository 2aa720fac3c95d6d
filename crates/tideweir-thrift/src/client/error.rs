use tideweir::client::{Error, ErrorKind};

use crate::{ApplicationException, ExceptionKind};

/// Why a [`Client`](crate::Client)'s call has no result struct.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// No answer came, or the server refused to run the call.
    #[error(transparent)]
    Call(#[from] Error),
    /// The server has no such method. The exception has its words for that.
    #[error(transparent)]
    UnknownMethod(ApplicationException),
    /// The server reported a failure that the IDL does not declare.
    #[error(transparent)]
    Application(ApplicationException),
}

impl ClientError {
    /// Whether the server may have acted on the call. If not, it is safe to send again.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Call(error) => error.may_have_run(),
            Self::UnknownMethod(_) => false,
            Self::Application(_) => true,
        }
    }

    /// Whether the call was turned away as "overloaded, not run", by the server or by the client's own limit.
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Call(error) if error.kind() == ErrorKind::Refused)
    }
}

impl From<ApplicationException> for ClientError {
    fn from(exception: ApplicationException) -> Self {
        match exception.kind {
            ExceptionKind::UNKNOWN_METHOD => Self::UnknownMethod(exception),
            _ => Self::Application(exception),
        }
    }
}
