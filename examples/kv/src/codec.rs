//! The two codecs: all that the engine needs to know of the protocol.

use std::collections::VecDeque;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{
    self, Call, Content, Decoded, Envelope, Failure, Framing, Lines, ProtocolError, Received, Reply,
};
use tideweir::{Connection, Order};

use crate::{Command, Scanner, Value};

/// The server's side.
#[derive(Debug)]
pub struct ServerCodec {
    scanner: Scanner,
    lines: Lines,
    limit: usize,
}

impl ServerCodec {
    /// The codec for a new connection.
    pub fn new(connection: &Connection) -> Self {
        Self { scanner: Scanner::default(), lines: Lines::default(), limit: connection.max_message_size() }
    }

    /// Reads a command that is malformed, typed by hand, or still arriving.
    #[cold]
    fn unusual(&mut self, input: &mut ReadBuf) -> Result<Option<Command>, ProtocolError> {
        // A command that is typed by hand is a line of words.
        while input.first().is_some_and(|&first| first != b'*') {
            let Some(line) = self.lines.read(input, 64 << 10)? else { return Ok(None) };
            let words: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
            if words.iter().any(|word| matches!(word, [b'"' | b'\'', ..])) {
                return Err("quotes are not supported: use redis-cli".into());
            } else if words.len() == 3 && words[2].starts_with(b"HTTP/1.") {
                // Otherwise any web page could have a browser post commands here.
                return Err("this is not an HTTP server".into());
            } else if !words.is_empty() {
                return Ok(Some(Command::new(&words)));
            }
        }
        self.scanner.next(input, self.limit)?.map(Command::parse).transpose()
    }
}

impl codec::ServerCodec for ServerCodec {
    type Request = Command;
    /// `SUBSCRIBE` has no reply of its own.
    type Response = Option<Value>;
    /// Replies keep their order, so none needs an id.
    type Tag = ();

    #[inline]
    fn decode(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<Self> {
        let explain = |error: &ProtocolError| Value::error(format_args!("Protocol error: {error}")).write(out);
        let command = match self.scanner.is_idle().then(|| Command::take(input, self.limit)).flatten() {
            Some(command) => command,
            None => match self.unusual(input).inspect_err(explain)? {
                Some(command) => command,
                None => return Ok(None),
            },
        };
        let mut call = Call::new(command, ());
        // A GET must see the SET before it, even if that had to wait.
        call.order = Some(Order::Serial);
        Ok(Some(call))
    }

    #[inline]
    fn encode(&mut self, (): (), reply: Option<Value>, out: &mut WriteBuf) {
        reply.inspect(|reply| reply.write(out));
    }

    fn encode_failure(&mut self, (): (), failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        Value::error(failure).write(out);
        Ok(())
    }

    #[inline]
    fn is_error(reply: &Option<Value>) -> bool {
        matches!(reply, Some(Value::Error(_)))
    }
}

/// The client's side. A `SUBSCRIBE` returns its last confirmation, and messages then come as pushes.
#[derive(Debug, Default)]
pub struct ClientCodec {
    scanner: Scanner,
    /// For each unanswered command, how many confirmations it is owed, or none if it is not a `SUBSCRIBE`.
    owed: VecDeque<usize>,
    has_subscribed: bool,
}

impl codec::ClientCodec for ClientCodec {
    type Request = Command;
    type Response = Value;

    fn encode(&mut self, command: &Command, _: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        command.words().next().ok_or("a command needs a name")?;
        self.owed.push_back(if command.subscribes() { command.words().count() - 1 } else { 0 });
        out.put_shared(&command.0);
        Ok(())
    }

    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        while let Some(bytes) = self.scanner.next(input, 100 << 20)? {
            let value = Value::parse(&bytes)?;
            if self.has_subscribed && bytes.starts_with(b"*3\r\n$7\r\nmessage\r\n") {
                return Ok(Some(Reply::next(Content::Push(value))));
            }
            let owed = self.owed.pop_front().filter(|_| !matches!(value, Value::Error(_))).unwrap_or(0);
            self.has_subscribed |= owed > 0;
            match owed {
                0 | 1 => return Ok(Some(Reply::next(Content::Response(value)))),
                _ => self.owed.push_front(owed - 1),
            }
        }
        Ok(None)
    }
}
