//! tideweir as a peer. Usage: `peer server|client PORT TRANSPORT PROTOCOL [multiplexed]`.
//!
//! It uses mutual TLS if `PEER_TLS` names a folder of certificates.

use std::error::Error;
use std::path::PathBuf;

use tideweir::net::tls::{ClientTls, ServerTls};
use tideweir::{Server, Service};
use tideweir_interop::Handler;
use tideweir_interop::matrix::{FailError, MatrixClient, MatrixService, SAMPLE};
use tideweir_interop::uuids::UuidsService;
use tideweir_thrift::{Bytes, CallError, Client, Multiplexed, RequireSasl, Sasl};
use tokio::task::JoinSet;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [role, port, transport, protocol, rest @ ..] = &arguments[..] else { return Err("too few arguments".into()) };
    let (address, multiplexed) = (format!("127.0.0.1:{port}"), !rest.is_empty());

    if role == "server" {
        let (matrix, uuids) = (MatrixService::new(Handler::default()), UuidsService::new(Handler::default()));
        return match (transport.as_str(), multiplexed) {
            ("sasl", _) => {
                serve(RequireSasl::plain(matrix, |user, word| (user, word) == ("ada", "tide")), address).await
            }
            (_, true) => serve(Multiplexed::new().service("Matrix", matrix).service("Uuids", uuids), address).await,
            (_, false) => serve(matrix, address).await,
        };
    }

    let mut builder = Client::builder().protocol(protocol.parse()?);
    if let Some([certificate, key, authority]) = tls_files("client") {
        let tls = ClientTls::builder().trust(authority).identity(certificate, key).build()?;
        builder = builder.options(|options| options.tls(tls));
    }
    let builder = match transport.as_str() {
        "sasl" => builder.sasl(Sasl::plain("ada", "tide")),
        "zlib" => builder.transport("header".parse()?).zlib(true),
        name => builder.transport(name.parse()?),
    };
    let client = if multiplexed { builder.service("Matrix") } else { builder }.build(address)?;
    check(client.into(), &arguments.join(" ")).await
}

async fn serve(service: impl Service, address: String) -> Result<(), Box<dyn Error>> {
    let mut server = Server::new(service);
    if let Some([certificate, key, authority]) = tls_files("server") {
        server = server.tls(ServerTls::builder(certificate, key).require_clients(authority).build()?);
    }
    Ok(server.serve(address).await?)
}

fn tls_files(role: &str) -> Option<[PathBuf; 3]> {
    let folder = PathBuf::from(std::env::var_os("PEER_TLS")?);
    Some([format!("{role}.pem"), format!("{role}.key"), "authority.pem".into()].map(|name| folder.join(name)))
}

async fn check(pooled: MatrixClient, text: &str) -> Result<(), Box<dyn Error>> {
    let client = pooled.session().await?;
    assert_eq!(client.exchange(&SAMPLE).await?, *SAMPLE);
    client.ping().await?;
    for size in (0..18).map(|shift| 1 << shift).chain([0]) {
        let data: Bytes = (0..size).map(|n| n as u8).collect();
        assert!(client.reverse(data.clone()).await?.iter().eq(data.iter().rev()));
    }
    match (client.fail(1).await, client.fail(2).await, client.fail(3).await) {
        (
            Err(CallError::Declared(FailError::Refusal(refusal))),
            Err(CallError::Declared(FailError::Detailed(detailed))),
            Err(CallError::Application(_)),
        ) => assert_eq!((refusal.code, &detailed.nested), (Some(1001), &SAMPLE.nested)),
        other => panic!("{other:?}"),
    }
    client.fail(0).await?;
    client.note(text).await?;
    assert_eq!(client.last_note().await?, text);

    // Many calls at once: pipelined on the one connection, and then wherever the pool puts them.
    for client in [client, pooled] {
        let mut calls = JoinSet::new();
        for n in 0..100 {
            let client = client.clone();
            calls
                .spawn(async move { assert_eq!(client.subtract(1 << 40, n).await.unwrap(), (1 << 40) - i64::from(n)) });
        }
        calls.join_all().await;
    }
    Ok(())
}
