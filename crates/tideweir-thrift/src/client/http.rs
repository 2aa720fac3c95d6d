//! Thrift over HTTP for a client: each call is one POST.

use std::sync::Arc;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::{Endpoint, Error, Options};
use tideweir::codec::{self, ClientCodec as _, Content, Envelope, Failure, ProtocolError, Received, Symptom};
use tideweir_http::{ClientBuilder, Response, StatusCode};

use super::{ClientCodec, Reply};
use crate::Bytes;
use crate::message::{Head, Kind, NotRun, Outgoing};
use crate::transport::http::{self, MEDIA_TYPE};

/// What a client sends unless it is told otherwise. Hive and load balancers keep sessions in cookies.
pub(super) fn defaults() -> ClientBuilder {
    ClientBuilder::default().header("content-type", MEDIA_TYPE).header("accept", MEDIA_TYPE).cookies(true)
}

/// Makes the HTTP side of one client's connections.
#[derive(Clone)]
pub(super) struct Carriers(Result<Arc<MakeCodec>, Error>);

type MakeCodec = dyn Fn(&Endpoint) -> tideweir_http::ClientCodec + Send + Sync;

impl Carriers {
    /// Turns TLS on in `options` if the URL asks for it.
    pub(super) fn new(settings: Result<ClientBuilder, Error>, options: &mut Options) -> Self {
        Self(settings.and_then(|settings| {
            let (secured, codecs) = settings.options(|_| options.clone()).parts()?;
            *options = secured;
            Ok(Arc::new(codecs) as _)
        }))
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.0.clone().map(drop)
    }

    pub(super) fn carrier(&self, endpoint: &Endpoint) -> Box<Carrier> {
        Box::new(Carrier(self.0.clone().map(|codecs| codecs(endpoint))))
    }
}

/// The HTTP side of one connection, or the mistake in the settings that keeps it from sending anything.
pub(super) struct Carrier(Result<tideweir_http::ClientCodec, Error>);

impl Carrier {
    #[inline(never)]
    pub(super) fn write(
        &mut self,
        message: &Outgoing<'_>,
        call: Envelope<'_>,
        out: &mut WriteBuf,
    ) -> Result<(), ProtocolError> {
        self.codec()?.begin_post(message.len(), call, out)?;
        message.write(out);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn read(&mut self, input: &mut ReadBuf, at_eof: bool) -> Received<ClientCodec> {
        let Ok(codec) = &mut self.0 else { return Ok(None) };
        let Some(received) = (if at_eof { codec.decode_eof(input)? } else { codec.decode(input)? }) else {
            return Ok(None);
        };
        let mut reply = codec::Reply::next(Content::End);
        (reply.id, reply.reuse) = (received.id, received.reuse);
        match received.content {
            // The answer to a oneway call.
            Content::Response(response) if response.status().is_success() && response.body().is_empty() => {}
            Content::Response(response) => {
                let (id, content) = unwrap(&response)?;
                (reply.id, reply.content) = (Some(id), content);
            }
            Content::Refused(reason) => reply.content = Content::Refused(reason),
            _ => return Err("a Thrift reply cannot be streamed".into()),
        }
        Ok(Some(reply))
    }

    pub(super) fn pipelines(&self) -> bool {
        self.0.as_ref().is_ok_and(|codec| codec.pipelines())
    }

    pub(super) fn diagnose(&self, symptom: Symptom, input: &[u8]) -> Option<String> {
        Some(self.0.as_ref().ok()?.diagnose(symptom, input)? + "; check `transport`")
    }

    fn codec(&mut self) -> Result<&mut tideweir_http::ClientCodec, ProtocolError> {
        self.0.as_mut().map_err(|error| error.cause().map(ToString::to_string).unwrap_or_default().into())
    }
}

fn unwrap(response: &Response<Bytes>) -> Result<(u32, Content<Reply>), ProtocolError> {
    let (Head { protocol, kind, id, .. }, body) = match http::read(response.body()) {
        Ok((head, body)) if head.kind == Kind::Exception => (head, body),
        Ok((head, body)) if head.kind == Kind::Reply && response.status().is_success() => (head, body),
        Ok(_) => return Err(not_a_reply(response, "it is a call")),
        Err(reason) => return Err(not_a_reply(response, reason)),
    };
    let is_exception = kind == Kind::Exception;
    let content = match is_exception && NotRun::marks(protocol, &body) {
        true => Content::Refused(Failure::Overloaded.into()),
        false => Content::Response(Reply { body, protocol, headers: http::headers(response.headers()), is_exception }),
    };
    Ok((id as u32, content))
}

#[cold]
fn not_a_reply(response: &Response<Bytes>, reason: &str) -> ProtocolError {
    let (status, body) = (response.status(), response.body().trim_ascii());
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the credentials".to_owned(),
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => "; check the URL's path".to_owned(),
        _ if status.is_redirection() => "; redirects are not followed".to_owned(),
        _ if status.is_success() => format!("; that is not a Thrift reply: {reason}"),
        _ => String::new(),
    };
    format!("the server answered HTTP {status}, \"{}\"{advice}", body[..body.len().min(160)].escape_ascii()).into()
}
