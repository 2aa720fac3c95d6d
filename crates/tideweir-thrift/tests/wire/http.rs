use std::time::Duration;

use tideweir::client::{CallOptions, ErrorKind};
use tideweir::codec::testing::check_server;
use tideweir::{Connection, Server, Service};
use tideweir_http::{Response, service};
use tideweir_thrift::{Client, ClientBuilder, ClientError, Protocol, RequireSasl, Sasl, Transport};

use crate::support::{Mirror, builder, connect, contains, exchange, mirror, text, text_of};

const CALL: &str = r#"[1,"f",1,7,{}]"#;

fn post(fields: &str, body: &str) -> String {
    format!("POST /any HTTP/1.1\r\nHost: a\r\n{fields}Content-Length: {}\r\n\r\n{body}", body.len())
}

/// What a server sends, without its `Date` lines.
async fn responses(server: Server<impl Service>, requests: &str) -> String {
    let bytes = exchange(server, requests.as_bytes()).await;
    String::from_utf8_lossy(&bytes).split_inclusive("\r\n").filter(|line| !line.starts_with("date: ")).collect()
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-type: application/x-thrift\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn http() -> ClientBuilder {
    builder(Transport::Http, Protocol::Binary)
}

#[tokio::test(start_paused = true)]
async fn every_protocol_goes_both_ways_with_headers() {
    for protocol in [Protocol::Binary, Protocol::Compact, Protocol::Json] {
        let client = connect(mirror(), builder(Transport::Http, protocol).http(|http| http.basic_auth("ada", "pw")));
        for said in ["ebb".to_owned(), "flow".repeat(100_000)] {
            client.oneway("note", text(protocol, &said)).await.unwrap();
            let options = CallOptions::new().header("Trace", "7");
            let reply = client.call_with("f", text(protocol, &said), &options).await.unwrap();
            assert_eq!(text_of(protocol, &reply.body), said);
            assert_eq!(reply.headers, [("trace", "7"), ("authorization", "Basic YWRhOnB3")].into_iter().collect());
        }
        assert!(matches!(client.call("nope", text(protocol, "")).await, Err(ClientError::UnknownMethod(_))));
    }
}

#[test]
fn calls_are_read_alike_in_every_split() {
    let chunked =
        format!("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n10\r\n {CALL}\n\r\n0\r\n\r\n");
    let input = [post("", r#"[1,"note",1,1,{}]"#), chunked].concat();
    let codec = || Mirror("").codec(&Connection::detached());
    let read = check_server(codec, input.as_bytes(), |call| (call.request.name().to_owned(), call.oneway));
    assert_eq!((read.messages, read.error), (vec![("note".to_owned(), true), ("f".to_owned(), false)], None));
}

#[tokio::test(start_paused = true)]
async fn a_oneway_call_gets_an_empty_200_in_its_turn() {
    let calls = [r#"[1,"slow",1,1,{}]"#, r#"[1,"note",1,2,{}]"#, r#"[1,"slow",4,3,{}]"#, CALL];
    let expected = [r#"[1,"slow",2,1,{}]"#, "", "", r#"[1,"f",2,7,{}]"#];
    assert_eq!(responses(mirror(), &calls.map(|call| post("", call)).concat()).await, expected.map(ok).concat());

    let (client, start) = (connect(mirror(), http()), tokio::time::Instant::now());
    client.oneway("slow", text(Protocol::Binary, "")).await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_a_call_is_told_why() {
    for (request, status, cause) in [
        ("GET / HTTP/1.1\r\nHost: a\r\n\r\n".to_owned(), 405, "allow: POST"),
        (post("", ""), 400, "empty"),
        (post("", "{}"), 400, "none of binary, compact and JSON"),
        (post("", &format!("\0\0\0\x0e{CALL}")), 400, "framed"),
        (post("", r#"[1,"f",2,7,{}]"#), 400, "not a call"),
        (post("Content-Encoding: gzip\r\n", CALL), 415, "compressed"),
        (post("Origin: http://evil\r\nContent-Type: text/plain\r\n", CALL), 403, "web page"),
        (post("", &" ".repeat(1001)), 413, "max_message_size"),
    ] {
        let sent = responses(mirror().max_message_size(1000), &(request + &post("", CALL))).await;
        assert!(sent.starts_with(&format!("HTTP/1.1 {status} ")) && sent.contains(cause), "{sent}");
        assert!(!sent.contains("200 OK"), "{sent}");
    }
    let from_a_page = post("Origin: http://a\r\nContent-Type: application/vnd.apache.thrift.json\r\n", CALL);
    assert!(responses(mirror(), &from_a_page).await.starts_with("HTTP/1.1 200 "));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_requires_sasl_takes_no_http() {
    let guarded = || Server::new(RequireSasl::plain(Mirror(""), |_, _| true));
    let sent = responses(guarded(), &post("", CALL)).await;
    assert!(sent.starts_with("HTTP/1.1 403 ") && sent.ends_with("this server requires SASL\n"), "{sent}");
    let error = connect(guarded(), http()).oneway("note", text(Protocol::Binary, "")).await.unwrap_err();
    assert!(error.to_string().contains("HTTP 403 Forbidden, \"this server requires SASL\""), "{error}");
}

#[tokio::test(start_paused = true)]
async fn overload_is_a_503_that_is_known_not_to_have_run() {
    let impatient = || mirror().max_wait(Duration::from_millis(10));
    let sent = responses(impatient(), &(post("", r#"[1,"slow",1,1,{}]"#) + &post("", CALL))).await;
    assert!(sent.contains("HTTP/1.1 503 ") && sent.contains("overloaded, not run"), "{sent}");

    let client = connect(impatient(), http().http(|http| http.pipelining(true))).session().await.unwrap();
    let arguments = || text(Protocol::Binary, "");
    let (slow, refused) = tokio::join!(client.call("slow", arguments()), client.call("f", arguments()));
    assert!(slow.is_ok() && refused.is_err_and(|error| error.is_refused() && !error.may_have_run()));
}

#[tokio::test(start_paused = true)]
async fn a_reply_header_cannot_inject_a_line() {
    let injecting = Mirror("").wrap(async |cx, request, next| {
        next.call(cx, request).await.with_headers([("a", "b\r\nset-cookie: c=d")].into_iter().collect())
    });
    let sent = exchange(Server::new(injecting), post("", CALL).as_bytes()).await;
    assert!(contains(&sent, "that HTTP does not allow") && !contains(&sent, "set-cookie"));
}

#[tokio::test(start_paused = true)]
async fn the_client_returns_cookies_and_explains_what_is_not_a_reply() {
    let gateway = service(async |_, request| {
        let cookie = request.headers().get("cookie").map_or("none", |cookie| cookie.to_str().unwrap());
        let body = format!("{} {cookie}\x1b", request.uri()).into();
        Response::builder().status(401).header("set-cookie", "session=1").body(body).unwrap()
    });
    let client = connect(Server::new(gateway), http().http(|http| http.path("/cliservice")));
    for cookie in ["none", "session=1"] {
        let error = client.call("f", text(Protocol::Binary, "")).await.unwrap_err().to_string();
        let expected = format!("HTTP 401 Unauthorized, \"/cliservice {cookie}\\x1b\"; check the credentials");
        assert!(error.ends_with(&expected), "{error}");
    }
}

#[tokio::test]
async fn a_url_selects_the_transport_and_bad_settings_are_refused() {
    let server = mirror().bind("127.0.0.1:0").unwrap();
    let client = Client::new(format!("http://ada:pw@{}/rpc", server.address())).unwrap();
    let reply = client.call("f", text(Protocol::Binary, "")).await.unwrap();
    assert_eq!(reply.headers.get("authorization").unwrap(), "Basic YWRhOnB3");

    for error in [
        Client::builder().sasl(Sasl::plain("ada", "pw")).build("https://a/").unwrap_err(),
        http().http(|http| http.header("a", "\n")).build("a:1").unwrap_err(),
        Client::new("http://a:port").unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    }
}
