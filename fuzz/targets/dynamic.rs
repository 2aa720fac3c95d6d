//! Run-time values: from each protocol and from JSON, back to each, and against generated code.
//!
//! What is printed must be accepted, and a value must survive every protocol and agree with generated code.
//!
//! The first byte picks a protocol, or JSON as people write it. The rest is a struct.
#![no_main]

use libfuzzer_sys::fuzz_target;
use tideweir_fuzz::thrift::{PROTOCOLS, any, samples};
use tideweir_fuzz::{assert_printable, sow, within};
use tideweir_thrift::dynamic::Value;
use tideweir_thrift::protocol::Limits;
use tideweir_thrift::{Bytes, Protocol};

tideweir_thrift::include_thrift!("any");

fuzz_target!(init: sow(seeds()), |data: &[u8]| {
    let [source, body @ ..] = data else { return };
    let (protocol, body) = (PROTOCOLS.get(usize::from(source % 4)), Bytes::copy_from_slice(body));
    let limited = any().limits(Limits { depth: 60, memory: 1 << 18 });
    let read = match protocol {
        Some(protocol) => within((3 << 18) + 4 * body.len(), || limited.decode(*protocol, &body)),
        None => within((1 << 16) + 128 * body.len(), || limited.parse_json(&body)),
    };
    let Ok(value) = read.inspect_err(|error| assert_printable(error)) else { return };
    let text = spell(&value);
    assert_printable(&text);
    assert_eq!(spell(&any().parse_json(text.as_bytes()).expect("what is printed is accepted")), text);

    // Only encoding checks ranges and required fields, and it adds the defaults.
    let binary = match any().encode(Protocol::Binary, &value) {
        Ok(binary) => binary,
        Err(error) if protocol.is_none() => return assert_printable(error),
        Err(error) => panic!("what was decoded cannot be encoded: {error}"),
    };
    let complete = spell(&any().decode(Protocol::Binary, &binary).unwrap());
    for protocol in [Protocol::Compact, Protocol::Json] {
        assert_eq!(spell(&any().decode(protocol, &any().encode(protocol, &value).unwrap()).unwrap()), complete);
    }
    if let Some(Ok(generated)) = protocol.map(|protocol| protocol.deserialize::<any::Any>(&body)) {
        let (direct, through) = (format!("{generated:?}"), Protocol::Binary.deserialize::<any::Any>(&binary).unwrap());
        // Generated unions keep a member that the IDL does not know.
        assert!(direct.contains("UnknownField {") || direct == format!("{through:?}"), "{direct}\n{through:?}");
    }
});

fn seeds() -> Vec<Vec<u8>> {
    let seed = |value: &Value, at: u8| match PROTOCOLS.get(usize::from(at)) {
        Some(protocol) => [&[at], &*any().encode(*protocol, value).unwrap()].concat(),
        None => [&[at], spell(value).as_bytes()].concat(),
    };
    samples().iter().flat_map(|value| [0, 1, 2, 3].map(|at| seed(value, at))).collect()
}

/// Values are compared as text, where NaN equals itself.
fn spell(value: &Value) -> String {
    any().json(value).to_string()
}
