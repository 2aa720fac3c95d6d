use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use serde_json::Value;
use tideweir::Server;
use tideweir_admin::Admin;
use tideweir_http::{Client, service, text};
use tokio::sync::Notify;

use crate::get;

#[tokio::test]
async fn calls_show_in_the_metrics_and_the_json_with_names_escaped() {
    let server = Server::new(service(async |_, _| text("hi"))).bind("127.0.0.1:0").unwrap();
    let client = Client::new(server.address()).unwrap();
    for _ in 0..3 {
        client.get("/").await.unwrap();
    }
    let page = Admin::new("shop")
        .server("a\"b\\c\nd", server.handle())
        .client("stock", move || client.engine().stats())
        .counter("shop_sales_total", "Sales.", || 7)
        .bind("127.0.0.1:0")
        .unwrap();

    let metrics = get(&page, "/metrics").await.into_body();
    let total = |start: &str, end: &str| -> u64 {
        let samples = metrics.lines().filter_map(|line| line.rsplit_once(' '));
        let found = samples.filter(|(series, _)| series.starts_with(start) && series.ends_with(end));
        found.map(|(_, value)| value.parse::<u64>().unwrap()).sum()
    };
    assert_eq!(total(r#"tideweir_server_calls_total{server="a\"b\\c\nd","#, ""), 3);
    assert_eq!(total("tideweir_server_call_duration_seconds_bucket", r#"le="+Inf"}"#), 3);
    assert_eq!(total(r#"tideweir_backend_calls_total{client="stock""#, ""), 3);
    assert_eq!(total("shop_sales_total", ""), 7);

    let state: Value = serde_json::from_str(get(&page, "/state.json").await.body()).unwrap();
    assert_eq!(state["servers"][0]["name"], "a\"b\\c\nd");
    assert_eq!(state["servers"][0]["connections"], 1);
    assert_eq!(state["clients"][0]["backends"][0]["calls"], 3);
}

#[tokio::test]
async fn it_is_healthy_but_not_ready_while_the_server_drains() {
    let (entered, released) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (enter, release) = (entered.clone(), released.clone());
    let slow = service(async move |_, _| {
        enter.notify_one();
        release.notified().await;
        text("done")
    });
    let server = Server::new(slow).bind("127.0.0.1:0").unwrap();
    let page = tideweir_admin::serve(&server, "127.0.0.1:0").unwrap();
    let client = Client::new(server.address()).unwrap();
    let call = tokio::spawn(async move { client.get("/").await });
    entered.notified().await;
    assert_eq!(get(&page, "/readyz").await.status(), 200);

    tokio::join!(biased; server.shutdown(), async {
        assert_eq!(get(&page, "/readyz").await.status(), 503);
        assert_eq!(get(&page, "/healthz").await.status(), 200);
        released.notify_one();
    });
    assert_eq!(call.await.unwrap().unwrap().body(), "done");
}

#[tokio::test]
async fn it_answers_while_the_service_cannot_run_at_all() {
    let server = Server::new(service(async |_, _| text("hi"))).bind("127.0.0.1:0").unwrap();
    let page = tideweir_admin::serve(&server, "127.0.0.1:0").unwrap();
    // These calls block the only thread that the server has.
    let (mut stream, mut response) = (TcpStream::connect(page.address().to_string()).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.contains("\ntideweir_ready 1\n"), "{response}");
}

#[test]
fn a_metric_that_would_spoil_a_scrape_is_refused() {
    let complaint = |admin: Admin| admin.bind("127.0.0.1:0").unwrap_err().to_string();
    assert!(complaint(Admin::new("").gauge("open baskets", "", || 0.0)).contains("not a metric name"));
    assert!(complaint(Admin::new("").gauge("a", "", || 0.0).gauge("a", "", || 0.0)).contains("two metrics"));
}
