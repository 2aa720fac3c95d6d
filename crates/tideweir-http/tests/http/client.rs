use std::sync::Arc;
use std::time::Duration;

use tideweir::buffer::WriteBuf;
use tideweir::client::{CallOptions, ErrorKind};
use tideweir::codec::testing::check_client;
use tideweir::codec::{ClientCodec, Content, Envelope};
use tideweir::net::Stream;
use tideweir::{Bytes, Running, Server};
use tideweir_http::{Body, Client, ClientBuilder, Request, Response, Url, service};
use tokio::time::sleep;

use crate::{connect, echo, echo_server, start};

fn reaching(server: Running) -> ClientBuilder {
    let server = Arc::new(server);
    let dial = move |_| std::future::ready(Ok(Stream::other(connect(&server))));
    Client::builder().options(|options| options.dialer(dial))
}

fn request(method: &str, target: &str) -> Request<Bytes> {
    Request::builder().method(method).uri(target).body(Bytes::new()).unwrap()
}

/// Answers with the request's headers, and sets the cookies in its body.
fn mirror() -> ClientBuilder {
    reaching(start(service(async |_, request| {
        let cookies = str::from_utf8(request.body()).unwrap().lines();
        let head = cookies.fold(Response::builder(), |head, cookie| head.header("set-cookie", cookie));
        head.body(format!("{} {:?}", request.uri(), request.headers()).into()).unwrap()
    })))
}

/// What the codec reads of `input`, in every split, as the responses to requests with these methods.
fn read(methods: &[&str], input: &str) -> (Vec<String>, Option<String>) {
    let (_, codecs) = Client::builder().max_message_size(100).parts().unwrap();
    let codec = || {
        let mut codec = codecs(&"a:1".parse().unwrap());
        for method in methods {
            codec.encode(&request(method, "/"), Envelope::new(0), &mut WriteBuf::new()).unwrap();
        }
        codec
    };
    let outcome = check_client(codec, input.as_bytes(), |reply| match reply.content {
        Content::Response(it) => format!("{} {} {:?}", it.status().as_u16(), it.body().escape_ascii(), reply.reuse),
        other => format!("{other:?}"),
    });
    (outcome.messages, outcome.error)
}

#[test]
fn responses_are_read_alike_in_every_split() {
    let input = [
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nebb",
        "HTTP/1.1 200\r\nContent-Length: 3\r\n\r\n",
        "HTTP/1.1 304 Not Modified\r\nContent-Length: 3\r\n\r\n",
        "HTTP/1.1 503 Busy\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nfl\r\n2;a\r\now\r\n0\r\nX: y\r\n\r\n",
        "HTTP/1.1 503 Busy\r\ntideweir-not-run: 1\r\nContent-Length: 1\r\n\r\n!",
        "HTTP/1.0 200 OK\r\n\r\nuntil the end",
    ];
    let expected =
        ["200 ebb Keep", "200  Keep", "304  Keep", "503 flow Keep", "Refused(Overloaded)", "200 until the end Close"];
    let (messages, error) = read(&["POST", "HEAD", "GET", "GET", "GET", "GET"], &input.concat());
    assert_eq!((messages, error), (expected.map(String::from).into(), None));
}

#[test]
fn a_broken_or_truncated_response_is_never_a_result() {
    let ok = "HTTP/1.1 200 OK\r\n";
    for (input, cause) in [
        (format!("{ok}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"), "differ"),
        (format!("{ok}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"), "both"),
        (format!("{ok}Content-Length: 101\r\n\r\n"), "max_message_size"),
        (format!("{ok}\r\n{}", "a".repeat(101)), "max_message_size"),
        (format!("{ok}Transfer-Encoding: chunked\r\n\r\nz\r\n"), "size"),
        ("HTTP/1.1 101 Switching Protocols\r\n\r\n".to_owned(), "another protocol"),
        ("-ERR unknown command\r\n".to_owned(), "first line"),
    ] {
        let (messages, error) = read(&["GET"], &input);
        assert!(messages.is_empty() && error.as_ref().unwrap().contains(cause), "{input:?} gave {error:?}");
    }
    for cut in ["Content-Length: 2\r\n\r\na", "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"] {
        assert_eq!(read(&["GET"], &format!("{ok}{cut}")), (vec![], None));
    }
    assert!(read(&[], &format!("{ok}\r\n")).1.unwrap().contains("no request"));
}

#[tokio::test(start_paused = true)]
async fn it_gets_and_posts_whole_or_in_chunks() {
    let client = reaching(echo_server()).build("http://tides/home?q").unwrap();
    assert_eq!(client.get("").await.unwrap().body(), "GET /home?q ");
    assert_eq!(client.post("/a", "ebb").await.unwrap().body(), "POST /a ebb");
    let chunked = Request::put("/b").header("transfer-encoding", "chunked").body("flow".into()).unwrap();
    assert_eq!(client.send(&chunked).await.unwrap().body(), "PUT /b flow");
    let head = client.send(&request("HEAD", "/")).await.unwrap();
    assert!(head.body().is_empty() && head.headers()["content-length"] == "7");
    let closing = Request::post("/").header("connection", "close").body(Bytes::new()).unwrap();
    for _ in 0..10 {
        assert_eq!(client.send(&closing).await.unwrap().body(), "POST / ");
    }
}

