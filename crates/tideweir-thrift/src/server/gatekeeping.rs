//! What a connection's codec does rarely: settling the transport, and turning messages away.

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Decoded, ProtocolError};

use super::codec::Detour;
use super::{ServerCodec, Tag};
use crate::message::{Head, Kind, Short};
use crate::transport::sasl::{self, Status};
use crate::transport::{MAX_FRAME, Reader};
use crate::{ApplicationException, ExceptionKind, Transport, WireError};

impl ServerCodec {
    /// Settles the transport, and returns it once calls may follow.
    #[cold]
    pub(super) fn open(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Option<Transport>, ProtocolError> {
        let gate = match self.detour.as_deref_mut() {
            Some(Detour::Http(_)) => return Ok(Some(Transport::Http)),
            Some(Detour::Gate(gate)) => Some(gate),
            Some(Detour::Inflation(_)) | None => None,
        };
        if !gate.as_ref().is_some_and(|gate| gate.has_begun()) {
            match (Transport::detect(input)?, &gate) {
                // A length that no frame has needs no more bytes to be refused.
                (None, _) if frame_len(input).is_none() => return Ok(self.reader.frame_end(input).map(|_| None)?),
                (None, _) => return Ok(None),
                (Some(Transport::Sasl), Some(_)) => {}
                (Some(Transport::Sasl), None) => {
                    sasl::write(Status::Bad, b"this server does not use SASL", out);
                    return Err("the client uses SASL, and this server does not".into());
                }
                (Some(Transport::Http), None) => {
                    let codec = tideweir_http::ServerCodec::with_max_message_size(self.reader.limit());
                    self.detour = Some(Box::new(Detour::Http(codec)));
                    return Ok(Some(Transport::Http));
                }
                (Some(Transport::Http), Some(_)) => {
                    let status = tideweir_http::StatusCode::FORBIDDEN;
                    return Err(super::http::reject(Default::default(), status, "this server requires SASL", out));
                }
                (Some(transport), None) => self.transport = Some(transport),
                (Some(transport), Some(_)) => {
                    let reason = "this server requires SASL";
                    let exception = ApplicationException::new(ExceptionKind::UNSUPPORTED_CLIENT_TYPE, reason);
                    Tag::salvage(transport, input).inspect(|tag| tag.fail(&exception, out));
                    return Err(format!("{reason}, and the client uses the {transport} transport").into());
                }
            }
        }
        if let Some(gate) = gate
            && gate.negotiate(input, out)?
        {
            (self.detour, self.transport) = (None, Some(Transport::Sasl));
        }
        Ok(self.transport)
    }

    /// Tells the sender of the message at the front of `input` what is wrong with it.
    ///
    /// A frame that is only too large is skipped, as are any like it that follow. All else closes the connection. So if
    /// the decoding that ends this comes back here, it goes no deeper.
    #[cold]
    pub(super) fn refuse(
        &mut self,
        transport: Transport,
        input: &mut ReadBuf,
        mut error: WireError,
        out: &mut WriteBuf,
    ) -> Decoded<Self> {
        loop {
            let is_frame = transport != Transport::Buffered && matches!(error, WireError::TooLarge { exact: true, .. });
            let end = frame_len(input).filter(|_| is_frame).map(|len| 4 + len);
            let is_answered = match Reader::salvage(transport, input).0 {
                // Only the head tells whom to answer.
                Err(Short::Incomplete) if end.is_some_and(|end| input.len() < end as usize) => return Ok(None),
                head => head.is_ok_and(|head| self.is_answered(head)),
            };
            explain(transport, input, &error, out);
            // A oneway call's sender reads no answer, so only a close tells it, and the log, that the call was lost.
            self.unwanted = end.filter(|_| is_answered).ok_or(error)?;
            self.discard(input);
            let Err(next) = self.reader.frame_end(input) else { return self.next_of_any(input, out) };
            error = next;
        }
    }

    /// Drops what has arrived of a refused frame.
    #[inline]
    pub(super) fn discard(&mut self, input: &mut ReadBuf) {
        if self.unwanted > 0 {
            let len = input.len().min(self.unwanted as usize);
            input.skip(len);
            self.unwanted -= len as u32;
        }
    }

    fn is_answered(&mut self, Head { kind, name, .. }: Head<'_>) -> bool {
        let is_oneway = match self.methods.find(name, &mut self.last_method) {
            Some(method) => method.oneway,
            None => self.methods.unlisted(name).0.oneway,
        };
        kind == Kind::Call && !is_oneway
    }
}

/// The length at the front of `input`, if a frame can have it.
fn frame_len(input: &[u8]) -> Option<u32> {
    input.first_chunk().copied().map(u32::from_be_bytes).filter(|len| *len as usize <= MAX_FRAME)
}

fn explain(transport: Transport, input: &[u8], error: &WireError, out: &mut WriteBuf) {
    let kind = match error {
        WireError::Transform(_) => ExceptionKind::INVALID_TRANSFORM,
        WireError::HeaderProtocol(_) => ExceptionKind::INVALID_PROTOCOL,
        _ => ExceptionKind::PROTOCOL_ERROR,
    };
    Tag::salvage(transport, input).inspect(|tag| tag.fail(&ApplicationException::new(kind, error.to_string()), out));
}
