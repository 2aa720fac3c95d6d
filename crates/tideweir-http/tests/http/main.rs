//! HTTP through its public interface, over in-memory pipes and on a paused clock.

mod client;
mod framing;
mod pipelining;
mod properties;
mod responses;
mod streaming;

use std::time::Duration;

use tideweir::net::Stream;
use tideweir::{Bytes, Context, Running, Server, Service};
use tideweir_http::{Body, Request, Response, ServerCodec, service};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{sleep, timeout};

/// Answers with the method, target and body, after as many milliseconds as the query says.
async fn echo(_: &Context, request: Request<Bytes>) -> Response<Body> {
    if let Some(millis) = request.uri().query().and_then(|query| query.parse().ok()) {
        sleep(Duration::from_millis(millis)).await;
    }
    Response::new(format!("{} {} {}", request.method(), request.uri(), request.body().escape_ascii()).into())
}

fn echo_server() -> Running {
    start(service(echo))
}

fn start(service: impl Service<Codec = ServerCodec>) -> Running {
    Server::new(service).start().unwrap()
}

fn connect(server: &Running) -> DuplexStream {
    let (ours, theirs) = duplex(256 << 10);
    server.attach(Stream::other(theirs));
    ours
}

/// What arrives until the peer closes or falls silent, without `Date` lines. A close shows as `<closed>`.
async fn read(stream: &mut DuplexStream) -> String {
    let mut bytes = Vec::new();
    while let Ok(len) = timeout(Duration::from_secs(5), stream.read_buf(&mut bytes)).await {
        if len.unwrap() == 0 {
            bytes.extend(b"<closed>");
            break;
        }
    }
    String::from_utf8(bytes).unwrap().split_inclusive("\r\n").filter(|line| !line.starts_with("date: ")).collect()
}

async fn exchange(server: &Running, requests: &str) -> String {
    let mut stream = connect(server);
    stream.write_all(requests.as_bytes()).await.unwrap();
    read(&mut stream).await
}

fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n")
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}