#[tokio::test(start_paused = true)]
async fn it_pipelines_only_when_asked() {
    for (pipelining, millis) in [(false, 300), (true, 200)] {
        let builder = reaching(echo_server()).pipelining(pipelining);
        let (client, start) = (builder.connect(&"a:1".parse().unwrap()).await.unwrap(), tokio::time::Instant::now());
        let (slow, quick) = tokio::join!(client.get("/?200"), client.get("/?100"));
        assert_eq!([slow.unwrap().into_body(), quick.unwrap().into_body()], ["GET /?200 ", "GET /?100 "]);
        assert_eq!(start.elapsed().as_millis(), millis);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_known_not_to_have_run() {
    let server = Server::new(service(echo)).max_wait(Duration::from_millis(10)).start().unwrap();
    let client = reaching(server).pipelining(true).connect(&"a:1".parse().unwrap()).await.unwrap();
    let get = request("GET", "/");
    let (_, whole, streamed) = tokio::join!(client.post("/?100", ""), client.post("/", ""), client.stream(&get));
    for error in [whole.unwrap_err(), streamed.unwrap_err()] {
        assert!(error.kind() == ErrorKind::Refused && !error.may_have_run(), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn headers_come_from_the_url_the_client_and_the_call() {
    let client = mirror().header("x-a", "client").header("x-b", "client").build("HTTP://ada:p%40ss@[::1]?q").unwrap();
    let seen = client.send_with(&request("GET", "/"), &CallOptions::new().header("X-B", "call")).await.unwrap();
    assert_eq!(
        seen.body(),
        r#"/ {"host": "[::1]", "x-b": "call", "x-a": "client", "authorization": "Basic YWRhOnBAc3M="}"#
    );
    assert!(client.get("").await.unwrap().body().starts_with(b"/?q "));
    let listed = mirror().bearer_auth("t\n").build("[::1]:81").unwrap();
    assert_eq!(listed.get("").await.unwrap().body(), r#"/ {"host": "[::1]:81", "authorization": "Bearer t"}"#);
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_is_not_sent_and_no_secret_is_shown() {
    let client = mirror().build("http://a").unwrap();
    let injected = CallOptions::new().header("x", "secret\r\nx-admin: 1");
    for error in [
        client.send_with(&request("GET", "/"), &injected).await.unwrap_err(),
        client.get("/ HTTP/1.1\r\nx-admin: 1").await.unwrap_err(),
        client.get("http://elsewhere/").await.unwrap_err(),
        client.get("relative").await.unwrap_err(),
        mirror().header("x", "secret\n").build("http://a").unwrap_err(),
        mirror().basic_auth("a:b", "secret").build("http://a").unwrap_err(),
        mirror().path("relative").build("a:1").unwrap_err(),
        Client::new("http://ada:secret@a:port/").unwrap_err(),
        Client::new("http://").unwrap_err(),
    ] {
        assert!(error.kind() == ErrorKind::Invalid && !error.to_string().contains("secret"), "{error}");
    }
    assert!(client.get("/").await.unwrap().status().is_success());
    let url: Url = "https://ada:secret@a/b".parse().unwrap();
    assert_eq!((url.to_string(), url.address().to_string()), ("https://a/b".into(), "a:443".into()));
    assert!(!format!("{:?}", Client::builder().url(url).header("x", "secret")).contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn cookies_go_back_only_where_they_belong() {
    let builder = mirror().cookies(true);
    let (client, other) = (builder.build("http://a").unwrap(), builder.build("http://a").unwrap());
    let sent =
        async |client: &Client, request| String::from_utf8(client.send(&request).await.unwrap().into_body().into());
    let cookies = "all=1; Path=/\nhere=2\ntls=3; Secure\nall=4; path=/; HttpOnly\ngone=5\nold=6\nnonsense";
    client.post("/app/login", cookies).await.unwrap();
    client.post("/app/x", "gone=; Max-Age=0\nold=; Expires=Thu, 01-Jan-1970 00:00:00 GMT").await.unwrap();
    assert!(sent(&client, request("GET", "/app/y")).await.unwrap().ends_with(r#""cookie": "here=2; all=4"}"#));
    assert!(sent(&client, request("GET", "/apple")).await.unwrap().ends_with(r#""cookie": "all=4"}"#));

    let with = |name, value| Request::get("/").header(name, value).body(Bytes::new()).unwrap();
    for (client, request) in
        [(&other, request("GET", "/")), (&client, with("host", "b")), (&client, with("authorization", "x"))]
    {
        assert!(!sent(client, request).await.unwrap().contains("cookie"));
    }
    for round in 0..40 {
        client.post("/", format!("c{round}={}", "a".repeat(4000))).await.unwrap();
    }
    assert!(sent(&client, request("GET", "/")).await.unwrap().len() < 33 << 10);
}

#[tokio::test(start_paused = true)]
async fn a_download_may_exceed_the_limit_and_says_if_it_is_cut_short() {
    let server = start(service(async |_, request| {
        let fails = request.uri() == "/fail";
        let body = Body::produce(async move |mut out| {
            for _ in 0..100 {
                out.send(vec![b'~'; 10_000]).await;
                sleep(Duration::from_secs(1)).await;
            }
            if fails { Err("the disk broke".into()) } else { Ok(()) }
        });
        let length = (request.uri() == "/sized").then_some(1_000_000).into_iter();
        length.fold(Response::builder().status(206), |head, len| head.header("content-length", len)).body(body).unwrap()
    }));
    let client = reaching(server).max_message_size(1000).build("http://a").unwrap();
    for target in ["/chunked", "/sized", "/fail"] {
        let (mut response, mut len) = (client.stream(&request("GET", target)).await.unwrap(), 0);
        let ending = loop {
            match response.body_mut().next().await {
                Ok(Some(piece)) => len += piece.len(),
                ending => break ending.map_err(|error| error.kind()),
            }
        };
        let expected = if target == "/fail" { Err(ErrorKind::ConnectionLost) } else { Ok(None) };
        assert_eq!((response.status().as_u16(), len, ending), (206, 1_000_000, expected));
    }
}
