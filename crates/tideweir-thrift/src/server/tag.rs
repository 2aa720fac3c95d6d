use compact_str::CompactString;
use tideweir::buffer::WriteBuf;
use tideweir::codec::Headers;

use super::response::Rare;
use super::{Method, Response};
use crate::message::{Head, Kind, NotRun, Outgoing};
use crate::transport::header::{Meta, Style};
use crate::transport::{Reader, Unsendable};
use crate::{ApplicationException, Encode, ExceptionKind, Protocol, Transport};

/// What a reply echoes of its call.
#[derive(Debug, Clone)]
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
            (Ok(Head { protocol, name, id, .. }), style) => {
                let name = Method::unlisted(&String::from_utf8_lossy(name)).reply_name;
                Some(Self { name, id, style, protocol, transport, envelope: Default::default() })
            }
            (Err(_), style) if transport.has_headers() => Some(Self {
                name: CompactString::default(),
                id: style.id,
                style,
                protocol: Protocol::Binary,
                transport,
                envelope: Default::default(),
            }),
            (Err(_), _) => None,
        }
    }

    /// Writes a result with nothing around it but perhaps its length, and returns whether that is all it needs.
    #[inline(always)]
    pub(super) fn write_plain(&self, body: &WriteBuf, out: &mut WriteBuf) -> bool {
        let message = Outgoing { protocol: self.protocol, kind: Kind::Reply, name: &self.name, id: self.id, body };
        self.transport.write_plain(&message, out)
    }

    #[inline(never)]
    pub(super) fn write_response(&self, response: &Response, out: &mut WriteBuf) {
        let sent = match response.rare.as_deref() {
            Some(Rare { not_run: true, .. }) => return self.refuse(out),
            Some(Rare { exception: Some(exception), headers, .. }) => self.write_exception(exception, headers, out),
            Some(Rare { headers, .. }) => self.write(Kind::Reply, &response.body, headers, out),
            None => self.write(Kind::Reply, &response.body, &Headers::new(), out),
        };
        if let Err(error) = sent {
            self.fail(&ApplicationException::new(ExceptionKind::INTERNAL_ERROR, error.to_string()), out);
        }
    }

    fn write(&self, kind: Kind, body: &WriteBuf, headers: &Headers, out: &mut WriteBuf) -> Result<(), Unsendable> {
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

    fn write_exception(
        &self,
        exception: &impl Encode,
        headers: &Headers,
        out: &mut WriteBuf,
    ) -> Result<(), Unsendable> {
        let mut body = WriteBuf::new();
        self.protocol.encode(exception, &mut body);
        self.write(Kind::Exception, &body, headers, out)
    }

    /// Says "overloaded, not run".
    pub(super) fn refuse(&self, out: &mut WriteBuf) {
        match self.transport {
            Transport::Http => self.refuse_http(&NotRun(true), out),
            _ => self.fail(&NotRun(true), out),
        }
    }

    /// Writes an exception of our own, which is short.
    pub(super) fn fail(&self, exception: &impl Encode, out: &mut WriteBuf) {
        let sent = self.write_exception(exception, &Headers::new(), out);
        debug_assert!(sent.is_ok());
    }
}
