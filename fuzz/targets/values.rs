//! Generated types, skipping, copying and the scanner of unframed messages, in each protocol.
//!
//! All must end at the same byte, a value must survive every protocol, and the decoder must account for what it
//! allocates.
//!
//! The first byte picks the protocol and the second the reads. The rest is a struct.
#![no_main]

use std::fmt::Debug;

use libfuzzer_sys::fuzz_target;
use tideweir::Connection;
use tideweir::buffer::WriteBuf;
use tideweir_fuzz::thrift::{METHODS, PROTOCOLS, any, samples};
use tideweir_fuzz::{assert_printable, cut, serve, sow, within};
use tideweir_thrift::protocol::{Input, Limits, Reader, Type, Writer};
use tideweir_thrift::{Bytes, Decode, DecodeError, Encode, Protocol, ServerCodec};

mod plain {
    tideweir_thrift::include_thrift!("any");
}
mod keeping {
    tideweir_thrift::include_thrift!("keeping");
}

const LIMITS: Limits = Limits { depth: 64, memory: 1 << 18 };
/// Errors, JSON's nesting, and the smallest pooled buffers.
const SLACK: usize = 16 << 10;

fuzz_target!(init: sow(seeds()), |data: &[u8]| {
    let [protocol, cuts, body @ ..] = data else { return };
    let (protocol, body) = (PROTOCOLS[usize::from(*protocol) % 3], Bytes::copy_from_slice(body));
    let ends = [
        decode::<Skipped>(protocol, &body).map(|(_, end)| end),
        round_trip::<plain::any::Any>(protocol, &body),
        round_trip::<keeping::any::Any>(protocol, &body),
    ];
    let Some(&end) = ends.iter().flatten().next() else { return drop(scan(protocol, &body, *cuts)) };
    assert!(ends.iter().flatten().all(|other| *other == end), "the decoders end at {ends:?}");
    let body = if protocol == Protocol::Json { body.slice(..end) } else { body };
    assert_eq!(scan(protocol, &body, *cuts), Some(body.slice(..end)), "the scanner ends elsewhere");
});

fn seeds() -> Vec<Vec<u8>> {
    let encoded = |value, at: u8| [&[at, 3], &*any().encode(PROTOCOLS[usize::from(at)], value).unwrap()].concat();
    samples().iter().flat_map(|value| [0, 1, 2].map(|at| encoded(value, at))).collect()
}

/// The value at the front of `body`, and where it ends. What it allocates is what it accounts for.
fn decode<T: Decode>(protocol: Protocol, body: &Bytes) -> Option<(T, usize)> {
    let (mut input, mut decoded) = (Input::new(body, LIMITS), None);
    let used = allocation_counter::measure(|| decoded = Some(protocol.decode::<T>(&mut input)));
    let bound = 3 * input.memory().min(LIMITS.memory) + 4 * body.len() + SLACK;
    assert!(used.bytes_max <= bound as u64, "{used:?}, and {} bytes were accounted for", input.memory());
    Some((decoded?.inspect_err(|error| assert_printable(error)).ok()?, body.len() - input.rest().len()))
}

fn round_trip<T: Decode + Debug>(protocol: Protocol, body: &Bytes) -> Option<usize> {
    let (value, end) = decode::<T>(protocol, body)?;
    let binary = Protocol::Binary.serialize(&value);
    for protocol in PROTOCOLS {
        let again: T = protocol.deserialize(&protocol.serialize(&value)).expect("what is written can be read");
        if Protocol::Binary.serialize(&again) != binary {
            // JSON has one NaN. Without the IDL, it cannot tell `binary` from `string`, nor compact an empty map's types.
            let (before, after) = (format!("{value:?}"), format!("{again:?}"));
            let may_differ = protocol != Protocol::Binary && before.contains("UnknownField {");
            assert!(may_differ || before == after, "through {protocol}:\n{before}\n{after}");
        }
    }
    Some(end)
}

/// The arguments that a server finds in an unframed call that begins with `body`, however it arrives.
fn scan(protocol: Protocol, body: &[u8], cuts: u8) -> Option<Bytes> {
    let call = match protocol {
        Protocol::Binary => [b"\x80\x01\0\x01\0\0\0\x01f\0\0\0\x01", body].concat(),
        Protocol::Compact => [b"\x82\x21\x01\x01f", body].concat(),
        Protocol::Json => [br#"[1,"f",1,1,"#, body, b"]"].concat(),
    };
    let first = |reads: Vec<&[u8]>| {
        let (mut codec, mut first) = (ServerCodec::new(&METHODS, &Connection::detached()), None);
        let keep = |_: &mut _, call: tideweir::codec::Call<tideweir_thrift::Request, _>, _| {
            first.get_or_insert(call.request.into_arguments());
        };
        let _ = within(8 * call.len() + 4 * SLACK, || serve(&mut codec, reads, &mut WriteBuf::new(), keep));
        first
    };
    let whole = first(vec![&call]);
    assert_eq!(first(cut(&call, cuts).collect()), whole, "the scanner depends on the reads");
    whole
}

/// Any struct, passed over.
struct Skipped;

impl Encode for Skipped {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        writer.write_struct().finish();
    }
}

impl Decode for Skipped {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        reader.skip(Type::Struct).map(|()| Self)
    }
}
