use std::collections::VecDeque;

use bytes::Bytes;

use super::{
    Call, ClientCodec, Content, Decoded, Envelope, Failure, Framing, Order, ProtocolError, Received, Reply, ServerCodec,
};
use crate::Connection;
use crate::buffer::{ReadBuf, WriteBuf};

/// A codec, for either side, whose requests and responses are the bytes of one message each. Replies keep their order.
///
/// A streamed reply is a message for each part, and then an empty one: the handler [sends](crate::Context::send) the
/// parts and returns nothing. Empty parts are left out.
///
/// A message that the framing cannot carry is never sent, since the peer would mistake what follows it. A client's
/// call fails; a server logs the cause and closes the connection.
#[derive(Debug)]
pub struct Framed<F> {
    framing: F,
    limit: usize,
    connection: Option<Connection>,
    failure: Option<fn(Failure) -> Bytes>,
    is_push: Option<fn(&[u8]) -> bool>,
    /// For each unanswered call of a client, whether its reply is streamed.
    streamed: VecDeque<bool>,
    is_broken: bool,
}

impl<F: Framing> Framed<F> {
    /// A server's codec, which takes requests of up to the server's `max_message_size`.
    pub fn server(framing: F, connection: &Connection) -> Self {
        Self { limit: connection.max_message_size(), connection: Some(connection.clone()), ..Self::client(framing) }
    }

    /// A client's codec, which takes replies of up to 100 MiB.
    pub fn client(framing: F) -> Self {
        let (connection, failure, is_push, streamed, is_broken) = Default::default();
        Self { framing, limit: 100 << 20, connection, failure, is_push, streamed, is_broken }
    }

    /// Sets the size of the largest message that it takes.
    #[must_use]
    pub fn max_message_size(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Makes a server's reply to a call that was refused or panicked. Without one, it closes the connection.
    #[must_use]
    pub fn on_failure(self, reply: fn(Failure) -> Bytes) -> Self {
        Self { failure: Some(reply), ..self }
    }

    /// Tells a client which messages are [pushed](crate::client::Connection::pushed), and so answer no call.
    #[must_use]
    pub fn pushes(self, is_push: fn(&[u8]) -> bool) -> Self {
        Self { is_push: Some(is_push), ..self }
    }

    #[inline]
    fn write(&self, message: &Bytes, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        self.framing.check(message)?;
        if !self.is_broken {
            self.framing.write(message, out);
        }
        Ok(())
    }

    #[cold]
    fn warn(&self, error: &ProtocolError) {
        if let Some(connection) = &self.connection {
            connection.warn(format_args!("closing a connection: a handler's message cannot be sent: {error}"));
        }
    }
}

impl<F: Framing> ServerCodec for Framed<F> {
    type Request = Bytes;
    type Response = Bytes;
    type Tag = ();

    #[inline]
    fn decode(&mut self, input: &mut ReadBuf, _: &mut WriteBuf) -> Decoded<Self> {
        let Some(request) = self.framing.read(input, self.limit)? else { return Ok(None) };
        let mut call = Call::new(request, ());
        call.order = Some(Order::InOrder);
        Ok(Some(call))
    }

    #[inline]
    fn encode(&mut self, (): (), response: Bytes, out: &mut WriteBuf) {
        if let Err(error) = self.write(&response, out) {
            self.warn(&error);
        }
    }

    fn encode_failure(&mut self, (): (), failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        self.write(&self.failure.ok_or(failure)?(failure), out)
    }

    fn encode_part(&mut self, tag: Option<&mut ()>, part: Bytes, out: &mut WriteBuf) {
        if (tag.is_none() || !part.is_empty())
            && let Err(error) = self.write(&part, out)
        {
            self.warn(&error);
            self.is_broken = true;
            self.connection.iter().for_each(Connection::abort);
        }
    }

    fn memory_of(response: &Bytes) -> usize {
        response.len()
    }

    #[inline]
    fn is_last(&self, (): &(), response: &Bytes) -> bool {
        self.framing.check(response).is_err()
    }
}

impl<F: Framing> ClientCodec for Framed<F> {
    type Request = Bytes;
    type Response = Bytes;

    #[inline]
    fn encode(&mut self, request: &Bytes, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        self.write(request, out)?;
        if !call.oneway {
            self.streamed.push_back(call.streamed);
        }
        Ok(())
    }

    #[inline]
    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        let Some(message) = self.framing.read(input, self.limit)? else { return Ok(None) };
        let content = if self.is_push.is_some_and(|is_push| is_push(&message)) {
            Content::Push(message)
        } else if self.streamed.front() == Some(&true) && !message.is_empty() {
            Content::Part(message)
        } else if self.streamed.pop_front() == Some(true) {
            Content::End
        } else {
            Content::Response(message)
        };
        Ok(Some(Reply::next(content)))
    }
}
