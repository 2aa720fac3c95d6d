//! RFC 9112's rules for where a request ends.

use tideweir::codec::testing::{Outcome, check_server};
use tideweir::{Connection, Server};
use tideweir_http::{ServerCodec, service};
use tokio::io::AsyncWriteExt;

use crate::{connect, echo, echo_server, exchange, get, ok, read};

const POST: &str = "POST / HTTP/1.1\r\nHost: a\r\n";
const CHUNKED: &str = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

fn in_every_split(input: &str) -> Outcome<String> {
    let codec = || ServerCodec::new(&Connection::detached());
    check_server(codec, input.as_bytes(), |call| {
        let (head, body) = call.request.into_parts();
        format!("{} {} {:?} {}", head.method, head.uri, head.headers, body.escape_ascii())
    })
}

#[test]
fn requests_are_read_alike_in_every_split() {
    let input = [
        "\r\n\nGET /a?b HTTP/1.1\r\nhOsT: [::1]:80\r\nX:\r\nX: \t two \r\n\r\n",
        "PUT / HTTP/1.1\nHost:\nContent-Length: 3, 3\nContent-Length: 03\n\nabc\r\n",
        "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: CHUNKED\r\n\r\n",
        "2 ; a = \"q\\\";\" ;b=c;d\r\nab\r\n00A\r\n0\r\n\r\n56789\r\n0\r\nHost: evil\r\n\r\n",
        "GET http://b:1/c HTTP/1.1\r\nHost: a\r\n\r\n",
        "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.0\r\n\r\n",
        "GET /never HTTP/1.0\r\n\r\n",
    ];
    let outcome = in_every_split(&input.concat());
    assert_eq!(outcome.error, None);
    assert_eq!(
        outcome.messages,
        [
            r#"GET /a?b {"host": "[::1]:80", "x": "", "x": "two"} "#,
            r#"PUT / {"host": "", "content-length": "3, 3", "content-length": "03"} abc"#,
            r#"POST / {"host": "a", "transfer-encoding": "CHUNKED"} ab0\r\n\r\n56789"#,
            r#"GET http://b:1/c {"host": "b:1"} "#,
            r#"OPTIONS * {"host": "a"} "#,
            "GET / {} ",
        ]
    );
}

