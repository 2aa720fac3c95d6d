//! TLS between the engine's client and server.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, SanType};
use tideweir::client::{Error, Options};
use tideweir::net::Stream;
use tideweir::net::tls::{ClientTls, ClientTlsBuilder, PeerIdentity, Pem, ServerTls, ServerTlsBuilder};
use tideweir::{Connection, Context, Running, Service};
use tokio::io::AsyncReadExt;
use tokio::time::Instant;

use crate::mock::*;
use crate::served::attached;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch("certificates");
    fs::create_dir_all(&folder).unwrap();
    let issue = |name: &str, is_authority: bool, alternatives: &[SanType], issuer: Option<&Issuer<'_, KeyPair>>| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "shop");
        params.distinguished_name.push(DnType::CommonName, name);
        params.subject_alt_names = alternatives.to_vec();
        params.is_ca = if is_authority { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
        let certificate = issuer.map_or_else(|| params.self_signed(&key), |issuer| params.signed_by(&key, issuer));
        fs::write(folder.join(format!("{name}.pem")), certificate.unwrap().pem()).unwrap();
        fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
        Issuer::new(params, key)
    };
    let dns = |name: &str| SanType::DnsName(name.try_into().unwrap());
    let uri = SanType::URI("spiffe://shop/billing".try_into().unwrap());
    let authority = issue("ca", true, &[], None);
    // `openssl req -x509` marks a self-signed certificate as an authority.
    issue("selfsigned", true, &[dns("localhost")], None);
    issue("server", false, &[dns("localhost")], Some(&authority));
    issue("billing", false, &[dns("billing.internal"), uri], Some(&authority));
    folder
});

fn file(name: &str) -> PathBuf {
    FOLDER.join(name)
}

fn serving_as(name: &str) -> ServerTlsBuilder {
    ServerTls::builder(file(&format!("{name}.pem")), file(&format!("{name}.key")))
}

fn trusting(name: &str) -> ClientTlsBuilder {
    ClientTls::builder().trust(file(&format!("{name}.pem")))
}

/// Echoes, and answers `who` with the client's identity.
struct Echo;

impl Service for Echo {
    type Codec = Line;

    fn codec(&self, _: &Connection) -> Line {
        Line
    }

    async fn call(&self, cx: &Context, request: String) -> String {
        match cx.connection().get::<PeerIdentity>().filter(|_| request == "who") {
            Some(peer) => format!("{:?} {:?} {:?}", peer.common_name(), peer.dns_names(), peer.uris()),
            None => request,
        }
    }
}

fn serve(tls: &ServerTls) -> Arc<Running> {
    Arc::new(tideweir::Server::new(Echo).tls(tls.clone()).start().unwrap())
}

async fn ask(server: &Arc<Running>, tls: ClientTlsBuilder) -> Result<String, Error> {
    call(&attached(server, Options::new().tls(tls.build().unwrap())), "who").await
}

fn assert_says(error: impl ToString, words: &str) {
    assert!(error.to_string().contains(words), "{}", error.to_string());
}

