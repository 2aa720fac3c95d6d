//! `https://` from end to end, for HTTP's client and for Thrift's.

use tideweir::client::Options;
use tideweir::net::tls::{ClientTls, Pem, ServerTls};
use tideweir::{Running, Server, Service};
use tideweir_http::{Response, service};
use tideweir_thrift::{Client, Protocol};

use crate::support::*;

/// A server for `127.0.0.1` with a new certificate, and what makes a client trust it.
fn secured(service: impl Service) -> (Running, impl Fn(Options) -> Options) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (issued.cert.pem(), issued.signing_key.serialize_pem());
    let tls = ServerTls::builder(Pem::text(certificate.clone()), Pem::text(key)).build().unwrap();
    let trust = ClientTls::builder().trust(Pem::text(certificate)).build().unwrap();
    (Server::new(service).tls(tls).bind("127.0.0.1:0").unwrap(), move |options: Options| options.tls(trust.clone()))
}

#[tokio::test]
async fn http_goes_over_tls_and_returns_a_secure_cookie() {
    let (server, trusting) = secured(service(async |_, request| {
        let body = format!("{} {:?}", request.uri(), request.headers().get("cookie")).into();
        Response::builder().header("set-cookie", "id=7; Secure").body(body).unwrap()
    }));
    let url = format!("https://{}/tides", server.address());
    let client = tideweir_http::Client::builder().cookies(true).options(trusting).build(&*url).unwrap();
    assert_eq!(client.get("").await.unwrap().body(), "/tides None");
    assert_eq!(client.get("").await.unwrap().body(), r#"/tides Some("id=7")"#);

    let plain = tideweir_http::Client::new(url.replace("https", "http")).unwrap().get("").await.unwrap_err();
    assert!(plain.to_string().contains("https://"), "{plain}");
}

#[tokio::test]
async fn thrift_goes_over_tls_only_to_a_server_that_is_trusted() {
    let ((server, trusting), (_, trusting_another)) = (secured(Mirror("")), secured(Mirror("")));
    let url = format!("HTTPS://{}/rpc", server.address());
    let call = async |client: Client| client.call("f", text(Protocol::Binary, "ebb")).await;
    let reply = call(Client::builder().options(trusting).build(&*url).unwrap()).await.unwrap();
    assert_eq!(text_of(Protocol::Binary, &reply.body), "ebb");

    let error = call(Client::builder().options(trusting_another).build(&*url).unwrap()).await.unwrap_err();
    assert!(error.to_string().contains("certificate") && !error.may_have_run(), "{error}");
}

#[tokio::test]
async fn an_https_url_never_falls_back_to_plain_text() {
    let server = mirror().bind("127.0.0.1:0").unwrap();
    // A machine with no trusted roots cannot build the client, which is as good.
    let called = match Client::new(format!("https://{}", server.address())) {
        Ok(client) => client.call("f", text(Protocol::Binary, "")).await.map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    assert!(called.is_err());
    assert!(server.handle().stats().methods.iter().all(|method| method.calls == 0));
}
