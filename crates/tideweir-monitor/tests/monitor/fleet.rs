//! Pretend fb303 servers on in-memory pipes, for tests on a paused clock.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use tideweir::client::{Endpoint, IntoBackends};
use tideweir::net::Stream;
use tideweir_monitor::{Monitor, Probe, Running, State};
use tideweir_thrift::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{Instant, sleep, timeout};

pub const ALIVE: Conduct = Conduct::Status(2);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conduct {
    Status(i32),
    Slow(Duration),
    /// Reads calls and answers none.
    Hung,
    /// Answers one call on each connection, and closes at the next.
    Fickle,
    /// Answers one call, sends it again unasked a moment later, and hangs up.
    Curt,
    /// Dialling fails, and open connections close.
    Fails(Errno),
    /// Dialling never ends.
    Unreachable,
}

#[derive(Clone, Default)]
pub struct Fleet(Arc<Mutex<HashMap<String, Server>>>);

#[derive(Clone, Default)]
pub struct Server {
    conduct: Option<Conduct>,
    pub dials: usize,
    pub probes: Vec<Instant>,
    /// When the monitor closed its end of each connection that the server had hung up.
    pub releases: Vec<Instant>,
}

impl Fleet {
    pub fn monitor(&self, targets: impl IntoBackends) -> Monitor {
        let fleet = self.clone();
        let client = Client::builder().options(|options| options.dialer(move |to| fleet.clone().dial(to)));
        Monitor::new(targets).probe(Probe::status(client).unwrap()).resolver(async |_| Err(io::Error::other("no DNS")))
    }

    /// A monitor that has found every target up, with those changes taken.
    pub async fn watched(&self, targets: impl IntoBackends) -> Running {
        let monitor = self.monitor(targets).start().await.unwrap();
        seconds(2.5).await;
        assert!(changes(&monitor).await.iter().all(|(state, _)| *state == State::Up));
        monitor
    }

    pub fn set(&self, address: &str, conduct: Conduct) {
        self.0.lock().entry(address.to_owned()).or_default().conduct = Some(conduct);
    }

    pub fn server(&self, address: &str) -> Server {
        self.0.lock().get(address).cloned().unwrap_or_default()
    }

    fn note(&self, address: &str, event: impl FnOnce(&mut Server)) -> Conduct {
        let mut servers = self.0.lock();
        let server = servers.entry(address.to_owned()).or_default();
        event(server);
        server.conduct.unwrap_or(ALIVE)
    }

    async fn dial(self, endpoint: Endpoint) -> io::Result<Stream> {
        let address = endpoint.address().to_string();
        match self.note(&address, |server| server.dials += 1) {
            Conduct::Fails(errno) => Err(errno.into()),
            Conduct::Unreachable => std::future::pending().await,
            _ => {
                let (ours, theirs) = duplex(1024);
                tokio::spawn(self.serve(address, ours));
                Ok(Stream::other(theirs))
            }
        }
    }

    async fn serve(self, address: String, mut pipe: DuplexStream) -> io::Result<()> {
        for answered in 0.. {
            let mut message = vec![0; pipe.read_u32().await? as usize];
            pipe.read_exact(&mut message).await?;
            let conduct = self.note(&address, |server| server.probes.push(Instant::now()));
            let status = match conduct {
                Conduct::Status(status) => status,
                Conduct::Slow(delay) => {
                    sleep(delay).await;
                    2
                }
                Conduct::Curt => 2,
                Conduct::Fickle if answered == 0 => 2,
                Conduct::Hung | Conduct::Unreachable => continue,
                Conduct::Fickle | Conduct::Fails(_) => break,
            };
            // The call's head becomes the reply's, and its empty struct gains field 0.
            message[3] = 2;
            message.pop();
            message.extend([&[8, 0, 0][..], &status.to_be_bytes(), &[0]].concat());
            let reply = [&(message.len() as u32).to_be_bytes()[..], &message].concat();
            pipe.write_all(&reply).await?;
            if conduct == Conduct::Curt {
                seconds(0.1).await;
                pipe.write_all(&reply).await?;
                pipe.shutdown().await?;
                pipe.read_to_end(&mut message).await?;
                self.note(&address, |server| server.releases.push(Instant::now()));
            }
        }
        Ok(())
    }
}

pub fn addresses(count: usize) -> Vec<String> {
    (1..=count).map(|port| format!("127.0.0.1:{port}")).collect()
}

pub async fn seconds(seconds: f64) {
    sleep(Duration::from_secs_f64(seconds)).await;
}

/// The changes that are waiting.
pub async fn changes(monitor: &Running) -> Vec<(State, String)> {
    let changes = timeout(Duration::ZERO, monitor.changes()).await.unwrap_or_default();
    changes.into_iter().map(|change| (change.state, change.reason.to_string())).collect()
}

/// Waits for one change, checks it, and returns how many seconds it took.
pub async fn expect(monitor: &Running, state: State, reason: &str) -> f64 {
    let started = Instant::now();
    let changes = timeout(Duration::from_secs(100), monitor.changes()).await.expect("nothing changed");
    assert!(matches!(&changes[..], [it] if it.state == state && it.reason.contains(reason)), "{changes:?}");
    started.elapsed().as_secs_f64()
}
