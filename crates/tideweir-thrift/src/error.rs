use std::error::Error as StdError;
use std::fmt;

use tideweir::client::{self, ErrorKind};

use crate::stub::{BoxError, Throws};
use crate::{ApplicationException, ClientError, DecodeError};

/// How a handler fails: with an exception `E` that its method declares, or with any other error.
///
/// `?` and `.into()` make one from any error or message. An exception that the method declares stays a declared one.
///
/// ```
/// use tideweir_thrift::Error;
///
/// fn parse(text: &str) -> Result<i32, Error> {
///     if text.is_empty() {
///         return Err("there is no number".into());
///     }
///     Ok(text.parse()?)
/// }
/// # assert!(matches!(parse("x"), Err(Error::Failed(_))));
/// ```
#[derive(Debug)]
pub enum Error<E = NoException> {
    /// The client gets this exception.
    Declared(E),
    /// The client gets an application exception with this error's text, and takes it that the call may have run. An
    /// [`ApplicationException`] is sent as it is; anything else, a backend's refusal included, as an internal error.
    Failed(BoxError),
}

impl<E: Throws, T: Into<BoxError>> From<T> for Error<E> {
    #[cold]
    fn from(error: T) -> Self {
        E::catch(error.into()).map_or_else(Self::Failed, Self::Declared)
    }
}

/// Lets a handler that declares exceptions use `?` on a helper that declares none.
impl<E: Throws + StdError> From<Error> for Error<E> {
    fn from(Error::Failed(error): Error) -> Self {
        error.into()
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declared(exception) => exception.fmt(f),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

/// What a method that declares no exception throws. It has no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoException {}

impl fmt::Display for NoException {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

/// Why a call through a generated client has no result. `E` is what its method declares that it throws.
///
/// ```
/// # use tideweir_thrift::CallError;
/// # fn report<NoFunds: std::fmt::Display>(outcome: Result<(), CallError<NoFunds>>) {
/// match outcome {
///     Ok(()) => println!("paid"),
///     Err(CallError::Declared(no_funds)) => println!("declined: {no_funds}"),
///     Err(error) if error.may_have_run() => println!("check the account before paying again: {error}"),
///     Err(error) => println!("not paid, so try again: {error}"),
/// }
/// # }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError<E = NoException> {
    /// The server threw an exception that the method declares.
    #[error("{0}")]
    Declared(E),
    /// No answer came, or the server refused to run the call. The error's [`kind`](client::Error::kind) says which.
    #[error(transparent)]
    Call(#[from] client::Error),
    /// The server has no such method.
    #[error(transparent)]
    UnknownMethod(ApplicationException),
    /// The server reported a failure that the IDL does not declare.
    #[error(transparent)]
    Application(ApplicationException),
    /// The reply does not fit the IDL, or is past a limit.
    #[error("cannot decode the reply: {0}")]
    Decode(DecodeError),
}

impl<E> CallError<E> {
    /// Whether the server may have acted on the call. If not, it is safe to send again.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Call(error) => error.may_have_run(),
            Self::UnknownMethod(_) => false,
            Self::Declared(_) | Self::Application(_) | Self::Decode(_) => true,
        }
    }

    /// Whether the call was turned away as "overloaded, not run", by the server or by the client's own limit.
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Call(error) if error.kind() == ErrorKind::Refused)
    }

    /// Whether the deadline passed.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Call(error) if error.kind() == ErrorKind::TimedOut)
    }

    /// The declared exception, if that is what it is.
    pub fn declared(&self) -> Option<&E> {
        if let Self::Declared(exception) = self { Some(exception) } else { None }
    }
}

impl<E> From<ClientError> for CallError<E> {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Call(error) => Self::Call(error),
            ClientError::UnknownMethod(exception) => Self::UnknownMethod(exception),
            ClientError::Application(exception) => Self::Application(exception),
        }
    }
}