#[tokio::test(start_paused = true)]
async fn calls_small_and_large_pass_through() {
    let server = serve(&serving_as("server").build().unwrap());
    let client = attached(&server, Options::new().max_connections(1).tls(trusting("ca").build().unwrap()));
    let texts: Vec<_> = (0..40).map(|index| "x".repeat(1 + index * index * 50)).collect();
    for (call, text) in texts.iter().map(|text| (spawn(&client, text, &PLAIN), text)).collect::<Vec<_>>() {
        assert_eq!(&call.await.unwrap().0.unwrap(), text);
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_is_verified_unless_that_is_turned_off() {
    let server = serve(&serving_as("server").build().unwrap());
    assert_says(ask(&server, trusting("selfsigned")).await.unwrap_err(), "trust the authority");
    assert_says(ask(&server, trusting("ca").server_name("other")).await.unwrap_err(), "not valid for name");
    ask(&server, ClientTls::builder().dangerously_skip_verification()).await.unwrap();
    // A machine with no authorities of its own fails sooner.
    let by_default =
        async { Some(call(&attached(&server, Options::new().tls(ClientTls::builder().build().ok()?)), "a").await) };
    assert!(by_default.await.is_none_or(|outcome| outcome.is_err()));
}

#[tokio::test(start_paused = true)]
async fn a_self_signed_server_can_be_trusted_for_its_own_name() {
    let server = serve(&serving_as("selfsigned").build().unwrap());
    ask(&server, trusting("selfsigned")).await.unwrap();
    ask(&server, trusting("selfsigned").server_name("other")).await.unwrap_err();
    assert_says(ask(&server, trusting("ca")).await.unwrap_err(), "trust the authority");
}

#[tokio::test(start_paused = true)]
async fn mutual_tls_tells_the_handler_who_is_calling() {
    let server = serve(&serving_as("server").require_clients(file("ca.pem")).build().unwrap());
    let who = ask(&server, trusting("ca").identity(file("billing.pem"), file("billing.key"))).await;
    assert_eq!(who.unwrap(), r#"Some("billing") ["billing.internal"] ["spiffe://shop/billing"]"#);
    assert_says(ask(&server, trusting("ca")).await.unwrap_err(), "CertificateRequired");
    ask(&server, trusting("ca").identity(file("selfsigned.pem"), file("selfsigned.key"))).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn tls_and_plain_text_do_not_mix() {
    call(&attached(&serve(&serving_as("server").build().unwrap()), Options::new()), "in the clear").await.unwrap_err();
    let plain = Arc::new(tideweir::Server::new(Echo).stall_timeout(ms(100)).start().unwrap());
    assert_says(ask(&plain, trusting("ca")).await.unwrap_err(), "TLS handshake");
}

#[tokio::test(start_paused = true)]
async fn a_silent_client_is_dropped_at_the_handshake_timeout() {
    let server = serve(&serving_as("server").handshake_timeout(ms(300)).build().unwrap());
    let ((mut near, far), started) = (tokio::io::duplex(64), Instant::now());
    server.attach(Stream::other(far));
    assert_eq!((near.read(&mut [0]).await.unwrap(), started.elapsed()), (0, ms(300)));
}

#[tokio::test(start_paused = true)]
async fn a_reload_takes_new_files_and_survives_bad_ones() {
    let install = |certificate, key| {
        fs::write(file("live.pem"), [certificate, key].map(|name| fs::read(file(name)).unwrap()).concat()).unwrap();
    };
    install("server.pem", "server.key");
    let tls = ServerTls::builder(file("live.pem"), file("live.pem")).build().unwrap();
    let server = serve(&tls);
    let established = attached(&server, Options::new().tls(trusting("ca").build().unwrap())).session().await.unwrap();

    install("selfsigned.pem", "server.key");
    assert_says(tls.reload().unwrap_err(), "is not the key of the first certificate");
    ask(&server, trusting("ca")).await.unwrap();

    install("selfsigned.pem", "selfsigned.key");
    tls.reload().unwrap();
    ask(&server, trusting("selfsigned")).await.unwrap();
    call(&established, "still here").await.unwrap();

    tls.replace(&serving_as("server").build().unwrap());
    ask(&server, trusting("ca")).await.unwrap();
}

#[test]
fn pem_is_read_as_people_save_it_and_mistakes_are_named() {
    let text = |name| fs::read_to_string(file(name)).unwrap();
    let untidy = |name| Pem::text(format!("\u{feff}{}", text(name).replace('\n', " \r\n    ")));
    ServerTls::builder(untidy("server.pem"), untidy("server.key")).build().unwrap();

    let failure = |certificate: Pem, key: Pem| ServerTls::builder(certificate, key).build().unwrap_err().to_string();
    assert_says(failure(file("server.key").into(), file("server.pem").into()), "server.key: it has no \"BEGIN CERT");
    assert_says(failure(file("server.pem").into(), file("absent.key").into()), "absent.key: No such file");
    let secret = text("server.key");
    for mistake in [Pem::from(&secret), Pem::text(&secret[..120])] {
        assert!(!failure(file("server.pem").into(), mistake).contains(secret.lines().nth(1).unwrap()));
    }
}

#[tokio::test]
async fn shutdown_finishes_all_calls_that_have_arrived() {
    use tokio::io::AsyncWriteExt;

    let server = tideweir::Server::new(Echo).tls(serving_as("server").build().unwrap()).start().unwrap();
    let (near, far) = tokio::net::UnixStream::pair().unwrap();
    socket2::SockRef::from(&near).set_send_buffer_size(200_000).unwrap();
    server.attach(Stream::unix(far));
    let near = parking_lot::Mutex::new(Some(Stream::unix(near)));
    let options = Options::new().tls(trusting("ca").build().unwrap());
    let options = options.dialer(move |_| std::future::ready(Ok(near.lock().take().unwrap())));
    let mut stream = options.dial(&"localhost:1".parse().unwrap()).await.unwrap();
    stream.write_all(b"0 a\n").await.unwrap();
    stream.read_exact(&mut [0; 4]).await.unwrap();

    let (calls, mut replies) = (format!("1 {}\n", "x".repeat(1000)).repeat(150), String::new());
    stream.write_all(calls.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    tokio::join!(server.shutdown(), stream.read_to_string(&mut replies)).1.unwrap();
    assert_eq!(replies.len(), calls.len());
}
