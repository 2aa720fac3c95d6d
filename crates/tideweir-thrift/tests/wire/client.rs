use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{ClientCodec as _, Content, Envelope, ServerCodec as _};
use tideweir::net::Stream;
use tideweir::{Order, Server};
use tideweir_thrift::{
    ApplicationException, Call, Client, ClientBuilder, ClientError, ExceptionKind, Protocol, Response, Transport,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn concurrent_calls_of_every_size_get_their_own_replies_over_tcp() {
    let running = Server::new(Mirror("")).bind("127.0.0.1:0").unwrap();
    for (transport, protocol) in PAIRS {
        let client = builder(transport, protocol).build(running.address()).unwrap();
        let mut tasks = JoinSet::new();
        for shift in 0..20 {
            let (client, sent) = (client.clone(), "x".repeat(1 << shift));
            tasks.spawn(async move {
                client.oneway("note", text(protocol, &sent)).await.unwrap();
                assert!(text_of(protocol, &client.call("f", text(protocol, &sent)).await.unwrap().body) == sent);
            });
        }
        tasks.join_all().await;
    }
}

#[tokio::test]
async fn an_unknown_method_is_typed() {
    for (transport, protocol) in PAIRS {
        let error = connect(mirror(), builder(transport, protocol)).call("g", text(protocol, "")).await.unwrap_err();
        assert!(matches!(error, ClientError::UnknownMethod(_)) && !error.may_have_run(), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_typed_and_has_not_run() {
    for (transport, protocol) in PAIRS {
        let server = mirror().order(Order::Serial).max_wait(Duration::from_millis(50));
        let client = connect(server, builder(transport, protocol)).session().await.unwrap();
        let (first, second) =
            tokio::join!(client.call("slow", text(protocol, "")), client.call("f", text(protocol, "")));
        let error = second.unwrap_err();
        assert!(first.is_ok() && error.is_refused() && !error.may_have_run(), "{error}");
    }
}

#[test]
fn a_handler_that_passes_a_refusal_up_sends_an_ordinary_failure() {
    for (transport, protocol) in PAIRS {
        let (mut client, mut call) = (builder(transport, protocol).codec(&endpoint()), WriteBuf::new());
        client.encode(&Call::new("f", protocol, text(protocol, "")), Envelope::new(1), &mut call).unwrap();
        let ((mut server, decoded, _), mut out) = (decode(&call.into_bytes()), WriteBuf::new());
        let copy = ApplicationException::new(ExceptionKind::INTERNAL_ERROR, "overloaded, not run");
        server.encode(decoded.unwrap().unwrap().tag, Response::exception(copy.clone()), &mut out);

        let reply = client.decode(&mut ReadBuf::from(&out.into_bytes()[..])).unwrap().unwrap();
        assert!(matches!(reply.content, Content::Response(reply) if reply.exception() == Some(copy)));
    }
}

#[tokio::test]
async fn the_hook_runs_before_the_first_call() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let builder = Client::builder().on_connect(move |client| {
        let counter = counter.clone();
        async move {
            client.call("f", text(Protocol::Binary, "")).await?;
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(())
        }
    });
    connect(mirror(), builder).call("f", text(Protocol::Binary, "")).await.unwrap();
    assert_eq!(runs.load(Ordering::Relaxed), 1);
}

/// A client whose every connection is served by `server`.
fn scripted<F>(builder: ClientBuilder, server: impl Fn(DuplexStream) -> F + Send + Sync + 'static) -> Client
where
    F: Future<Output = ()> + Send + 'static,
{
    let dial = move |_| {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        tokio::spawn(server(theirs));
        async { Ok(Stream::other(ours)) }
    };
    builder.options(|options| options.dialer(dial)).build("127.0.0.1:1").unwrap()
}

/// Apache's servers answer a oneway call to a method that they do not have.
#[tokio::test]
async fn a_stray_exception_after_a_oneway_call_is_ignored() {
    let client = scripted(Client::builder(), async |mut stream| {
        while let Ok(len) = stream.read_u32().await {
            let mut message = vec![0; len as usize];
            stream.read_exact(&mut message).await.unwrap();
            message[3] = if message[3] == 4 { 3 } else { 2 };
            stream.write_all(&framed(&message)).await.unwrap();
        }
    });
    let client = client.session().await.unwrap();
    for round in ["first", "second"] {
        client.oneway("g", text(Protocol::Binary, "stray")).await.unwrap();
        let reply = client.call("f", text(Protocol::Binary, round)).await.unwrap();
        assert_eq!(text_of(Protocol::Binary, &reply.body), round);
    }
}

#[tokio::test(start_paused = true)]
async fn a_mismatch_names_the_setting_to_change() {
    use Transport::{Buffered, Framed, Header, Sasl};
    let cases: [(Transport, Option<&[u8]>, &str); 10] = [
        (Framed, None, "set `transport` to buffered"),
        (Framed, Some(b""), "set `transport` to buffered"),
        (Buffered, Some(b""), "set `transport` to framed"),
        (Sasl, Some(b""), "set `transport` to framed or buffered"),
        (Framed, Some(b"\x04\0\0\0\x10Invalid status 0"), "set `transport` to sasl"),
        (Header, Some(b"\0\0\0\x06\x82\x61\0\x01f\0"), "set `transport` to framed"),
        (Framed, Some(b"\x15\x03\x03\0\x02\x02\x32"), "set `tls`"),
        (Buffered, Some(b"HTTP/1.1 400 Bad Request\r\n"), "set `transport` to http"),
        (Framed, Some(b"SSH-2.0-OpenSSH\r\n"), "this looks like SSH"),
        (Framed, Some(b""), "check `protocol` (now binary)"),
    ];
    for (transport, answer, hint) in cases {
        let client = scripted(builder(transport, Protocol::Binary), move |mut stream| async move {
            stream.read_u8().await.unwrap();
            match answer {
                Some(answer) => stream.write_all(answer).await.unwrap(),
                None => std::future::pending().await,
            }
        });
        let error = client.call("f", text(Protocol::Binary, "")).await.unwrap_err();
        assert!(error.to_string().contains(hint), "{transport}: {error}");
    }
}
