//! The client's half of SASL: the exchange that authenticates, and the layer that may then protect each message.

#[cfg(feature = "kerberos")]
mod kerberos;

use std::fmt;
use std::sync::Arc;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::Endpoint;
use tideweir::codec::{Handshake, ProtocolError};

#[cfg(feature = "kerberos")]
pub use kerberos::{Kerberos, Protection};

use crate::message::Outgoing;
use crate::transport::sasl::{self, Status};
use crate::transport::{Reader, frame_len};

/// How a client authenticates on the SASL transport. `Debug` shows only the mechanism.
#[derive(Clone)]
pub struct Sasl {
    name: &'static str,
    start: Arc<Start>,
}

type Start = dyn Fn(&Endpoint) -> Box<dyn Mechanism> + Send + Sync;

impl Sasl {
    /// A user name and a password. They are sent as they are, so use TLS on a network that others can read.
    pub fn plain(user: &str, password: &str) -> Self {
        let response = (!user.contains('\0') && !password.contains('\0')).then(|| format!("\0{user}\0{password}"));
        Self { name: "PLAIN", start: Arc::new(move |_| Box::new(Plain(response.clone()))) }
    }

    pub(super) fn exchange(&self, endpoint: &Endpoint) -> Exchange {
        Exchange { name: self.name, mechanism: (self.start)(endpoint), stage: Stage::New }
    }
}

/// What HiveServer2 takes in its default mode, which needs SASL and checks nothing.
impl Default for Sasl {
    fn default() -> Self {
        Self::plain("anonymous", "anonymous")
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl").field("mechanism", &self.name).finish_non_exhaustive()
    }
}

/// One connection's run of a mechanism.
trait Mechanism: Send {
    /// Answers a challenge. The first is empty.
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, ProtocolError>;

    fn is_complete(&self) -> bool;

    /// Whether the first response may take a trip over the network.
    fn blocks(&self) -> bool {
        false
    }

    fn into_cipher(self: Box<Self>) -> Option<Box<dyn Cipher>> {
        None
    }
}

/// Signs, and perhaps encrypts.
trait Cipher: Send {
    /// The most that one call of `wrap` may be given.
    fn max_plain(&self) -> usize;

    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, ProtocolError>;

    fn unwrap(&mut self, wrapped: &[u8], plain: &mut ReadBuf) -> Result<(), ProtocolError>;
}

/// Holds the response until it is sent, if the credentials can be written in one.
struct Plain(Option<String>);

impl Mechanism for Plain {
    fn respond(&mut self, _: &[u8]) -> Result<Vec<u8>, ProtocolError> {
        Ok(self.0.take().ok_or("a SASL PLAIN user name or password may not contain NUL")?.into_bytes())
    }

    fn is_complete(&self) -> bool {
        self.0.is_none()
    }
}

pub(super) struct Exchange {
    name: &'static str,
    mechanism: Box<dyn Mechanism>,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    New,
    Starting,
    Started,
    Answered,
}

impl Exchange {
    pub(super) fn step(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Handshake, ProtocolError> {
        if self.stage == Stage::New {
            self.stage = Stage::Starting;
            if self.mechanism.blocks() {
                return Ok(Handshake::Block);
            }
        }
        if self.stage == Stage::Starting {
            let response = self.mechanism.respond(b"")?;
            sasl::write(Status::Start, self.name.as_bytes(), out);
            self.send(&response, out);
            self.stage = Stage::Started;
        }
        while let Some((status, payload)) = sasl::read(input)? {
            self.stage = Stage::Answered;
            match (status, self.mechanism.is_complete()) {
                (Status::Complete, true) => return Ok(Handshake::Done),
                (Status::Ok, false) => {
                    let response = self.mechanism.respond(&payload)?;
                    self.send(&response, out);
                }
                (Status::Bad | Status::Error, _) => {
                    let reason: String = String::from_utf8_lossy(&payload).chars().take(500).collect();
                    return Err(format!("the server refused SASL {}: {}", self.name, reason.escape_debug()).into());
                }
                // An early end would skip the server's proof of who it is.
                _ => return Err(format!("the server broke off SASL {} with status {status:?}", self.name).into()),
            }
        }
        Ok(Handshake::Read)
    }

    fn send(&self, response: &[u8], out: &mut WriteBuf) {
        sasl::write(if self.mechanism.is_complete() { Status::Complete } else { Status::Ok }, response, out);
    }

    /// Whether a failure has some other cause than a server that does not use SASL.
    pub(super) fn is_past_doubt(&self) -> bool {
        self.stage != Stage::Started
    }

    pub(super) fn into_layer(self) -> Option<Box<Layer>> {
        Some(Box::new(Layer { cipher: self.mechanism.into_cipher()?, plain: ReadBuf::default() }))
    }
}

/// Frames of wrapped bytes. A message may span several, since each side limits their size.
pub(super) struct Layer {
    cipher: Box<dyn Cipher>,
    plain: ReadBuf,
}

impl Layer {
    /// More than wrapping adds to a message.
    const OVERHEAD: usize = 256;

    #[inline(never)]
    pub(super) fn write(&mut self, message: &Outgoing<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        let mut plain = WriteBuf::new();
        message.write(&mut plain);
        for piece in plain.into_bytes().chunks(self.cipher.max_plain()) {
            let wrapped = self.cipher.wrap(piece)?;
            out.put(&frame_len(wrapped.len())?);
            out.put_shared(&wrapped.into());
        }
        Ok(())
    }

    /// Unwraps the frames that have arrived, and returns the bytes of messages not yet taken.
    #[inline(never)]
    pub(super) fn read(&mut self, input: &mut ReadBuf, limit: usize) -> Result<&mut ReadBuf, ProtocolError> {
        if self.plain.is_empty() {
            self.plain.shrink();
        }
        while let Some(end) = Reader::new(limit.saturating_add(Self::OVERHEAD)).frame_end(input)? {
            self.cipher.unwrap(&input[4..end], &mut self.plain)?;
            input.skip(end);
        }
        Ok(&mut self.plain)
    }
}
