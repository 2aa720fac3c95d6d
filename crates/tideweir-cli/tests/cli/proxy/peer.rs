//! Either end of a connection in the binary protocol, under the test's control.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const CALL: u8 = 1;
pub const REPLY: u8 = 2;
pub const EXCEPTION: u8 = 3;
pub const ONEWAY: u8 = 4;
const PROBE: &str = "__tideweir_probe__";

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub kind: u8,
    pub name: String,
    pub id: i32,
    pub body: Vec<u8>,
}

impl Message {
    /// Its struct has `text` in field 1.
    pub fn new(kind: u8, name: &str, id: i32, text: &str) -> Self {
        let body = [&[11, 0, 1], &(text.len() as u32).to_be_bytes()[..], text.as_bytes(), &[0]].concat();
        Self { kind, name: name.into(), id, body }
    }

    pub fn call(name: &str, id: i32) -> Self {
        Self::new(CALL, name, id, &format!("call {id}"))
    }

    /// The reply that echoes it.
    pub fn reply(&self) -> Self {
        Self { kind: REPLY, name: self.name.rsplit(':').next().unwrap().into(), ..self.clone() }
    }

    pub fn unframed(&self) -> Vec<u8> {
        let len = (self.name.len() as u32).to_be_bytes();
        [&[0x80, 1, 0, self.kind], &len, self.name.as_bytes(), &self.id.to_be_bytes(), &self.body].concat()
    }

    pub fn framed(&self) -> Vec<u8> {
        let message = self.unframed();
        [&(message.len() as u32).to_be_bytes(), &message[..]].concat()
    }

    #[track_caller]
    pub fn is_exception(&self, id: i32, part: &str) {
        let text = String::from_utf8_lossy(&self.body);
        assert!((self.kind, self.id) == (EXCEPTION, id) && text.contains(part), "{}: {text:?}", self.id);
    }
}

pub struct Peer(pub TcpStream);

impl Peer {
    pub fn connect(address: &str) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, message: &Message) {
        self.write(&message.framed());
    }

    /// The next message that is not a probe. Whether one comes depends on how quickly the test runs.
    #[track_caller]
    pub fn receive(&mut self) -> Message {
        self.past_probes().unwrap()
    }

    pub fn past_probes(&mut self) -> io::Result<Message> {
        loop {
            match self.try_receive()? {
                probe if probe.name.ends_with(PROBE) => {}
                message => return Ok(message),
            }
        }
    }

    pub fn try_receive(&mut self) -> io::Result<Message> {
        let word = |bytes: &[u8]| i32::from_be_bytes(*bytes.first_chunk().unwrap());
        let len = word(&self.take(4)?);
        let frame = self.take(len as usize)?;
        let (name, rest) = frame[8..].split_at(word(&frame[4..]) as usize);
        let name = String::from_utf8(name.into()).unwrap();
        Ok(Message { kind: frame[3], name, id: word(rest), body: rest[4..].into() })
    }

    /// Receives a call, and echoes it.
    #[track_caller]
    pub fn answer(&mut self) -> Message {
        let call = self.receive();
        self.send(&call.reply());
        call
    }

    #[track_caller]
    pub fn expect(&mut self, bytes: &[u8]) {
        assert_eq!(self.take(bytes.len()).unwrap().escape_ascii().to_string(), bytes.escape_ascii().to_string());
    }

    #[track_caller]
    pub fn is_closed(&mut self) {
        while self.0.peek(&mut [0]).unwrap() > 0 {
            assert_eq!(self.try_receive().unwrap().name, PROBE);
        }
    }

    /// Writes `bytes` again and again until the other end stops taking them, and returns how much it took.
    pub fn flood(&mut self, bytes: &[u8]) -> usize {
        self.0.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        (0..(1 << 30) / bytes.len()).take_while(|_| self.0.write_all(bytes).is_ok()).count() * bytes.len()
    }

    fn take(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

pub struct Backend {
    pub address: String,
    accepted: Receiver<Peer>,
}

impl Backend {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, accepted)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
        thread::spawn(move || listener.incoming().try_for_each(|stream| sender.send(Peer::new(stream.unwrap()))));
        Self { address, accepted }
    }

    pub fn accept(&self) -> Peer {
        self.accepted.recv_timeout(PATIENCE).unwrap()
    }

    /// The connections that have come, and any that follow at once. A slow machine can only make them fewer.
    pub fn accept_all(&self) -> impl Iterator<Item = Peer> {
        std::iter::from_fn(|| self.accepted.recv_timeout(Duration::from_millis(500)).ok())
    }

    /// Serves each connection on a thread, with a reply for each call that `handle` gives one for.
    pub fn serve(self, handle: impl Fn(Message) -> Option<Message> + Clone + Send + 'static) -> String {
        thread::spawn(move || {
            for mut peer in self.accepted {
                let handle = handle.clone();
                thread::spawn(move || -> io::Result<()> {
                    loop {
                        if let Some(reply) = handle(peer.try_receive()?) {
                            peer.0.write_all(&reply.framed())?;
                        }
                    }
                });
            }
        });
        self.address
    }

    /// A backend that answers every call but `note` with its own `name`, and the name of the call as it came.
    pub fn named(name: &'static str) -> String {
        Self::new().serve(move |call| {
            let body = Message::new(REPLY, "", 0, &format!("{name} {}", call.name)).body;
            (!call.name.ends_with("note")).then(|| Message { body, ..call.reply() })
        })
    }
}
