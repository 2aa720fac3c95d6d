//! What the commands that keep running have in common.

mod log;
#[cfg(target_os = "linux")]
mod memory;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::command::{file, run, tideweir};

const PATIENCE: Duration = Duration::from_secs(60);

/// A running command, which is killed when this is dropped.
struct Daemon(Child);

impl Daemon {
    fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Reads the address from standard output. Call it once.
    fn address(&mut self) -> String {
        after(&mut BufReader::new(self.0.stdout.take().unwrap()), "listening on ")
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    fn exits_with(&mut self, status: i32) {
        eventually("the process ends", || self.0.try_wait().unwrap().is_some());
        assert_eq!(self.0.wait().unwrap().code(), Some(status));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn serving(args: &[&str]) -> Command {
    let mut command = tideweir(args);
    command.args(["--listen", "127.0.0.1:0", "--threads", "2"]);
    command
}

fn demo_idl(name: &str) -> String {
    file(name, &run(&["demo", "--print-idl"]).stdout)
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Reads up to a line that holds `part`, and returns what follows that.
fn after(output: &mut impl BufRead, part: &str) -> String {
    output.lines().find_map(|line| Some(line.unwrap().split_once(part)?.1.to_owned())).expect(part)
}

/// Reads the log up to the admin page's address.
fn admin_address(log: &mut impl BufRead) -> String {
    after(log, "the admin page is at http://").trim_end_matches('/').to_owned()
}

fn metric(admin: &str, name: &str) -> u64 {
    let mut stream = TcpStream::connect(admin).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    let page = std::io::read_to_string(stream).unwrap();
    page.lines().find(|line| line.starts_with(name)).expect(name).rsplit(' ').next().unwrap().parse().unwrap()
}

/// Makes a framed binary call on a new connection, and checks that it gets a result.
fn call(address: &str, method: &str, fields: &[u8]) {
    let message = [&[0x80, 1, 0, 1, 0, 0, 0, method.len() as u8], method.as_bytes(), &[0; 4], fields, &[0]].concat();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&[&(message.len() as u32).to_be_bytes()[..], &message].concat()).unwrap();
    let mut len = [0; 4];
    stream.read_exact(&mut len).unwrap();
    let mut reply = vec![0; u32::from_be_bytes(len) as usize];
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply[..4], [0x80, 1, 0, 2]);
}
