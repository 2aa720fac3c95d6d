use tideweir_http::http::response::Builder;
use tideweir_http::{Response, StatusCode, content, service, status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{connect, echo_server, exchange, get, start};

/// What is sent for a response with that head and body, after the status line's version.
async fn sent(method: &str, head: fn(Builder) -> Builder, body: &'static str) -> String {
    let server = start(service(async move |_, _| head(Response::builder()).body(body.into()).unwrap()));
    exchange(&server, &format!("{method} / HTTP/1.1\r\nHost: a\r\n\r\n")).await.replacen("HTTP/1.1 ", "", 1)
}

#[tokio::test(start_paused = true)]
async fn framing_comes_from_the_body_whatever_the_handler_claims() {
    let lying = |head: Builder| head.header("content-length", 99).header("transfer-encoding", "chunked");
    assert_eq!(sent("GET", lying, "abc").await, "200 OK\r\ncontent-length: 3\r\n\r\nabc");
    let relayed = |head: Builder| head.status(503).header("tideweir-not-run", 1);
    assert_eq!(sent("GET", relayed, "").await, "503 Service Unavailable\r\ncontent-length: 0\r\n\r\n");
    assert_eq!(sent("GET", |head| head.status(599), "").await, "599 \r\ncontent-length: 0\r\n\r\n");
    assert!(sent("GET", |head| head.status(100), "").await.starts_with("500 "));
}

#[tokio::test(start_paused = true)]
async fn head_204_and_304_have_no_body() {
    assert_eq!(sent("HEAD", |head| head, "abc").await, "200 OK\r\ncontent-length: 3\r\n\r\n");
    assert_eq!(
        sent("HEAD", |head| head.header("content-length", 99), "").await,
        "200 OK\r\ncontent-length: 99\r\n\r\n"
    );
    assert_eq!(sent("GET", |head| head.status(204).header("content-length", 3), "").await, "204 No Content\r\n\r\n");
    assert_eq!(sent("GET", |head| head.status(304), "abc").await, "304 Not Modified\r\n\r\n");
}

#[tokio::test(start_paused = true)]
async fn a_header_cannot_inject_a_line_and_a_panic_is_a_500() {
    let server = start(service(async |_, request| match request.uri().path() {
        "/inject" => content("text/plain\r\nset-cookie: a=b", ""),
        _ => status(StatusCode::NOT_FOUND),
    }));
    let response = exchange(&server, &(get("/inject") + &get("/"))).await;
    assert!(response.starts_with("HTTP/1.1 500 ") && response.ends_with("\r\n\r\n404 Not Found\n"), "{response}");
    assert!(!response.contains("set-cookie"));
}

#[tokio::test(start_paused = true)]
async fn a_response_is_dated() {
    let (server, mut response) = (echo_server(), String::new());
    let mut stream = connect(&server);
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    let date = response.lines().find_map(|line| line.strip_prefix("date: ")).unwrap();
    assert!(httpdate::parse_http_date(date).unwrap().elapsed().unwrap().as_secs() < 600);
}
