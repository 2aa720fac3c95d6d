//! The client with the engine's own server.

use std::io::Write;
use std::sync::Arc;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::{Client, Connector, Options};
use tideweir::codec::{Call, Decoded, Failure, ProtocolError, ServerCodec};
use tideweir::net::Stream;
use tideweir::{Connection, Context, Order, Running, Service};
use tokio::time::sleep;

use crate::mock::*;

/// A request that starts with a number has that many milliseconds.
impl ServerCodec for Line {
    type Request = String;
    type Response = String;
    type Tag = String;

    fn decode(&mut self, input: &mut ReadBuf, _: &mut WriteBuf) -> Decoded<Self> {
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let line = input.take(end + 1);
        let (id, text) = str::from_utf8(&line[..end])?.split_once(' ').ok_or("a request needs an id")?;
        let mut call = Call::new(text.to_owned(), id.to_owned());
        call.timeout = text.parse().ok().map(ms);
        Ok(Some(call))
    }

    fn encode(&mut self, id: String, response: String, out: &mut WriteBuf) {
        writeln!(out, "{id} {response}").unwrap();
    }

    fn encode_failure(&mut self, _: String, failure: Failure, _: &mut WriteBuf) -> Result<(), ProtocolError> {
        Err(failure.into())
    }
}

/// A client of `server` over in-memory pipes.
pub fn attached(server: &Arc<Running>, options: Options) -> Client<Line> {
    let server = server.clone();
    let dial = move |_| {
        let (near, far) = tokio::io::duplex(4096);
        server.attach(Stream::other(far));
        std::future::ready(Ok(Stream::other(near)))
    };
    Connector::new(options.dialer(dial), |_| Line).client("localhost:1").unwrap()
}

/// Takes 30 ms, and then asks its backend how long it was given.
struct Relay(Client<Line>);

impl Service for Relay {
    type Codec = Line;

    fn codec(&self, _: &Connection) -> Line {
        Line
    }

    async fn call(&self, _: &Context, _: String) -> String {
        sleep(ms(30)).await;
        call(&self.0, "$timeout").await.unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_made_by_a_handler_inherits_what_is_left_of_its_deadline() {
    let backend = Server::new(Order::Any).client(Options::new().timeout(ms(500)));
    let relay = Arc::new(tideweir::Server::new(Relay(backend)).start().unwrap());
    let client = attached(&relay, Options::new());
    let (short, long, none) = tokio::join!(call(&client, "100"), call(&client, "9000"), call(&client, "none"));
    assert_eq!([short, long, none].map(Result::unwrap), ["70", "500", "500"]);
}
