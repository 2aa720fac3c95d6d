//! The probes that make a Thrift call.

use tideweir::Bytes;
use tideweir::client::Backends;
use tideweir_thrift::protocol::{Reader, Type, Writer};
use tideweir_thrift::{Client, ClientBuilder, Decode, DecodeError, Encode, ExceptionKind, Reply};

use super::{Judgement, Probe, without_timeout};
use crate::Error;

/// A status takes a few bytes, and an exception may bring a stack trace.
const LARGEST_STATUS_REPLY: usize = 64 << 10;

impl Probe {
    /// A call of fb303's `getStatus`. ALIVE and WARNING pass, and so does "unknown method", which proves life too.
    pub fn status(client: ClientBuilder) -> Result<Self, Error> {
        let client = client.max_message_size(LARGEST_STATUS_REPLY);
        let arguments = unconnected(&client)?.protocol().serialize(&StatusReply(None));
        Self::thrift(client, "getStatus", arguments, judge_status)
    }

    /// A call of any method, with arguments in JSON. It passes if it returns, and if it returns `expected` when that
    /// JSON is given. Needs the cargo feature `dynamic`.
    #[cfg(feature = "dynamic")]
    pub fn method(
        client: ClientBuilder,
        method: tideweir_thrift::dynamic::Method,
        arguments: &[u8],
        expected: Option<&[u8]>,
    ) -> Result<Self, Error> {
        let name = method.name().to_owned();
        if method.is_oneway() {
            return Err(Error::invalid(format!("{name} is oneway, so it cannot show that a server works")));
        }
        let arguments = method.encode_json(unconnected(&client)?.protocol(), arguments).map_err(Error::invalid)?;
        let expected = expected.map(|json| super::expected::Expected::new(&method, json)).transpose()?;
        Self::thrift(client, &name, arguments, move |reply| {
            if let Some(exception) = reply.exception() {
                return Err(format!("{} failed: {exception}", method.name()));
            }
            let outcome =
                method.decode_reply(reply.protocol, &reply.body).map_err(|error| format!("bad reply: {error}"))?;
            let json = || outcome.json().map(|json| json.to_string()).unwrap_or_default();
            match (outcome.exception(), &expected) {
                (Some(exception), _) => Err(format!("{} threw {exception} {}", method.name(), json())),
                (None, None) => Ok("the call returned".into()),
                (None, Some(expected)) if expected.is_met_by(&outcome) => Ok("the result is as expected".into()),
                (None, Some(_)) => Err(format!("unexpected result: {}", json())),
            }
        })
    }

    fn thrift(
        client: ClientBuilder,
        method: &str,
        arguments: Bytes,
        judge: impl Fn(Reply) -> Judgement + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let call = unconnected(&client)?.message(method.into(), arguments.into());
        Ok(Self::call(client.options(without_timeout).connector(), call, judge))
    }
}

/// A client of nothing, which checks the settings and knows how they shape a call.
fn unconnected(client: &ClientBuilder) -> Result<Client, Error> {
    client.build(Backends::list([])).map_err(Error::setting)
}

fn judge_status(reply: Reply) -> Judgement {
    match reply.exception() {
        Some(exception) if exception.kind == ExceptionKind::UNKNOWN_METHOD => {
            return Ok("it answers, though it has no getStatus".into());
        }
        Some(exception) => return Err(format!("getStatus failed: {exception}")),
        None => {}
    }
    let StatusReply(status) = reply.protocol.deserialize(&reply.body).map_err(|error| format!("bad reply: {error}"))?;
    match status.ok_or("getStatus returned no fb303 status")? {
        0 => Err("status DEAD".to_owned()),
        1 => Err("status STARTING".to_owned()),
        2 => Ok("status ALIVE".into()),
        3 => Err("status STOPPING".to_owned()),
        4 => Err("status STOPPED".to_owned()),
        5 => Ok("status WARNING".into()),
        other => Err(format!("status {other}, which fb303 does not define")),
    }
}

/// The result struct of `getStatus`. With no status it is empty, as the call's arguments are.
struct StatusReply(Option<i32>);

impl Encode for StatusReply {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        let mut fields = writer.write_struct();
        if let Some(status) = &self.0 {
            fields.field(0, status);
        }
        fields.finish();
    }
}

impl Decode for StatusReply {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let mut status = None;
        reader.read_struct("getStatus", |reader, field| match field.id {
            0 => reader.read_field(field, &mut status),
            _ => reader.skip(field.ty),
        })?;
        Ok(Self(status))
    }
}
