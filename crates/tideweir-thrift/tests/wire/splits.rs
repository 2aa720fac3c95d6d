//! Seeded random messages, however they are cut into reads, and however they are damaged.

use std::time::Duration;

use fastrand::Rng;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{ClientCodec as _, Content, Envelope, Headers, ProtocolError, ServerCodec as _};
use tideweir::{Connection, Service};
use tideweir_thrift::protocol::{BinaryReader, Input, JsonReader, Limits, Reader, Type, Writer};
use tideweir_thrift::{Bytes, Call, ClientBuilder, Encode, Protocol, Response, Uuid};

use crate::support::*;

/// A call's id, name and arguments.
type Sent = (u32, String, Bytes);

#[test]
fn every_split_gives_the_same_messages() {
    for (seed, builder, protocol) in cases(6) {
        let (sent, calls) = random_calls(seed, &builder, protocol);
        let (received, replies) = serve([&calls[..]]).unwrap();
        assert_eq!(received, Vec::from_iter(sent.iter().map(|(_, name, body)| (name.clone(), body.clone()))));
        let expected: Vec<_> = sent.into_iter().map(|(id, _, body)| (id, body)).collect();

        for pieces in splits(&calls) {
            assert_eq!(serve(pieces).unwrap(), (received.clone(), replies.clone()), "{seed} {builder:?}");
        }
        for pieces in splits(&replies) {
            assert_eq!(receive(&builder, pieces).unwrap(), expected, "{seed} {builder:?}");
        }
    }
}

#[test]
fn damage_causes_errors_and_no_panics() {
    let mut errors = 0;
    for (seed, builder, protocol) in cases(16) {
        let calls = random_calls(seed, &builder, protocol).1;
        let replies = serve([&calls[..]]).unwrap().1;
        let mut rng = Rng::with_seed(seed);
        for _ in 0..40 {
            let [calls, replies] = [&calls, &replies].map(|bytes| {
                let mut damaged = bytes.to_vec();
                for _ in 0..rng.usize(1..4) {
                    damaged[rng.usize(..bytes.len())] = [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)];
                }
                damaged
            });
            errors += usize::from(serve(calls.chunks(rng.usize(1..200))).is_err());
            errors += usize::from(receive(&builder, replies.chunks(rng.usize(1..200))).is_err());
        }
    }
    assert!(errors > 500);
}

/// Compact is not copied from, since it keeps no types for an empty map.
#[test]
fn a_copy_into_any_protocol_is_what_would_have_been_written_in_it() {
    struct Copied(Protocol, Bytes);
    impl Encode for Copied {
        const TYPE: Type = Type::Struct;

        fn encode<W: Writer>(&self, writer: &mut W) {
            let input = Input::new(&self.1, Limits::default());
            match self.0 {
                Protocol::Json => JsonReader::new(input).copy(Type::Struct, writer).unwrap(),
                _ => BinaryReader::new(input).copy(Type::Struct, writer).unwrap(),
            }
        }
    }
    for seed in 0..300 {
        for copied in [Protocol::Binary, Protocol::Json].map(|from| Copied(from, from.serialize(&Random(seed)))) {
            for to in [Protocol::Binary, Protocol::Compact, Protocol::Json] {
                assert_eq!(to.serialize(&copied), to.serialize(&Random(seed)), "{seed}: {} to {to}", copied.0);
            }
        }
    }
}

/// Were each read to start again, these would take 10¹¹ steps.
#[test]
fn a_long_unframed_message_a_byte_at_a_time_takes_linear_time() {
    struct Lists;
    impl Encode for Lists {
        const TYPE: Type = Type::Struct;

        fn encode<W: Writer>(&self, writer: &mut W) {
            writer.write_struct().field(1, &vec![vec![String::from("ab"); 10]; 12_000]).finish();
        }
    }
    for (transport, protocol) in &PAIRS[3..6] {
        let (arguments, mut out) = (protocol.serialize(&Lists), WriteBuf::new());
        let call = Call::new("f", *protocol, arguments.clone().into());
        builder(*transport, *protocol).codec(&endpoint()).encode(&call, Envelope::new(1), &mut out).unwrap();
        assert!(serve(out.into_bytes().chunks(1)).unwrap().0 == [("f".to_owned(), arguments)]);
    }
}

fn cases(seeds: u64) -> impl Iterator<Item = (u64, ClientBuilder, Protocol)> {
    let case = |seed, (transport, protocol)| (seed, builder(transport, protocol).zlib(seed % 6 == 0), protocol);
    (0..seeds).flat_map(move |seed| PAIRS.map(|pair| case(seed, pair)))
}

