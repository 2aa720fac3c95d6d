//! Password checks and inflation leave the I/O thread free, and keep to the memory budget.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tideweir::buffer::ReadBuf;
use tideweir::codec::{ServerCodec as _, testing};
use tideweir::net::Stream;
use tideweir::{Connection, Server, Service};
use tideweir_thrift::{Client, Protocol, RequireSasl, Sasl, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// A compressed call to `name`, whose struct has `len` bytes and eight more.
fn compressed(name: &str, len: usize) -> Vec<u8> {
    let head = [hex("80010001"), framed(name.as_bytes()), hex("00000001 0B 0001")].concat();
    let message = [head, framed(&vec![0; len]), vec![0]].concat();
    let deflated = miniz_oxide::deflate::compress_to_vec_zlib(&message, 1);
    framed(&[hex("0FFF 0000 00000001 0001 00 01 01 00"), deflated].concat())
}

/// The runtime has one thread, so the second login could not end if the first held it.
#[tokio::test]
async fn a_password_check_may_block() {
    let ((release, released), entered) = (mpsc::channel(), Arc::new(tokio::sync::Notify::new()));
    let (released, entry) = (Mutex::new(released), entered.clone());
    let verify = move |user: &str, _: &str| {
        entry.notify_one();
        user == "quick" || released.lock().unwrap().recv_timeout(Duration::from_secs(60)).is_ok()
    };
    let server = Server::new(RequireSasl::plain(Mirror("a"), verify)).bind("127.0.0.1:0").unwrap();
    let who = async |user| {
        let client = Client::builder().sasl(Sasl::plain(user, "")).build(server.address()).unwrap();
        text_of(Protocol::Binary, &client.call("who", text(Protocol::Binary, "")).await.unwrap().body)
    };
    let overtake = async {
        entered.notified().await;
        assert_eq!(who("quick").await, "a who quick");
        release.send(()).unwrap();
    };
    assert_eq!(tokio::join!(who("slow"), overtake).0, "a who slow");
}

#[tokio::test]
async fn a_password_check_that_panics_admits_nobody() {
    let server = Server::new(RequireSasl::plain(Mirror(""), |_, _| panic!("the directory is down")));
    let opening = hex("01 00000005 504C41494E 05 00000004 00750070 00000006 82 21 01 01 66 00");
    assert_eq!(exchange(server, &opening).await, b"");
}

#[tokio::test(start_paused = true)]
async fn a_password_check_that_hangs_admits_nobody_and_loses_its_connection() {
    let ((_release, released), entered) = (mpsc::channel::<()>(), Arc::new(tokio::sync::Notify::new()));
    let (released, entry) = (Mutex::new(released), entered.clone());
    let verify = move |_: &str, _: &str| {
        entry.notify_one();
        released.lock().unwrap().recv_timeout(Duration::from_secs(20)).is_err()
    };
    let opening = hex("01 00000005 504C41494E 05 00000004 00750070 00000006 82 21 01 01 66 00");
    let outwait = async {
        entered.notified().await;
        tokio::time::advance(Duration::from_secs(31)).await;
    };
    assert_eq!(tokio::join!(exchange(Server::new(RequireSasl::plain(Mirror(""), verify)), &opening), outwait).0, b"");
}

#[test]
fn only_a_small_message_is_inflated_in_place_and_each_is_declared_to_the_budget() {
    for (len, is_chore) in [(60_000, false), (1_000_000, true)] {
        let (mut codec, mut input) = (Mirror("").codec(&Connection::detached()), ReadBuf::from(&*compressed("f", len)));
        let at_once = codec.decode(&mut input, &mut Default::default()).unwrap();
        assert_eq!(at_once.is_none(), is_chore);
        let call = at_once.or_else(|| testing::decode(&mut codec, &mut input, &mut Default::default()).unwrap());
        assert!(call.is_some_and(|call| [call.request.arguments().len(), call.expansion] == [len + 8; 2]));
    }
}

#[tokio::test]
async fn calls_keep_their_order_around_a_large_one_and_the_limit_holds() {
    let calls = [10, 200_000, 20, 300_000, 500_000, 30].map(|len| compressed("f", len)).concat();
    let replies = exchange(mirror().max_message_size(400_000), &calls).await;
    let (mut rest, mut lens) = (&replies[..], Vec::new());
    while let Some(len) = rest.first_chunk().map(|len| u32::from_be_bytes(*len) as usize) {
        lens.push(rest.split_off(..4 + len).unwrap().len() - 39);
    }
    assert_eq!((&lens[..4], lens.len()), (&[10, 200_000, 20, 300_000][..], 5));
    assert!(contains(&replies, "over the limit of 400000 bytes"));
}

#[tokio::test(start_paused = true)]
async fn many_compressed_calls_at_once_keep_to_the_budget() {
    const BUDGET: usize = 4 << 20;
    let server = mirror().max_message_size(1 << 20).memory_budget(BUDGET).start().unwrap();
    let (call, mut clients) = (compressed("slow", 1_000_000), tokio::task::JoinSet::new());
    for _ in 0..24 {
        let (mut ours, theirs) = tokio::io::duplex(2 << 20);
        server.attach(Stream::other(theirs));
        ours.write_all(&call).await.unwrap();
        clients.spawn(async move { ours.read_u32().await.unwrap() });
    }
    while !clients.is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let held = server.handle().stats().memory_held;
        assert!(held <= BUDGET * 3 / 2, "{held}");
        while let Some(len) = clients.try_join_next() {
            assert!(len.unwrap() > 1_000_000);
        }
    }
}

#[tokio::test]
async fn our_client_can_compress_a_large_call() {
    let client = connect(mirror(), builder(Transport::Header, Protocol::Compact).zlib(true));
    let said = "ebb and flow ".repeat(20_000);
    assert!(text_of(Protocol::Compact, &client.call("f", text(Protocol::Compact, &said)).await.unwrap().body) == said);
}
