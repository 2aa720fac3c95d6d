//! Seeded random exchanges between the two codecs, cut into random reads.

use fastrand::Rng;
use tideweir::Bytes;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{ClientCodec as _, Content, Envelope, ServerCodec as _};
use tideweir_http::header::{HeaderMap, HeaderName, HeaderValue};
use tideweir_http::{Client, ClientCodec, Request, Response, ServerCodec};

#[test]
fn what_one_codec_writes_the_other_reads() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (mut client, mut server) = (client(), ServerCodec::with_max_message_size(1 << 20));
        let (requests, mut out) = (Vec::from_iter((0..4).map(|_| request(rng))), WriteBuf::new());
        (0..).zip(&requests).for_each(|(id, request)| client.encode(request, Envelope::new(id), &mut out).unwrap());

        let calls = read(&out.into_bytes(), rng, |input| server.decode(input, &mut WriteBuf::new()).unwrap());
        assert_eq!(calls.len(), requests.len(), "{seed}");
        let (mut out, mut responses) = (WriteBuf::new(), Vec::new());
        for (call, sent) in calls.into_iter().zip(&requests) {
            let got = &call.request;
            assert_eq!((got.method(), got.uri(), got.body()), (sent.method(), sent.uri(), sent.body()), "{seed}");
            assert_eq!(own(got.headers()), own(sent.headers()), "{seed}");

            let (status, headers, body) = (rng.choice([200, 204, 304, 404, 599]).unwrap(), headers(rng), body(rng));
            let mut response = Response::builder().status(status).body(body.clone().into()).unwrap();
            *response.headers_mut() = headers.clone();
            server.encode(call.tag, response, &mut out);
            let has_body = sent.method() != "HEAD" && !matches!(status, 204 | 304);
            responses.push((status, own(&headers), if has_body { body } else { Bytes::new() }));
        }
        let replies = read(&out.into_bytes(), rng, |input| client.decode(input).unwrap());
        let got = replies.into_iter().map(|reply| match reply.content {
            Content::Response(got) => (got.status().as_u16(), own(got.headers()), got.into_body()),
            other => panic!("{other:?}"),
        });
        assert_eq!(got.collect::<Vec<_>>(), responses, "{seed}");
    }
}

#[test]
fn a_chunked_body_is_the_same_however_it_is_chunked_read_and_taken() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (body, mut framed) = (body(rng), b"Transfer-Encoding: chunked\r\n\r\n".to_vec());
        for chunk in pieces(&body, rng) {
            let (width, extension) = (rng.usize(..20), rng.choice(["", ";a", " ; a = b", r#";a="\";""#]).unwrap());
            framed.extend([format!("{:0width$X}{extension}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        framed.extend(rng.choice(["0\r\n\r\n", "00;end\r\nsum: 1\r\n\r\n"]).unwrap().bytes());

        let mut server = ServerCodec::with_max_message_size(1 << 20);
        let requests = [b"PUT / HTTP/1.1\r\nHost: a\r\n", &framed[..]].concat().repeat(2);
        let calls = read(&requests, rng, |input| server.decode(input, &mut WriteBuf::new()).unwrap());
        assert!(calls.iter().map(|call| call.request.body()).eq([&body, &body]), "{seed}");

        let (mut client, mut envelope) = (client(), Envelope::new(0));
        envelope.streamed = rng.bool();
        client.encode(&Request::default(), envelope, &mut WriteBuf::new()).unwrap();
        let replies = read(&[b"HTTP/1.1 200 OK\r\n", &framed[..]].concat(), rng, |input| client.decode(input).unwrap());
        assert_eq!(matches!(replies.last().unwrap().content, Content::End), envelope.streamed, "{seed}");
        let parts = replies.into_iter().flat_map(|reply| match reply.content {
            Content::Response(part) | Content::Part(part) => part.into_body(),
            _ => Bytes::new(),
        });
        assert!(parts.eq(body), "{seed}");
    }
}

/// Were they kept, each would have all those before it parsed again.
#[test]
fn empty_lines_before_a_response_are_dropped_as_they_come() {
    let mut client = client();
    client.encode(&Request::default(), Envelope::new(0), &mut WriteBuf::new()).unwrap();
    let response = "\r\n".repeat(40_000) + "HTTP/1.1 204 No Content\r\n\r\n\r\n";
    assert_eq!(read(response.as_bytes(), &mut Rng::with_seed(1), |input| client.decode(input).unwrap()).len(), 1);
}

fn client() -> ClientCodec {
    Client::builder().parts().unwrap().1(&"127.0.0.1:1".parse().unwrap())
}

fn request(rng: &mut Rng) -> Request<Bytes> {
    let method = rng.choice(["GET", "HEAD", "POST", "DELETE", "PURGE"]).unwrap();
    let target = format!("/{}", rng.choice(["", "a/b", "?", "a?b=%20&c", "/"]).unwrap());
    let mut request = Request::builder().method(method).uri(target).body(body(rng)).unwrap();
    *request.headers_mut() = headers(rng);
    if rng.bool() {
        request.headers_mut().insert("transfer-encoding", HeaderValue::from_static("chunked"));
    }
    request
}

/// Some of our own, whose names repeat, and perhaps a length that is wrong.
fn headers(rng: &mut Rng) -> HeaderMap {
    let header = |_| {
        let name = rng.choice(["x-a", "x-b", "x-longer-name", "content-length"]).unwrap();
        let value: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(b'!'..0x7f) | rng.u8(..) & 0x80).collect();
        (HeaderName::from_static(name), HeaderValue::from_bytes(&value).unwrap())
    };
    (0..8).map(header).collect()
}

fn own(headers: &HeaderMap) -> HeaderMap {
    let own = headers.iter().filter(|(name, _)| name.as_str().starts_with("x-"));
    own.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Bytes that look like framing.
fn body(rng: &mut Rng) -> Bytes {
    let count = if rng.u8(..20) == 0 { 8000 } else { rng.usize(..8) };
    (0..count).map(|_| ["\r\n", "0\r\n\r\n", "GET / HTTP/1.1", "\0é"][rng.usize(..4)]).collect::<String>().into()
}

fn pieces<'a>(mut bytes: &'a [u8], rng: &mut Rng) -> Vec<&'a [u8]> {
    let longest = (1 << rng.u32(..8)) + bytes.len() / 200;
    let next = || bytes.split_off(..rng.usize(1..=longest).min(bytes.len())).filter(|piece| !piece.is_empty());
    std::iter::from_fn(next).collect()
}

fn read<T>(bytes: &[u8], rng: &mut Rng, mut decode: impl FnMut(&mut ReadBuf) -> Option<T>) -> Vec<T> {
    let (mut input, mut messages) = (ReadBuf::default(), Vec::new());
    for piece in pieces(bytes, rng) {
        input.extend(piece);
        messages.extend(std::iter::from_fn(|| decode(&mut input)));
    }
    assert!(input.is_empty());
    messages
}
