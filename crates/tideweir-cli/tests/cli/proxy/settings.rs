//! The file, `--check` and SIGHUP.

use rustix::process::Signal;

use super::Proxy;
use super::peer::{Backend, Message, Peer, REPLY};
use crate::command::{Finished, file, run};

const GROUP: &str = "[backends.a]\naddresses = '127.0.0.1:1'\n";

fn check(name: &str, text: &str) -> Finished {
    run(&["proxy", "--check", "--config", &file(name, text)])
}

#[test]
fn mistakes_are_pointed_at() {
    file("bad.list", "a:1\nb\n");
    for (text, line, part) in [
        ("[backends.a]\nfile = 'bad.list'", 2, "bad.list, line 2"),
        ("shared = true\n", 1, "unknown field `shared`"),
        ("\nlisten = 'nowhere'\n", 2, "is not an address"),
        ("share = \n", 1, ""),
        (&format!("idle_timeout = '1m'\n{GROUP}"), 1, "needs share = true"),
        ("[backends.a]\naddresses = 'etcd://127.0.0.1:1/a'\netcd_tls = {}", 3, "needs the `etcd` key"),
        (&format!("{GROUP}max_inflight = 3"), 3, "unknown field `max_inflight`"),
        (&format!("{GROUP}max_in_flight = 3"), 3, "needs share = true"),
        (&format!("share = true\n{GROUP}max_in_flight = 0"), 4, "nonzero"),
        (&format!("share = true\n{GROUP}max_wait = 50"), 4, "with its unit"),
        (&format!("share = true\n{GROUP}hedge = true"), 4, "idempotent"),
        (&format!("share = true\n{GROUP}transport = 'sasl'"), 4, "cannot be shared"),
        (&format!("{GROUP}transport = 'frames'"), 3, "expected framed"),
        (&format!("{GROUP}file = 'list'"), 1, "give one of"),
        ("[backends.a]\nfile = 'missing'", 2, "cannot read"),
        ("[backends.a]\naddresses = ['a:1', 'b']", 2, "is not an address"),
        (&format!("{GROUP}[backends.b]\naddresses = 'b:1'"), 3, "add [[routes]]"),
        (&format!("{GROUP}[[routes]]\nto = 'b'"), 4, "there is no [backends.b]"),
        (&format!("{GROUP}[[routes]]\nto = 'a'\n[[routes]]\nto = 'a'"), 5, "no call gets here"),
        (&format!("{GROUP}[[routes]]\nmethod = '*_x'\nto = 'a'"), 4, "is not one method's name"),
        (&format!("{GROUP}[tls]\ncert = 'missing.pem'"), 3, "missing.pem"),
        (&format!("idl = 'missing.thrift'\n{GROUP}"), 1, "cannot load the IDL"),
    ] {
        let finished = check("mistake.toml", text);
        finished.complained(1, &format!("mistake.toml:{line}:"));
        finished.complained(1, part);
    }
    check("mistake.toml", "").complained(1, "there are no backends");
}

#[test]
fn a_file_from_windows_is_like_any_other() {
    let plain = check("plain.toml", GROUP);
    assert_eq!(plain.status, 0);
    check("windows.toml", &format!("\u{feff}{}", GROUP.replace('\n', "\r\n"))).printed(0, plain.stdout.trim_end());
}

#[test]
fn the_shipped_example_is_valid() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../dist/proxy.toml");
    assert_eq!(run(&["proxy", "--check", "--config", path]).status, 0);
}

#[test]
fn flags_that_would_do_nothing_are_refused() {
    run(&["proxy", "--listen", "127.0.0.1:0", "--backend", "127.0.0.1:1", "--max-wait", "1s"]).complained(2, "--share");
    run(&["proxy", "--config", "proxy.toml", "--share"]).complained(2, "cannot be used with");
    run(&["proxy", "--backend", "127.0.0.1:1"]).complained(2, "--listen");
}

#[test]
fn a_reload_takes_a_good_file_and_leaves_a_bad_one() {
    let (old, new) = (Backend::named("old"), Backend::named("new"));
    let is_served_by = |client: &mut Peer, name: &str| {
        client.send(&Message::call("who", 1));
        assert_eq!(client.receive(), Message::new(REPLY, "who", 1, &format!("{name} who")));
    };
    for share in [true, false] {
        let proxy = Proxy::with_file("reload.toml", &format!("share = {share}\nbackends.a.addresses = '{old}'"));
        let mut client = proxy.connect();
        is_served_by(&mut client, "old");

        file("reload.toml", "backends.a.adresses = 'typo'");
        proxy.signal(Signal::HUP);
        assert!(proxy.logged("the old settings stay").contains("reload.toml:1:"));
        is_served_by(&mut proxy.connect(), "old");

        file("backends.list", &new);
        file("reload.toml", &format!("listen = '127.0.0.1:0'\nshare = {share}\nbackends.a.file = 'backends.list'"));
        proxy.signal(Signal::HUP);
        proxy.logged("reloaded");
        is_served_by(&mut proxy.connect(), "new");
        is_served_by(&mut client, if share { "new" } else { "old" });
    }
}

#[test]
fn a_backend_may_be_a_name() {
    let backend = Backend::named("a").replace("127.0.0.1", "localhost");
    for flags in [&[][..], &["--share"], &["--protocol", "binary"]] {
        let proxy = Proxy::to(&backend, flags);
        let mut client = proxy.connect();
        client.send(&Message::call("who", 1));
        assert_eq!(client.receive(), Message::new(REPLY, "who", 1, "a who"));
    }
}
