use std::sync::Arc;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Chore, ProtocolError};
use tideweir::{Connection, Context, Service};

use super::codec::Detour;
use super::{Request, Response, ServerCodec};
use crate::deferred::Deferred;
use crate::transport::sasl::{self, Status};

type Verify = dyn Fn(&str, &str) -> bool + Send + Sync;

/// A service that takes calls only from clients that have authenticated with SASL PLAIN, as HiveServer2's do.
///
/// Every other transport is refused. PLAIN sends the password as it is, so use TLS on a network that others can read.
///
/// ```
/// # use tideweir::{Context, Service};
/// # use tideweir_thrift::{RequireSasl, SaslUser, ServerCodec};
/// # fn is_valid(_: &str, _: &str) -> bool { false }
/// # fn example(service: impl Service<Codec = ServerCodec>, cx: &Context) {
/// let service = RequireSasl::plain(service, |user, password| is_valid(user, password));
///
/// // In a handler:
/// let user = cx.connection().get::<SaslUser>();
/// # }
/// ```
pub struct RequireSasl<S> {
    service: S,
    verify: Arc<Verify>,
}

impl<S> RequireSasl<S> {
    /// `verify` is given a user's name and password, once for each connection. It may block: it runs off the I/O
    /// threads, for up to 16 connections at a time. A login that outlasts the server's `stall_timeout` fails.
    pub fn plain(service: S, verify: impl Fn(&str, &str) -> bool + Send + Sync + 'static) -> Self {
        Self { service, verify: Arc::new(verify) }
    }
}

impl<S: Service<Codec = ServerCodec>> Service for RequireSasl<S> {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        let mut codec = self.service.codec(connection);
        let gate = Gate { verify: self.verify.clone(), connection: connection.clone(), begun: false, login: None };
        codec.detour = Some(Box::new(Detour::Gate(gate)));
        codec
    }

    fn methods(&self) -> Vec<String> {
        self.service.methods()
    }

    #[inline]
    fn call(&self, cx: &Context, request: Request) -> impl Future<Output = Response> + Send {
        self.service.call(cx, request)
    }
}

/// The user that a connection authenticated as. Handlers find it with [`Connection::get`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SaslUser(String);

impl SaslUser {
    /// The name, as the client sent it.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// The server's half of the exchange.
pub(super) struct Gate {
    verify: Arc<Verify>,
    connection: Connection,
    begun: bool,
    /// The verdict on the response at the front of the input.
    login: Option<Deferred<Result<SaslUser, &'static str>>>,
}

impl Gate {
    pub(super) fn has_begun(&self) -> bool {
        self.begun
    }

    pub(super) fn chore(&mut self) -> Option<Chore> {
        self.login.as_mut()?.chore.take()
    }

    /// Returns whether the client has now authenticated.
    pub(super) fn negotiate(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<bool, ProtocolError> {
        let (status, reason) = loop {
            let (status, payload) = match sasl::peek(input) {
                Ok(Some(frame)) => frame,
                Ok(None) => return Ok(false),
                Err(error) => break (Status::Error, error.to_string()),
            };
            let user = match (status, self.begun) {
                (Status::Start, false) if payload == b"PLAIN" => None,
                (Status::Start, false) => {
                    let reason = format!("the mechanism {} is not offered: use PLAIN", payload.escape_ascii());
                    break (Status::Bad, reason);
                }
                // Java's client marks its response as complete, and Python's does not.
                (Status::Ok | Status::Complete, true) => match self.verdict(payload) {
                    Some(Ok(user)) => Some(user),
                    Some(Err(reason)) => break (Status::Bad, reason.to_owned()),
                    None => return Ok(false),
                },
                _ => break (Status::Error, format!("a frame of status {status:?} is out of place")),
            };
            input.skip(sasl::PREFIX + payload.len());
            self.begun = true;
            if let Some(user) = user {
                self.connection.set(user);
                sasl::write(Status::Complete, b"", out);
                return Ok(true);
            }
        };
        sasl::write(status, reason.as_bytes(), out);
        Err(format!("SASL failed: {reason}").into())
    }

    fn verdict(&mut self, response: &[u8]) -> Option<Result<SaslUser, &'static str>> {
        let login = self.login.get_or_insert_with(|| {
            let (verify, response) = (self.verify.clone(), response.to_vec());
            Deferred::blocking(move || identify(&*verify, &response))
        });
        login.get().cloned()
    }
}

/// A reason never quotes the response: people type passwords where the name belongs.
fn identify(verify: &Verify, response: &[u8]) -> Result<SaslUser, &'static str> {
    let parts: Vec<&str> = str::from_utf8(response).unwrap_or_default().splitn(4, '\0').collect();
    let [acting_as, user, password] = parts[..] else { return Err("the PLAIN response is malformed") };
    if !acting_as.is_empty() && acting_as != user {
        return Err("a user may not act as another");
    }
    if !verify(user, password) {
        return Err("wrong user name or password");
    }
    Ok(SaslUser(user.to_owned()))
}
