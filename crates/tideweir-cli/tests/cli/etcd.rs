//! Discovery through a pretend etcd that requires TLS and a client certificate.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tideweir::Server;
use tideweir::net::tls::ServerTls;
use tideweir_http::{service, text};

use crate::command::{certificate, run};
use crate::proxy::Proxy;
use crate::shop::{IDL, Shop, serve};

#[test]
fn the_monitor_and_the_proxy_reach_etcd_over_tls() {
    let ((ca, key), client) = (certificate("etcd", "127.0.0.1"), certificate("etcd-client", "client.test"));
    let shop = serve(Server::new(Shop::new()));
    let listing = json!({ "header": { "revision": "1" }, "kvs": [{ "value": BASE64_STANDARD.encode(&shop.address) }] });
    let gateway = Server::new(service(async move |_, _| text(listing.to_string())));
    let etcd = serve(gateway.tls(ServerTls::builder(&ca, key).require_clients(&client.0).build().unwrap()));
    let url = format!("etcd://{}/shop", etcd.address);

    let monitor = |flags: &[&str]| run(&[&["monitor", "--once", "--timeout", "60s", "--targets"], flags].concat());
    monitor(&[&url, "--etcd-ca", &ca, "--etcd-cert", &client.0, "--etcd-key", &client.1]).complained(0, "1 up");
    monitor(&[&url, "--etcd-ca", &ca]).complained(1, "etcd at");
    monitor(&[&url, "--etcd-ca", &client.0]).complained(1, "certificate");
    monitor(&[&url]).complained(1, "etcd at");
    monitor(&[&shop.address, "--etcd-tls"]).complained(2, "need --targets in etcd");

    let tls = format!("{{ ca = '{ca}', cert = '{}', key = '{}' }}", client.0, client.1);
    let proxy = Proxy::with_file("etcd.toml", &format!("[backends.a]\netcd = '{url}'\netcd_tls = {tls}"));
    run(&["call", &proxy.address, "hang", "--idl", IDL]).printed(0, "null");
}
