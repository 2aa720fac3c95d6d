//! Seeded properties of the framings and buffers, against plain models of them.

use fastrand::Rng;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::testing::check_server;
use tideweir::codec::{Framed, Framing, LengthPrefixed, Lines};
use tideweir::{Bytes, Connection};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

/// Around each of these sizes, a prefix or a buffer changes its ways.
const EDGES: [usize; 8] = [0, 0, 0, 64, 256, WriteBuf::LINK_FROM, 32 << 10, 64 << 10];

#[tokio::test]
async fn what_a_framing_accepts_is_read_back_through_a_pipe_of_any_size() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        match seed % 4 {
            0 => round_trip(Lines::default(), &mut rng).await,
            1 => round_trip(Lines::crlf(), &mut rng).await,
            2 => round_trip(LengthPrefixed::big_endian(rng.usize(1..=8)), &mut rng).await,
            _ => round_trip(LengthPrefixed::little_endian(rng.usize(1..=8)), &mut rng).await,
        }
    }
}

#[test]
fn any_bytes_are_read_as_lines_in_every_split() {
    let (mut rng, connection) = (Rng::with_seed(0), Connection::detached());
    for _ in 0..150 {
        let (input, limit) = (noise(&mut rng, b"ab\r\n"), rng.usize(..6));
        let codec = || Lines::server(&connection).max_message_size(limit);
        let read = check_server(codec, &input, |call| call.request);

        let lines = input.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        let ended = lines.clone().count() - 1;
        let expected: Vec<_> = lines.clone().take(ended).take_while(|line| line.len() <= limit).collect();
        assert_eq!(read.messages, expected, "{input:?}");
        assert_eq!(read.error.is_some(), lines.clone().any(|line| line.len() > limit), "{input:?}");
    }
}

#[test]
fn any_bytes_are_read_as_prefixed_messages_in_every_split() {
    let (mut rng, connection) = (Rng::with_seed(0), Connection::detached());
    for _ in 0..150 {
        let (input, limit) = (noise(&mut rng, &[0, 0, 0, 1, 2, 5, 255]), rng.usize(..6));
        let codec = || Framed::server(LengthPrefixed::big_endian(2), &connection).max_message_size(limit);
        let read = check_server(codec, &input, |call| call.request);

        let mut rest = &input[..];
        let front = |rest: &[u8]| rest.first_chunk().map(|prefix| usize::from(u16::from_be_bytes(*prefix)));
        for message in &read.messages {
            assert!(front(rest) == Some(message.len()) && rest[2..].starts_with(message), "{input:?}");
            rest = &rest[2 + message.len()..];
        }
        assert_eq!(read.error.is_some(), front(rest).is_some_and(|len| len > limit), "{input:?}");
        assert!(front(rest).is_none_or(|len| len > limit || rest.len() < 2 + len), "{input:?}");
    }
}

#[test]
fn a_write_buffer_holds_what_was_put_in_however_that_was_done() {
    for seed in 0..100 {
        let (mut rng, mut out, mut model) = (Rng::with_seed(seed), WriteBuf::new(), Vec::new());
        let mut earlier = Vec::new();
        for _ in 0..12 {
            let piece = message(&mut rng);
            model.extend_from_slice(&piece);
            match rng.u8(..4) {
                0 => out.put_shared(&piece),
                1 => out.append(piece.into()),
                2 => out.put_all(&piece.into()),
                _ => out.put(&piece),
            }
            match rng.u8(..6) {
                0 => out = out.into_bytes().into(),
                1 => out.freeze(),
                _ => {}
            }
            assert!(out.len() == model.len() && out.memory() >= out.len(), "seed {seed}");
            earlier.push(out.clone());
        }
        assert!(earlier.into_iter().all(|copy| model.starts_with(&copy.into_bytes())), "seed {seed}");
        assert!(out.into_bytes() == model, "seed {seed}");
    }
}

async fn round_trip(mut framing: impl Framing, rng: &mut Rng) {
    let sent: Vec<_> = (0..12).map(|_| message(rng)).filter(|message| framing.check(message).is_ok()).collect();
    let mut out = WriteBuf::new();
    sent.iter().for_each(|message| framing.write(message, &mut out));
    let (mut near, mut far) = duplex(rng.choice([300, 20_000, 1 << 20]).unwrap());
    let write = async {
        while !out.is_empty() {
            std::future::poll_fn(|cx| out.poll_write(cx, &mut near)).await.unwrap();
        }
        near.shutdown().await.unwrap();
    };
    // All are kept until the end, so that memory which was reused too soon would show.
    let (mut input, mut received) = (ReadBuf::default(), Vec::new());
    let read = async {
        loop {
            let mut short = (&mut far).take(rng.choice([1, 1000, u64::MAX]).unwrap());
            if std::future::poll_fn(|cx| input.poll_read(cx, &mut short)).await.unwrap() == 0 {
                break;
            }
            received.extend(std::iter::from_fn(|| framing.read(&mut input, usize::MAX).unwrap()));
            if rng.bool() {
                input.shrink();
            }
        }
    };
    tokio::join!(write, read);
    assert!(received == sent && input.is_empty());
}

/// Now and then it has a line end in it, or at its end.
fn message(rng: &mut Rng) -> Bytes {
    let len = (rng.choice(EDGES).unwrap() + rng.usize(..5)).saturating_sub(2);
    let mut bytes = rng.u64(..).to_string().repeat(len / 8 + 1).into_bytes();
    bytes.truncate(len);
    if len > 0 && rng.u8(..4) == 0 {
        let anywhere = rng.usize(..len);
        bytes[rng.choice([anywhere, len - 1]).unwrap()] = rng.choice(*b"\r\n").unwrap();
    }
    bytes.into()
}

fn noise(rng: &mut Rng, alphabet: &[u8]) -> Vec<u8> {
    (0..rng.usize(..9)).map(|_| *rng.choice(alphabet).unwrap()).collect()
}
