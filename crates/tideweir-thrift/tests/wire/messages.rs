//! The server's replies, byte for byte as the specifications give them.

use tideweir::Order;
use tideweir_thrift::{Request, Response, ServerCodec, Tag};

use crate::support::*;

const STRICT: [&str; 2] =
    ["80010001 00000001 66 00000001 08 0001 00000005 00", "80010002 00000001 66 00000001 08 0001 00000005 00"];

#[tokio::test]
async fn each_protocol_is_answered_in_kind_framed_or_not() {
    let json = |kind| format!(r#"[1,"f",{kind},-7,{{"1":{{"str":"]\"\\"}}}}]"#).into_bytes();
    for [call, reply] in [
        STRICT.map(hex),
        ["00000001 66 01 00000001 08 0001 00000005 00", STRICT[1]].map(hex),
        ["82 21 01 01 66 15 0A 00", "82 41 01 01 66 15 0A 00"].map(hex),
        ["82 21 00 01 66 00", "82 41 00 01 66 00"].map(hex),
        ["82 21 FFFFFFFF0F 01 66 00", "82 41 FFFFFFFF0F 01 66 00"].map(hex),
        ["80010001 00000001 66 80000000 00", "80010002 00000001 66 80000000 00"].map(hex),
        [1, 2].map(json),
    ] {
        assert_eq!(exchange(mirror(), &call).await, reply);
        assert_eq!(exchange(mirror(), &call.repeat(3)).await, reply.repeat(3));
        assert_eq!(exchange(mirror(), &framed(&call).repeat(3)).await, framed(&reply).repeat(3));
    }
}

#[tokio::test]
async fn json_may_be_typed_with_spaces_and_line_ends() {
    let replies = exchange(mirror(), b"[1, \"f\", 1, 3,{}]\r\n[1,\"f\",1,4,{}]\n").await;
    assert_eq!(replies, br#"[1,"f",2,3,{}][1,"f",2,4,{}]"#);
}

#[tokio::test]
async fn an_unknown_method_is_answered_and_the_connection_kept() {
    let replies = exchange(mirror(), &hex(&format!("80010001 00000001 67 00000009 00 {}", STRICT[0]))).await;
    let refusal = [&hex("80010003 00000001 67 00000009 0B 0001 00000018"), &b"Invalid method name: 'g'"[..]].concat();
    assert_eq!(replies, [refusal, hex("08 0002 00000001 00"), hex(STRICT[1])].concat());
}

#[tokio::test]
async fn a_oneway_call_is_a_barrier_and_is_never_answered() {
    let as_call = "80010001 00000004 6E6F7465 00000001 00";
    let as_oneway = "80010004 00000004 6E6F7465 00000001 00";
    let to_a_two_way_method = "80010004 00000001 66 00000001 00";
    let to_an_unknown_method = "80010004 00000001 67 00000001 00";
    for oneway in [as_call, as_oneway, to_a_two_way_method, to_an_unknown_method] {
        let call = decode(&hex(oneway)).1.unwrap().unwrap();
        assert_eq!((call.oneway, call.order), (true, Some(Order::Serial)));
        assert_eq!(exchange(mirror(), &hex(&format!("{oneway} {}", STRICT[0]))).await, hex(STRICT[1]));
    }
}

#[test]
fn what_is_kept_for_each_connection_and_call_is_small() {
    assert!(size_of::<ServerCodec>() <= 72);
    assert!(size_of::<Request>() <= 64 && size_of::<Response>() <= 64 && size_of::<Tag>() <= 40);
}
