use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tideweir::Server;
use tideweir::net::tls::ServerTls;
use tideweir_thrift::{Multiplexed, RequireSasl};

use crate::command::{Finished, certificate, file, finish, run, tideweir};
use crate::shop::{IDL, Serving, Shop, serve};

fn shop() -> Serving {
    serve(Server::new(Shop::new()))
}

fn command(address: &str, args: &str) -> Command {
    tideweir(&[vec!["bench", "--idl", IDL, address], args.split(' ').collect()].concat())
}

fn bench(address: &str, args: &str) -> Finished {
    finish(&mut command(address, args), "")
}

fn json(finished: &Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"))
}

fn measure(address: &str, args: &str) -> Value {
    json(&bench(address, &format!("{args} --json")))["servers"][0]["runs"][0].take()
}

fn outcomes(run: &Value) -> [u64; 5] {
    ["sent", "served", "refused", "failed", "late"].map(|name| run[name].as_u64().unwrap())
}

/// How many calls the server has had before this one.
fn calls_seen(server: &Serving) -> u64 {
    run(&["call", "--idl", IDL, &server.address, "count"]).stdout.trim().parse().unwrap()
}

/// A server that hands each of its first connections to `script`.
fn mock(connections: usize, script: impl Fn(&mut TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().take(connections).for_each(|stream| script(&mut stream.unwrap())));
    address
}

/// Reads a framed call that has no arguments set, and makes it the reply of a `void` method.
fn reply_to_next(stream: &mut impl Read) -> Vec<u8> {
    try_reply_to_next(stream).unwrap()
}

fn try_reply_to_next(stream: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    stream.read_exact(&mut frame)?;
    frame.resize(4 + usize::from(frame[3]), 0);
    stream.read_exact(&mut frame[4..])?;
    frame[7] = 2;
    Ok(frame)
}

#[test]
fn the_server_gets_exactly_the_calls_that_were_asked_for() {
    for (args, counted, seen) in [
        ("--rate 1k --duration 250ms", 250, 250),
        ("--rate 0.37k --duration 100ms --threads 3 --connections 5", 37, 37),
        ("--rate 1000 --duration 100ms --warmup 50ms", 100, 150),
        ("--rate 5000 --calls 11", 11, 11),
        ("--calls 1001 --depth 8 --threads 2 --connections 3", 1001, 1001),
    ] {
        let server = shop();
        assert_eq!(
            outcomes(&measure(&server.address, &format!("count {args}"))),
            [counted, counted, 0, 0, 0],
            "{args}"
        );
        assert_eq!(calls_seen(&server), seen, "{args}");
    }
}

#[test]
fn a_closed_loop_runs_for_its_duration_and_prints_a_summary() {
    let server = shop();
    let run = measure(&server.address, "count --duration 1s --connections 2");
    assert_eq!((run["served"].as_u64(), run["seconds"].as_f64()), (Some(calls_seen(&server)), Some(1.0)));

    let text = bench(&server.address, "count --calls 1200").stdout;
    assert!(text.starts_with("Shop.count on 127.0.0.1:") && text.contains("1,200    100%") && text.contains("p99.9"));
}

#[test]
fn oneway_calls_all_arrive() {
    let (sender, received) = std::sync::mpsc::channel();
    let address = mock(1, move |stream| sender.send(stream.read_to_end(&mut Vec::new()).unwrap()).unwrap());
    assert_eq!(outcomes(&measure(&address, "note -c 1 --depth 4 --calls 500")), [500, 500, 0, 0, 0]);
    assert_eq!(received.recv().unwrap(), 500 * (16 + "note".len() + 1));
}

#[test]
fn latency_counts_from_when_a_call_was_due() {
    // The first call is answered only when the last has come, half a second after it.
    let address = mock(1, |stream| {
        let replies: Vec<_> = (0..51).flat_map(|_| reply_to_next(stream)).collect();
        stream.write_all(&replies).unwrap();
    });
    let run = measure(&address, "hang -c 1 --rate 100 --calls 51 --slo 250ms");
    assert!(run["latency_us"]["max"].as_f64() >= Some(500e3) && run["latency_us"]["p50"].as_f64() >= Some(250e3));
    assert!(run["late"].as_u64() >= Some(25) && run["timed_out"] == 0, "{run}");
}

