//! `--share`.

use std::io::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use super::Proxy;
use super::peer::{Backend, CALL, Message, REPLY};
use crate::shop::IDL;

#[test]
fn replies_keep_their_order_and_ids() {
    // The first call is answered only once the last has reached the backend, on another connection.
    let meeting = Arc::new(Barrier::new(2));
    let backend = Backend::new().serve(move |call| {
        if call.name == "meet" {
            meeting.wait();
        }
        Some(call.reply())
    });
    let proxy = Proxy::to(&backend, &["--share"]);
    let calls = [("meet", 0), ("echo", 0), ("echo", -1), ("Label:echo", i32::MAX), ("meet", 0)];
    let calls = calls.map(|(name, id)| Message::call(name, id));
    let mut client = proxy.connect();
    client.write(&calls.iter().flat_map(Message::unframed).collect::<Vec<_>>());
    calls.iter().for_each(|call| client.expect(&call.reply().unframed()));
}

#[test]
fn a_dead_backend_fails_only_the_call_that_it_held() {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share", "--idempotent", "get_*"]);
    let mut client = proxy.connect();
    client.send(&Message::call("warm", 1));
    let mut server = backend.accept();
    server.answer();
    client.receive();

    client.send(&Message::call("put", 2));
    server.receive();
    drop(server);
    client.receive().is_exception(2, "the call may have run");

    client.send(&Message::call("get_it", 3));
    backend.accept().receive();
    backend.accept().answer();
    assert_eq!(client.receive(), Message::call("get_it", 3).reply());
}

#[test]
fn past_the_limit_calls_wait_and_are_then_refused() {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share", "--max-in-flight", "1", "--max-wait", "3s"]);
    let (mut first, mut second) = (proxy.connect(), proxy.connect());
    first.send(&Message::call("slow", 1));
    let mut server = backend.accept();
    let held = server.receive();

    second.send(&Message::call("refused", 2));
    let refusal = second.receive();
    refusal.is_exception(2, "overloaded, not run");
    assert!(refusal.body.ends_with(&[2, 0, 100, 1, 0]), "it lacks the mark that makes a retry safe");

    second.send(&Message::call("next", 3));
    server.send(&held.reply());
    assert_eq!(server.answer().name, "next");
    assert_eq!((first.receive().id, second.receive().id), (1, 3));
}

#[test]
fn clients_take_turns() {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share", "--max-in-flight", "1"]);
    let (mut greedy, mut modest) = (proxy.connect(), proxy.connect());
    greedy.write(&Message::call("greedy", 0).framed().repeat(1000));
    let mut server = backend.accept();
    server.answer();
    modest.send(&Message::call("modest", 0));
    let slowly = |_| {
        std::thread::sleep(Duration::from_millis(2));
        server.answer().name
    };
    assert!((0..900).map(slowly).any(|name| name == "modest"));
}

#[test]
fn a_oneway_sent_as_a_call_is_known_from_the_idl_or_a_list() {
    for flags in [["--share", "--idl", IDL], ["--share", "--oneway", "other,note"]] {
        let proxy = Proxy::to(&Backend::named("a"), &flags);
        let mut client = proxy.connect();
        ["note", "AnyLabel:note", "who"].iter().for_each(|name| client.send(&Message::call(name, 9)));
        assert_eq!(client.receive(), Message::new(REPLY, "who", 9, "a who"));
    }
    let proxy = Proxy::to(&Backend::named("a"), &["--share", "--timeout", "3s"]);
    proxy.logged("give --idl or --oneway");
    let mut client = proxy.connect();
    client.send(&Message::call("note", 1));
    client.receive().is_exception(1, "timed out");
    proxy.logged("if it is oneway, say so");
}

#[test]
fn a_malformed_call_never_reaches_a_shared_connection() {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share"]);
    let (mut client, call) = (proxy.connect(), Message::call("bad", 1));
    for body in [call.body[..8].to_vec(), [call.body.clone(), call.unframed()].concat()] {
        client.send(&Message { body, ..call.clone() });
        client.receive().is_exception(1, "proxy: ");
    }
    client.send(&Message::call("good", 2));
    assert_eq!(backend.accept().answer().name, "good");
}

