use std::fmt;

use bytes::Bytes;
use compact_str::CompactString;

use crate::{Protocol, Transport};

/// A call whose arguments are not yet decoded.
#[derive(Clone)]
pub struct Request {
    pub(super) arguments: Bytes,
    pub(super) name: CompactString,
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
        &self.name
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
        request.field("name", &self.name).field("protocol", &self.protocol).field("len", &self.arguments.len());
        request.finish_non_exhaustive()
    }
}
