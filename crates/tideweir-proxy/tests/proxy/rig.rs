//! A proxy whose clients and backends are played by the test.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tideweir::net::Stream;
use tideweir::{Connection, Context, Running, Server, Service};
use tideweir_proxy::{Proxy, Settings};
use tideweir_thrift::{Methods, Request, Response, ServerCodec};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

pub const CALL: u8 = 1;
pub const REPLY: u8 = 2;
pub const EXCEPTION: u8 = 3;
pub const ONEWAY: u8 = 4;

pub const RELAY: &str = "backends.a = { addresses = 'a:1', transport = 'framed' }";
pub const TRANSLATE: &str = "backends.a = { addresses = 'a:1', protocol = 'binary' }";
pub const SHARE: &str = "share = true\nbackends.a = { addresses = 'a:1', timeout = '1h' }";
pub const MODES: [&str; 3] = [RELAY, TRANSLATE, SHARE];

const PIPE_SIZE: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(3600);

pub struct Rig {
    pub proxy: Proxy,
    pub running: Running,
    /// While this is set, dials fail as they do in a process that has no descriptor left.
    pub is_out_of_descriptors: Arc<AtomicBool>,
    dialled: Option<UnboundedReceiver<DuplexStream>>,
}

impl Rig {
    /// The proxy has a budget of 4 MiB.
    pub fn new(settings: &str) -> Self {
        let ((dial, dialled), is_out_of_descriptors) = (unbounded_channel(), Arc::new(AtomicBool::new(false)));
        let is_out = is_out_of_descriptors.clone();
        let dialer = move |_| {
            if is_out.load(SeqCst) {
                return ready(Err(rustix::io::Errno::MFILE.into()));
            }
            let (near, far) = duplex(PIPE_SIZE);
            ready(dial.send(far).map(|()| Stream::other(near)).map_err(io::Error::other))
        };
        let settings = settings.parse::<Settings>().unwrap().default_memory_budget(4 << 20);
        let proxy = Proxy::new(settings.backend_options(|options| options.dialer(dialer))).unwrap();
        Self { running: proxy.server().start().unwrap(), proxy, is_out_of_descriptors, dialled: Some(dialled) }
    }

    /// Its backend is a real server that is as short of memory as the proxy is.
    pub fn with_server(settings: &str) -> Self {
        let (mut rig, server) = (Self::new(settings), Server::new(Demo).memory_budget(4 << 20).start().unwrap());
        rig.on_dial(move |peer| server.attach(Stream::other(peer.0)));
        rig
    }

    pub fn on_dial(&mut self, serve: impl Fn(Peer) + Send + 'static) {
        let mut dialled = self.dialled.take().unwrap();
        tokio::spawn(async move {
            while let Some(stream) = dialled.recv().await {
                serve(Peer(stream));
            }
        });
    }

    pub fn connect(&self) -> Peer {
        let (near, far) = duplex(PIPE_SIZE);
        self.running.attach(Stream::other(far));
        Peer(near)
    }

    /// The backend's end of the next connection that the proxy opens.
    pub async fn accept(&mut self) -> Peer {
        Peer(timeout(PATIENCE, self.dialled.as_mut().unwrap().recv()).await.unwrap().unwrap())
    }

    pub fn has_dialled(&self) -> bool {
        !self.dialled.as_ref().unwrap().is_empty()
    }
}

/// It answers `blob` with 1 MiB, and any other call with the call's own struct.
struct Demo;

impl Service for Demo {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(&Methods::new([]), connection)
    }

    async fn call(&self, _: &Context, request: Request) -> Response {
        let body = if request.name() == "blob" { body_of(1 << 20).into() } else { request.into_arguments() };
        Response::reply(body.into())
    }
}

/// A message in the binary protocol.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub kind: u8,
    pub name: String,
    pub id: i32,
    pub body: Vec<u8>,
}

impl Message {
    /// Its struct holds a string of `len` bytes.
    pub fn call(name: &str, id: i32, len: usize) -> Self {
        Self { kind: CALL, name: name.into(), id, body: body_of(len) }
    }

    pub fn with_kind(&self, kind: u8) -> Self {
        Self { kind, ..self.clone() }
    }

    pub fn unframed(&self) -> Vec<u8> {
        [&[0x80, 1, 0, self.kind][..], &sized(self.name.as_bytes()), &self.id.to_be_bytes(), &self.body].concat()
    }

    pub fn framed(&self) -> Vec<u8> {
        sized(&self.unframed())
    }
}

pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn body_of(len: usize) -> Vec<u8> {
    [&[11, 0, 1][..], &sized(&vec![b'x'; len]), &[0]].concat()
}

/// Either end of a framed connection.
pub struct Peer(pub DuplexStream);

impl Peer {
    pub async fn write(&mut self, bytes: &[u8]) {
        timeout(PATIENCE, self.0.write_all(bytes)).await.unwrap().unwrap();
    }

    pub async fn send(&mut self, message: &Message) {
        self.write(&message.framed()).await;
    }

    /// The next frame, or `None` if the other end has closed.
    pub async fn frame(&mut self) -> Option<Vec<u8>> {
        let mut frame = vec![0; timeout(PATIENCE, self.0.read_u32()).await.unwrap().ok()? as usize];
        timeout(PATIENCE, self.0.read_exact(&mut frame)).await.unwrap().unwrap();
        Some(frame)
    }

    pub async fn receive(&mut self) -> Message {
        let frame = self.frame().await.expect("the other end has closed");
        let word = |bytes: &[u8]| i32::from_be_bytes(*bytes.first_chunk().unwrap());
        let (name, rest) = frame[8..].split_at(word(&frame[4..]) as usize);
        Message {
            kind: frame[3],
            name: String::from_utf8(name.into()).unwrap(),
            id: word(rest),
            body: rest[4..].into(),
        }
    }

    /// Receives a call, and echoes it.
    pub async fn answer(&mut self) -> Message {
        let call = self.receive().await;
        self.send(&call.with_kind(REPLY)).await;
        call
    }

    /// Makes a call of this size, and checks that it is echoed.
    pub async fn echo(&mut self, len: usize) {
        let call = Message::call("echo", 7, len);
        self.send(&call).await;
        assert!(self.receive().await == call.with_kind(REPLY));
    }

    /// Whether it neither gets a byte nor is closed for an hour.
    pub async fn hears_nothing(&mut self) -> bool {
        timeout(PATIENCE, self.0.read_u8()).await.is_err()
    }
}
