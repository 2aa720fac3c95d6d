//! THeader and TTHeader.

use std::time::Duration;

use tideweir::Order;
use tideweir::buffer::ReadBuf;
use tideweir::client::{CallOptions, Pipelining};
use tideweir::codec::{ClientCodec as _, Reuse};
use tideweir_thrift::{Protocol, Transport};
use tokio::time::Instant;

use crate::support::*;

const CALL: &str = "80010001 00000001 66 00000001 08 0001 00000005 00";
const REPLY: &str = "80010002 00000001 66 00000001 08 0001 00000005 00";

fn frame(header: &str, message: &str) -> Vec<u8> {
    framed(&hex(&format!("{header} {message}")))
}

#[tokio::test]
async fn a_reply_mirrors_its_frame() {
    for header in [
        "0FFF 0000 00000001 0001 00 00 0000",
        "0FFF 0001 00000063 0002 00 00 01 01 01 6B 01 76",
        "1000 0000 00000001 0001 00 00 0000",
        "1000 0001 00000001 0001 00 00 0000 00000015",
        "1000 0000 00000001 0005 00 00 01 0001 0001 6B 0001 76 10 0001 0003 0002 6D65",
    ] {
        assert_eq!(exchange(mirror(), &frame(header, CALL)).await, frame(header, REPLY), "{header}");
    }
}

#[test]
fn the_flag_allows_any_order() {
    for magic in ["0FFF", "1000"] {
        for (flags, order) in [("0000", None), ("0001", Some(Order::Any))] {
            let call = decode(&frame(&format!("{magic} {flags} 00000001 0001 00000000"), CALL)).1.unwrap().unwrap();
            assert_eq!(call.order, order);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_quick_call_overtakes_a_slow_one_only_on_a_header_transport() {
    for (transport, protocol) in PAIRS {
        let one_connection =
            |options: tideweir::client::Options| options.max_connections(1).pipelining(Pipelining::Always);
        let client = connect(mirror(), builder(transport, protocol).options(one_connection)).session().await.unwrap();
        let start = Instant::now();
        let timed = async |name| client.call(name, text(protocol, "")).await.map(|_| start.elapsed()).unwrap();
        let (slow, quick) = tokio::join!(timed("slow"), timed("f"));
        assert_eq!(quick + Duration::from_millis(500) < slow, transport.has_headers(), "{transport}");
    }
}

#[tokio::test(start_paused = true)]
async fn headers_and_the_deadline_reach_the_handler_and_headers_come_back() {
    for (transport, protocol) in PAIRS.into_iter().filter(|(transport, _)| transport.has_headers()) {
        let client = connect(mirror(), builder(transport, protocol).zlib(protocol == Protocol::Compact));
        let options = CallOptions::new().timeout(Duration::from_secs(7)).header("Trace", &b"\0\xff"[..]);
        let reply = client.call_with("f", text(protocol, "hi"), &options.header("tt-env", "test")).await.unwrap();
        assert_eq!(text_of(protocol, &reply.body), "hi");
        assert_eq!(reply.headers.get("Trace").unwrap(), &b"\0\xff"[..]);
        assert_eq!(reply.headers.get("tt-env").unwrap(), "test");
        let left: u32 = str::from_utf8(reply.headers.get("left").unwrap()).unwrap().parse().unwrap();
        assert!((6_900..=7_000).contains(&left), "{left}");
    }
}

#[tokio::test]
async fn headers_too_long_for_the_transport_fail_their_call_alone() {
    for transport in [Transport::Header, Transport::TtHeader] {
        let client = connect(mirror(), builder(transport, Protocol::Binary)).session().await.unwrap();
        let options = CallOptions::new().header("long", "x".repeat(70_000));
        let error = client.call_with("f", text(Protocol::Binary, ""), &options).await.unwrap_err();
        assert!(error.to_string().contains("over the limit of 65532 bytes"), "{error}");
        client.call("f", text(Protocol::Binary, "")).await.unwrap();
    }
}

#[test]
fn what_is_not_supported_is_refused_with_its_code() {
    let many = format!("0FFF 0000 00000001 0202 0000 01 8108 {} 00", "0000".repeat(1025));
    for (header, cause, code) in [
        ("0FFF 0000 00000001 0001 00 01 03 00", "transform 3", 8),
        ("0FFF 0000 00000001 0001 00 02 01 01", "transform 1", 8),
        ("1000 0000 00000001 0001 04 00 0000", "protocol 4", 9),
        ("0FFF 0000 00000001 0001 00 01 01 00", "zlib data is corrupt", 7),
        ("0FFF 0000 00000001 FFFF 00 00 0000", "frame ends", 7),
        (&many, "more than 1,024 headers", 7),
    ] {
        let (_, decoded, out) = decode(&frame(header, CALL));
        assert!(decoded.unwrap_err().contains(cause) && contains(&out, cause), "{cause}");
        assert!(out.ends_with(&[8, 0, 2, 0, 0, 0, code, 0]), "{cause}");
    }
}

#[test]
fn a_ttheader_server_can_retire_a_connection() {
    let reply = frame("1000 0000 00000001 0004 00 00 01 0001 0005 6372727374 0001 31 00", REPLY);
    let mut codec = builder(Transport::TtHeader, Protocol::Binary).codec(&endpoint());
    assert_eq!(codec.decode(&mut ReadBuf::from(&reply[..])).unwrap().unwrap().reuse, Reuse::Retire);
}