#[test]
fn a_closed_loop_of_few_slow_calls_is_timed_to_its_last_reply() {
    let finished = run(&["bench", "--demo", "pause", r#"{"micros": 200000}"#, "--calls", "16", "--json"]);
    let run = &json(&finished)["servers"][0]["runs"][0];
    assert!(run["served"] == 16 && run["goodput"].as_f64() <= Some(80.0), "{run}");
}

#[test]
fn a_server_that_has_answered_is_not_taken_for_the_wrong_kind() {
    // It serves the warm-up and then hangs up on each call, as one that is being restarted may.
    let first = AtomicBool::new(true);
    let address = mock(3, move |stream| {
        if first.swap(false, Ordering::Relaxed) {
            let reply = reply_to_next(stream);
            stream.write_all(&reply).unwrap();
        }
        reply_to_next(stream);
    });
    assert_eq!(outcomes(&measure(&address, "hang -c 1 --rate 5 --warmup 200ms --calls 3")), [3, 0, 0, 3, 0]);
}

#[test]
fn arguments_are_used_in_turn_and_failures_are_counted_by_reason() {
    let lines = "\u{feff}{\"message\": \"one\"}\r\n\r\n{\"message\": \"two\"}\r\n{\"message\": \"one\"}";
    let server = shop();
    let run = measure(&server.address, &format!("crash @{} --calls 30 --threads 2", file("crashes.jsonl", lines)));
    assert_eq!(outcomes(&run), [30, 0, 0, 30, 0]);
    for (failure, (text, count)) in run["failures"].as_array().unwrap().iter().zip([("one", 20), ("two", 10)]) {
        assert!(failure["reason"].as_str().unwrap().contains(text) && failure["count"] == count, "{run}");
    }

    let thrown = bench(&server.address, "buy --calls 3");
    thrown.complained(1, "no call was served");
    assert!(thrown.stdout.contains("3 failed: the method threw SoldOut"));
}

#[test]
fn calls_that_get_no_reply_are_late_and_stay_in_the_percentiles() {
    let server = shop();
    let lines = "{}\n{\"forever\": true}\n";
    let args = "hang - --connections 2 --rate 20 --calls 4 --timeout 3s --json";
    let run = &json(&finish(&mut command(&server.address, args), lines))["servers"][0]["runs"][0];
    assert_eq!((outcomes(run), &run["timed_out"]), ([4, 2, 0, 0, 2], &2.into()));
    assert!(run["latency_us"]["p90"].as_f64() >= Some(3e6));
}

#[test]
fn a_connection_that_the_server_closes_is_replaced() {
    let address = mock(3, |stream| {
        let reply = reply_to_next(stream);
        stream.write_all(&reply).unwrap();
        reply_to_next(stream);
    });
    let run = measure(&address, "hang -c 1 --calls 6");
    assert_eq!((outcomes(&run), &run["reconnects"]), ([6, 3, 0, 3, 0], &2.into()));
}

#[test]
fn calls_to_a_server_that_stops_reading_time_out() {
    let lines = "{}\n".to_owned() + &format!("{{\"message\": \"{}\"}}\n", "x".repeat(300_000)).repeat(39);
    for load in ["--depth 40", "--rate 200"] {
        let (keep, _kept) = std::sync::mpsc::channel();
        let address = mock(1, move |stream| {
            let reply = reply_to_next(stream);
            stream.write_all(&reply).unwrap();
            keep.send(stream.try_clone().unwrap()).unwrap();
        });
        let args = format!("crash - -c 1 {load} --calls 40 --timeout 3s --json");
        let finished = finish(&mut command(&address, &args), &lines);
        assert_eq!(outcomes(&json(&finished)["servers"][0]["runs"][0]), [40, 1, 0, 0, 39], "{load}");
    }
}

#[test]
fn a_server_that_goes_down_and_returns_is_loaded_again() {
    let socket = concat!(env!("CARGO_TARGET_TMPDIR"), "/returning.sock");
    let listen = move || {
        let _ = std::fs::remove_file(socket);
        UnixListener::bind(socket).unwrap()
    };
    let (first, address) = (listen(), format!("unix:{socket}"));
    std::thread::spawn(move || {
        let answer = |stream: &mut UnixStream| {
            let reply = reply_to_next(stream);
            stream.write_all(&reply).unwrap();
        };
        let mut stream = first.accept().unwrap().0;
        // Closing the listener would not do: a process that another test is starting may have a copy of it.
        std::fs::remove_file(socket).unwrap();
        answer(&mut stream);
        drop(stream);
        std::thread::sleep(Duration::from_millis(300));
        let mut stream = listen().accept().unwrap().0;
        loop {
            answer(&mut stream);
        }
    });
    let run = measure(&address, "hang -c 1 --calls 200");
    let [sent, served, _, failed, _] = outcomes(&run);
    assert!(sent == 200 && served > 1 && served + failed == 200 && run["reconnects"] == 1, "{run}");
}

#[test]
fn an_interruption_prints_the_results_so_far() {
    let (sender, stalled) = std::sync::mpsc::channel();
    let address = mock(1, move |stream| {
        let reply = reply_to_next(stream);
        stream.write_all(&reply).unwrap();
        sender.send(reply_to_next(stream)).unwrap();
        let _ = stream.read(&mut [0]);
    });
    let child = command(&address, "hang -c 1 --duration 1h --json").spawn().unwrap();
    stalled.recv_timeout(Duration::from_secs(60)).unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let results: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    let run = &results["servers"][0]["runs"][0];
    assert_eq!((outcomes(run), &run["cancelled"], &results["interrupted"]), ([2, 1, 0, 0, 0], &1.into(), &true.into()));
}

#[test]
fn it_warns_when_it_cannot_keep_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let child = command(&address, "note -c 1 --rate 100 --duration 1h").spawn().unwrap();
    let (mut stream, signal) = (listener.accept().unwrap().0, |it| kill_process(Pid::from_child(&child), it).unwrap());
    reply_to_next(&mut stream);
    signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(2));
    signal(Signal::CONT);
    // Whatever was sent before the stop is here by now, so more calls than that show it to be running again.
    let sent = rustix::io::ioctl_fionread(&stream).unwrap();
    stream.read_exact(&mut vec![0; sent as usize + 1000]).unwrap();
    signal(Signal::INT);
    std::io::copy(&mut stream, &mut std::io::sink()).unwrap();
    let warning = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(warning.contains("bench was itself a bottleneck"), "{warning}");
}

