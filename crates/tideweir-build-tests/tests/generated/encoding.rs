//! The bytes of each protocol. The expected ones follow Thrift's specifications, not our own output.

use std::fmt::Debug;

use tideweir::buffer::WriteBuf;
use tideweir_build_tests::values::*;
use tideweir_thrift::{Bytes, Decode, Map, Protocol, Str, Uuid};

use crate::{PROTOCOLS, assert_round_trips, hex};

pub fn scalars() -> Scalars {
    Scalars {
        flag: true,
        tiny: -1,
        small: -2,
        medium: 300,
        large: i64::MIN,
        real: 1.0,
        text: "é\"\n".into(),
        data: Bytes::from_static(&[0, 255]),
        id: Uuid::from_u128(0x00112233_4455_6677_8899_aabbccddeeff),
        color: Color::DARK_BLUE,
    }
}

pub fn containers() -> Containers {
    Containers {
        flags: vec![true, false],
        smalls: [7].into(),
        names: [(1, "a".into())].into(),
        nested: vec![Map::new()],
        reals: vec![f64::NEG_INFINITY],
    }
}

#[track_caller]
fn assert_bytes<T: Decode + PartialEq + Debug>(protocol: Protocol, value: T, bytes: Bytes) {
    assert_eq!(protocol.serialize(&value), bytes);
    assert_eq!(protocol.deserialize(&bytes), Ok(value));
}

#[test]
fn binary() {
    let bytes = "02 0001 01  03 0002 ff  06 0003 fffe  08 0004 0000012c  0a 0005 8000000000000000 \
                 04 0006 3ff0000000000000  0b 0007 00000004 c3a9220a  0b 0008 00000002 00ff \
                 10 0009 00112233445566778899aabbccddeeff  08 0028 fffffffc  00";
    assert_bytes(Protocol::Binary, scalars(), hex(bytes));
    let bytes = "0f 0001 02 00000002 01 00  0e 0002 06 00000001 0007  0d 0003 08 0b 00000001 00000001 00000001 61 \
                 0f 0004 0d 00000001 0b 0f 00000000  0f 0005 04 00000001 fff0000000000000  00";
    assert_bytes(Protocol::Binary, containers(), hex(bytes));
}

#[test]
fn compact() {
    let bytes = "11  13 ff  14 03  15 d804  16 ffffffffffffffffff01  17 000000000000f03f  18 04 c3a9220a  18 02 00ff \
                 1d 00112233445566778899aabbccddeeff  05 50 07  00";
    assert_bytes(Protocol::Compact, scalars(), hex(bytes));
    let bytes = "19 21 01 02  1a 14 0e  1b 01 58 02 01 61  19 1b 00  19 17 000000000000f0ff  00";
    assert_bytes(Protocol::Compact, containers(), hex(bytes));
    assert_bytes(Protocol::Compact, vec![0_i8; 15], hex(&format!("f3 0f {}", "00".repeat(15))));
}

#[test]
fn json() {
    let text = concat!(
        r#"{"1":{"tf":1},"2":{"i8":-1},"3":{"i16":-2},"4":{"i32":300},"5":{"i64":-9223372036854775808},"#,
        r#""6":{"dbl":1.0},"7":{"str":"é\"\n"},"8":{"str":"AP8="},"#,
        r#""9":{"uid":"00112233-4455-6677-8899-aabbccddeeff"},"40":{"i32":-4}}"#
    );
    assert_bytes(Protocol::Json, scalars(), text.into());
    let text = concat!(
        r#"{"1":{"lst":["tf",2,1,0]},"2":{"set":["i16",1,7]},"3":{"map":["i32","str",1,{"1":"a"}]},"#,
        r#""4":{"lst":["map",1,["str","lst",0,{}]]},"5":{"lst":["dbl",1,"-Infinity"]}}"#
    );
    assert_bytes(Protocol::Json, containers(), text.into());
}

