//! The processes: a server that is called directly, and each kind of proxy in front of three more.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::dawdle;

const IDL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/demo.thrift");
/// A call that starts later than this after a kill must not suffer from it.
const AFTERMATH: Duration = Duration::from_secs(1);

pub struct Fleet {
    fronts: [Front; 4],
    lasting: Mutex<Vec<(&'static str, Process)>>,
    mortal: Mutex<Vec<Process>>,
    killed_at: Mutex<Vec<Instant>>,
}

/// Where clients connect.
#[derive(Clone)]
pub struct Front {
    pub name: &'static str,
    pub address: SocketAddr,
    pub is_proxy: bool,
}

impl Fleet {
    pub fn start() -> anyhow::Result<Self> {
        // On a loopback address of this run's own, no other program takes a killed backend's port.
        let [.., high, low] = std::process::id().to_be_bytes();
        let any_port = format!("{}:0", Ipv4Addr::new(127, 84, high, low));
        let socket = format!("unix:{}/soak.sock", env!("CARGO_TARGET_TMPDIR"));
        let demo = |address| Process::start(&["demo"], address);
        let (direct, steady, mortal) = (demo(&any_port)?, demo(&any_port)?, vec![demo(&any_port)?, demo(&socket)?]);
        let relay = ["proxy", "--backend", &steady.address, &mortal[0].address, &mortal[1].address];
        let share = [&relay[..], &["--share", "--idl", IDL, "--idempotent", "echo", "--max-in-flight", "48"]].concat();
        let (relay, share) = (Process::start(&relay, &any_port)?, Process::start(&share, &any_port)?);
        // Its many lasting connections would gather on the backend that is never killed, which would look like a leak.
        let routed = Process::start_routed(&[&mortal[0].address, &mortal[1].address], &any_port)?;

        let lasting = vec![
            ("demo", direct),
            ("proxy", relay),
            ("proxy --share", share),
            ("proxy with routes", routed),
            ("backend", steady),
        ];
        let fronts = [0, 1, 2, 3].map(|index| {
            let (name, process) = &lasting[index];
            Front { name, address: process.address.parse().expect("it listens on TCP"), is_proxy: index > 0 }
        });
        Ok(Self { fronts, lasting: lasting.into(), mortal: mortal.into(), killed_at: Mutex::default() })
    }

    /// The first is the server that is called directly.
    pub fn fronts(&self) -> &[Front] {
        &self.fronts
    }

    /// The name and id of each process that lasts the whole run, this one included.
    pub fn lasting_processes(&self) -> Vec<(&'static str, u32)> {
        let clients = ("clients", std::process::id());
        lock(&self.lasting).iter().map(|(name, process)| (*name, process.child.id())).chain([clients]).collect()
    }

    pub fn check_running(&self) -> anyhow::Result<()> {
        lock(&self.lasting).iter_mut().try_for_each(|(_, process)| process.check_running())
    }

    /// Kills one backend after another without warning, and starts it again a little later.
    pub async fn kill_backends(self: Arc<Self>, end: Instant) -> anyhow::Result<()> {
        while Instant::now() < end {
            sleep(Duration::from_secs(8)).await;
            let mut victim = lock(&self.mortal).remove(0);
            victim.check_running()?;
            let address = victim.address.clone();
            drop(victim);
            lock(&self.killed_at).push(Instant::now());
            dawdle(4000).await;
            let successor = spawn_blocking(move || Process::start(&["demo"], &address)).await??;
            lock(&self.mortal).push(successor);
        }
        Ok(())
    }

    pub fn kills(&self) -> usize {
        lock(&self.killed_at).len()
    }

    /// Whether a kill can explain the failure of a call that began then.
    pub fn excuses(&self, began: Instant) -> bool {
        lock(&self.killed_at).last().is_some_and(|killed| began < *killed + AFTERMATH)
    }
}

/// It is killed when this is dropped.
struct Process {
    child: Child,
    address: String,
}

impl Process {
    fn start(arguments: &[&str], address: &str) -> anyhow::Result<Self> {
        Self::spawn(&[arguments, &["--listen", address]].concat())
    }

    /// A proxy that translates each call, and sends it to one of three groups that differ in their transport.
    fn start_routed(backends: &[&str], address: &str) -> anyhow::Result<Self> {
        let settings = format!(
            "listen = '{address}'
            backends.framed = {{ addresses = {backends:?}, transport = 'framed' }}
            backends.buffered = {{ addresses = {backends:?}, transport = 'buffered' }}
            backends.http = {{ addresses = {backends:?}, transport = 'http' }}
            routes = [
                {{ method = ['items', 'bl*'], to = 'buffered' }},
                {{ method = 'fail', to = 'http' }},
                {{ to = 'framed' }},
            ]"
        );
        let path = format!("{}/soak-{}.toml", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        std::fs::write(&path, settings)?;
        Self::spawn(&["proxy", "--config", &path])
    }

    fn spawn(arguments: &[&str]) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::var_os("TIDEWEIR").unwrap_or(env!("CARGO_BIN_EXE_tideweir").into()));
        command.args(arguments).args(["--threads", "2"]);
        let log = std::fs::File::options().create(true).append(true).open(log_path())?;
        let mut process = Self { child: command.stdout(Stdio::piped()).stderr(log).spawn()?, address: String::new() };
        let mut line = String::new();
        BufReader::new(process.child.stdout.take().expect("it is piped")).read_line(&mut line)?;
        let address = line.trim_end().strip_prefix("listening on ");
        process.address = address.with_context(|| format!("{command:?} did not start; see {}", log_path()))?.into();
        Ok(process)
    }

    fn check_running(&mut self) -> anyhow::Result<()> {
        let status = self.child.try_wait()?;
        ensure!(status.is_none(), "the process on {} has ended with {status:?}; see {}", self.address, log_path());
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn log_path() -> String {
    format!("{}/soak-{}.log", env!("CARGO_TARGET_TMPDIR"), std::process::id())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing has panicked")
}
