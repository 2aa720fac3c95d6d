use std::time::Duration;

use tideweir::Server;
use tideweir::client::Options;
use tideweir_http::{Client, StatusCode, service, status};
use tideweir_monitor::{Monitor, Probe};

use crate::fleet::{Conduct, Fleet, addresses};

async fn verdicts(monitor: Monitor) -> Vec<String> {
    let status = monitor.timeout(Duration::from_secs(60)).once().await.unwrap();
    status.targets.iter().map(|target| format!("{}: {}", target.state, target.reason)).collect()
}

#[tokio::test(start_paused = true)]
async fn fb303_statuses_are_understood() {
    let (fleet, all) = (Fleet::default(), addresses(7));
    all.iter().zip(0..).for_each(|(address, status)| fleet.set(address, Conduct::Status(status)));
    let expected = [
        "down: status DEAD",
        "down: status STARTING",
        "up: status ALIVE",
        "down: status STOPPING",
        "down: status STOPPED",
        "up: status WARNING",
        "down: status 6, which fb303 does not define",
    ];
    assert_eq!(verdicts(fleet.monitor(all.join(","))).await, expected);
}

#[tokio::test]
async fn http_goes_by_the_status_and_tcp_by_the_connection() {
    let echo = service(async |_, request| status(request.uri().path()[1..].parse().unwrap_or(StatusCode::OK)));
    let server = Server::new(echo).bind("127.0.0.1:0").unwrap();
    let probe = async |probe| verdicts(Monitor::new(server.address()).probe(probe)).await.concat();
    let get = |path| Probe::http(Client::builder().path(path)).unwrap();
    assert_eq!(probe(get("/200")).await, "up: HTTP 200 OK");
    assert_eq!(probe(get("/302")).await, "up: HTTP 302 Found");
    assert_eq!(probe(get("/503")).await, "down: HTTP 503 Service Unavailable");
    assert_eq!(probe(Probe::tcp(Options::new())).await, "up: it accepts connections");
    assert!(Probe::http(Client::builder().path("healthz")).unwrap_err().to_string().contains("begins with /"));
}

#[tokio::test]
async fn a_long_reason_is_cut_short() {
    let server = Server::new(service(async |_, _| status(StatusCode::OK))).bind("127.0.0.1:0").unwrap();
    let probe = Probe::call(Client::builder().connector().unwrap(), Default::default(), |_| Err("€".repeat(9999)));
    let verdict = verdicts(Monitor::new(server.address()).probe(probe)).await.concat();
    assert_eq!(verdict, format!("down: {}...", "€".repeat(133)));
}
