use std::fmt;

use crate::protocol::{Decode, DecodeError, Encode, Reader, Type, Writer};
use crate::types::ByteStr;

/// Thrift's `TApplicationException`: how a server reports a failure that the IDL does not declare.
///
/// `Display` escapes whatever in the message could drive a terminal:
///
/// ```
/// use tideweir_thrift::{ApplicationException, ExceptionKind};
///
/// let exception = ApplicationException::new(ExceptionKind::INTERNAL_ERROR, "déjà vu\n\u{202e}");
/// assert_eq!(exception.to_string(), r"internal error: déjà vu\n\u{202e}");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApplicationException {
    /// What kind of failure it is.
    pub kind: ExceptionKind,
    /// What went wrong, in the sender's words.
    pub message: String,
}

impl ApplicationException {
    /// An exception of the given kind.
    pub fn new(kind: ExceptionKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl fmt::Display for ApplicationException {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        if !self.message.is_empty() {
            f.write_str(": ")?;
        }
        // The text comes from a peer, and may end up in a log or a terminal.
        let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        self.message.chars().try_for_each(|c| match c.is_control() || reorders(c) {
            true => write!(f, "{}", c.escape_default()),
            false => write!(f, "{c}"),
        })
    }
}

impl std::error::Error for ApplicationException {}

impl Encode for ApplicationException {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.write_struct().field(1, &self.message).field(2, &self.kind.0).finish();
    }
}

impl Decode for ApplicationException {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let (mut message, mut code) = (None::<ByteStr>, None);
        reader.read_struct("TApplicationException", |reader, field| match field.id {
            1 => reader.read_field(field, &mut message),
            2 => reader.read_field(field, &mut code),
            _ => reader.skip(field.ty),
        })?;
        Ok(Self::new(ExceptionKind(code.unwrap_or(0)), String::from_utf8_lossy(&message.unwrap_or_default())))
    }
}

/// The code of an [`ApplicationException`]. Codes without a name here are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ExceptionKind(pub i32);

impl ExceptionKind {
    /// No kind was given. Apache's C++ servers report a handler's failure this way.
    pub const UNKNOWN: Self = Self(0);
    /// The server has no such method.
    pub const UNKNOWN_METHOD: Self = Self(1);
    /// A call came where a reply was due, or the reverse.
    pub const INVALID_MESSAGE_TYPE: Self = Self(2);
    /// The reply names another method than the call.
    pub const WRONG_METHOD_NAME: Self = Self(3);
    /// The reply's sequence id matches no call.
    pub const BAD_SEQUENCE_ID: Self = Self(4);
    /// The reply holds neither a result nor a known exception.
    pub const MISSING_RESULT: Self = Self(5);
    /// The handler failed.
    pub const INTERNAL_ERROR: Self = Self(6);
    /// The arguments could not be decoded.
    pub const PROTOCOL_ERROR: Self = Self(7);
    /// The header transport names an unknown transform.
    pub const INVALID_TRANSFORM: Self = Self(8);
    /// The header transport names an unknown protocol.
    pub const INVALID_PROTOCOL: Self = Self(9);
    /// The server does not take this transport.
    pub const UNSUPPORTED_CLIENT_TYPE: Self = Self(10);
}

impl fmt::Display for ExceptionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::UNKNOWN => "application exception",
            Self::UNKNOWN_METHOD => "unknown method",
            Self::INVALID_MESSAGE_TYPE => "invalid message type",
            Self::WRONG_METHOD_NAME => "wrong method name",
            Self::BAD_SEQUENCE_ID => "bad sequence id",
            Self::MISSING_RESULT => "missing result",
            Self::INTERNAL_ERROR => "internal error",
            Self::PROTOCOL_ERROR => "protocol error",
            Self::INVALID_TRANSFORM => "invalid transform",
            Self::INVALID_PROTOCOL => "invalid protocol",
            Self::UNSUPPORTED_CLIENT_TYPE => "unsupported client type",
            Self(code) => return write!(f, "application exception {code}"),
        })
    }
}
