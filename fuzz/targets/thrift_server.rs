//! A Thrift server's codec: detection, every transport, zlib and SASL.
//!
//! Any split must give the same calls and refusals, our client must read each reply, and no call may come without a
//! login.
//!
//! The first byte picks the size limit and whether SASL is required, and the second the reads.
#![no_main]

use libfuzzer_sys::fuzz_target;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Call, ClientCodec as _, Content, Envelope, Headers, ServerCodec as _};
use tideweir::{Connection, Context, Service};
use tideweir_fuzz::thrift::{LIMITS, METHODS, TRANSPORTS, client, conversations};
use tideweir_fuzz::{assert_printable, cut, serve, sow, within};
use tideweir_thrift::{Bytes, Protocol, Request, RequireSasl, Response, ServerCodec, Tag, Transport};

const SASL: u8 = 4;

fuzz_target!(init: sow(seeds()), |data: &[u8]| {
    let [settings, cuts, bytes @ ..] = data else { return };
    let (limit, has_sasl) = (LIMITS[usize::from(settings % 4)], settings & SASL != 0);
    let whole = run(limit, has_sasl, [bytes], assert_answerable);
    // Each header costs far more than its bytes, and each message may be inflated up to the limit.
    let bound = (1 << 18) + 128 * bytes.len() + 4 * limit * (whole.calls.len() + 1);
    let split = within(bound, || run(limit, has_sasl, cut(bytes, *cuts), |_, _| {}));

    assert_eq!(split.calls, whole.calls);
    // HTTP may look at a malformed line only when it ends, and its answers are dated.
    if Transport::detect(bytes) != Ok(Some(Transport::Http)) {
        assert_eq!(split.error.is_some(), whole.error.is_some(), "{split:?}\n{whole:?}");
        assert!(whole.error.is_some() || split.written == whole.written, "{split:?}\n{whole:?}");
    }
    if has_sasl && !whole.calls.is_empty() {
        assert!(bytes.starts_with(b"\x01\0\0\0\x05PLAIN") && whole.written.starts_with(b"\x05\0\0\0\0"));
        assert!(bytes.windows(20).any(|window| window == b"\0anonymous\0anonymous"), "a call came without a login");
    }
});

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    conversations().into_iter().map(|(transport, bytes)| {
        let settings = if TRANSPORTS[usize::from(transport)] == Transport::Sasl { SASL } else { 0 };
        [&[settings, 3], &*bytes].concat()
    })
}

#[derive(Debug)]
struct Outcome {
    calls: Vec<(String, Bytes, Headers)>,
    error: Option<String>,
    written: Bytes,
}

fn run<'a>(
    limit: usize,
    has_sasl: bool,
    reads: impl IntoIterator<Item = &'a [u8]>,
    check: fn(&mut ServerCodec, Call<Request, Tag>),
) -> Outcome {
    let (service, connection) = (Limited(limit), Connection::detached());
    let mut codec = match has_sasl {
        true => RequireSasl::plain(service, |user, password| [user, password] == ["anonymous"; 2]).codec(&connection),
        false => service.codec(&connection),
    };
    let (mut calls, mut out) = (Vec::new(), WriteBuf::new());
    let result = serve(&mut codec, reads, &mut out, |codec, call, _| {
        let Call { request, method, order, oneway, timeout, headers, .. } = &call;
        assert!(request.arguments().len() <= limit);
        let facts = format!("{request:?} {method:?} {order:?} {oneway} {timeout:?} {:?}", request.check());
        calls.push((facts, request.arguments().clone(), headers.clone()));
        check(codec, call);
    });
    let error = result.inspect_err(|error| assert_printable(error)).err().map(|error| error.to_string());
    Outcome { calls, error, written: out.into_bytes() }
}

/// Our client can read the reply to any call that was accepted.
fn assert_answerable(codec: &mut ServerCodec, Call { request, tag, headers, .. }: Call<Request, Tag>) {
    // What stands for a name that is not UTF-8 may be too long for our client, which never sends one.
    if request.name().len() > 1024 {
        return;
    }
    let transport = if request.transport() == Transport::Sasl { Transport::Framed } else { request.transport() };
    let (mut client, mut out) = (client(transport, false, usize::MAX), WriteBuf::new());
    let sent = tideweir_thrift::Call::new("f", Protocol::Binary, WriteBuf::new());
    client.encode(&sent, Envelope::new(0), &mut WriteBuf::new()).unwrap();
    codec.encode(tag, Response::reply(request.arguments().clone().into()).with_headers(headers.clone()), &mut out);

    let mut input = ReadBuf::from(&*out.into_bytes());
    let Content::Response(reply) = client.decode(&mut input).unwrap().unwrap().content else { panic!("no reply") };
    assert!(input.is_empty());
    // Headers that are too long to send turn the reply into an exception.
    if reply.exception().is_none() {
        assert_eq!((&reply.body, reply.protocol), (request.arguments(), request.protocol()));
        assert!(headers.iter().all(|sent| reply.headers.iter().any(|got| got == sent) || sent.1.is_empty()));
    }
}

struct Limited(usize);

impl Service for Limited {
    type Codec = ServerCodec;

    fn codec(&self, _: &Connection) -> ServerCodec {
        ServerCodec::with_max_message_size(&METHODS, self.0)
    }

    async fn call(&self, _: &Context, request: Request) -> Response {
        Response::unknown_method(&request)
    }
}
