use std::fmt;

use bytes::Bytes;

use super::packed::Subject;
use crate::message::Scanner;
use crate::{Protocol, Transport, WireError};

/// A call whose arguments are not yet decoded.
#[derive(Clone)]
pub struct Request {
    pub(super) arguments: Bytes,
    pub(crate) subject: Subject,
    /// `UNLISTED` if it is not in the table, which keeps a request within a cache line.
    pub(super) method: u32,
    pub(super) protocol: Protocol,
    pub(super) transport: Transport,
    pub(super) oneway: bool,
}

pub(super) const UNLISTED: u32 = u32::MAX;

impl Request {
    /// The method's position in the service's [`Methods`](crate::Methods).
    ///
    /// If it has none, answer with [`Response::unknown_method`](crate::Response::unknown_method).
    #[inline]
    pub fn method(&self) -> Option<u32> {
        (self.method != UNLISTED).then_some(self.method)
    }

    /// The method's name as it was sent. A [`Multiplexed`](crate::Multiplexed) service sees it without its label.
    #[inline]
    pub fn name(&self) -> &str {
        self.subject.name()
    }

    /// The protocol of the arguments, which must also be that of the reply.
    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// The transport that it came by.
    #[inline]
    pub fn transport(&self) -> Transport {
        self.transport
    }

    /// Whether its transport has room for headers, in the call and in the reply.
    #[inline]
    pub fn has_headers(&self) -> bool {
        self.transport.has_headers()
    }

    /// Whether it gets no reply, because either the IDL or its sender says so.
    #[inline]
    pub fn is_oneway(&self) -> bool {
        self.oneway
    }

    /// The struct of the arguments.
    #[inline]
    pub fn arguments(&self) -> &Bytes {
        &self.arguments
    }

    /// Checks, without decoding them, that the arguments are one whole struct and no more.
    #[inline]
    pub fn check(&self) -> Result<(), WireError> {
        let is_whole = match self.protocol {
            _ if self.transport == Transport::Buffered => true,
            // The scanner looks for the bracket that closes the message.
            Protocol::Json => self.scan(&[&self.arguments[..], b"]"].concat())?,
            _ => self.scan(&self.arguments)?,
        };
        if is_whole { Ok(()) } else { Err(WireError::Malformed("bytes follow the struct of its arguments")) }
    }

    #[inline]
    fn scan(&self, bytes: &[u8]) -> Result<bool, WireError> {
        Ok(Scanner::default().scan(self.protocol, bytes)? == bytes.len())
    }

    /// Gives up the struct of the arguments.
    #[inline]
    pub fn into_arguments(self) -> Bytes {
        self.arguments
    }
}

/// The arguments are left out, since they may hold secrets.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut request = f.debug_struct("Request");
        request.field("name", &self.name()).field("protocol", &self.protocol).field("len", &self.arguments.len());
        request.finish_non_exhaustive()
    }
}
