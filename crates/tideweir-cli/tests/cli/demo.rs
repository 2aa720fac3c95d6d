//! `tideweir demo` as a process: its signals, its log and its descriptors.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::command::{file, run, tideweir};

const DEMO: [&str; 5] = ["demo", "--listen", "127.0.0.1:0", "--threads", "1"];

struct Demo {
    process: Child,
    address: String,
}

impl Demo {
    fn start(mut command: Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { address: line.strip_prefix("listening on ").unwrap().to_owned(), process }
    }

    fn send(&self, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }

    /// Sends `signal`, expects a clean exit, and returns the log.
    fn stop(mut self, signal: Signal) -> String {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        let log = std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap();
        assert_eq!(self.process.wait().unwrap().code(), Some(0), "{log}");
        log
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A framed binary message for `pause`.
fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    let message = [&[0x80, 1, 0, kind, 0, 0, 0, 5][..], b"pause", &[0; 4], body, &[0]].concat();
    [&(message.len() as u32).to_be_bytes()[..], &message].concat()
}

fn pause(micros: i32) -> Vec<u8> {
    message(1, &[&[8, 0, 1][..], &micros.to_be_bytes()].concat())
}

fn expect_reply(stream: &mut TcpStream) {
    let expected = message(2, &[]);
    let mut reply = vec![0; expected.len()];
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply, expected);
}

#[test]
fn a_signal_ends_it_once_the_calls_in_flight_are_answered() {
    for signal in [Signal::TERM, Signal::INT] {
        let demo = Demo::start(tideweir(&DEMO));
        let mut client = demo.send(&[pause(0), pause(200_000)].concat());
        expect_reply(&mut client);
        demo.stop(signal);
        expect_reply(&mut client);
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn the_log_names_foreign_bytes_and_cannot_be_flooded() {
    let demo = Demo::start(tideweir(&DEMO));
    for _ in 0..200 {
        assert_eq!(demo.send(&[0x16, 3, 1, 0, 200, 1, 0, 0]).read(&mut [0]).unwrap(), 0);
    }
    let lines = demo.stop(Signal::TERM).matches("this looks like TLS").count();
    assert!((1..100).contains(&lines), "{lines} lines");
}

#[test]
fn it_recovers_after_running_out_of_descriptors() {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 40 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_tideweir")]).args(DEMO);
    let mut demo = Demo::start(limited);
    let clients: Vec<_> = (0..60).map(|_| demo.send(&pause(0))).collect();
    let mut log = BufReader::new(demo.process.stderr.as_mut().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("Too many open files")));
    for mut client in clients {
        expect_reply(&mut client);
    }
    demo.stop(Signal::TERM);
}

#[test]
fn a_taken_address_or_a_bad_flag_is_explained() {
    let demo = Demo::start(tideweir(&DEMO));
    run(&["demo", "--listen", &demo.address]).complained(1, &format!("cannot listen on {}", demo.address));
    run(&["demo", "--listen", "9090"]).complained(2, "write host:port");
    run(&["demo", "--order", "random"]).complained(2, "serial, in-order, any");
}

#[test]
fn it_prints_the_idl_that_calls_it() {
    let (demo, idl) = (Demo::start(tideweir(&DEMO)), file("printed.thrift", &run(&["demo", "--print-idl"]).stdout));
    run(&["call", &demo.address, "notes", "--idl", &idl]).printed(0, "0");
}
