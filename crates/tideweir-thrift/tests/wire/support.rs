use std::time::Duration;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::Endpoint;
use tideweir::codec::{Call, ServerCodec as _};
use tideweir::net::Stream;
use tideweir::{Connection, Context, Server, Service};
use tideweir_thrift::{
    ApplicationException, Bytes, Client, ClientBuilder, Method, Methods, Protocol, Request, Response, SaslUser,
    ServerCodec, Tag, Transport,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};

/// Every pair that exists, but for SASL, which needs a handshake.
pub const PAIRS: [(Transport, Protocol); 10] = [
    (Transport::Framed, Protocol::Binary),
    (Transport::Framed, Protocol::Compact),
    (Transport::Framed, Protocol::Json),
    (Transport::Buffered, Protocol::Binary),
    (Transport::Buffered, Protocol::Compact),
    (Transport::Buffered, Protocol::Json),
    (Transport::Header, Protocol::Binary),
    (Transport::Header, Protocol::Compact),
    (Transport::TtHeader, Protocol::Binary),
    (Transport::TtHeader, Protocol::Compact),
];

/// `f` answers with its arguments, and `slow` does so after a second. `who` answers with a text.
pub struct Mirror(pub &'static str);

impl Service for Mirror {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        let methods = ["f", "slow", "who", "a_name_too_long_to_be_kept_inline"].map(Method::new);
        ServerCodec::new(&Methods::new(methods.into_iter().chain([Method::new("note").oneway()])), connection)
    }

    async fn call(&self, cx: &Context, request: Request) -> Response {
        let mut headers = cx.headers().clone();
        if let Some(deadline) = cx.deadline() {
            headers.push("left", (deadline - Instant::now()).as_millis().to_string());
        }
        match request.method() {
            None => return Response::unknown_method(&request),
            Some(1) => sleep(Duration::from_secs(1)).await,
            Some(2) => {
                let user = cx.connection().get::<SaslUser>();
                let who = format!("{} {} {}", self.0, request.name(), user.as_ref().map_or("-", |user| user.name()));
                return Response::reply(text(request.protocol(), &who));
            }
            Some(_) => {}
        }
        Response::reply(request.into_arguments().into()).with_headers(headers)
    }
}

/// A struct whose field 1 is `text`.
pub fn text(protocol: Protocol, text: &str) -> WriteBuf {
    protocol.serialize(&ApplicationException { message: text.into(), ..Default::default() }).into()
}

pub fn text_of(protocol: Protocol, body: &Bytes) -> String {
    protocol.deserialize::<ApplicationException>(body).unwrap().message
}

pub fn hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

pub fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

pub fn endpoint() -> Endpoint {
    "127.0.0.1:1".parse().unwrap()
}

pub fn builder(transport: Transport, protocol: Protocol) -> ClientBuilder {
    Client::builder().transport(transport).protocol(protocol)
}

type Decoded = Result<Option<Call<Request, Tag>>, String>;

/// The codec of a new connection, and what it makes of `bytes`: a call or an error's text, and what it wrote.
pub fn decode(bytes: &[u8]) -> (ServerCodec, Decoded, Bytes) {
    let (mut codec, mut out) = (Mirror("").codec(&Connection::detached()), WriteBuf::new());
    let decoded = codec.decode(&mut ReadBuf::from(bytes), &mut out).map_err(|error| error.to_string());
    (codec, decoded, out.into_bytes())
}

/// A client whose connections are pipes in memory, so that the clock can be paused.
pub fn connect(server: Server<impl Service>, builder: ClientBuilder) -> Client {
    let running = server.start().unwrap();
    let dial = move |_| {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        running.attach(Stream::other(theirs));
        async { Ok(Stream::other(ours)) }
    };
    builder.options(|options| options.dialer(dial)).build("127.0.0.1:1").unwrap()
}

/// All that a server sends to a client that sends `bytes` and half-closes.
pub async fn exchange(server: Server<impl Service>, bytes: &[u8]) -> Vec<u8> {
    let running = server.start().unwrap();
    let (mut ours, theirs) = tokio::io::duplex(1 << 20);
    running.attach(Stream::other(theirs));
    ours.write_all(bytes).await.unwrap();
    ours.shutdown().await.unwrap();
    let mut replies = Vec::new();
    ours.read_to_end(&mut replies).await.unwrap();
    replies
}

pub fn mirror() -> Server<Mirror> {
    Server::new(Mirror("mirror"))
}
