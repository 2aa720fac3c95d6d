//! The types, values and calls that the Thrift targets start from.

use std::sync::LazyLock;
use std::time::Duration;

use tideweir::buffer::WriteBuf;
use tideweir::client::Endpoint;
use tideweir::codec::{ClientCodec as _, Envelope, Headers};
use tideweir_thrift::dynamic::{Codec, Loader, Schema, Type, Value};
use tideweir_thrift::{Bytes, Call, Client, ClientCodec, Method, Methods, Protocol, Transport};

/// The IDL of `Any`.
pub const ANY: &str = include_str!("../any.thrift");
/// The IDL that it includes.
pub const VALUES: &str = include_str!("../../crates/tideweir-build-tests/idl/values.thrift");

/// Every protocol.
pub const PROTOCOLS: [Protocol; 3] = [Protocol::Binary, Protocol::Compact, Protocol::Json];
/// Every transport.
pub const TRANSPORTS: [Transport; 6] =
    [Transport::Framed, Transport::Buffered, Transport::Header, Transport::TtHeader, Transport::Sasl, Transport::Http];
/// Limits on the size of a message. Small inputs can pass all but the first.
pub const LIMITS: [usize; 4] = [1 << 17, 300, 40, 7];

/// What the server under test offers.
pub static METHODS: LazyLock<Methods> =
    LazyLock::new(|| Methods::under_any_label([Method::new("f"), Method::new("A:g"), Method::new("note").oneway()]));

/// Converts run-time values of `Any`.
pub fn any() -> Codec<'static> {
    static SCHEMA: LazyLock<Schema> =
        LazyLock::new(|| Loader::new().source("values.thrift", VALUES).source("any.thrift", ANY).load().unwrap());
    static ROOT: LazyLock<Type> = LazyLock::new(|| Type::Struct(SCHEMA.structs().last().unwrap().0));
    Codec::new(&SCHEMA, &ROOT)
}

/// A value of `Any` for each of its fields, and one that is too large to be copied.
pub fn samples() -> Vec<Value> {
    let Value::Struct(fields) = any().template() else { unreachable!("`Any` is a struct") };
    let large = format!(r#"{{"blobs": ["{}"], "words": ["{}"]}}"#, "A".repeat(48_000), "é\\n".repeat(30));
    let singles = fields.into_iter().map(|field| Value::Struct(vec![field]));
    singles.chain([any().parse_json(large.as_bytes()).unwrap()]).collect()
}

/// A client's codec. Nothing connects to its endpoint.
pub fn client(transport: Transport, zlib: bool, limit: usize) -> ClientCodec {
    static ENDPOINT: LazyLock<Endpoint> = LazyLock::new(|| "127.0.0.1:1".parse().unwrap());
    Client::builder().transport(transport).zlib(zlib).max_message_size(limit).codec(&ENDPOINT)
}

/// What our client sends on connections of every kind, each with the position of its transport.
pub fn conversations() -> Vec<(u8, Bytes)> {
    let (samples, mut all) = (samples(), Vec::new());
    let headers: Headers = [("trace", "abc"), ("tt-env", "test")].into_iter().collect();
    for (position, transport) in (0..).zip(TRANSPORTS) {
        for (protocol, zlib) in PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, false), (protocol, true)]) {
            for values in [&samples[..2], &samples[4..7], &samples[samples.len() - 1..]] {
                let (mut codec, mut out) = (client(transport, zlib, usize::MAX), WriteBuf::new());
                codec.handshake(&mut Default::default(), &mut out).unwrap();
                let sent = (0..).zip(values).zip(["f", "A:g", "note"]).try_for_each(|((id, value), name)| {
                    let mut envelope = Envelope::new(id);
                    (envelope.headers, envelope.timeout) = (&headers, Some(Duration::from_secs(1)));
                    let arguments = any().encode(protocol, value).unwrap().into();
                    codec.encode(&Call::new(name, protocol, arguments), envelope, &mut out)
                });
                // The header transports do not carry JSON.
                all.extend(sent.ok().map(|()| (position, out.into_bytes())));
            }
        }
    }
    all
}
