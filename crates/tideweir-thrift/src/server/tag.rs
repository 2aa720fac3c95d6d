use compact_str::CompactString;
use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

use super::Method;
use crate::message::{Head, Kind, Outgoing};
use crate::transport::header::{Meta, Style};
use crate::transport::{Reader, Unsendable};
use crate::{Encode, Protocol, Transport};

/// What a reply echoes of its call.
#[derive(Debug)]
pub struct Tag {
    pub(super) name: CompactString,
    pub(super) id: i32,
    pub(super) style: Style,
    pub(super) protocol: Protocol,
    pub(super) transport: Transport,
    pub(super) envelope: tideweir_http::Tag,
}

impl Tag {
    /// The tag of the message at the front of `input`, which was refused, if its sender can be answered.
    #[cold]
    pub(super) fn salvage(transport: Transport, input: &[u8]) -> Option<Self> {
        match Reader::salvage(transport, input) {
            (Some(Head { protocol, name, id, .. }), style) => {
                let name = Method::unlisted(&String::from_utf8_lossy(name)).reply_name;
                Some(Self { name, id, style, protocol, transport, envelope: Default::default() })
            }
            (None, style) if transport.has_headers() => Some(Self {
                name: CompactString::default(),
                id: style.id,
                style,
                protocol: Protocol::Binary,
                transport,
                envelope: Default::default(),
            }),
            (None, _) => None,
        }
    }

    #[inline(always)]
    pub(super) fn write(
        &self,
        kind: Kind,
        body: &WriteBuf,
        headers: &Headers,
        out: &mut WriteBuf,
    ) -> Result<(), Unsendable> {
        if self.transport == Transport::Http {
            let message = Outgoing { protocol: self.protocol, kind, name: &self.name, id: self.id, body };
            return self.write_http(tideweir_http::StatusCode::OK, &message, headers, out);
        }
        // Apache's C++ client cannot inflate a large reply.
        let meta = Meta { style: Style { zlib: false, ..self.style }, timeout: None, headers, service: None };
        self.transport.write(
            &Outgoing { protocol: self.protocol, kind, name: &self.name, id: self.id, body },
            &meta,
            out,
        )
    }

    #[inline(never)]
    pub(super) fn write_rare(
        &self,
        exception: Option<&impl Encode>,
        result: &WriteBuf,
        headers: &Headers,
        out: &mut WriteBuf,
    ) -> Result<(), Unsendable> {
        let mut body = WriteBuf::new();
        exception.inspect(|exception| self.protocol.encode(*exception, &mut body));
        let (kind, body) = if exception.is_some() { (Kind::Exception, &body) } else { (Kind::Reply, result) };
        self.write(kind, body, headers, out)
    }

    /// Writes an exception of our own, which is short.
    pub(super) fn fail(&self, exception: &impl Encode, out: &mut WriteBuf) {
        let sent = self.write_rare(Some(exception), &WriteBuf::new(), &Headers::new(), out);
        debug_assert!(sent.is_ok());
    }
}