/// Each way to cut `bytes` in two, and then into pieces of one to eight bytes.
fn splits(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let in_two = (0..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    in_two.chain((1..=8).map(|len| bytes.chunks(len).collect()))
}

fn random_calls(seed: u64, builder: &ClientBuilder, protocol: Protocol) -> (Vec<Sent>, Bytes) {
    let (mut rng, mut codec, mut out) = (Rng::with_seed(seed), builder.codec(&endpoint()), WriteBuf::new());
    let headers: Headers = [("trace", "abc"), ("tt-env", "test"), ("", "")].into_iter().take(rng.usize(..4)).collect();
    let call = |_| {
        let name = ["f", "who", "a_name_too_long_to_be_kept_inline", "unknown"][rng.usize(..4)];
        let (id, arguments) = (rng.u32(..1 << 31) >> rng.u32(..31), protocol.serialize(&Random(rng.u64(..))));
        let mut envelope = Envelope::new(id);
        (envelope.headers, envelope.timeout) = (&headers, rng.bool().then_some(Duration::from_secs(5)));
        codec.encode(&Call::new(name, protocol, arguments.clone().into()), envelope, &mut out).unwrap();
        (id, name.to_owned(), arguments)
    };
    ((0..3).map(call).collect(), out.into_bytes())
}

/// The names and arguments that a server finds, and its replies, which mirror them.
fn serve<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<(Vec<(String, Bytes)>, Bytes), ProtocolError> {
    let mut codec = Mirror("").codec(&Connection::detached());
    let (mut input, mut out, mut received) = (ReadBuf::default(), WriteBuf::new(), Vec::new());
    for piece in pieces {
        input.extend(piece);
        while let Some(call) = codec.decode(&mut input, &mut out)? {
            received.push((call.request.name().to_owned(), call.request.arguments().clone()));
            let response = Response::reply(call.request.into_arguments().into()).with_headers(call.headers);
            codec.encode(call.tag, response, &mut out);
        }
    }
    Ok((received, out.into_bytes()))
}

fn receive<'a>(
    builder: &ClientBuilder,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<(u32, Bytes)>, ProtocolError> {
    let (mut codec, mut input, mut received) = (builder.codec(&endpoint()), ReadBuf::default(), Vec::new());
    for piece in pieces {
        input.extend(piece);
        while let Some(reply) = codec.decode(&mut input)? {
            let Content::Response(response) = reply.content else { return Err("not a response".into()) };
            received.push((reply.id.unwrap(), response.body));
        }
    }
    Ok(received)
}

/// The struct that a seed gives.
struct Random(u64);

impl Encode for Random {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        write_random(Type::Struct, 0, &mut Rng::with_seed(self.0), writer);
    }
}

fn write_random<W: Writer>(ty: Type, depth: usize, rng: &mut Rng, writer: &mut W) {
    use Type::*;
    let types = [Bool, I8, I16, I32, I64, Double, Type::Uuid, String, Struct, List, Set, Map, Struct, List, Map];
    let pick = |rng: &mut Rng| types[rng.usize(..if depth < 3 { types.len() } else { 8 })];
    match ty {
        Bool => writer.write_bool(rng.bool()),
        I8 => writer.write_i8(rng.i8(..)),
        I16 => writer.write_i16(rng.i16(..)),
        I32 => writer.write_i32(rng.i32(..) >> rng.u32(..32)),
        I64 => writer.write_i64(rng.i64(..) >> rng.u32(..64)),
        Double => writer.write_double(rng.f64()),
        Type::Uuid => writer.write_uuid(self::Uuid::from_u128(rng.u128(..))),
        String => writer.write_string(&["", "\"", "\\", "]}", "[{\\\""][rng.usize(..5)].repeat(rng.usize(..4))),
        Struct => {
            let (mut fields, mut id) = (writer.write_struct(), rng.i16(-3..3));
            for _ in 0..rng.usize(..5) {
                let ty = pick(rng);
                id += rng.i16(1..25);
                fields.field_with(id, ty, |writer| write_random(ty, depth + 1, rng, writer));
            }
            fields.finish();
        }
        List | Set => {
            let element = pick(rng);
            let count = if matches!(element, Bool | I16) { rng.usize(..20) } else { rng.usize(..3) };
            writer.begin_list(element, count);
            (0..count).for_each(|_| write_random(element, depth + 1, rng, writer));
            writer.end_list();
        }
        Map => {
            let (pair, count) = ([pick(rng), pick(rng)], rng.usize(..3));
            writer.begin_map(pair[0], pair[1], count);
            (0..count * 2).for_each(|at| write_random(pair[at % 2], depth + 1, rng, writer));
            writer.end_map();
        }
    }
}
