//! A Thrift client's codec: every transport, zlib, SASL and exceptions.
//!
//! Any split must give the same replies, and each must be fit to pass on.
//!
//! The first byte picks the transport, the second the size limit, and the third the reads.
#![no_main]

use libfuzzer_sys::fuzz_target;
use tideweir::Connection;
use tideweir::buffer::WriteBuf;
use tideweir::codec::{ClientCodec as _, Content, Envelope, Failure, Headers, ServerCodec as _, Symptom};
use tideweir_fuzz::thrift::{LIMITS, METHODS, TRANSPORTS, client, conversations};
use tideweir_fuzz::{assert_printable, cut, receive, serve, sow, within};
use tideweir_thrift::{Bytes, Call, Protocol, Reply, Response, ServerCodec, Transport};

const COMPLETE: &[u8] = b"\x05\0\0\0\0";

fuzz_target!(init: sow(seeds()), |data: &[u8]| {
    let [transport, limit, cuts, bytes @ ..] = data else { return };
    let (transport, limit) = (TRANSPORTS[usize::from(transport % 6)], LIMITS[usize::from(limit % 4)]);
    let whole = run(transport, limit, [bytes], assert_forwardable);
    let bound = (1 << 18) + 128 * bytes.len() + 8 * limit * (whole.0.len() + 1);
    let split = within(bound, || run(transport, limit, cut(bytes, *cuts), |_, _| {}));

    assert_eq!(split.0, whole.0);
    // HTTP may look at a malformed line only when it ends.
    assert!(transport == Transport::Http || split.1.is_some() == whole.1.is_some(), "{split:?}\n{whole:?}");
    assert!(transport != Transport::Sasl || whole.0.is_empty() || bytes[0] == COMPLETE[0], "SASL was skipped");
});

/// What our server answers: a result, a refusal and an exception.
fn seeds() -> impl Iterator<Item = Vec<u8>> {
    conversations()
        .into_iter()
        .filter_map(|(position, calls)| {
            let (mut codec, mut out) = (ServerCodec::new(&METHODS, &Connection::detached()), WriteBuf::new());
            let mut turn = 0;
            let served = serve(&mut codec, [&*calls], &mut WriteBuf::new(), |codec, call, _| {
                turn += 1;
                let result = Response::reply(call.request.arguments().clone().into()).with_headers(call.headers);
                match turn {
                    1 => codec.encode(call.tag, result, &mut out),
                    2 => codec.encode_failure(call.tag, Failure::Overloaded, &mut out).unwrap(),
                    _ => codec.encode(call.tag, Response::unknown_method(&call.request), &mut out),
                }
            });
            served.ok().map(|()| (position, out.into_bytes()))
        })
        .flat_map(|(position, replies)| {
            let after_sasl = (position == 0).then(|| [&[4, 0, 3], COMPLETE, &replies].concat());
            after_sasl.into_iter().chain([[&[position, 0, 3], &*replies].concat()])
        })
        // Our server never compresses, but a reply is framed as a call is.
        .chain(
            conversations().into_iter().filter(|(at, _)| *at == 2).map(|(at, calls)| [&[at, 0, 3], &*calls].concat()),
        )
}

type Seen = (String, Option<(Bytes, Headers)>);

fn run<'a>(
    transport: Transport,
    limit: usize,
    reads: impl IntoIterator<Item = &'a [u8]>,
    check: fn(Transport, &Reply),
) -> (Vec<Seen>, Option<String>) {
    let (mut codec, mut seen) = (client(transport, false, limit), Vec::new());
    for id in 0..3 {
        let call = Call::new("f", Protocol::Binary, WriteBuf::new());
        codec.encode(&call, Envelope::new(id), &mut WriteBuf::new()).unwrap();
    }
    let result = receive(&mut codec, reads, |received| {
        let facts = format!("{received:?}");
        let Content::Response(reply) = received.content else { return seen.push((facts, None)) };
        assert!(reply.body.len() <= limit);
        reply.exception().inspect(|exception| assert_printable(exception));
        check(transport, &reply);
        seen.push((facts, Some((reply.body, reply.headers))));
    });
    codec.diagnose(Symptom::Closed, &[]).inspect(|hint| assert_printable(hint));
    (seen, result.inspect_err(|error| assert_printable(error)).err().map(|error| error.to_string()))
}

/// A struct that came by a transport can go by it again, compressed if it can be, and our server finds the same bytes.
fn assert_forwardable(transport: Transport, reply: &Reply) {
    let transport = if transport == Transport::Sasl { Transport::Framed } else { transport };
    let (call, mut out) = (Call::new("f", reply.protocol, reply.body.clone().into()), WriteBuf::new());
    // zlib's tables take long to set up.
    let zlib = reply.body.len() % 16 == 15;
    if client(transport, zlib, usize::MAX).encode(&call, Envelope::new(1), &mut out).is_err() {
        return assert_eq!(reply.protocol, Protocol::Json);
    }
    let (mut server, mut found) = (ServerCodec::new(&METHODS, &Connection::detached()), Vec::new());
    serve(&mut server, [&*out.into_bytes()], &mut WriteBuf::new(), |_, call, _| found.push(call.request)).unwrap();
    assert!(matches!(&found[..], [request] if request.arguments() == &reply.body), "{found:?}");
}
