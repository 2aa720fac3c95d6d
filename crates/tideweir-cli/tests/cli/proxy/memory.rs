//! The memory budget, where calls are translated.

use std::time::Duration;

use tideweir::buffer::WriteBuf;
use tideweir::codec::{ClientCodec, Envelope};
use tideweir_thrift::{Call, Client, Protocol, Transport};

use super::Proxy;
use super::peer::{Backend, CALL, Message};

fn call_of(len: usize) -> Message {
    Message::new(CALL, "echo", 0, &"x".repeat(len))
}

/// The message in THeader, compressed.
fn deflated(message: &Message) -> Vec<u8> {
    let endpoint = "127.0.0.1:1".parse().unwrap();
    let (mut codec, mut out) =
        (Client::builder().transport(Transport::Header).zlib(true).codec(&endpoint), WriteBuf::new());
    let call = Call::new(message.name.clone(), Protocol::Binary, tideweir::Bytes::from(message.body.clone()).into());
    codec.encode(&call, Envelope::new(0), &mut out).unwrap();
    out.into_bytes().into()
}

fn proxy_to(backend: &Backend, file: &str, more: &str) -> Proxy {
    let group = format!("backends.a = {{ addresses = '{}', transport = 'framed' }}", backend.address);
    Proxy::with_file(file, &format!("memory_budget_mib = 2\n{group}\n{more}"))
}

#[test]
fn large_compressed_calls_are_inflated_only_as_the_budget_allows() {
    let (backend, call) = (Backend::new(), call_of(4 << 20));
    let (proxy, bytes) = (proxy_to(&backend, "inflated.toml", ""), deflated(&call));
    let mut clients = [(); 4].map(|()| proxy.connect());
    clients.iter_mut().for_each(|client| client.write(&bytes));
    // A call's connection to the backend opens when it has been inflated, and the call is held until it is answered.
    let mut read = Vec::new();
    for _ in &clients {
        let mut server = backend.accept();
        assert_eq!(backend.accept_all().count(), 0, "two calls of twice the budget are held at once");
        let arrived = server.receive();
        assert!(arrived.body == call.body);
        server.send(&Message::call("echo", arrived.id).reply());
        read.push(server);
    }
}

#[test]
fn small_compressed_calls_are_inflated_only_as_the_backend_takes_them() {
    let (backend, other, call) = (Backend::new(), Backend::new(), call_of(60_000));
    let routes = format!(
        "oneway = ['echo', 'last']
        backends.b = {{ addresses = '{}', transport = 'framed' }}
        routes = [{{ method = 'last', to = 'b' }}, {{ to = 'a' }}]",
        other.address
    );
    let proxy = proxy_to(&backend, "batched.toml", &routes);
    let mut client = proxy.connect();
    client.write(&[deflated(&call).repeat(80), deflated(&Message::call("last", 0))].concat());
    let mut server = backend.accept();
    assert_eq!(other.accept_all().count(), 0, "all the calls are held at once");
    (0..80).for_each(|_| assert!(server.receive().body == call.body));
    assert_eq!(other.accept().receive().name, "last");
}

#[test]
fn a_reply_that_is_not_read_counts_and_is_not_lost() {
    let (backend, large) = (Backend::new(), call_of(4 << 20).reply());
    let proxy = proxy_to(&backend, "unread.toml", "");
    let reply = large.clone();
    backend.serve(move |call| Some(Message { id: call.id, ..reply.clone() }));
    let (mut deaf, mut polite) = (proxy.connect(), proxy.connect());
    deaf.write(&call_of(1).unframed());
    deaf.expect(&large.unframed()[..4]);
    polite.write(&call_of(1).unframed());
    polite.0.set_read_timeout(Some(Duration::from_millis(1500))).unwrap();
    assert!(polite.0.peek(&mut [0]).is_err(), "two replies of twice the budget are held at once");
    polite.0.set_read_timeout(Some(super::PATIENCE)).unwrap();
    deaf.expect(&large.unframed()[4..]);
    polite.expect(&large.unframed());
}

#[test]
fn a_reply_does_not_wait_behind_calls_that_the_backend_has_yet_to_take() {
    let (backend, large) = (Backend::new(), call_of(4 << 20));
    let proxy = proxy_to(&backend, "crossing.toml", "");
    let (mut asking, mut sending) = (proxy.connect(), proxy.connect());
    asking.write(&call_of(1).unframed());
    let mut server = backend.accept();
    let id = server.receive().id;
    sending.write(&large.unframed());
    let _unread = backend.accept();
    server.0.set_write_timeout(Some(super::PATIENCE)).unwrap();
    server.send(&Message { id, ..large.reply() });
    asking.expect(&large.reply().unframed());
}
