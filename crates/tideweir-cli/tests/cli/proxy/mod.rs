//! `tideweir proxy`, with the test playing both the client and the backend.

mod descriptors;
mod memory;
mod peer;
mod relay;
mod restart;
mod routes;
mod settings;
mod share;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};

use rustix::process::{Pid, Signal, kill_process};

use self::peer::{PATIENCE, Peer};
use crate::command::{file, tideweir};

/// A running proxy, which is killed when this is dropped.
pub struct Proxy {
    pub address: String,
    /// The process that is serving, which after a restart is not `first`.
    pid: Pid,
    first: Child,
    log: Receiver<String>,
}

impl Proxy {
    fn to(backend: &str, flags: &[&str]) -> Self {
        Self::start(tideweir(&["proxy", "--listen", "127.0.0.1:0", "--backend", backend]).args(flags))
    }

    pub fn with_file(name: &str, text: &str) -> Self {
        let path = file(name, &format!("listen = '127.0.0.1:0'\n{text}"));
        Self::start(&mut tideweir(&["proxy", "--config", &path]))
    }

    fn start(command: &mut Command) -> Self {
        let (output, writer) = std::io::pipe().unwrap();
        let first = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        let (lines, log) = mpsc::channel();
        std::thread::spawn(move || BufReader::new(output).lines().for_each(|line| _ = lines.send(line.unwrap())));
        let mut proxy = Self { address: String::new(), pid: Pid::from_child(&first), first, log };
        proxy.address = proxy.logged("listening on ");
        proxy
    }

    fn connect(&self) -> Peer {
        Peer::connect(&self.address)
    }

    /// Waits for a line that holds `part`, and returns what follows that.
    #[track_caller]
    fn logged(&self, part: &str) -> String {
        let mut seen = Vec::new();
        while let Ok(line) = self.log.recv_timeout(PATIENCE) {
            match line.split_once(part) {
                Some((_, rest)) => return rest.to_owned(),
                None => seen.push(line),
            }
        }
        panic!("{part:?} is not in the log: {seen:#?}");
    }

    fn signal(&self, signal: Signal) {
        kill_process(self.pid, signal).unwrap();
    }

    fn restart(&mut self) {
        self.signal(Signal::USR2);
        let successor = self.logged("handed over to process ");
        self.pid = Pid::from_raw(successor.parse().unwrap()).unwrap();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if self.pid != Pid::from_child(&self.first) {
            let _ = kill_process(self.pid, Signal::KILL);
        }
        let _ = self.first.kill().and_then(|()| self.first.wait());
    }
}