#[test]
fn a_sweep_does_not_charge_a_step_for_the_calls_that_timed_out_before_it() {
    // It takes one call at a time. The eleventh takes so long that the rest of the first probe times out behind it.
    let calls = AtomicUsize::new(0);
    let address = mock(usize::MAX, move |stream| {
        while let Ok(reply) = try_reply_to_next(stream) {
            let is_slow = calls.fetch_add(1, Ordering::Relaxed) == 10;
            std::thread::sleep(Duration::from_millis(if is_slow { 7000 } else { 10 }));
            let _ = stream.write_all(&reply);
        }
    });
    let args = "hang -c 1 --sweep --rate 40 --duration 200ms --timeout 3s --slo 3s --json";
    let results = json(&bench(&address, args));
    let first = &results["servers"][0]["runs"][0];
    assert_eq!((outcomes(first), &first["reconnects"]), ([1, 1, 0, 0, 0], &0.into()), "{first}");
}

#[test]
fn every_way_of_connecting_works() {
    let works = |server: &Serving, flags: &str| {
        let mut command = command(&server.address, &format!("count --calls 20 -c 2 --depth 2 --json {flags}"));
        let finished = finish(command.env("TIDEWEIR_PASSWORD", "secret"), "");
        assert_eq!(outcomes(&json(&finished)["servers"][0]["runs"][0]), [20, 20, 0, 0, 0], "{flags}");
    };
    let server = shop();
    for flags in ["-t buffered -p compact", "-t header --zlib -H a:b", "-t ttheader", "-t http", "-p json"] {
        works(&server, flags);
    }
    works(&serve(Server::new(Multiplexed::new().service("Shop", Shop::new()))), "--service Shop");
    works(&serve(Server::new(RequireSasl::plain(Shop::new(), |_, password| password == "secret"))), "--user ada");

    let (certificate, key) = certificate("bench", "127.0.0.1");
    let tls = ServerTls::builder(&certificate, &key).build().unwrap();
    works(&serve(Server::new(Shop::new()).tls(tls)), &format!("--tls-ca {certificate}"));
}

