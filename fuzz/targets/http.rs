//! HTTP/1.1 requests and responses: heads, lengths, chunks and cookies.
//!
//! Any split must give the same messages, streamed or whole. A second, plain reading must find the same bodies, and
//! each message must be fit to pass on.
//!
//! The first byte picks the side, the size limit and the method that responses answer. The second picks the reads.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use tideweir::Bytes;
use tideweir::buffer::WriteBuf;
use tideweir::client::Endpoint;
use tideweir::codec::{ClientCodec as _, Content, Envelope, ServerCodec as _};
use tideweir_fuzz::{assert_printable, cut, receive, serve, sow, within};
use tideweir_http::{Client, ClientCodec, Method, Request, Response, ServerCodec, Tag};

const CLIENT: u8 = 1;
const SMALL: u8 = 2;
const HEAD: u8 = 4;

fuzz_target!(init: sow(seeds()), |data: &[u8]| {
    let [settings, cuts, bytes @ ..] = data else { return };
    let limit = if settings & SMALL == 0 { usize::MAX } else { 40 };
    let method = if settings & HEAD == 0 { Method::GET } else { Method::HEAD };
    within((1 << 18) + 512 * bytes.len(), || match settings & CLIENT {
        0 => check_requests(bytes, limit, *cuts),
        _ => check_responses(bytes, limit, &method, *cuts),
    });
});

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (method, body, (name, value)) in [
        ("GET", "", ("connection", "keep-alive")),
        ("POST", "ebb", ("expect", "100-continue")),
        ("PUT", "flow", ("transfer-encoding", "chunked")),
        (
            "OPTIONS",
            &"x".repeat(40_000),
            ("set-cookie", "a=b; Path=/; Max-Age=9; Expires=Thu, 01-Jan-1970 00:00:00 GMT"),
        ),
    ] {
        let request = Request::builder().method(method).uri("/a?b").header(name, value);
        let request = write_request(&mut client(0), &request.body(Bytes::from(body.to_owned())).unwrap());
        let response = write_response(Response::builder().header(name, value).body(body.to_owned().into()).unwrap());
        let fields = request.splitn(2, |byte| *byte == b'\n').last().unwrap();
        seeds.push([&[0, 3], &*request, &request[..request.len().min(200)]].concat());
        seeds.push([&[CLIENT, 3], &*response, b"HTTP/1.1 200 OK\r\n", &fields[..fields.len().min(200)]].concat());
    }
    seeds
}

fn check_requests(bytes: &[u8], limit: usize, cuts: u8) {
    let (whole, split) = (requests([bytes], limit), requests(cut(bytes, cuts), limit));
    let view = |(request, _): &(Request<Bytes>, usize)| format!("{request:?}");
    assert!(whole.iter().map(view).eq(split.iter().map(view)), "{whole:?}\n{split:?}");

    let mut rest = bytes;
    for (request, unread) in whole {
        assert_eq!((reference_body(&mut rest), rest.len()), (request.body().to_vec(), unread), "the framing differs");
        assert!(request.body().len() <= limit);
        if request.uri().path().starts_with('/') && request.uri().authority().is_none() && request.headers().len() < 100
        {
            let (mut head, body) = request.clone().into_parts();
            head.headers.remove("transfer-encoding");
            let again = requests([&*write_request(&mut client(0), &Request::from_parts(head, body))], usize::MAX);
            let [(again, 0)] = &again[..] else { panic!("{request:?} is passed on as {again:?}") };
            assert_eq!((again.method(), again.uri(), again.body()), (request.method(), request.uri(), request.body()));
        }
    }
}

