use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tideweir::{Bytes, Context, Service};
use tideweir_http::{Body, Request, Response, service};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use crate::{connect, echo, exchange, get, ok, start};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// Streams "ebb and flow", with the query as its length, and ends as the path says.
async fn tides(cx: &Context, request: Request<Bytes>) -> Response<Body> {
    let ending = request.uri().path().to_owned();
    if ending == "/" {
        return echo(cx, request).await;
    }
    let body = Body::produce(async move |mut out| {
        for piece in ["ebb", "", " and flow"] {
            out.send(piece).await;
            sleep(Duration::from_millis(10)).await;
        }
        assert_ne!(ending, "/panic");
        if ending == "/fail" { Err("the disk broke".into()) } else { Ok(()) }
    });
    let length = request.uri().query().into_iter();
    length.fold(Response::builder(), |head, length| head.header("content-length", length)).body(body).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_its_place_among_pipelined_responses() {
    let streamed = format!("{CHUNKED}3\r\nebb\r\n9\r\n and flow\r\n0\r\n\r\n");
    let input = ["/?100", "/s", "/s?12", "/s", "/"].map(get).concat();
    let expected = [ok("GET /?100 "), streamed.clone(), ok("ebb and flow"), streamed, ok("GET / ")].concat();
    assert_eq!(exchange(&start(service(tides)), &input).await, expected);
}

#[tokio::test(start_paused = true)]
async fn head_gets_no_stream_and_http_1_0_gets_no_chunks() {
    let server = start(service(tides));
    let head = "HEAD /s HTTP/1.1\r\nHost: a\r\n\r\n";
    assert_eq!(exchange(&server, &[head, &get("/")].concat()).await, [CHUNKED, &ok("GET / ")].concat());
    let old = "GET /s HTTP/1.0\r\nConnection: keep-alive\r\n\r\n".repeat(2);
    assert_eq!(exchange(&server, &old).await, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nebb and flow<closed>");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_goes_wrong_is_visibly_cut_short() {
    let server = start(service(tides));
    for (target, expected) in [
        ("/fail", format!("{CHUNKED}3\r\nebb\r\n9\r\n and flow\r\n")),
        ("/panic", format!("{CHUNKED}3\r\nebb\r\n9\r\n and flow\r\n")),
        ("/s?13", "HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\r\nebb and flow".to_owned()),
        ("/s?11", "HTTP/1.1 200 OK\r\ncontent-length: 11\r\n\r\nebb".to_owned()),
        ("/s?3", "HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n".to_owned()),
        ("/fail?12", "HTTP/1.1 200 OK\r\ncontent-length: 12\r\n\r\nebb".to_owned()),
    ] {
        assert_eq!(exchange(&server, &(get(target) + &get("/"))).await, expected + "<closed>");
    }
}

#[tokio::test(start_paused = true)]
async fn middleware_sees_a_stream_before_it_is_sent() {
    let server = start(service(tides).wrap(async |cx, request, next| {
        let mut response = next.call(cx, request).await;
        response.headers_mut().insert("x-tide", "high".parse().unwrap());
        response
    }));
    assert!(exchange(&server, &get("/s")).await.starts_with("HTTP/1.1 200 OK\r\nx-tide: high\r\n"));
}

#[tokio::test(start_paused = true)]
async fn raw_parts_and_pushes_never_reach_the_wire() {
    let server = start(service(async |cx, _| {
        cx.connection().pusher().send("pushed").await.unwrap();
        cx.send("raw").await.unwrap();
        Response::new("whole".into())
    }));
    let response = exchange(&server, &get("/")).await;
    assert!(response.starts_with("HTTP/1.1 500 ") && response.ends_with("returning Body::produce\n"), "{response}");
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_keeps_pace_with_its_reader_and_ends_with_it() {
    let produced = Arc::new(AtomicUsize::new(0));
    let counted = produced.clone();
    let server = start(service(async move |_, _| {
        let counted = counted.clone();
        let piece = move || (counted.fetch_add(1000, SeqCst), Ok::<_, std::io::Error>(vec![b'~'; 1000])).1;
        Response::new(Body::stream(futures_util::stream::repeat_with(piece)))
    }));
    let (mut stream, mut megabyte) = (connect(&server), vec![0; 1 << 20]);
    stream.write_all(get("/").as_bytes()).await.unwrap();
    for megabytes in 1..=4 {
        sleep(Duration::from_secs(1)).await;
        assert!(produced.load(SeqCst) < (megabytes << 20) - (512 << 10));
        stream.read_exact(&mut megabyte).await.unwrap();
    }
    let while_streaming = Arc::strong_count(&produced);
    drop(stream);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(Arc::strong_count(&produced), while_streaming - 1);
}
