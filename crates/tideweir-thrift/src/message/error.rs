use crate::Transport;

/// Why bytes cannot be taken as Thrift messages. It ends the connection, since the next message cannot be found.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// The bytes are those of another protocol, which is named.
    #[error("not Thrift: this looks like {0}")]
    Foreign(&'static str),
    /// The bytes, of which these are the first, are of no known protocol.
    #[error("not Thrift: it begins with \"{}\"", .0.escape_ascii())]
    Unrecognised(Box<[u8]>),
    /// The peer uses this transport, and another was expected.
    #[error("the peer uses the {0} transport")]
    OtherTransport(Transport),
    /// A frame or a message breaks the rules of its format.
    #[error("malformed message: {0}")]
    Malformed(&'static str),
    /// A message is larger than is allowed.
    #[error("a message of {}{size} bytes is over the limit of {limit} bytes", if *.exact { "" } else { "at least " })]
    TooLarge {
        /// Its size, in bytes.
        size: u64,
        /// Whether the size is that of the whole. An unframed or compressed message is refused before its end.
        exact: bool,
        /// The largest size allowed.
        limit: usize,
    },
    /// A header transport asks for a transform, with this id, that is not supported.
    #[error("transform {0} is not supported; only THeader's zlib (1) is, once")]
    Transform(u32),
    /// A header transport carries a protocol, with this id, that is not supported.
    #[error("protocol {0} is not supported in a header transport; only binary (0) and compact (2) are")]
    HeaderProtocol(u32),
}

/// Why a parser stopped short.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Short {
    Incomplete,
    Malformed(&'static str),
}

/// For bytes within a frame, where no more can come.
impl From<Short> for WireError {
    #[inline]
    fn from(short: Short) -> Self {
        match short {
            Short::Incomplete => Self::Malformed("the frame ends within a header"),
            Short::Malformed(why) => Self::Malformed(why),
        }
    }
}

/// Takes `N` bytes off the front of `bytes`.
#[inline(always)]
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Short> {
    let (taken, rest) = bytes.split_first_chunk().ok_or(Short::Incomplete)?;
    *bytes = rest;
    Ok(*taken)
}
