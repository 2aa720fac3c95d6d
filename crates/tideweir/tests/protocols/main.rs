//! What a protocol's author gets ready-made, over in-memory pipes and on a paused clock.

mod broadcast;
mod framing;
mod kit;
mod middleware;
mod properties;
#[cfg(feature = "tower")]
mod tower;

use tideweir::client::{CallOptions, Client, Connector, Endpoint, Options};
use tideweir::codec::ClientCodec;
use tideweir::net::Stream;
use tideweir::{Running, Server, Service};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

static PLAIN: CallOptions = CallOptions::new();

fn pipe(server: &Running) -> DuplexStream {
    let (ours, theirs) = duplex(64 << 10);
    server.attach(Stream::other(theirs));
    ours
}

fn client<C: ClientCodec>(server: Server<impl Service>, codec: fn(&Endpoint) -> C) -> Client<C> {
    let server = server.start().unwrap();
    let options = Options::new().dialer(move |_| std::future::ready(Ok(Stream::other(pipe(&server)))));
    Connector::new(options, codec).client("a:1").unwrap()
}

/// All that a server sends to a client that sends `input` and half-closes.
async fn exchange(server: Server<impl Service>, input: &str) -> String {
    let (server, mut output) = (server.start().unwrap(), String::new());
    let mut stream = pipe(&server);
    stream.write_all(input.as_bytes()).await.unwrap();
    stream.shutdown().await.unwrap();
    stream.read_to_string(&mut output).await.unwrap();
    output
}
