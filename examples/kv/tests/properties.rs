//! Seeded random commands and replies are read as they were written, in every split, and damage is read alike.

use fastrand::Rng;
use kv::{ClientCodec, Command, ServerCodec, Value};
use tideweir::codec::testing::{check_client, check_server};
use tideweir::codec::{Content, Reply};
use tideweir::{Bytes, Connection};

#[test]
fn commands_round_trip() {
    let connection = Connection::detached();
    let read = |bytes: &[u8]| check_server(|| ServerCodec::new(&connection), bytes, |call| call.request);
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let words: Vec<_> = (0..rng.usize(1..4)).map(|_| string(rng)).collect();
        let bytes = Value::Array(words.iter().cloned().map(Value::String).collect()).encode().repeat(2);
        let commands = read(&bytes).messages;
        assert_eq!(commands, [Command::new(&words), Command::new(&words)], "{seed}");
        assert!(commands[0].words().eq(&words), "{seed}");
        read(&damaged(bytes, rng));
    }
}

#[test]
fn replies_round_trip() {
    let view = |reply: Reply<Value>| if let Content::Response(value) = reply.content { Some(value) } else { None };
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let values = [value(0, rng), value(0, rng)];
        let bytes = values.iter().flat_map(Value::encode).collect::<Vec<_>>();
        assert_eq!(check_client(ClientCodec::default, &bytes, view).messages, values.map(Some), "{seed}");
        check_client(ClientCodec::default, &damaged(bytes, rng), view);
    }
}

fn value(depth: usize, rng: &mut Rng) -> Value {
    match rng.u8(..if depth < 3 { 8 } else { 5 }) {
        0 => Value::Status("OK".into()),
        1 => Value::error(rng.u8(..)),
        2 => Value::Integer(rng.i64(..) >> rng.u32(..64)),
        3 => Value::String(string(rng)),
        4 => Value::Nil,
        _ => Value::Array((0..rng.usize(..3)).map(|_| value(depth + 1, rng)).collect()),
    }
}

/// Bytes that look like framing.
fn string(rng: &mut Rng) -> Bytes {
    (0..rng.usize(..4)).map(|_| ["\r\n", "$1", "*", "\0"][rng.usize(..4)]).collect::<String>().into()
}

fn damaged(mut bytes: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    let at = rng.usize(..bytes.len());
    bytes[at] = rng.choice(*b"\r\n$*-09").unwrap();
    bytes
}