#[test]
fn broken_framing_gets_its_status_in_every_split() {
    let fields = [
        ("Content-Length: 1\r\nContent-Length: 2", 400, "differ"),
        ("Content-Length: 1, 2", 400, "differ"),
        ("Content-Length: +1", 400, "not a number"),
        ("Content-Length: -1", 400, "not a number"),
        ("Content-Length: 0x1", 400, "not a number"),
        ("Content-Length:", 400, "not a number"),
        ("Content-Length: 99999999999999999999", 400, "64 bits"),
        ("Content-Length: 18446744073709551615", 413, "max_message_size"),
        ("Content-Length: 1\r\nTransfer-Encoding: chunked", 400, "both"),
        ("Content-Length : 1", 400, "name"),
        ("Transfer-Encoding:", 400, "does not end in chunked"),
        ("Transfer-Encoding: xchunked", 400, "does not end in chunked"),
        ("Transfer-Encoding: chunked, gzip", 400, "after chunked"),
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", 400, "after chunked"),
        ("Transfer-Encoding: gzip, chunked", 501, "only supported"),
        ("X: a\r\n folded", 400, "folded"),
        ("X: a\rb", 400, "control"),
        ("X: a\0b", 400, "control"),
        ("Host: b", 400, "more than one Host"),
        ("Expect: miracles", 417, "expectation"),
    ];
    let chunks = [
        ("\r\n", 400, "size"),
        ("g\r\n", 400, "size"),
        ("+1\r\n", 400, "size"),
        (" 1\r\n", 400, "size"),
        ("1 \r\n", 400, "size"),
        ("0x1\r\n", 400, "size"),
        ("10000000000000000\r\n", 400, "size"),
        ("1;\r\n", 400, "extension"),
        ("1;a=\"\r\n", 400, "extension"),
        ("1;a\rb\r\n", 400, "extension"),
        ("1\na\r\n", 400, "bare LF"),
        ("1\r\nab\r\n", 400, "CRLF"),
        ("1\r\na\n0\r\n\r\n", 400, "CRLF"),
        ("0\r\n\n", 400, "bare LF"),
        ("0\r\nGET / HTTP/1.1\r\n\r\n", 400, "trailer"),
        ("ffffffffffffffff\r\n", 413, "max_message_size"),
    ];
    let heads = [
        ("GET / HTTP/1.1\r\n\r\n", 400, "no Host"),
        ("GET / HTTP/1.1\r\nHost: a b\r\n\r\n", 400, "not a host"),
        ("GET / HTTP/1.1\r\nHost: u@a\r\n\r\n", 400, "not a host"),
        ("GET / HTTP/1.1\r\nHost: a:b\r\n\r\n", 400, "not a host"),
        ("GET / HTTP/1.1\r\n Host: a\r\n\r\n", 400, "name"),
        ("GET a HTTP/1.1\r\nHost: a\r\n\r\n", 400, "target"),
        ("GET * HTTP/1.1\r\nHost: a\r\n\r\n", 400, "target"),
        ("GET /\r\n\r\n", 400, "first line"),
        ("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "HTTP/1.0"),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505, "only HTTP/1.0 and HTTP/1.1"),
        ("CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n", 501, "CONNECT"),
        ("\x16\x03\x01\x02\0", 400, "TLS"),
    ];
    let fields = fields.map(|(lines, status, cause)| (format!("{POST}{lines}\r\n\r\n"), status, cause));
    let chunks = chunks.map(|(body, status, cause)| (format!("{CHUNKED}{body}"), status, cause));
    let heads = heads.map(|(head, status, cause)| (head.to_owned(), status, cause));
    for (input, status, cause) in fields.into_iter().chain(chunks).chain(heads) {
        let outcome = in_every_split(&input);
        let response = String::from_utf8_lossy(&outcome.written);
        assert!(outcome.messages.is_empty() && outcome.error.is_some(), "{input:?} gave {outcome:?}");
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{input:?} gave {response}");
        assert!(response.contains("connection: close\r\n") && response.contains(cause), "{input:?} gave {response}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_oversized_is_refused() {
    let server = Server::new(service(echo)).max_message_size(100_000).start().unwrap();
    let long = "a".repeat(70_000);
    for (input, status) in [
        (format!("GET /{long}"), 414),
        (format!("{POST}X: {long}"), 431),
        (format!("{POST}{}", "X: a\r\n".repeat(200)), 431),
        (format!("{POST}Content-Length: 100001\r\nExpect: 100-continue\r\n\r\n"), 413),
        (format!("{CHUNKED}{}", "1\r\na\r\n".repeat(20_000)), 413),
        (format!("{CHUNKED}1;{long}"), 400),
        (format!("{CHUNKED}0\r\n{}", "X: a\r\n".repeat(12_000)), 431),
    ] {
        let response = exchange(&server, &input).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")) && response.ends_with("<closed>"), "{response}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_follows_earlier_responses_and_nothing_follows_it() {
    let input = [&get("/?50"), "GET / HTTP/1.1\r\n\r\n", &get("/smuggled")].concat();
    let response = exchange(&echo_server(), &input).await;
    assert!(response.starts_with(&(ok("GET /?50 ") + "HTTP/1.1 400 Bad Request\r\n")), "{response}");
    assert!(response.ends_with("it has no Host\n<closed>"), "{response}");
}

#[tokio::test(start_paused = true)]
async fn continue_is_sent_in_its_turn_and_never_to_http_1_0() {
    let (server, expect) = (echo_server(), "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
    let mut stream = connect(&server);
    stream.write_all([&get("/?50"), POST, expect].concat().as_bytes()).await.unwrap();
    assert_eq!(read(&mut stream).await, ok("GET /?50 ") + "HTTP/1.1 100 Continue\r\n\r\n");
    stream.write_all(b"hi").await.unwrap();
    assert_eq!(read(&mut stream).await, ok("POST / hi"));

    assert_eq!(exchange(&server, &format!("POST / HTTP/1.0\r\n{expect}")).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_stops_halfway_meets_the_stall_timeout() {
    let server = Server::new(service(echo)).stall_timeout(std::time::Duration::from_secs(1)).start().unwrap();
    for input in [POST.to_owned(), format!("{POST}Content-Length: 1\r\n\r\n"), format!("{CHUNKED}1\r\na\r\n")] {
        assert_eq!(exchange(&server, &input).await, "<closed>");
    }
}
