//! The default mode, in which each client has its own connection.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use rustix::net::SendFlags;
use rustix::process::Signal;

use super::Proxy;
use super::peer::{Backend, CALL, Message, ONEWAY, Peer};

const SASL_START: &[u8] = b"\x01\0\0\0\x06GSSAPI";

fn connected(flags: &[&str]) -> (Proxy, Backend, Peer) {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, flags);
    let client = proxy.connect();
    (proxy, backend, client)
}

#[test]
fn sasl_passes_untouched_in_every_mode() {
    for flags in [&[][..], &["--transport", "framed"], &["--share"]] {
        let (_proxy, backend, mut client) = connected(flags);
        client.write(SASL_START);
        let mut server = backend.accept();
        server.expect(SASL_START);
        server.write(b"\x05\0\0\0\0");
        client.expect(b"\x05\0\0\0\0");
        let sealed: Vec<u8> = (0..=255).rev().collect();
        client.write(&sealed);
        server.expect(&sealed);
    }
}

#[test]
fn each_end_closes_with_the_other() {
    for flags in [&[][..], &["--protocol", "binary"]] {
        let (proxy, backend, mut client) = connected(flags);
        client.send(&Message::call("first", 1));
        let mut server = backend.accept();
        let mut other_client = proxy.connect();
        other_client.send(&Message::call("second", 1));
        let mut other_server = backend.accept();

        assert_eq!(server.answer().name, "first");
        drop(server);
        assert_eq!(client.receive(), Message::call("first", 1).reply());
        client.is_closed();

        assert_eq!(other_server.answer().name, "second");
        other_client.receive();
        drop(other_client);
        other_server.is_closed();
    }
}

#[test]
fn a_client_that_has_finished_sending_gets_its_reply() {
    for flags in [&[][..], &["--protocol", "binary"]] {
        let (_proxy, backend, mut client) = connected(flags);
        client.send(&Message::call("echo", -7));
        client.0.shutdown(Shutdown::Write).unwrap();
        let mut server = backend.accept();
        let call = server.receive();
        // A relay cannot tell where calls end, so it passes the client's end on at once.
        if flags.is_empty() {
            server.is_closed();
        }
        server.send(&call.reply());
        assert_eq!(client.receive(), Message::call("echo", -7).reply());
        server.is_closed();
    }
}

#[test]
fn oneway_calls_arrive_though_their_sender_closes_at_once() {
    for flags in [&[][..], &["--protocol", "binary"], &["--share", "--max-in-flight", "1", "--max-wait", "1ns"]] {
        let (noted, notes) = std::sync::mpsc::channel();
        let proxy = Proxy::to(&Backend::new().serve(move |call| noted.send(call.body).ok().and(None)), flags);
        let calls: Vec<_> = (0..200).map(|n| Message::new(ONEWAY, "note", 0, &format!("{n:03}"))).collect();
        proxy.connect().write(&calls.iter().flat_map(Message::framed).collect::<Vec<_>>());
        let mut arrived: Vec<_> = calls.iter().map(|_| notes.recv_timeout(super::PATIENCE).unwrap()).collect();
        arrived.sort();
        assert!(arrived.iter().eq(calls.iter().map(|call| &call.body)));
    }
}

#[test]
fn a_side_that_does_not_read_stops_the_other() {
    for flags in [&[][..], &["--protocol", "binary"]] {
        let (_proxy, backend, mut client) = connected(flags);
        let large = Message::new(CALL, "echo", 0, &"x".repeat(1 << 20));
        assert!(client.flood(&large.framed()) < 100 << 20);
        drop(backend);

        let (_proxy, backend, mut client) = connected(flags);
        client.write(&Message::call("blob", 0).framed().repeat(1000));
        let mut server = backend.accept();
        server.0.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        let mut next = Some(server.receive());
        server.0.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        let mut sent = 0;
        while let Some(call) = next
            && server.0.write_all(&Message { id: call.id, ..large.reply() }.framed()).is_ok()
        {
            (sent, next) = (sent + 1, server.past_probes().ok());
        }
        assert!(sent < 100, "{flags:?}: the proxy took {sent} MiB");
    }
}

#[test]
fn bulk_arrives_whole_and_holds_nothing_of_an_abandoned_connection() {
    let (proxy, backend, mut abandoned) = connected(&[]);
    abandoned.flood(&[0xff; 1 << 20]);
    drop(backend.accept());
    let _ = io::copy(&mut abandoned.0, &mut io::sink());

    let half: Vec<_> = (0..4 << 20).map(|at| (at % 251) as u8).collect();
    let (mut client, mut arrived) = (proxy.connect(), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            client.write(&half);
            // An urgent byte is no part of the stream, and must not be taken for its end.
            rustix::net::send(&client.0, b"!", SendFlags::OOB).unwrap();
            client.write(&half);
            client.0.shutdown(Shutdown::Write).unwrap();
        });
        backend.accept().0.read_to_end(&mut arrived).unwrap();
    });
    assert!(arrived == half.repeat(2), "{} bytes arrived", arrived.len());
}

#[test]
fn framing_is_translated_and_no_reply_is_counted_on() {
    let proxy = Proxy::to(&Backend::named("a"), &["--transport", "framed"]);
    let mut client = proxy.connect();
    // More than may be awaited, sent as Go's client sends them.
    client.write(&Message::call("note", 1).unframed().repeat(2500));
    for id in [i32::MAX, 0, 0, -5] {
        client.write(&Message::call("who", id).unframed());
        client.expect(&Message::new(CALL, "who", id, "a who").reply().unframed());
    }
}

#[test]
fn a_translated_reply_that_was_overtaken_still_arrives() {
    let (_proxy, backend, mut client) = connected(&["--transport", "framed"]);
    let (slow, fast) = (Message::call("slow", 1), Message::call("fast", 2));
    client.write(&[slow.unframed(), fast.unframed()].concat());
    let mut server = backend.accept();
    let held = server.receive();
    server.answer();
    client.expect(&fast.reply().unframed());
    server.send(&held.reply());
    client.expect(&slow.reply().unframed());
}

#[test]
fn a_backend_that_is_down_is_passed_over() {
    let down = format!("unix:{}/nobody-listens", env!("CARGO_TARGET_TMPDIR"));
    let proxy = Proxy::to(&format!("{down},{}", Backend::named("up")), &[]);
    for _ in 0..10 {
        let mut client = proxy.connect();
        client.send(&Message::call("who", 1));
        assert_eq!(client.receive(), Message::new(CALL, "who", 1, "up who").reply());
    }
    let proxy = Proxy::to(&down, &[]);
    proxy.connect().is_closed();
    proxy.logged("cannot connect to unix:");
}

#[test]
fn stopping_waits_for_the_call_in_flight() {
    for flags in [&[][..], &["--protocol", "binary"], &["--share"]] {
        let (mut proxy, backend, mut client) = connected(flags);
        client.send(&Message::call("slow", 1));
        let mut server = backend.accept();
        let call = server.receive();
        proxy.signal(Signal::TERM);
        proxy.logged("finishing the calls in flight");
        server.send(&call.reply());
        assert_eq!(client.receive(), Message::call("slow", 1).reply());
        server.is_closed();
        drop(server);
        client.is_closed();
        assert!(proxy.first.wait().unwrap().success());
    }
}
