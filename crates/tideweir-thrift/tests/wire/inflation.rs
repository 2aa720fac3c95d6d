//! A client inflates large replies on another thread, and counts their true size.

use std::time::Duration;

use tideweir::buffer::ReadBuf;
use tideweir::client::{CallOptions, Connector, Endpoint, ErrorKind, Options};
use tideweir::codec::{ClientCodec as _, Content};
use tideweir::net::Stream;
use tideweir_thrift::{Call, ClientCodec, Protocol, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const LEN: usize = 1 << 20;

/// A deflated reply to the call with id 0, whose struct has `len` bytes and eight more.
fn deflated(len: usize) -> Vec<u8> {
    let message = [hex("80010002 00000001 66 00000000 0B 0000"), framed(&vec![0; len]), vec![0]].concat();
    miniz_oxide::deflate::compress_to_vec_zlib(&message, 1)
}

fn frame(deflated: &[u8]) -> Vec<u8> {
    framed(&[&hex("0FFF 0000 00000000 0001 00 01 01 00"), deflated].concat())
}

fn endpoint() -> Endpoint {
    "peer:1".parse().unwrap()
}

fn codec(endpoint: &Endpoint) -> ClientCodec {
    builder(Transport::Header, Protocol::Binary).max_message_size(2 * LEN).codec(endpoint)
}

fn call() -> Call {
    Call::new("f", Protocol::Binary, text(Protocol::Binary, ""))
}

/// Reaches a server that gives `reply` to the first call of each connection.
fn connector(options: Options, reply: Vec<u8>) -> Connector<ClientCodec> {
    let dial = move |_| {
        let ((near, mut far), reply) = (tokio::io::duplex(LEN), reply.clone());
        tokio::spawn(async move {
            far.read_u32().await.unwrap();
            far.write_all(&reply).await.unwrap();
            far.read_to_end(&mut Vec::new()).await
        });
        std::future::ready(Ok(Stream::other(near)))
    };
    Connector::new(options.dialer(dial), codec)
}

#[test]
fn a_large_reply_is_measured_and_then_inflated_unless_nobody_runs_chores() {
    let chores = vec![8 * deflated(LEN).len(), LEN + 21];
    for (len, runs_chores, expected) in [(60_000, true, vec![]), (LEN, true, chores), (LEN, false, vec![])] {
        let (mut codec, mut input) = (codec(&endpoint()), ReadBuf::from(&*frame(&deflated(len))));
        assert!(!runs_chores || codec.chore().is_none());
        let mut reserved = Vec::new();
        let reply = loop {
            if let Some(reply) = codec.decode(&mut input).unwrap() {
                break reply;
            }
            let chore = codec.chore().unwrap();
            reserved.push(chore.memory());
            chore.run(&input);
        };
        assert_eq!((reserved, reply.expansion), (expected, len + 8));
        assert!(matches!(reply.content, Content::Response(reply) if reply.body.len() == len + 8));
    }
}

#[tokio::test(start_paused = true)]
async fn compressed_replies_are_inflated_only_as_the_budget_allows() {
    let connector = connector(Options::new().memory_budget(3 * LEN), frame(&deflated(LEN)));
    let mut calls = Vec::new();
    for index in 0..12 {
        // Each method is new, so no call waits to be sent.
        let call = Call::new(format!("f{index}"), Protocol::Binary, text(Protocol::Binary, ""));
        let connection = connector.connect(&endpoint()).await.unwrap();
        calls.push(connection.submit(&call, &CallOptions::new()).await.unwrap());
    }
    let mut batches = Vec::new();
    while !calls.is_empty() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (before, mut cx) = (calls.len(), std::task::Context::from_waker(std::task::Waker::noop()));
        calls.retain_mut(|call| {
            let claimed = std::pin::Pin::new(call).poll(&mut cx);
            claimed.map(|reply| assert_eq!(reply.unwrap().unwrap().body.len(), LEN + 8)).is_pending()
        });
        batches.push(before - calls.len());
    }
    assert_eq!(batches, [3; 4], "two fit, and one has the lane's spare");
}

#[tokio::test(start_paused = true)]
async fn pipelines_get_inflated_replies() {
    let mut pipeline = connector(Options::new(), frame(&deflated(LEN))).pipeline(&endpoint()).await.unwrap();
    pipeline.call(&call(), &CallOptions::new(), ()).unwrap();
    let mut len = 0;
    pipeline.turn(|(), reply| len = reply.unwrap().unwrap().body.len()).await.unwrap();
    assert_eq!(len, LEN + 8);
}

#[tokio::test(start_paused = true)]
async fn a_large_reply_that_is_cut_short_or_over_the_limit_fails_its_call() {
    let whole = deflated(LEN);
    for (deflated, complaint) in [(&whole[..whole.len() - 9], "corrupt"), (&deflated(2 * LEN), "over the limit")] {
        let connection = connector(Options::new(), frame(deflated)).connect(&endpoint()).await.unwrap();
        let error = connection.call(&call(), &CallOptions::new()).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Protocol && error.to_string().contains(complaint), "{error}");
    }
}
