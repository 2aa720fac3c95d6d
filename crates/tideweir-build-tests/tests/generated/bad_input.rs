//! Bytes that are wrong give an error that names the cause, and cost little.

use tideweir_build_tests::values::*;
use tideweir_build_tests::{options, values_2::OlderScalars};
use tideweir_thrift::protocol::{DecodeErrorKind, Input, Limits};
use tideweir_thrift::{Bytes, Decode, Map, Protocol, Str};

use crate::encoding::{containers, scalars};
use crate::{PROTOCOLS, hex};

#[track_caller]
fn error<T: Decode>(protocol: Protocol, bytes: Bytes) -> String {
    protocol.deserialize::<T>(&bytes).err().expect("an error").to_string()
}

#[test]
fn errors_name_the_cause_and_the_field() {
    use Protocol::{Binary, Compact, Json};

    assert_eq!(error::<Point>(Binary, hex("00")), "the required field Point.x is missing");
    assert_eq!(error::<Scalars>(Compact, hex("78 01 ff 00")), "a string is not valid UTF-8, in field 7 of Scalars");
    assert_eq!(error::<Str>(Binary, hex("ffffffff")), "a length of -1 is negative");
    assert_eq!(error::<Empty>(Binary, hex("07 0001")), "7 is not the id of a type");
    assert_eq!(error::<Empty>(Binary, hex("00 0000")), "2 bytes follow the value");
    assert_eq!(error::<i64>(Compact, hex(&"ff".repeat(16))), "an integer is too large for its type");
    assert_eq!(
        error::<Vec<i32>>(Binary, hex("0b 00000001 00000000")),
        "a container holds string where the IDL says i32"
    );
    assert_eq!(error::<i8>(Json, "300".into()), "invalid JSON: expected an i8");
    assert!(error::<Choice>(Compact, hex("15 02 18 00 00")).starts_with("the union Choice has more than one member"));
}

#[test]
fn invalid_utf8_is_found_at_any_position() {
    for len in 1..80 {
        for at in 0..len {
            let mut text = vec![b'a'; len];
            text[at] = 0x80;
            let bytes = Protocol::Binary.serialize(&vec![Bytes::from(text), Bytes::from(vec![b'a'; 64])]);
            assert_eq!(error::<Vec<Str>>(Protocol::Binary, bytes), "a string is not valid UTF-8", "{at} of {len}");
        }
    }
}

#[test]
fn a_declared_length_allocates_nothing() {
    let allocated = allocation_counter::measure(|| {
        let message = error::<Vec<Scalars>>(Protocol::Binary, hex("0c 7fffffff 00"));
        assert_eq!(message, "a length of 2147483647 cannot fit in the 1 bytes that are left");
        error::<Map<Str, Str>>(Protocol::Compact, hex("ffffffff07 88"));
        error::<Bytes>(Protocol::Binary, hex("7fffffff"));
        error::<Vec<i64>>(Protocol::Json, r#"["i64",2000000000]"#.into());
    });
    assert!(allocated.bytes_total < 4096, "{allocated:?}");

    // The bytes left could hold this many, but the first is bad.
    let bytes = Bytes::from([&hex("0c 000f4240")[..], &[0xff; 1_000_000]].concat());
    let allocated = allocation_counter::measure(|| drop(error::<Vec<Scalars>>(Protocol::Binary, bytes.clone())));
    assert!(allocated.bytes_total < 100_000, "{allocated:?}");
}

#[test]
fn depth_is_limited_when_reading_skipping_and_keeping() {
    let too_deep = "values are nested deeper than the limit of 128";
    let structs = |depth: usize| hex(&format!("{}{}", "2c".repeat(depth - 1), "00".repeat(depth)));
    assert!(Protocol::Compact.deserialize::<Tree>(&structs(128)).is_ok());
    assert!(error::<Tree>(Protocol::Compact, structs(129)).starts_with(too_deep));
    for bytes in [structs(100_000), hex(&"19".repeat(100_000))] {
        assert!(error::<Empty>(Protocol::Compact, bytes.clone()).starts_with(too_deep));
        assert!(error::<options::values::Empty>(Protocol::Compact, bytes).starts_with(too_deep));
    }
}

#[test]
fn counted_memory_is_close_to_what_is_allocated() {
    fn assert_counted<T: Decode>(value: T) {
        let bytes = Protocol::Compact.serialize(&value);
        let (mut input, mut decoded) = (Input::new(&bytes, Limits::default()), None);
        let held = allocation_counter::measure(|| decoded = Protocol::Compact.decode::<T>(&mut input).ok());
        let (counted, held) = (input.memory() as f64, held.bytes_current as f64);
        assert!(decoded.is_some() && (0.9..2.0).contains(&(counted / held)), "counted {counted}, held {held}");
    }
    assert_counted(vec![containers(); 1000]);
    assert_counted(vec![Str::from("x".repeat(100)); 1000]);
    assert_counted(vec![Bytes::from("small"); 50_000]);
    assert_counted((0..10_000).map(|n| (n, n)).collect::<Map<i32, i32>>());
}

#[test]
fn a_small_message_that_would_decode_to_a_huge_value_is_refused() {
    let bytes = Protocol::Compact.serialize(&vec![Empty {}; 100_000]);
    let limits = Limits { memory: 1 << 20, ..Limits::default() };
    let error = Protocol::Compact.decode::<Vec<Keys>>(&mut Input::new(&bytes, limits)).unwrap_err();
    let DecodeErrorKind::TooLarge { size, limit: 1_048_576 } = *error.kind() else { panic!("{error}") };
    assert!(size >= 100_000 * size_of::<Keys>());
    assert!(error.to_string().contains(&format!("{size} bytes of memory, and the limit is 1048576")));
}

#[test]
fn no_truncation_or_corruption_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    for protocol in PROTOCOLS {
        for bytes in [protocol.serialize(&scalars()), protocol.serialize(&containers())] {
            for len in 0..bytes.len() {
                assert!(protocol.deserialize::<Empty>(&bytes.slice(..len)).is_err());
            }
            for _ in 0..2000 {
                let mut corrupt = bytes.to_vec();
                corrupt[random.usize(..bytes.len())] = random.u8(..);
                let corrupt = Bytes::from(corrupt);
                let _ = protocol.deserialize::<Scalars>(&corrupt);
                let _ = protocol.deserialize::<Containers>(&corrupt);
                let _ = protocol.deserialize::<OlderScalars>(&corrupt);
                if let Ok(kept) = protocol.deserialize::<options::values::Empty>(&corrupt) {
                    assert!(PROTOCOLS.iter().all(|to| to.deserialize::<Empty>(&to.serialize(&kept)).is_ok()));
                }
            }
        }
    }
}