#[test]
fn a_protocol_in_doubt_is_tried_on_a_connection_of_its_own() {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share"]);
    let mut client = proxy.connect();
    client.send(&Message::call("binary", 1));
    let mut shared = backend.accept();
    shared.answer();
    client.receive();

    let mut stray = proxy.connect();
    stray.write(b"\0\0\0\x06\x82\x21\x01\x01f\0");
    backend.accept().expect(b"\0\0\0\x06\x82\x21");
    client.send(&Message::call("binary", 2));
    assert_eq!(shared.answer().name, "binary");
}

#[test]
fn a_backend_that_does_not_answer_stops_the_client() {
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share", "--max-in-flight", "2"]);
    let calls = Message::new(CALL, "echo", 0, &"x".repeat(1000)).framed().repeat(100);
    assert!(proxy.connect().flood(&calls) < 50 << 20);
}

#[test]
fn a_client_that_does_not_read_stops_the_backend() {
    let (written, large) = (Arc::new(AtomicUsize::new(4)), Message::new(REPLY, "blob", 0, &"x".repeat(4 << 20)));
    let backend = Backend::new();
    let proxy = Proxy::to(&backend.address, &["--share", "--max-in-flight", "1"]);
    let mut deaf = proxy.connect();
    deaf.write(&Message::call("blob", 0).framed().repeat(1000));
    let mut server = backend.accept();
    let first = server.receive();
    server.send(&Message { id: first.id, ..large.clone() });
    server.0.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    server.0.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    while let Ok(call) = server.try_receive()
        && server.0.write_all(&Message { id: call.id, ..large.clone() }.framed()).is_ok()
    {
        assert!(written.fetch_add(4, SeqCst) < 600, "the proxy holds over 600 MiB");
    }
    assert_eq!(deaf.receive().body.len(), large.body.len());
}

#[test]
fn one_client_has_few_large_replies_on_their_way() {
    let (large, asked) = (Message::new(REPLY, "blob", 0, &"x".repeat(8 << 20)), Arc::new(AtomicUsize::new(0)));
    let count = asked.clone();
    let backend = Backend::new().serve(move |call| {
        let is_answered = call.name == "echo" || count.fetch_add(1, SeqCst) == 0;
        is_answered.then(|| if call.name == "echo" { call.reply() } else { Message { id: call.id, ..large.clone() } })
    });
    let proxy = Proxy::to(&backend, &["--share"]);
    let (mut greedy, mut other) = (proxy.connect(), proxy.connect());
    greedy.send(&Message::call("blob", 0));
    greedy.receive();
    greedy.write(&Message::call("blob", 0).framed().repeat(100));
    for id in 0..50 {
        other.send(&Message::call("echo", id));
        assert_eq!(other.receive().id, id);
    }
    assert!(asked.load(SeqCst) <= 5);
}

#[test]
fn only_an_idempotent_call_is_hedged() {
    // Whichever backend gets a call for "stuck" first never answers it, and "slow" takes a while everywhere.
    let (stuck, slow) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counts = (stuck.clone(), slow.clone());
    let handle = move |call: Message| {
        if call.body == Message::new(CALL, "", 0, "slow").body {
            counts.1.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_millis(500));
        }
        (call.body != Message::new(CALL, "", 0, "stuck").body || counts.0.fetch_add(1, SeqCst) > 0)
            .then(|| call.reply())
    };
    let backends = [Backend::new().serve(handle.clone()), Backend::new().serve(handle)].join(",");
    let proxy = Proxy::to(&backends, &["--share", "--idempotent", "get", "--hedge"]);
    let mut client = proxy.connect();
    // Hedging starts after this many calls. Any more, if the machine made them slow, could spend its budget.
    let quick = (0..64).flat_map(|id| [Message::call("get", id), Message::call("put", id)]);
    for call in quick.chain([Message::new(CALL, "put", 0, "slow"), Message::new(CALL, "get", 0, "stuck")]) {
        client.send(&call);
        assert_eq!(client.receive(), call.reply());
    }
    assert_eq!((stuck.load(SeqCst), slow.load(SeqCst)), (2, 1));
}
