use std::io::{BufRead, BufReader, Lines};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tideweir::Server;
use tideweir::net::tls::ServerTls;
use tideweir_thrift::RequireSasl;

use crate::command::{certificate, file, finish, run, tideweir};
use crate::shop::{IDL, Shop, serve, serve_at};

/// A monitor that prints JSON, until it is dropped.
struct Watching(Child, Lines<BufReader<ChildStdout>>);

impl Watching {
    fn start(targets: &str) -> Self {
        let arguments = ["monitor", "--json", "--interval", "50ms", "--timeout", "60s", "--targets", targets];
        let mut child = tideweir(&arguments).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    /// Reads up to this change. On a loaded machine "unknown" and "up" may come first, but no other "down".
    fn until(&mut self, target: &str, state: &str) -> Value {
        loop {
            let change: Value = serde_json::from_str(&self.1.next().unwrap().unwrap()).unwrap();
            if change["target"] == target && change["state"] == state {
                return change;
            }
            assert_ne!(change["state"], "down", "{change}");
        }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn it_follows_its_file_and_prints_each_change_at_once() {
    // A port that the second gave up could go to another test's server.
    let socket = concat!("unix:", env!("CARGO_TARGET_TMPDIR"), "/second.sock");
    let (first, second) = (serve(Server::new(Shop::new())), serve_at(socket, Server::new(Shop::new())));
    let targets = file("changing.txt", &format!("\u{feff}# fleet\r\n\r\n  {0}  # one\r\n{0}\r\n", first.address));
    let mut monitor = Watching::start(&targets);
    let change = monitor.until(&first.address, "up");
    assert!(humantime::parse_rfc3339(change["time"].as_str().unwrap()).is_ok());

    file("changing.txt", &format!("{}\n{}\n", first.address, second.address));
    monitor.until(&second.address, "up");
    let address = second.address.clone();
    drop(second);
    assert!(monitor.until(&address, "down")["reason"].as_str().unwrap().starts_with("cannot connect"));
    monitor.signal(Signal::TERM);
    assert!(monitor.0.wait().unwrap().success());
}

#[test]
fn a_monitor_that_was_stopped_says_unknown() {
    let shop = serve(Server::new(Shop::new()));
    let mut monitor = Watching::start(&shop.address);
    monitor.until(&shop.address, "up");
    monitor.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    monitor.signal(Signal::CONT);
    assert!(monitor.until(&shop.address, "unknown")["reason"].as_str().unwrap().starts_with("the monitor was"));
    monitor.until(&shop.address, "up");
}

#[test]
fn once_prints_a_table_and_fails_if_anything_is_down() {
    let (shop, silent) = (serve(Server::new(Shop::new())), TcpListener::bind("127.0.0.1:0").unwrap());
    let targets = format!("{},{}", silent.local_addr().unwrap(), shop.address);
    let done = run(&["monitor", "--once", "--timeout", "3s", "--targets", &targets]);
    done.complained(1, "1 up, 1 down, 0 unknown");
    let lines: Vec<_> = done.stdout.lines().collect();
    assert!(lines[1].starts_with(&shop.address) && lines[1].ends_with("it has no getStatus"), "{lines:?}");
    assert!(lines[2].contains(" down ") && lines[2].ends_with("no reply: timed out after 3s"), "{lines:?}");
    run(&["monitor", "--once", "--timeout", "60s", "--tcp", "--targets", &targets]).complained(0, "2 up");
}

#[test]
fn any_method_can_be_the_probe() {
    let shop = serve(Server::new(Shop::new()));
    let probe = |method: &str, arguments: &str, more: &[&str]| {
        let fixed = ["monitor", "--once", "--timeout", "60s", "--targets", &shop.address, "--idl", IDL];
        run(&[&fixed[..], &["--method", method, "--arguments", arguments], more].concat())
    };
    let items = r#"{"items": [{"id": 1, "name": "tea"}]}"#;
    for (done, status, reason) in [
        (probe("echo", items, &[]), 0, "the call returned"),
        (probe("echo", items, &["--expect", r#"[{"id": 1}]"#]), 0, "as expected"),
        (probe("echo", items, &["--expect", r#"[{"id": 2}]"#]), 1, r#"unexpected result: [{"id":1,"name":"tea"}]"#),
        (probe("token", "{}", &["-t", "header", "-H", "token:x", "--expect", r#""x""#]), 0, "as expected"),
        (probe("buy", "{}", &[]), 1, "buy threw SoldOut"),
        (probe("crash", r#"{"message": "a\n\u001b[2J"}"#, &[]), 1, r"a\n\u{1b}[2J"),
    ] {
        assert!(done.status == status && done.stdout.contains(reason), "{done:?}");
    }
    probe("note", "{}", &[]).complained(2, "oneway");
    probe("count", "{}", &["--expect", "true"]).complained(2, "the expected result");
}

#[test]
fn with_too_few_descriptors_it_says_what_it_needs_and_takes_turns() {
    let listeners: Vec<_> = (0..100).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    let targets: Vec<_> = listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 40 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_tideweir")]);
    limited.args(["monitor", "--once", "--tcp", "--timeout", "60s", "--targets", &targets.join(",")]);
    let done = finish(limited.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), "");
    done.complained(0, "100 targets need a limit of 356 open files, but it is 40");
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    let targets = file("mistaken.txt", "# fleet\n\nlocalhost\n");
    run(&["monitor", "--targets", &targets]).complained(1, "mistaken.txt, line 3");
    run(&["monitor", "--targets", &targets, "--shard", "5/4"]).complained(2, "no shard 5 of 4");
}

#[test]
fn targets_may_need_tls_and_a_login() {
    let (certificate, key) = certificate("target", "localhost");
    let guarded = RequireSasl::plain(Shop::new(), |user, password| (user, password) == ("ada", "secret"));
    let shop = serve(Server::new(guarded).tls(ServerTls::builder(&certificate, key).build().unwrap()));
    let name = shop.address.replace("127.0.0.1", "localhost");
    let probe = |targets: &str, password: &str, flags: &[&str]| {
        let fixed = ["monitor", "--once", "--timeout", "60s", "--targets", targets];
        finish(tideweir(&fixed).args(flags).env("TIDEWEIR_PASSWORD", password), "").stdout
    };
    let (both, found) = (["--tls-ca", &certificate, "--user", "ada"], format!("dns:{name}"));
    for (table, reason) in [
        (probe(&name, "secret", &both), "it answers"),
        // The certificate is for the name, although the target is now one of its addresses.
        (probe(&found, "secret", &both), "it answers"),
        (probe(&found, "", &["--tcp", "--tls-ca", &certificate]), "it accepts connections"),
        (probe(&name, "", &["--tcp", "--tls-ca", &certificate]), "it accepts connections"),
        (probe(&shop.address, "secret", &both), "certificate"),
        (probe(&name, "wrong", &both), "refused SASL PLAIN"),
        (probe(&name, "", &both[..2]), "requires SASL"),
        (probe(&name, "secret", &both[2..]), "--tls"),
    ] {
        assert!(table.contains(reason), "{reason}: {table}");
    }
    assert!(probe(&found, "secret", &both).contains(&format!("\n{}  up", shop.address)));
}