#[test]
fn mistakes_end_the_run_at_once() {
    let server = shop();
    let bad_line = format!("count @{}", file("bad-line.jsonl", "{}\n\n{\"paddin\": \"\"}\n"));
    for (args, status, complaint) in [
        ("cuont", 2, "count"),
        (&bad_line, 2, "line 3"),
        ("count -", 2, "standard input holds no arguments"),
        ("count --rate 0", 2, "calls a second"),
        ("count --rate 1 --duration 1ms", 2, "less than one call"),
        ("count --rate 10 --depth 2", 2, "cannot be used with"),
        ("count --threads 3 -c 2", 2, "--connections"),
        ("count --depth 1000000", 2, "--depth"),
        ("count -t header -p json", 2, "cannot carry JSON"),
        (&bad_line.replace('@', ""), 2, "write @"),
        ("count --demo", 2, "takes the place of the address"),
        ("count --report /no/such/folder/report.html", 1, "cannot write"),
    ] {
        bench(&server.address, args).complained(status, complaint);
    }
    assert_eq!(calls_seen(&server), 0);

    bench(&server.address, "count --service Other --duration 1h").complained(1, "--service may be missing or wrong");
    let hangs_up = mock(1, |stream| drop(reply_to_next(stream)));
    bench(&hangs_up, "count -c 1 --duration 1h").complained(1, "--transport");
}

#[test]
fn the_report_is_self_contained_and_outside_text_stays_text() {
    let (server, path) = (shop(), file("crash.html", ""));
    let hostile = r#"{"message":"<script>alert(1)</script>\u001b[2J"}"#;
    let finished = bench(&server.address, &format!("crash {hostile} --calls 5 --report {path}"));
    let page = std::fs::read_to_string(path).unwrap();
    assert!(page.contains("&#60;script&#62;alert(1)") && finished.stdout.contains("<script>"));
    for unwanted in ["<script", "src=", "href=", "url(", "NaN", "\u{1b}"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    assert!(!finished.stdout.contains('\u{1b}'));
}

#[test]
fn the_demo_sweeps_past_its_capacity_where_max_wait_refuses_calls() {
    // A hundred threads that sleep 100 ms each serve at most 1,000 calls a second.
    let path = file("demo.html", "");
    let args = r#"bench --demo block {"micros":100000} --sweep --rate 2k --duration 300ms --json --report"#;
    let results = json(&run(&args.split(' ').chain([&*path]).collect::<Vec<_>>()));
    let [waiting, refusing] = [0, 1].map(|index| results["servers"][index]["runs"].as_array().unwrap());
    assert!(waiting.len() >= 8 && waiting.iter().all(|run| run["refused"] == 0));
    let last = waiting.last().unwrap();
    assert!(last["offered"].as_f64() > results["servers"][0]["capacity"]["calls_per_second"].as_f64(), "{last}");
    assert!(refusing.iter().any(|run| run["refused"].as_u64() > Some(0)));

    let page = std::fs::read_to_string(path).unwrap();
    assert!(["Goodput", "Latency distribution", "with max_wait 50 ms"].iter().all(|part| page.contains(part)));
}