/// Takes a request that was accepted off `rest`, by the plainest reading of RFC 9112 section 6.3, and returns its body.
fn reference_body(rest: &mut &[u8]) -> Vec<u8> {
    let mut fields = [httparse::EMPTY_HEADER; 128];
    let mut head = httparse::Request::new(&mut fields);
    *rest = &rest[head.parse(rest).unwrap().unwrap()..];
    let field = |name| head.headers.iter().find(|field| field.name.eq_ignore_ascii_case(name));
    let number = |text: &[u8], radix| {
        let digits: String = text.iter().map(|byte| char::from(*byte)).take_while(|c| c.is_digit(radix)).collect();
        usize::from_str_radix(&digits, radix).unwrap()
    };
    let line = |rest: &mut &[u8]| {
        let end = rest.windows(2).position(|pair| pair == b"\r\n").unwrap();
        rest.split_off(..end + 2).unwrap()[..end].to_vec()
    };
    if field("transfer-encoding").is_none() {
        return rest.split_off(..field("content-length").map_or(0, |len| number(len.value, 10))).unwrap().to_vec();
    }
    assert!(field("content-length").is_none());
    let mut body = Vec::new();
    while let len @ 1.. = number(&line(rest), 16) {
        body.extend(rest.split_off(..len).unwrap());
        assert!(line(rest).is_empty());
    }
    while !line(rest).is_empty() {}
    body
}

fn check_responses(bytes: &[u8], limit: usize, method: &Method, cuts: u8) {
    let whole = responses([bytes], limit, method, false);
    let view = |responses: &[Response<Bytes>]| responses.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>();
    assert_eq!(view(&responses(cut(bytes, cuts), limit, method, false)), view(&whole));
    let streamed = view(&responses(cut(bytes, cuts), limit, method, true));
    // A streamed body has no limit.
    assert!(if limit == usize::MAX { streamed == view(&whole) } else { streamed.starts_with(&view(&whole)) });

    for response in whole.into_iter().filter(|response| response.headers().len() < 100) {
        let again = responses([&*write_response(response.clone())], usize::MAX, &Method::GET, false);
        assert!(
            matches!(&again[..], [again] if again.status() == response.status() && again.body() == response.body())
        );
    }
}

/// Each request, with how much was unread after it.
fn requests<'a>(reads: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> Vec<(Request<Bytes>, usize)> {
    let (mut codec, mut all) = (ServerCodec::with_max_message_size(limit), Vec::new());
    let result = serve(&mut codec, reads, &mut WriteBuf::new(), |_, call, unread| all.push((*call.request, unread)));
    result.unwrap_or_else(assert_printable);
    all
}

/// The responses that arrive in full. Whatever cookies they set, the next request is well formed.
fn responses<'a>(
    reads: impl IntoIterator<Item = &'a [u8]>,
    limit: usize,
    method: &Method,
    streamed: bool,
) -> Vec<Response<Bytes>> {
    let (mut codec, mut all, mut parts) = (client(limit), Vec::new(), Vec::new());
    let request = Request::builder().method(method).uri("/a/b").body(Bytes::new()).unwrap();
    for id in 0..3 {
        let mut envelope = Envelope::new(id);
        envelope.streamed = streamed;
        codec.encode(&request, envelope, &mut WriteBuf::new()).unwrap();
    }
    let result = receive(&mut codec, reads, |reply| match reply.content {
        Content::Response(response) => all.push(response),
        Content::Part(part) => parts.push(part),
        Content::End => {
            let body: Bytes = parts.iter().map(|part| &part.body()[..]).collect::<Vec<_>>().concat().into();
            all.extend(parts.drain(..).next().map(|head| head.map(|_| body)));
        }
        _ => {}
    });
    result.unwrap_or_else(assert_printable);
    assert!(matches!(requests([&*write_request(&mut codec, &request)], 0)[..], [(_, 0)]));
    all
}

/// A client's codec. Nothing connects to its endpoint.
fn client(limit: usize) -> ClientCodec {
    static ENDPOINT: LazyLock<Endpoint> = LazyLock::new(|| "127.0.0.1:1".parse().unwrap());
    Client::builder().cookies(true).max_message_size(limit).parts().unwrap().1(&ENDPOINT)
}

fn write_request(codec: &mut ClientCodec, request: &Request<Bytes>) -> Bytes {
    let mut out = WriteBuf::new();
    codec.encode(request, Envelope::new(9), &mut out).unwrap();
    out.into_bytes()
}

fn write_response(response: Response<Bytes>) -> Bytes {
    let mut out = WriteBuf::new();
    ServerCodec::with_max_message_size(0).encode(Tag::default(), response.map(Into::into), &mut out);
    out.into_bytes()
}
