//! The codec for the client's connection.

use std::time::Duration;

use tideweir::Order;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{self, Chore, Decoded, Failure, ProtocolError, Room};
use tideweir_thrift::{Request, Response, ServerCodec, Tag};

/// Thrift's codec, changed so that calls are passed on without delay or time limit, and a call may have no reply.
pub struct Inbound(pub ServerCodec);

pub struct Incoming {
    pub request: Request,
    /// For a reply that comes after the call's handler has ended.
    pub tag: Tag,
    /// The client's own limit, which is for the backend to apply.
    pub timeout: Option<Duration>,
}

pub enum Outcome {
    Reply(Response),
    /// The call was oneway, or it was overtaken and its reply will be pushed if one comes.
    Nothing,
    /// The call is lost. A client would take the next reply for this one, so the connection closes here.
    Lost,
}

impl codec::ServerCodec for Inbound {
    type Request = Incoming;
    type Response = Outcome;
    type Tag = Tag;

    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let Some(mut call) = self.0.decode(input, out)? else { return Ok(None) };
        // The backend gets the calls in order on one connection, so a oneway call need not be a barrier here.
        call.order = Some(Order::InOrder);
        let timeout = call.timeout.take();
        Ok(Some(call.map(|request, tag| (Incoming { request, tag: tag.clone(), timeout }, tag))))
    }

    fn chore(&mut self) -> Option<Chore> {
        self.0.chore()
    }

    fn unpack(incoming: &mut Incoming, room: &mut Room<'_>) -> Option<usize> {
        ServerCodec::unpack(&mut incoming.request, room)
    }

    fn encode(&mut self, tag: Tag, outcome: Outcome, out: &mut WriteBuf) {
        if let Outcome::Reply(response) = outcome {
            self.0.encode(tag, response, out);
        }
    }

    fn encode_failure(&mut self, tag: Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        self.0.encode_failure(tag, failure, out)
    }

    fn name(incoming: &Incoming) -> &[u8] {
        ServerCodec::name(&incoming.request)
    }

    fn memory_of(outcome: &Outcome) -> usize {
        if let Outcome::Reply(response) = outcome { ServerCodec::memory_of(response) } else { 0 }
    }

    fn is_error(outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Reply(response) => ServerCodec::is_error(response),
            Outcome::Nothing => false,
            Outcome::Lost => true,
        }
    }

    fn is_refusal(outcome: &Outcome) -> bool {
        matches!(outcome, Outcome::Reply(response) if ServerCodec::is_refusal(response))
    }

    fn is_last(&self, tag: &Tag, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Reply(response) => self.0.is_last(tag, response),
            Outcome::Nothing => false,
            Outcome::Lost => true,
        }
    }
}
