use std::fmt;

use bytes::Bytes;
use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

use crate::{ApplicationException, ExceptionKind, Protocol, Request, Str};

/// What [`ClientCodec`](crate::ClientCodec) sends: a method's name, and arguments that are already encoded.
#[derive(Clone)]
pub struct Call {
    pub(super) name: Str,
    pub(super) protocol: Protocol,
    pub(super) arguments: WriteBuf,
}

impl Call {
    /// `name` is `method`, or `Label:method` for a multiplexed service. `arguments` is a struct in `protocol`.
    #[inline]
    pub fn new(name: impl Into<Str>, protocol: Protocol, mut arguments: WriteBuf) -> Self {
        arguments.freeze();
        Self { name: name.into(), protocol, arguments }
    }

    /// The method's name, after its service's label if it has one.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The protocol of its arguments.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }
}

/// Passes on a call that a server received.
impl From<Request> for Call {
    #[inline]
    fn from(request: Request) -> Self {
        Self::new(Str::new(request.name()), request.protocol(), request.into_arguments().into())
    }
}

/// The arguments are left out, since they may hold secrets.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("name", &self.name).field("protocol", &self.protocol).finish_non_exhaustive()
    }
}

/// A server's answer, not yet decoded.
#[derive(Clone)]
#[non_exhaustive]
pub struct Reply {
    /// The result struct: field 0 holds the return value, and another a declared exception.
    pub body: Bytes,
    /// The protocol of `body`.
    pub protocol: Protocol,
    /// The reply's headers, if the transport has room for them.
    pub headers: Headers,
    pub(super) is_exception: bool,
}

impl Reply {
    /// The application exception that `body` holds in place of a result, if it does.
    ///
    /// [`Client`](crate::Client) turns these into errors, so only those who use the codec alone meet them.
    #[inline]
    pub fn exception(&self) -> Option<ApplicationException> {
        self.is_exception.then(|| {
            self.protocol.deserialize(&self.body).unwrap_or_else(|error| {
                let message = format!("the server's exception cannot be read: {error}");
                ApplicationException::new(ExceptionKind::PROTOCOL_ERROR, message)
            })
        })
    }
}

/// The body is left out, since it may hold secrets.
impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("len", &self.body.len()).field("headers", &self.headers).finish_non_exhaustive()
    }
}
