use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::testing::check_server;
use tideweir::codec::{ClientCodec as _, Envelope, ServerCodec as _};
use tideweir_thrift::{Call, Method, Methods, Protocol, ServerCodec, Transport};

use crate::support::*;

#[test]
fn other_protocols_are_named() {
    for (opening, name) in [
        (&b"\x16\x03\x01\x02\x00"[..], "this looks like TLS"),
        (b"PRI * HTTP/2.0\r\n", "this looks like HTTP/2"),
        (b"SSH-2.0-OpenSSH", "this looks like SSH"),
        (b"*1\r\n$4\r\nPING\r\n", "this looks like Redis"),
        (b"\x78\x9c\x01", "zlib transport"),
        (b"\0\0\0\x10\x90\x01", "Kitex"),
        (b"help\n", r#"it begins with "help\n""#),
        (b"\xff\x1b[2J", r#"it begins with "\xff\x1b[2J""#),
    ] {
        let (_, decoded, out) = decode(opening);
        let error = decoded.unwrap_err();
        assert!(error.starts_with("not Thrift") && error.contains(name), "{error}");
        assert!(out.is_empty());
    }
}

#[tokio::test]
async fn earlier_replies_are_sent_before_garbage_closes_the_connection() {
    let [call, reply] = ["82 21 01 01 66 00", "82 41 01 01 66 00"].map(|message| framed(&hex(message)));
    assert_eq!(exchange(mirror(), &[&call[..], b"GET / HTTP/1.1\r\n", &call].concat()).await, reply);
}

#[test]
fn malformed_messages_are_explained() {
    for (bytes, cause) in [
        ("80010001 7FFFFFFF", "name is longer"),
        ("80010009 00000001 66 00000001 00", "its type is none"),
        ("80010002 00000001 66 00000001 00", "was sent a reply"),
        ("80010001 00000001 66 00000001 0B 0001 FFFFFFFF", "negative"),
        ("80010001 00000001 66 00000001 63 0001", "unknown type"),
        ("82 21 01 01 66 15 FFFFFFFFFFFFFFFFFFFFFF", "varint"),
        ("5B 312C 2261223A2266222C 312C 312C 7B7D 5D", "a JSON message must begin"),
        ("00000006 80010001 0000", "frame ends"),
        (&format!("82 21 01 01 66 {}", "1C".repeat(100_000)), "nested"),
        (&format!("82 21 01 01 66 {}", "19".repeat(100_000)), "nested"),
        (&format!("5B312C2266222C312C312C {}", "5B".repeat(100_000)), "nested"),
    ] {
        let error = decode(&hex(bytes)).1.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_declared_size_over_the_limit_is_refused_before_the_rest_arrives() {
    for (bytes, size) in [
        ("7FFFFFFF 80010001 00000001 66 00000001", "of 2147483647 bytes"),
        ("10000000 80010001 00000004 6E6F7465 00000001", "of 268435456 bytes"),
        ("80010001 00000001 66 00000001 0B 0001 10000000", "of at least 268435477 bytes"),
        ("80010001 00000001 66 00000001 0F 0001 0C 10000000", "of at least 268435478 bytes"),
        ("82 21 01 01 66 19 F7 FFFFFFFF07", "of at least 17179869189 bytes"),
    ] {
        let (_, decoded, out) = decode(&hex(bytes));
        let reason = format!("a message {size} is over the limit of 104857600 bytes");
        assert_eq!(decoded.unwrap_err(), reason);
        assert!(contains(&out, &reason));
    }
    assert!(decode(&hex("7FFFFFFF")).1.unwrap_err().contains("2147483647 bytes"));
}

#[tokio::test]
async fn a_large_frame_fails_its_call_alone_and_a_large_unframed_call_its_connection() {
    for (transport, protocol) in PAIRS {
        let client = connect(mirror().max_message_size(10_000), builder(transport, protocol)).session().await.unwrap();
        let call = |len| client.call("f", text(protocol, &"x".repeat(len)));
        let error = call(200_000).await.unwrap_err().to_string();
        assert!(error.contains("over the limit of 10000 bytes"), "{transport} {protocol}: {error}");
        assert_eq!(call(9_900).await.is_ok(), transport != Transport::Buffered);
    }
}

#[tokio::test]
async fn a_call_behind_many_large_frames_is_answered() {
    let [call, reply] = ["82 21 01 01 66 00", "82 41 01 01 66 00"].map(|message| framed(&hex(message)));
    let calls = [framed(&hex("82 21 01 01 66 15 0A 00")).repeat(5000), call].concat();
    let replies = exchange(mirror().max_message_size(7), &calls).await;
    assert_eq!(String::from_utf8_lossy(&replies).matches("over the limit of 7 bytes").count(), 5000);
    assert!(replies.ends_with(&reply));
}

#[test]
fn a_large_frame_fails_alone_however_it_arrives() {
    let codec = || ServerCodec::with_max_message_size(&Methods::default(), 60);
    for (transport, protocol) in PAIRS.into_iter().filter(|(transport, _)| *transport != Transport::Buffered) {
        let (mut client, mut out) = (builder(transport, protocol).codec(&endpoint()), WriteBuf::new());
        for (name, len) in [("first", 70), ("f", 0), ("large", 70), ("g", 0)] {
            let call = Call::new(name, protocol, text(protocol, &"x".repeat(len)));
            client.encode(&call, Envelope::new(1), &mut out).unwrap();
        }
        let read = check_server(codec, &out.into_bytes(), |call| call.request.name().to_owned());
        assert_eq!((read.messages, read.error), (vec!["f".to_owned(), "g".to_owned()], None));
        assert_eq!(String::from_utf8_lossy(&read.written).matches("over the limit of 60 bytes").count(), 2);
    }
}

#[test]
fn a_large_oneway_call_is_not_lost_in_silence_under_a_label() {
    let mut codec = ServerCodec::with_max_message_size(&Methods::under_any_label([Method::new("n").oneway()]), 7);
    let call = framed(b"\x82\x21\x01\x03A:n\0");
    assert!(codec.decode(&mut ReadBuf::from(&*call), &mut WriteBuf::new()).is_err());
}

#[tokio::test]
async fn the_limit_applies_to_a_compressed_call_as_it_is_inflated() {
    let client = connect(mirror().max_message_size(10_000), builder(Transport::Header, Protocol::Binary).zlib(true));
    let error = client.call("f", text(Protocol::Binary, &"x".repeat(200_000))).await.unwrap_err();
    assert!(error.to_string().contains("at least 10001 bytes is over the limit of 10000 bytes"), "{error}");
}

#[tokio::test]
async fn a_large_reply_is_refused_by_the_client() {
    for (transport, protocol) in PAIRS {
        let client = connect(mirror(), builder(transport, protocol).max_message_size(10_000));
        let error = client.call("f", text(protocol, &"x".repeat(20_000))).await.unwrap_err();
        assert!(error.to_string().contains("over the limit of 10000 bytes"), "{error}");
    }
}

#[tokio::test]
async fn a_call_that_cannot_be_written_fails_alone() {
    for (transport, protocol, name, cause) in [
        (Transport::Framed, Protocol::Binary, &*"x".repeat(2000), "over the limit of 1024"),
        (Transport::Framed, Protocol::Json, "a\"b", "not a method name"),
        (Transport::Header, Protocol::Json, "f", "cannot carry JSON"),
    ] {
        let error = connect(mirror(), builder(transport, protocol)).call(name, WriteBuf::new()).await.unwrap_err();
        assert!(error.to_string().contains(cause) && !error.may_have_run(), "{error}");
    }
}
