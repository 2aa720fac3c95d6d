//! Output whose reader stops.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;

use rustix::io::ioctl_fionbio;
use rustix::process::Signal;

use super::{Daemon, admin_address, after, call, demo_idl, eventually, metric, serving};
use crate::command::{file, run, tideweir};

const DROPPED: &str = "tideweir_log_dropped_lines_total";

/// A pipe that is full of empty lines, so that the next write to it blocks.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    ioctl_fionbio(&writer, true).unwrap();
    while writer.write(b"\n").is_ok() {}
    ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

#[test]
fn the_demo_and_the_proxy_serve_and_stop_while_nobody_reads_the_log() {
    let (_unread, log) = full_pipe();
    let mut demo = Daemon::start(serving(&["demo", "--log", "debug"]).stderr(log.try_clone().unwrap()));
    let (backend, idl) = (demo.address(), demo_idl("unread.thrift"));
    let flags = ["proxy", "--log", "debug", "--backend", &backend, "--share", "--idl", &idl];
    let mut proxy = Daemon::start(serving(&flags).stderr(log));
    let address = proxy.address();
    (0..8).for_each(|_| call(&address, "notes", &[]));
    for mut daemon in [proxy, demo] {
        daemon.signal(Signal::TERM);
        daemon.exits_with(0);
    }
}

#[test]
fn the_demo_stops_while_nobody_reads_its_address() {
    let (_unread, output) = full_pipe();
    let mut demo = Daemon::start(serving(&["demo"]).stdout(output));
    after(&mut BufReader::new(demo.0.stderr.as_mut().unwrap()), "Ctrl-C stops it");
    demo.signal(Signal::TERM);
    demo.exits_with(0);
}

#[test]
fn the_monitor_probes_and_stops_while_nobody_reads_anything() {
    let (_unread, output) = full_pipe();
    let mut demo = Daemon::start(&mut serving(&["demo", "--admin", "0"]));
    let admin = admin_address(&mut BufReader::new(demo.0.stderr.take().unwrap()));
    let mut command = tideweir(&["monitor", "--interval", "20ms", "--timeout", "60s", "--targets", &demo.address()]);
    command.args(["--idl", &demo_idl("probed.thrift"), "--method", "notes"]);
    let mut monitor = Daemon::start(command.stdout(output.try_clone().unwrap()).stderr(output));
    let probes = r#"tideweir_server_calls_total{server="demo",method="notes"}"#;
    eventually("ten probes are made", || metric(&admin, probes) >= 10);
    monitor.signal(Signal::TERM);
    monitor.exits_with(0);
}

#[test]
fn an_error_ends_it_while_nobody_reads_the_log() {
    let ((_unread, log), taken) = (full_pipe(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    Daemon::start(tideweir(&["demo", "--listen", &address]).stderr(log)).exits_with(1);
}

#[test]
fn each_line_is_either_written_or_counted() {
    let socket = std::env::temp_dir().join(format!("tideweir-counted-{}.sock", std::process::id()));
    let listen = format!("unix:{}", socket.display());
    let mut demo = Daemon::start(&mut tideweir(&["demo", "--log", "debug", "--admin", "0", "--listen", &listen]));
    let mut log = BufReader::new(demo.0.stderr.take().unwrap());
    let admin = admin_address(&mut log);
    after(&mut log, "Ctrl-C stops it");

    // Each connection logs that it opened and that it closed, and so does each request for the metrics.
    let mut connections = 0;
    eventually("lines are dropped", || {
        (0..100).for_each(|_| drop(UnixStream::connect(&socket).unwrap()));
        connections += 100;
        let accepted = || metric(&admin, "tideweir_server_accepted_connections_total");
        eventually("the connections are accepted", || accepted() == connections);
        metric(&admin, DROPPED) > 0
    });
    let counted = metric(&admin, DROPPED);
    demo.signal(Signal::TERM);
    let (mut written, mut reported) = (0, 0);
    for line in log.lines().map(Result::unwrap) {
        match line.split_once("log lines were dropped because standard error did not take them lines=") {
            Some((_, lines)) => reported += lines.parse::<u64>().unwrap(),
            None => written += 1,
        }
    }
    demo.exits_with(0);
    assert!(reported >= counted && written + reported > 2 * connections, "{written} + {reported} of {connections}");
}

#[test]
fn diagnostics_the_log_and_the_last_error_keep_their_order() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let proxy = ["proxy", "--listen", &address, "--backend", &address, "--admin", "0"];
    let is_in_order = |text: &str, first, last| text.split_once(first).is_some_and(|(_, rest)| rest.contains(last));
    let log = run(&proxy).stderr;
    assert!(is_in_order(&log, "the admin page is at", "error: cannot listen"), "{log}");
    let idl = file("unfinished.thrift", "service {");
    let log = run(&["monitor", "--targets", &address, "--idl", &idl, "--method", "notes"]).stderr;
    assert!(is_in_order(&log, "service {", "cannot load the IDL"), "{log}");
}
