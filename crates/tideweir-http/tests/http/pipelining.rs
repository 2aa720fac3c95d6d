use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tideweir::{Bytes, Connection, Context, Server, Service};
use tideweir_http::{Body, Request, Response, ServerCodec, service};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};

use crate::{connect, echo, echo_server, exchange, get, ok};

/// How many milliseconds the requests take together. Each is a method and its handler's milliseconds.
async fn time(requests: &[(&str, u32)]) -> u128 {
    let (server, start, mut responses) = (echo_server(), Instant::now(), String::new());
    let mut stream = connect(&server);
    for (method, millis) in requests {
        stream.write_all(format!("{method} /?{millis} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()).await.unwrap();
    }
    stream.shutdown().await.unwrap();
    stream.read_to_string(&mut responses).await.unwrap();
    let bodies = responses.split("\r\n\r\n").skip(1).map(|rest| rest.split("HTTP/1.1").next().unwrap());
    assert!(bodies.eq(requests.iter().map(|(method, millis)| format!("{method} /?{millis} "))), "{responses}");
    start.elapsed().as_millis()
}

#[tokio::test(start_paused = true)]
async fn safe_requests_overlap_and_others_run_alone() {
    assert_eq!(time(&[("GET", 300), ("OPTIONS", 200), ("GET", 100)]).await, 300);
    assert_eq!(time(&[("POST", 100), ("PUT", 100), ("DELETE", 100), ("PURGE", 100)]).await, 400);
    assert_eq!(time(&[("GET", 100), ("GET", 200), ("POST", 100), ("GET", 200), ("GET", 100)]).await, 500);
}

#[tokio::test(start_paused = true)]
async fn connections_persist_as_their_version_says() {
    let server = echo_server();
    let with = |connection| format!("HTTP/1.1 200 OK\r\ncontent-length: 6\r\nconnection: {connection}\r\n\r\nGET / ");
    for (request, expected) in [
        ("GET / HTTP/1.1\r\nHost: a\r\n\r\n", ok("GET / ").repeat(2)),
        ("GET / HTTP/1.1\r\nHost: a\r\nConnection: TE, Close\r\n\r\n", with("close") + "<closed>"),
        ("GET / HTTP/1.0\r\n\r\n", with("close") + "<closed>"),
        ("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", with("keep-alive").repeat(2)),
    ] {
        assert_eq!(exchange(&server, &request.repeat(2)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_unsafe_runs_after_a_response_that_closes() {
    let posts = Arc::new(AtomicUsize::new(0));
    let counted = posts.clone();
    let server = crate::start(service(echo).wrap(async move |cx, request, next| {
        counted.fetch_add(usize::from(request.method() == "POST"), SeqCst);
        let closes = request.uri().path() == "/bye";
        let mut response = next.call(cx, request).await;
        response.headers_mut().extend(closes.then(|| (tideweir_http::header::CONNECTION, "close".parse().unwrap())));
        response
    }));
    for (first, bye) in [("/", "/bye"), ("/?50", "/bye"), ("/?50", "/bye?10"), ("/?10", "/bye?50")] {
        let input = [&get(first), &get(bye), &get("/"), "POST / HTTP/1.1\r\nHost: a\r\n\r\n"].concat();
        let last = ok(&format!("GET {bye} ")).replace("\r\n\r\n", "\r\nconnection: close\r\n\r\n");
        assert_eq!(exchange(&server, &input).await, ok(&format!("GET {first} ")) + &last + "<closed>");
    }
    assert_eq!(posts.load(SeqCst), 0);
}

struct Pages;

impl Service for Pages {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(connection).paths(&["/healthz"])
    }

    fn methods(&self) -> Vec<String> {
        vec!["/healthz".to_owned()]
    }

    async fn call(&self, _: &Context, _: Box<Request<Bytes>>) -> Response<Body> {
        sleep(Duration::from_millis(100)).await;
        Response::default()
    }
}

#[tokio::test(start_paused = true)]
async fn overload_is_a_503_that_keeps_the_connection_and_spares_an_exempt_path() {
    let server = Server::new(Pages).max_wait(Duration::from_millis(10)).exempt("/healthz").start().unwrap();
    let input = ["POST / HTTP/1.1\r\nHost: a\r\n\r\n", &get("/"), &get("/healthz?x")].concat();
    let response = exchange(&server, &input).await;
    assert!(
        response.starts_with(&(ok("") + "HTTP/1.1 503 Service Unavailable\r\ntideweir-not-run: 1\r\n")),
        "{response}"
    );
    assert!(response.ends_with(&format!("overloaded, not run\n{}", ok(""))), "{response}");
}
