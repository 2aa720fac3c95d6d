use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::testing;
use tideweir::net::Stream;
use tideweir::{Connection, Server, Service};
use tideweir_thrift::{Client, Multiplexed, Protocol, RequireSasl, Sasl, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const START: &str = "01 00000005 504C41494E";
const CALL: &str = "00000006 82 21 01 01 66 00";
const REPLY: &str = "00000006 82 41 01 01 66 00";

fn guarded() -> RequireSasl<Mirror> {
    RequireSasl::plain(Mirror("mirror"), |user, password| matches!((user, password), ("u", "p") | ("ada", "s3cret")))
}

#[tokio::test]
async fn the_handler_sees_the_user() {
    for protocol in [Protocol::Binary, Protocol::Compact, Protocol::Json] {
        let service = RequireSasl::plain(Multiplexed::new().service("A", Mirror("a")), |_, password| password == "é");
        let builder = Client::builder().protocol(protocol).service("A").sasl(Sasl::plain("ada", "é"));
        let reply = connect(Server::new(service), builder).call("who", text(protocol, "")).await.unwrap();
        assert_eq!(text_of(protocol, &reply.body), "a who ada");
    }
}

#[test]
fn the_openings_of_java_and_python_are_accepted_under_every_split() {
    for response in ["05 00000004 00750070", "02 00000004 00750070", "02 00000005 7500750070"] {
        let bytes = hex(&format!("{START} {response} {CALL}"));
        for len in 1..=bytes.len() {
            let mut codec = guarded().codec(&Connection::detached());
            let (mut input, mut out, mut calls) = (ReadBuf::default(), WriteBuf::new(), 0);
            for piece in bytes.chunks(len) {
                input.extend(piece);
                calls += testing::decode(&mut codec, &mut input, &mut out).unwrap().iter().count();
            }
            assert_eq!((calls, out.into_bytes()), (1, hex("05 00000000").into()));
        }
    }
}

/// Its first four bytes would be the length of a frame of 16 MiB.
#[tokio::test(start_paused = true)]
async fn an_opening_that_trickles_in_is_not_taken_for_a_large_frame() {
    let server = Server::new(guarded()).max_message_size(1000).start().unwrap();
    let (mut ours, theirs) = tokio::io::duplex(1);
    server.attach(Stream::other(theirs));
    ours.write_all(&hex(&format!("{START} 05 00000004 00750070"))).await.unwrap();
    assert_eq!(ours.read_u8().await.unwrap(), 5);
}

#[test]
fn a_call_follows_only_the_right_password_whatever_else_is_sent() {
    let frames = [START, "05 00000004 00750070", "02 00000004 00750071", "05 00000000", "03 00000000", CALL];
    let (mut rng, mut admitted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..150 {
        let picks = [0, 1, 5].map(|right| if rng.bool() { right } else { rng.usize(..frames.len()) });
        let bytes = hex(&picks.map(|pick| frames[pick]).concat());
        let (mut codec, mut input) = (guarded().codec(&Connection::detached()), ReadBuf::default());
        let outcome = bytes.chunks(rng.usize(1..30)).find_map(|piece| {
            input.extend(piece);
            testing::decode(&mut codec, &mut input, &mut WriteBuf::new()).transpose()
        });
        assert_eq!(matches!(outcome, Some(Ok(_))), picks == [0, 1, 5], "{picks:?}");
        admitted += usize::from(picks == [0, 1, 5]);
    }
    assert!(admitted > 10);
}

#[tokio::test]
async fn no_call_runs_after_a_failed_exchange() {
    let accepted = exchange(Server::new(guarded()), &hex(&format!("{START} 05 00000004 00750070 {CALL}"))).await;
    assert_eq!(accepted, hex(&format!("05 00000000 {REPLY}")));
    for (opening, status, reason) in [
        (format!("{START} 05 00000004 00750071"), 3, "wrong user name or password"),
        (format!("{START} 05 00000005 7800750070"), 3, "a user may not act as another"),
        (format!("{START} 05 00000000"), 3, "the PLAIN response is malformed"),
        (format!("{START} {START}"), 4, "a frame of status Start is out of place"),
        (format!("{START} 05 7FFFFFFF"), 4, "a message of 2147483647 bytes is over the limit of 131072 bytes"),
        (START.to_owned(), 4, "malformed message: a SASL frame has an unknown status"),
        ("01 00000006 475353415049".to_owned(), 3, "the mechanism GSSAPI is not offered: use PLAIN"),
    ] {
        let answer = exchange(Server::new(guarded()), &hex(&format!("{opening} {CALL}"))).await;
        assert_eq!(answer, [vec![status], framed(reason.as_bytes())].concat(), "{reason}");
    }
}

#[tokio::test]
async fn a_server_that_requires_sasl_accepts_no_other_transport() {
    for (transport, protocol) in PAIRS {
        let client = connect(Server::new(guarded()), builder(transport, protocol));
        let error = client.call("f", text(protocol, "")).await.unwrap_err();
        assert!(error.to_string().contains("this server requires SASL"), "{transport} {protocol}: {error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_without_sasl_says_so() {
    let client = connect(mirror(), builder(Transport::Sasl, Protocol::Binary));
    let error = client.call("f", text(Protocol::Binary, "")).await.unwrap_err();
    assert!(error.to_string().contains("this server does not use SASL"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn passwords_stay_out_of_errors_and_debug_output() {
    for (password, cause) in [("hunter2", "wrong user name or password"), ("hunter2\0", "may not contain NUL")] {
        let builder = Client::builder().sasl(Sasl::plain("ada", password));
        let client = connect(Server::new(guarded()), builder.clone());
        let error = client.call("f", text(Protocol::Binary, "")).await.unwrap_err();
        assert!(error.to_string().contains(cause) && !error.may_have_run(), "{error}");
        assert!(!format!("{builder:?} {client:?} {error} {error:?}").contains("hunter2"));
    }
}
