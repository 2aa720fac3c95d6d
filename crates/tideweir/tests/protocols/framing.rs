use std::time::Duration;

use tideweir::client::{Connector, ErrorKind, Options};
use tideweir::codec::testing::check_server;
use tideweir::codec::{Framed, Framing, LengthPrefixed, Lines};
use tideweir::{Bytes, Connection, Context, Order, Pool, Server, blocking_service, service};
use tokio::time::sleep;

use crate::{PLAIN, client, exchange};

/// The messages of up to 4 bytes in `input`, and whether an error follows them.
fn read(framing: impl Framing + Clone, input: &[u8]) -> (Vec<Bytes>, bool) {
    let codec = || Framed::server(framing.clone(), &Connection::detached()).max_message_size(4);
    let outcome = check_server(codec, input, |call| call.request);
    (outcome.messages, outcome.error.is_some())
}

fn messages(texts: &[&'static str]) -> Vec<Bytes> {
    texts.iter().map(|&text| text.into()).collect()
}

#[test]
fn lines_are_read_alike_in_every_split() {
    assert_eq!(read(Lines::default(), b"flow\r\n\na\rb\nebb"), (messages(&["flow", "", "a\rb"]), false));
    assert_eq!(read(Lines::default(), b"ebb\nslack\n"), (messages(&["ebb"]), true));
    assert_eq!(read(Lines::default(), b"slack"), (vec![], true));
}

#[test]
fn prefixes_are_read_alike_in_every_split() {
    assert_eq!(read(LengthPrefixed::default(), b"\0\0\0\x03ebb\0\0\0\0\0"), (messages(&["ebb", ""]), false));
    assert_eq!(read(LengthPrefixed::little_endian(2), b"\x04\0flow\x05\0"), (messages(&["flow"]), true));
    assert_eq!(read(LengthPrefixed::big_endian(8), &[0xff; 8]), (vec![], true));
}

#[tokio::test(start_paused = true)]
async fn a_prefix_carries_all_that_it_can_count() {
    let echo = service(|it| Framed::server(LengthPrefixed::little_endian(2), it), async |_, message| message);
    let client = client(Server::new(echo), |_| Framed::client(LengthPrefixed::little_endian(2)));
    assert_eq!(client.call(&vec![7; 65_536].into(), &PLAIN).await.unwrap_err().kind(), ErrorKind::Invalid);
    for len in [0, 300, 65_535] {
        assert_eq!(client.call(&vec![7; len].into(), &PLAIN).await.unwrap(), vec![7; len]);
    }
}

async fn commands(cx: &Context, line: Bytes) -> Bytes {
    match &*line {
        b"slow" => sleep(Duration::from_secs(1)).await,
        b"two" => return "one\ntwo".into(),
        b"push two" => cx.connection().pusher().send("one\ntwo").await.unwrap(),
        b"push" => cx.connection().pusher().send("!news").await.unwrap(),
        b"panic" => panic!("as asked"),
        b"count" => {
            for part in ["1", "", "2"] {
                cx.send(part).await.unwrap();
            }
            return Bytes::new();
        }
        _ => {}
    }
    line
}

#[tokio::test(start_paused = true)]
async fn replies_keep_their_order_even_on_a_server_that_would_not() {
    let server = Server::new(service(|it| Framed::server(Lines::crlf(), it), commands)).order(Order::Any);
    assert_eq!(exchange(server, "slow\nquick\n").await, "slow\r\nquick\r\n");
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_answered_ends_the_connection_unless_there_is_a_reply_for_it() {
    let server = || Server::new(service(Lines::server, commands));
    assert_eq!(exchange(server(), "slow\ntwo\nnext\n").await, "slow\n");
    assert_eq!(exchange(server(), "slow\npanic\nnext\n").await, "slow\n");
    assert_eq!(exchange(server(), "push two\nnext\n").await, "");
    let codec = |it: &Connection| Lines::server(it).on_failure(|failure| failure.to_string().into());
    assert_eq!(exchange(Server::new(service(codec, commands)), "panic\nnext\n").await, "the handler panicked\nnext\n");
}

#[tokio::test(start_paused = true)]
async fn a_client_tells_parts_and_pushes_from_replies() {
    let server = Server::new(service(Lines::server, commands));
    let client = client(server, |it| Lines::client(it).pushes(|line| line.starts_with(b"!"))).session().await.unwrap();
    assert_eq!(client.call(&"a\nb".into(), &PLAIN).await.unwrap_err().kind(), ErrorKind::Invalid);
    let mut parts = client.stream(&"count".into(), &PLAIN).await.unwrap();
    assert_eq!(client.call(&"push".into(), &PLAIN).await.unwrap(), "push");
    for expected in [Some("1"), Some("2"), None] {
        assert_eq!(parts.next().await.unwrap(), expected.map(Bytes::from));
    }
    assert_eq!(client.connection().unwrap().pushed().await.unwrap(), "!news");
}

#[tokio::test]
async fn a_blocking_closure_runs_on_its_pool() {
    let thread = blocking_service(Lines::server, |_, _| std::thread::current().name().unwrap().to_owned().into());
    let name = exchange(Server::new(thread).run_when(|_| true, Pool::new("disk")), "\n").await;
    assert!(name.contains("disk"), "{name}");
}

/// Over TCP, each end has the kernel gather a large message, and must still wake for its tail and for what follows.
#[tokio::test]
async fn large_messages_and_the_small_ones_after_them_arrive_over_tcp() {
    let server = Server::new(service(LengthPrefixed::server, async |_, message| message)).bind("127.0.0.1:0").unwrap();
    let connector = Connector::new(Options::new(), LengthPrefixed::client);
    let connection = connector.connect(&server.address().clone().into()).await.unwrap();
    for len in [(128 << 10) - 4, 330_000, 1, 1 << 20, 2, 1 << 20, 35_000_000, 3] {
        let message: Bytes = (0..=250).collect::<Vec<u8>>().repeat(len / 251 + 1).into();
        assert!(connection.call(&message.slice(..len), &PLAIN).await.unwrap() == message[..len]);
    }
}
