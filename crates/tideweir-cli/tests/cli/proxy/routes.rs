//! Routes, translation and TLS, in both modes.

use rustix::process::Signal;
use tideweir::Server;
use tideweir::net::tls::ServerTls;

use super::Proxy;
use super::peer::{Backend, Message, REPLY};
use crate::command::{Finished, certificate, run};
use crate::shop::{IDL, Shop, serve};

fn call(proxy: &Proxy, args: &[&str]) -> Finished {
    run(&[&["call", &proxy.address], args, &["--idl", IDL]].concat())
}

#[test]
fn calls_are_routed_by_service_and_method_and_answered_in_order() {
    let (a, b) = (Backend::named("a"), Backend::named("b"));
    for share in ["share = true\noneway = 'note'", ""] {
        let text = format!(
            "{share}
            backends = {{ a.addresses = '{a}', b.addresses = ['{b}'] }}
            routes = [
                {{ service = 'Bare', strip_service = true, to = 'a' }},
                {{ service = 'Kept', to = 'b' }},
                {{ method = ['get_*', 'note'], to = 'a' }},
            ]"
        );
        let proxy = Proxy::with_file("routes.toml", &text);
        let mut client = proxy.connect();
        let names = ["Bare:x", "Kept:x", "note", "Kept:get_y", "nowhere", "get_z"];
        client.write(&names.iter().flat_map(|name| Message::call(name, 0).framed()).collect::<Vec<_>>());
        for (name, text) in [("x", "a x"), ("x", "b Kept:x"), ("get_y", "b Kept:get_y")] {
            assert_eq!(client.receive(), Message::new(REPLY, name, 0, text));
        }
        client.receive().is_exception(0, "no route for 'nowhere'");
        assert_eq!(client.receive(), Message::new(REPLY, "get_z", 0, "a get_z"));
    }
}

#[test]
fn calls_are_routed_by_header_and_keep_their_headers() {
    let (shop, other) = (serve(Server::new(Shop::new())), Backend::named("other"));
    for share in [true, false] {
        let text = format!(
            "share = {share}
            backends.shop = {{ addresses = '{}', transport = 'header' }}
            backends.other = {{ addresses = '{other}', transport = 'framed' }}
            routes = [{{ headers = {{ Token = 'gold' }}, to = 'shop' }}, {{ to = 'other' }}]",
            shop.address
        );
        let proxy = Proxy::with_file("headers.toml", &text);
        for transport in ["header", "ttheader", "http"] {
            call(&proxy, &["token", "-t", transport, "-H", "token:gold"]).printed(0, "\"gold\"");
            assert_ne!(call(&proxy, &["token", "-t", transport, "-H", "token:lead"]).status, 0);
        }
    }
}

#[test]
fn every_transport_is_translated_to_every_other() {
    let shop = serve(Server::new(Shop::new()));
    let transports = ["framed", "buffered", "header", "ttheader", "http"];
    for (theirs, mode) in transports.iter().flat_map(|theirs| [(theirs, &[][..]), (theirs, &["--share"])]) {
        let proxy = Proxy::to(&shop.address, &[mode, &["--transport", theirs]].concat());
        for (ours, protocol) in transports.iter().zip(["binary", "compact"].iter().cycle()) {
            let flags = ["-t", ours, "-p", protocol];
            call(&proxy, &[&["echo", r#"{"items": [{"id": 4}]}"#][..], &flags].concat()).printed(0, r#"[{"id":4}]"#);
            call(&proxy, &[&["crash", r#"{"message": "ouch"}"#][..], &flags].concat()).complained(1, "ouch");
        }
    }
}

#[test]
fn tls_is_terminated_and_originated_and_its_certificates_reload() {
    for mode in [&[][..], &["--share"], &["--transport", "buffered"]] {
        let [front, back, identity] = ["front", "back", "identity"].map(|name| certificate(name, "proxy.test"));
        let tls = ServerTls::builder(&back.0, &back.1).require_clients(&identity.0).build().unwrap();
        let shop = serve(Server::new(Shop::new()).tls(tls));
        let accepting = ["--tls-cert", &front.0, "--tls-key", &front.1];
        let trusting = ["--backend-ca", &back.0, "--backend-server-name", "proxy.test"];
        let presenting = ["--backend-cert", &identity.0, "--backend-key", &identity.1];
        let proxy = Proxy::to(&shop.address, &[mode, &accepting, &trusting, &presenting].concat());
        let secure = ["count", "--tls-ca", &front.0, "--tls-server-name", "proxy.test"];
        call(&proxy, &secure).printed(0, "0");
        call(&proxy, &["count"]).complained(1, "");

        certificate("front", "proxy.test");
        call(&proxy, &secure).complained(1, "certificate");
        proxy.signal(Signal::HUP);
        proxy.logged("reloaded");
        call(&proxy, &secure).printed(0, "1");
    }
}
