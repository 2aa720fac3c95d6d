//! Thousands of fb303 servers on one thread. Each has its own address in 127.1.0.0/16, and all share a listener.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{Domain, Socket, Type};

const FIRST: u32 = Ipv4Addr::new(127, 1, 0, 1).to_bits();
const LISTENER: Token = Token(0);
const STOP: Token = Token(1);
/// The frame's length, and the message's head up to its sequence id.
const HEAD: usize = 25;
const CLOSED_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub struct Shape {
    pub size: usize,
    /// This many in a hundred accept connections and never answer.
    pub hung_percent: usize,
    /// Each server takes its own time to answer, from 0 to 200 ms.
    pub is_uneven: bool,
    /// When every server closes its connection, all at once.
    pub hangs_up_after: Duration,
}

impl Shape {
    pub fn is_hung(self, index: usize) -> bool {
        scatter(index) % 100 < self.hung_percent
    }

    fn delay(self, index: usize) -> Duration {
        Duration::from_micros(if self.is_uneven { scatter(index) % 200_000 } else { 0 } as u64)
    }
}

fn scatter(index: usize) -> usize {
    index * 104_729
}

pub struct Fleet {
    stop: Waker,
    thread: JoinHandle<io::Result<Arrivals>>,
}

/// For each server, when its probes came.
type Arrivals = Vec<Vec<Instant>>;

impl Fleet {
    pub fn start(port: u16, shape: Shape) -> io::Result<Self> {
        // Tied to the loopback device, the wildcard address takes all of 127.0.0.0/8 and nothing from outside.
        let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
        socket.bind_device(Some(b"lo"))?;
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())?;
        socket.listen(65_535)?;
        let (mut listener, poll) = (TcpListener::from_std(socket.into()), Poll::new()?);
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        Ok(Self { stop, thread: thread::spawn(move || serve(shape, listener, poll)) })
    }

    pub fn stop(self) -> io::Result<Arrivals> {
        self.stop.wake()?;
        self.thread.join().expect("the fleet panicked")
    }
}

struct Client {
    stream: TcpStream,
    server: usize,
}

fn serve(shape: Shape, listener: TcpListener, mut poll: Poll) -> io::Result<Arrivals> {
    let (mut arrivals, mut events) = (vec![Vec::new(); shape.size], Events::with_capacity(1024));
    let (mut clients, mut replies, mut last_token) = (HashMap::new(), BinaryHeap::new(), STOP);
    let mut hang_up = Instant::now().checked_add(shape.hangs_up_after);
    // The tokens of the connections that count as closed, and have yet to be.
    let mut closing = 0..0;
    loop {
        if hang_up.take_if(|time| *time <= Instant::now()).is_some() {
            closing = 0..last_token.0 + 1;
        }
        // Closing takes a while, during which the fleet must go on accepting and answering.
        closing.by_ref().take(CLOSED_AT_ONCE).for_each(|token| drop(clients.remove(&Token(token))));
        let next_reply = replies.peek().map(|Reverse((due, ..)): &Reverse<(Instant, _, _)>| *due - Instant::now());
        poll.poll(&mut events, if closing.is_empty() { next_reply } else { Some(Duration::ZERO) })?;
        for token in events.iter().map(|event| event.token()) {
            if token == STOP {
                return Ok(arrivals);
            } else if token == LISTENER {
                while let Ok((mut stream, _)) = listener.accept() {
                    let IpAddr::V4(own) = stream.local_addr()?.ip() else { continue };
                    let server = own.to_bits().wrapping_sub(FIRST) as usize;
                    if server < shape.size {
                        last_token.0 += 1;
                        poll.registry().register(&mut stream, last_token, Interest::READABLE)?;
                        clients.insert(last_token, Client { stream, server });
                    }
                }
            } else if closing.contains(&token.0) {
                // A server that has hung up resets a probe at once, and does not leave it unread.
                clients.remove(&token);
            } else if let Some(client) = clients.get_mut(&token) {
                let (mut call, now) = ([0; 64], Instant::now());
                let has_call = client.stream.read(&mut call).is_ok_and(|len| len > HEAD);
                if !has_call {
                    clients.remove(&token);
                    continue;
                }
                arrivals[client.server].push(now);
                if !shape.is_hung(client.server) {
                    replies.push(Reverse((now + shape.delay(client.server), token, alive(&call))));
                }
            }
            send_due(&mut replies, &mut clients);
        }
        send_due(&mut replies, &mut clients);
    }
}

fn send_due(replies: &mut BinaryHeap<Reverse<(Instant, Token, Vec<u8>)>>, clients: &mut HashMap<Token, Client>) {
    while replies.peek().is_some_and(|Reverse((due, ..))| *due <= Instant::now()) {
        if let Some(Reverse((_, token, reply))) = replies.pop()
            && let Some(client) = clients.get_mut(&token)
        {
            // A client that has gone shows up as an event.
            let _ = client.stream.write(&reply);
        }
    }
}

fn alive(call: &[u8]) -> Vec<u8> {
    let mut reply = [&call[..HEAD], &[8, 0, 0, 0, 0, 0, 2, 0]].concat();
    (reply[3], reply[7]) = (reply.len() as u8 - 4, 2);
    reply
}
