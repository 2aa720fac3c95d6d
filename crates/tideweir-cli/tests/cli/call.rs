use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use tideweir::Server;
use tideweir::net::tls::ServerTls;
use tideweir_thrift::{Multiplexed, RequireSasl};

use crate::command::{Finished, certificate, file, finish, run, tideweir};
use crate::shop::{IDL, Serving, Shop, serve};

const ITEMS: &str = r#"[{"id":9007199254740993,"name":"é"}]"#;

fn shop() -> Serving {
    serve(Server::new(Shop::new()))
}

fn command(server: &Serving, args: &[&str]) -> Command {
    tideweir(&[&["call", "--idl", IDL, &server.address], args].concat())
}

fn call(server: &Serving, args: &[&str]) -> Finished {
    finish(&mut command(server, args), "")
}

#[test]
fn every_transport_and_protocol_returns_json() {
    let (server, json) = (shop(), format!(r#"{{"items":{ITEMS}}}"#));
    for transport in ["framed", "buffered", "header", "ttheader", "http"] {
        for protocol in ["binary", "compact"] {
            call(&server, &["echo", &json, "--transport", transport, "--protocol", protocol]).printed(0, ITEMS);
        }
    }
    call(&server, &["echo", &json, "--protocol", "json"]).printed(0, ITEMS);
}

#[test]
fn a_url_selects_http() {
    let server = shop();
    let url = format!("http://{}/shop", server.address);
    run(&["call", "--idl", IDL, &url, "count", "{}"]).printed(0, "0");
    run(&["call", "--idl", IDL, &url, "count", "{}", "--transport", "framed"]).complained(2, "needs --transport http");
}

#[test]
fn arguments_come_from_a_file_or_standard_input_or_are_empty() {
    let server = shop();
    call(&server, &["count", "-"]).printed(0, "");
    call(&server, &["count"]).printed(0, "0");
    call(&server, &["note"]).printed(0, "null");

    let template = run(&["describe", IDL, "echo", "--template"]).stdout;
    let saved = format!("\u{feff}\r\n{}", template.replace('\n', "\r\n"));
    call(&server, &["echo", &format!("@{}", file("template.json", &saved))]).printed(0, r#"[{"id":0,"name":""}]"#);
    finish(&mut command(&server, &["echo"]), &saved).printed(0, r#"[{"id":0,"name":""}]"#);
}

#[test]
fn a_declared_exception_is_json_and_a_failure() {
    let expected = r#"{"exception":"SoldOut","value":{"reason":"none left"}}"#;
    call(&shop(), &["buy", r#"{"reason": "none left"}"#]).printed(1, expected);
}

#[test]
fn mistakes_are_found_before_anything_is_sent() {
    let server = shop();
    call(&server, &["ehco"]).complained(2, "did you mean `echo`?");
    call(&server, &["echo", r#"{"items": [{"id": 1}, {"id": "x"}]}"#]).complained(2, "items[1].id: expected an i64");
    finish(&mut command(&server, &["echo"]), r#"{"itmes": []}"#).complained(2, "did you mean `items`?");
    finish(&mut command(&server, &["count"]), "{}\r{}\r").complained(1, "CR alone");
    call(&server, &["count", "--header", "a:b"]).complained(2, "--transport header");
    call(&server, &["count", "--show-headers"]).complained(2, "--transport header");
    call(&server, &["count", "--transport", "header", "--protocol", "json"]).complained(2, "cannot carry JSON");
    call(&server, &["count", "--timeout", "0s"]).complained(2, "every call would time out");
    let two = file("two.jsonl", "{}\n{}\n");
    call(&server, &["count", &two]).complained(2, &format!("write @{two}"));
    call(&server, &["count", &format!("@{two}")]).complained(2, "give them on standard input");
    call(&server, &["count"]).printed(0, "0");
}

#[test]
fn a_batch_has_a_line_of_output_for_each_line_of_input() {
    let input = "\u{feff}{}\r\n\r\n{\"padding\": 1}\r\n{\"padding\":\r\n  \r\n{}";
    let batch = finish(&mut command(&shop(), &["count"]), input);
    let starts: Vec<_> = batch.stdout.lines().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(starts, ["0", "{\"error\"", "{\"error\"", "1"]);
    batch.complained(1, "line 3: padding: expected a string");
    batch.complained(1, "line 4: invalid JSON");
}

#[test]
fn a_pipelined_batch_is_sent_and_printed_in_order() {
    let line = |index| format!("{{\"padding\":\"{}\"}}\n", "x".repeat(if index % 10 == 0 { 200_000 } else { 1 }));
    let batch = finish(&mut command(&shop(), &["count", "--pipeline"]), &(0..300).map(line).collect::<String>());
    batch.printed(0, &(0..300).map(|count| count.to_string()).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_batch_answers_each_line_before_the_next_is_written() {
    let server = shop();
    let mut child = command(&server, &["count"]).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for expected in ["0", "1"] {
        child.stdin.as_mut().unwrap().write_all(b"{}\n\n").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), expected);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_empty_file_is_a_batch_of_no_calls() {
    let server = shop();
    let empty = std::fs::File::open(file("empty.jsonl", "")).unwrap();
    assert!(command(&server, &["count"]).stdin(empty).output().unwrap().status.success());
    call(&server, &["count"]).printed(0, "0");
}

#[test]
fn a_reader_that_stalls_times_no_call_out() {
    let (server, line) = (shop(), format!("{{\"items\":[{{\"id\":1,\"name\":\"{}\"}}]}}\n", "x".repeat(30_000)));
    let lines = std::fs::File::open(file("stalled.jsonl", &line.repeat(100))).unwrap();
    let child = command(&server, &["echo", "--pipeline", "16", "--timeout", "4s"]).stdin(lines).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_secs(5));
    let done = child.wait_with_output().unwrap();
    assert_eq!((done.status.code(), done.stdout.lines().count()), (Some(0), 100), "{}", done.stderr.escape_ascii());
}

#[test]
fn a_batch_outlasts_an_http_server_that_closes_after_each_call() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, mut call) = (BufReader::new(stream.unwrap()), [0; 17]);
            stream.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.read_exact(&mut call).unwrap();
            // The call's head and empty struct become the reply's.
            call[3] = 2;
            stream.get_mut().write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &call[..]].concat()).unwrap();
        }
    });
    for depth in ["1", "8"] {
        let mut batch = tideweir(&["call", "--idl", IDL, &url, "hang", "--pipeline", depth]);
        finish(&mut batch, "{}\n{}\n{}\n").printed(0, "null\nnull\nnull");
    }
}

#[test]
fn a_batch_stops_at_a_call_that_may_still_be_running() {
    let batch = finish(&mut command(&shop(), &["hang", "--timeout", "3s"]), "{\"forever\": true}\n{}\n");
    batch.complained(1, "nothing after line 1 was sent");
    assert_eq!(batch.stdout.lines().count(), 1);
}

#[test]
fn a_server_cannot_drive_the_terminal() {
    let (server, text) = (shop(), r"\u001b]0;x\u0007\u009b\u202e\r\n");
    let failed = call(&server, &["crash", &format!(r#"{{"message":"{text}"}}"#)]);
    let thrown = call(&server, &["buy", &format!(r#"{{"reason":"{text}"}}"#)]);
    for printed in [failed.stderr, thrown.stdout] {
        assert!(
            printed.contains("]0;x") && !printed.trim_end().chars().any(tideweir_idl::drives_terminal),
            "{printed:?}"
        );
    }
}

#[test]
fn json_is_coloured_on_request() {
    let colored =
        finish(command(&shop(), &["echo", r#"{"items":[{"id":1,"name":"\":"}]}"#]).env("CLICOLOR_FORCE", "1"), "");
    assert!(
        colored.stdout.contains("\x1b[33m1\x1b[0m") && colored.stdout.contains("\x1b[32m\"\\\":\"\x1b[0m"),
        "{colored:?}"
    );
}

#[test]
fn a_silent_server_gets_a_hint() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    run(&["call", &address, "count", "--idl", IDL, "--timeout", "3s"]).complained(1, "--transport to buffered");
}

#[test]
fn headers_and_a_service_label_are_sent() {
    let server = serve(Server::new(Multiplexed::new().service("Store", Shop::new())));
    call(&server, &["token", "--service", "Store", "-t", "header", "-H", "token: a=b:c"]).printed(0, r#""a=b:c""#);
    call(&server, &["token"]).complained(1, "--service");
}

#[test]
fn reply_headers_are_shown_on_request() {
    let server = shop();
    for transport in ["header", "ttheader", "http"] {
        let shown = call(&server, &["token", "-t", transport, "-H", "token: a\u{202e}", "--show-headers"]);
        shown.complained(0, "token: a\\u{202e}\n");
    }
}

#[test]
fn zlib_compresses_the_call() {
    let json = format!(r#"{{"padding":"{}"}}"#, "x".repeat(50_000));
    call(&shop(), &["count", &json, "-t", "header", "--zlib"]).printed(0, "0");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mut child =
        tideweir(&["call", "--idl", IDL, &address, "count", &json, "-t", "header", "--zlib"]).spawn().unwrap();
    let mut frame_length = [0; 4];
    listener.accept().unwrap().0.read_exact(&mut frame_length).unwrap();
    assert!(u32::from_be_bytes(frame_length) < 1000 && !child.wait().unwrap().success());
}

#[test]
fn a_reply_that_is_too_large_names_the_flag() {
    let (server, json) = (shop(), format!(r#"{{"items":[{{"id":1,"name":"{}"}}]}}"#, "x".repeat(1 << 20)));
    let json = format!("@{}", file("large.json", &json));
    for transport in ["framed", "buffered", "header", "http"] {
        call(&server, &["echo", &json, "-t", transport, "--max-reply", "1"]).complained(1, "--max-reply");
    }
    assert_eq!(call(&server, &["echo", &json, "--max-reply", "2"]).status, 0);
}

#[test]
fn a_password_comes_from_the_environment_or_a_file() {
    let server =
        serve(Server::new(RequireSasl::plain(Shop::new(), |user, password| (user, password) == ("ada", "s3 cret"))));
    let with = |password| finish(command(&server, &["count", "--user", "ada"]).env("TIDEWEIR_PASSWORD", password), "");
    with("s3 cret").printed(0, "0");
    call(&server, &["count", "--user", "ada", "--password-file", &file("password", "\u{feff}s3 cret\r\n")])
        .printed(0, "1");
    call(&server, &["count", "--user", "ada", "--password-file", &file("password", "\rs3 cret\r")]).printed(0, "2");
    call(&server, &["count", "--user", "ada", "--password-file", &file("password", "")]).complained(1, "no password");
    call(&server, &["count", "--user", "ada"]).complained(2, "TIDEWEIR_PASSWORD");
    let refused = with("hunter2");
    assert!(refused.status == 1 && !refused.stderr.contains("hunter2"), "{refused:?}");
}

#[test]
fn a_batch_can_name_a_method_on_each_line() {
    let input = r#"{"method": "note"}
        {"method": "Shop.echo", "arguments": {"items": []}}
        {"method": "cuont"}
        {"items": []}
        {"method": "count"}"#;
    let batch = finish(&mut command(&shop(), &["-"]), input);
    assert!(batch.stdout.starts_with("null\n[]\n") && batch.stdout.ends_with("}\n2\n"), "{batch:?}");
    batch.complained(1, "line 3: there is no method \"cuont\"; did you mean `count`?");
    batch.complained(1, "line 4: expected {\"method\"");
}

#[test]
fn tls_verifies_both_ends() {
    let [server, client] = ["server", "client"].map(|name| certificate(name, &format!("{name}.test")));
    let tls = ServerTls::builder(&server.0, &server.1).require_clients(&client.0).build().unwrap();
    let shop = serve(Server::new(Shop::new()).tls(tls));
    let (identity, trust) = (["count", "--tls-cert", &client.0, "--tls-key", &client.1], ["--tls-ca", &server.0]);

    call(&shop, &[&identity[..], &trust, &["--tls-server-name", "server.test"]].concat()).printed(0, "0");
    call(&shop, &[&identity[..], &["--tls-insecure"]].concat()).printed(0, "1");
    call(&shop, &[&identity[..], &trust].concat()).complained(1, "certificate");
    call(&shop, &identity).complained(1, "");
    call(&shop, &["count", "--tls-insecure"]).complained(1, "");
    call(&shop, &["count"]).complained(1, "--tls");
}