#[test]
fn fields_go_in_ascending_order_with_automatic_ids_first() {
    let value = Unordered { last: Some(false), first: Some(true), unnumbered: Some(1) };
    assert_bytes(Protocol::Compact, value, hex("04 01 02  41  02 28  00"));
}

#[test]
fn what_other_libraries_write_differently_is_read() {
    assert_eq!(Protocol::Binary.deserialize(&hex("02 00000002 07 00")), Ok(vec![true, false]));
    assert_eq!(Protocol::Compact.deserialize(&hex("32 01 00 02")), Ok(vec![true, false, false]));
    assert_eq!(Protocol::Compact.deserialize(&hex("82 80 80 80 80 80 00")), Ok(1_i32));
    assert_eq!(Protocol::Compact.deserialize(&hex("15 04")), Ok(vec![2_i64]));
    assert_eq!(Protocol::Json.deserialize(&r#""AP8""#.into()), Ok(hex("00ff")));
    assert_eq!(Protocol::Json.deserialize(&"\"\\ud83d\\ude00\u{1}\\/\"".into()), Ok(Str::from("😀\u{1}/")));
    assert_eq!(Protocol::Json.deserialize(&" [ \"i32\" , 1 , 5 ]\n".into()), Ok(vec![5_i32]));
}

#[test]
fn integers_of_every_width_round_trip() {
    let edges = (0..64).flat_map(|bit| [1_i64 << bit, (1_i64 << bit).wrapping_sub(1)]).flat_map(|n| [n, !n]);
    let edges: Vec<_> = edges.collect();
    edges.iter().for_each(assert_round_trips);
    assert_round_trips(&edges.iter().map(|&n| n as i32).collect::<Vec<_>>());
    assert_round_trips(&edges.iter().map(|&n| n as i16).collect::<Vec<_>>());
    assert_round_trips(&edges.repeat(200));
}

#[test]
fn strings_of_every_length_round_trip_across_buffers() {
    let mut random = fastrand::Rng::with_seed(1);
    let lengths = (0..200).cycle().take(2000).chain([1024, 1025, 70_000, 200_000]);
    let strings: Vec<Str> = lengths.map(|len| (0..len).map(|_| random.alphanumeric()).collect()).collect();
    assert_round_trips(&strings);
    assert_round_trips(&strings.iter().map(|text| format!("{text}ß").into()).collect::<Vec<Str>>());
    assert_round_trips(&strings.iter().map(|text| Bytes::from(text.to_string())).collect::<Vec<_>>());
    assert_round_trips(&(0..100_000).map(|_| random.bool()).collect::<Vec<_>>());
}

#[test]
fn a_large_binary_is_never_copied() {
    let data = Bytes::from(vec![7; 1 << 20]);
    let mut out = WriteBuf::new();
    assert!(Protocol::Binary.encode_within(&data, &mut out, 100));
    assert!(out.chunks().any(|chunk| chunk.as_ptr() == data.as_ptr()));

    let bytes = out.into_bytes();
    assert_eq!(Protocol::Binary.deserialize::<Bytes>(&bytes).unwrap().as_ptr(), bytes[4..].as_ptr());
}

#[test]
fn encoding_gives_up_soon_after_its_effort_is_spent() {
    fn assert_gives_up(value: impl Decode) {
        for protocol in PROTOCOLS {
            let mut out = WriteBuf::new();
            assert!(!protocol.encode_within(&value, &mut out, 10_000), "{protocol}");
            assert!(out.len() < 100_000, "{protocol} wrote {}", out.len());
        }
    }
    assert_gives_up(vec![scalars(); 10_000]);
    assert_gives_up(vec![1_i64; 200_000]);
    assert_gives_up(vec![true; 200_000]);
    assert_gives_up(vec![Bytes::from(vec![0; 1000]); 1000]);
    assert_gives_up((0..100_000).map(|n| (n, n)).collect::<Map<i32, i32>>());
    assert_gives_up("x".repeat(200_000));
}
