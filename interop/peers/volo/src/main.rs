//! Volo as a peer. Usage: `volo-peer server|client PORT TRANSPORT PROTOCOL [multiplexed]`.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use metainfo::{Backward, Forward, METAINFO, MetaInfo};
use pilota::{Bytes, FastStr};
use volo_thrift::codec::default::DefaultMakeCodec;
use volo_thrift::codec::default::framed::MakeFramedCodec;
use volo_thrift::codec::default::thrift::{MakeThriftCodec, Protocol};
use volo_thrift::codec::default::ttheader::MakeTTHeaderCodec;
use volo_thrift::server::{Router, Server};
use volo_thrift::{ClientError, MaybeException, ServerError};

use crate::generated::matrix::*;

include!(concat!(env!("OUT_DIR"), "/generated.rs"));

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [role, port, transport, protocol, rest @ ..] = &arguments[..] else { anyhow::bail!("too few arguments") };
    let address = SocketAddr::from(([127, 0, 0, 1], port.parse()?));
    if role == "server" {
        let address = volo::net::Address::from(address);
        let served = if rest.is_empty() {
            MatrixServer::new(Handler::default()).run(address).await
        } else {
            let router = Router::new().add_service(MatrixServer::from_handler(Handler::default()));
            Server::with_router(router).run(address).await
        };
        return served.map_err(|error| anyhow::anyhow!(error));
    }

    let protocol = if protocol == "compact" { Protocol::ApacheCompact } else { Protocol::Binary };
    let codec = MakeThriftCodec::new().with_protocol(protocol);
    let builder = MatrixClientBuilder::new("matrix").address(address).rpc_timeout(Some(Duration::from_secs(60)));
    let builder = builder.connect_timeout(Some(Duration::from_secs(60)));
    let client = match transport.as_str() {
        "buffered" => builder.make_codec(DefaultMakeCodec::new(codec)).build(),
        "framed" => builder.make_codec(DefaultMakeCodec::new(MakeFramedCodec::new(codec))).build(),
        _ => builder.make_codec(DefaultMakeCodec::new(MakeTTHeaderCodec::new(MakeFramedCodec::new(codec)))).build(),
    };
    METAINFO.scope(RefCell::new(MetaInfo::new()), check(client, transport == "ttheader", arguments.join(" "))).await
}

async fn check(client: MatrixClient, has_headers: bool, text: String) -> anyhow::Result<()> {
    METAINFO.with(|info| info.borrow_mut().set_transient("question", "why"));
    assert!(matches!(client.exchange(SAMPLE.clone()).await?, MaybeException::Ok(sample) if sample == *SAMPLE));
    if has_headers {
        let returned = |name| METAINFO.with(|info| info.borrow().get_backward_downstream(name));
        assert_eq!((returned("answer"), returned("deadline")), (Some("why".into()), Some("seen".into())));
    }
    client.ping().await?;
    for size in (0..18).map(|shift| 1 << shift).chain([0]) {
        let data: Bytes = (0..size).map(|n| n as u8).collect();
        assert!(client.reverse(data.clone()).await?.iter().eq(data.iter().rev()));
    }
    assert_eq!(client.subtract(4294967297, -5).await?, 4294967302);
    assert!(matches!(client.fail(1).await?, MaybeException::Exception(MatrixFailException::Refusal(_))));
    assert!(matches!(client.fail(2).await?, MaybeException::Exception(MatrixFailException::Detailed(_))));
    assert!(matches!(client.fail(3).await, Err(ClientError::Application(_))));
    client.note(text.clone().into()).await?;
    assert_eq!(client.last_note().await?, text);
    Ok(())
}

#[derive(Clone, Default)]
struct Handler {
    note: Arc<Mutex<FastStr>>,
}

impl Matrix for Handler {
    async fn ping(&self) -> Result<(), ServerError> {
        Ok(())
    }

    async fn exchange(&self, sample: Sample) -> Result<MaybeException<Sample, MatrixExchangeException>, ServerError> {
        if sample != *SAMPLE {
            return Err(anyhow::anyhow!("{sample:?}").into());
        }
        Ok(MaybeException::Ok(SAMPLE.clone()))
    }

    async fn reverse(&self, data: Bytes) -> Result<Bytes, ServerError> {
        Ok(data.iter().rev().copied().collect())
    }

    async fn subtract(&self, minuend: i64, subtrahend: i32) -> Result<i64, ServerError> {
        Ok(minuend - i64::from(subtrahend))
    }

    async fn fail(&self, how: i32) -> Result<MaybeException<(), MatrixFailException>, ServerError> {
        Ok(MaybeException::Exception(match how {
            1 => MatrixFailException::Refusal(Refusal { code: Some(1001), reason: None }),
            2 => MatrixFailException::Detailed(Detailed { nested: SAMPLE.nested.clone() }),
            3 => return Err(anyhow::anyhow!("undeclared").into()),
            _ => return Ok(MaybeException::Ok(())),
        }))
    }

    async fn note(&self, text: FastStr) -> Result<(), ServerError> {
        *self.note.lock().unwrap() = text;
        Ok(())
    }

    async fn last_note(&self) -> Result<FastStr, ServerError> {
        Ok(self.note.lock().unwrap().clone())
    }
}
