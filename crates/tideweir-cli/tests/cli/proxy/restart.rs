//! Handing the sockets over, and taking systemd's.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::Proxy;
use super::peer::{Backend, Message, PATIENCE, Peer, REPLY};
use crate::command::file;

#[test]
fn a_hundred_restarts_refuse_no_connection_and_lose_no_call() {
    let (ran, answered, done) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0), AtomicBool::new(false));
    let count = ran.clone();
    let backend = Backend::new().serve(move |call| {
        count.fetch_add(1, SeqCst);
        Some(call.reply())
    });
    let mut proxy = Proxy::to(&backend, &["--share", "--threads", "1"]);
    let address = proxy.address.clone();
    let load = |depth: usize, rounds: usize| {
        while !done.load(SeqCst) {
            let connecting = Instant::now();
            let (mut client, batch) = (Peer::connect(&address), Message::call("echo", 1).framed().repeat(depth));
            for round in 0..rounds {
                let _ = client.0.write_all(&batch);
                // A proxy that is stopping waits only a second for a client to speak.
                let is_owed_a_reply = round == 0 && connecting.elapsed() < Duration::from_secs(1);
                let replies = (0..depth).map_while(|_| client.try_receive().ok());
                let replies = replies.inspect(|reply| assert_eq!(reply.kind, REPLY)).count();
                answered.fetch_add(replies, SeqCst);
                assert!(!is_owed_a_reply || replies > 0, "a new connection was not served");
                if replies < depth {
                    break;
                }
            }
        }
    };
    thread::scope(|scope| {
        for (depth, rounds) in [(1, 5), (1, 1000), (16, 100)] {
            scope.spawn(move || load(depth, rounds));
        }
        let restarts = scope.spawn(move || {
            (0..100).for_each(|_| proxy.restart());
            proxy
        });
        let proxy = restarts.join();
        done.store(true, SeqCst);
        // It serves until the scope has waited for the load.
        proxy
    })
    .unwrap();
    assert_eq!(answered.load(SeqCst), ran.load(SeqCst));
}

#[test]
fn a_session_outlives_a_restart() {
    let backend = Backend::new();
    let pid_file = file("session.pid", "");
    let mut proxy = Proxy::to(&backend.address, &["--pid-file", &pid_file]);
    let mut client = proxy.connect();
    let mut server = backend.accept();
    proxy.restart();
    assert_eq!(std::fs::read_to_string(pid_file).unwrap(), format!("{}\n", proxy.pid.as_raw_nonzero()));

    client.send(&Message::call("echo", 1));
    server.answer();
    assert_eq!(client.receive(), Message::call("echo", 1).reply());
    drop((client, server));
    assert!(proxy.first.wait().unwrap().success());
    let _client = proxy.connect();
    backend.accept();
}

#[test]
fn a_successor_that_fails_does_no_harm() {
    let good = format!("backends.a.addresses = '{}'", Backend::named("a"));
    let mut proxy = Proxy::with_file("successor.toml", &good);
    file("successor.toml", "nonsense");
    proxy.signal(Signal::USR2);
    proxy.logged("cannot restart");
    file("successor.toml", &format!("listen = '127.0.0.1:0'\n{good}"));
    proxy.restart();
    let mut client = proxy.connect();
    client.send(&Message::call("who", 1));
    assert_eq!(client.receive(), Message::new(REPLY, "who", 1, "a who"));
}

#[test]
fn systemd_gives_the_socket_and_hears_of_each_main_process() {
    let notify_path = std::env::temp_dir().join(format!("tideweir-notify-{}", std::process::id()));
    let systemd = UnixDatagram::bind(&notify_path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let mut early = Peer::connect(&address);

    let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" proxy --backend "$1" 3<&0 </dev/null"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_tideweir"), &Backend::named("a")]);
    let mut proxy = Proxy::start(command.env("NOTIFY_SOCKET", &notify_path).stdin(OwnedFd::from(socket)));
    let is_told = |proxy: &Proxy| {
        let mut message = [0; 100];
        let len = systemd.recv(&mut message).unwrap();
        assert_eq!(str::from_utf8(&message[..len]), Ok(&*format!("MAINPID={}\nREADY=1\n", proxy.pid.as_raw_nonzero())));
    };
    is_told(&proxy);
    early.send(&Message::call("who", 1));
    assert_eq!(early.receive().kind, REPLY);
    drop(early);
    proxy.restart();
    is_told(&proxy);
    proxy.first.wait().unwrap();
    let mut late = Peer::connect(&address);
    late.send(&Message::call("who", 1));
    assert_eq!(late.receive().kind, REPLY);
    std::fs::remove_file(notify_path).unwrap();
}

#[test]
fn the_admin_page_shows_the_backends_and_is_handed_over_too() {
    let backend = Backend::named("a");
    let mut proxy = Proxy::to(&backend, &["--admin", "127.0.0.1:0"]);
    proxy.signal(Signal::USR2);
    let page = proxy.logged("the admin page is at http://");
    proxy.pid = Pid::from_raw(proxy.logged("handed over to process ").parse().unwrap()).unwrap();
    proxy.first.wait().unwrap();

    let (mut browser, mut metrics) = (Peer::connect(page.trim_end_matches('/')), String::new());
    browser.write(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    browser.0.read_to_string(&mut metrics).unwrap();
    assert!(metrics.contains(&backend), "{metrics}");
}
