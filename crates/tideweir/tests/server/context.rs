use std::sync::atomic::Ordering::SeqCst;

use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::lines::*;

#[tokio::test]
async fn a_handler_knows_its_peer() {
    let (server, _) = start(|server| server);
    let stream = TcpStream::connect(server.address().to_string()).await.unwrap();
    let address = stream.local_addr().unwrap();
    assert_eq!(Client(BufReader::new(Box::new(stream))).call("peer").await, address.to_string());
}

#[tokio::test(start_paused = true)]
async fn state_belongs_to_one_connection() {
    let (server, _) = start(|server| server);
    let (mut first, mut second) = (Client::attach(&server), Client::attach(&server));
    assert_eq!([first.call("count").await, first.call("count").await, second.call("count").await], ["1", "2", "1"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_cancelled_at_its_deadline() {
    let (server, probe) = start(|server| server);
    let (mut client, began) = (Client::attach(&server), Instant::now());
    assert_eq!(client.call("within 70: watch").await, "ok");
    assert_eq!((began.elapsed(), probe.cancelled.load(SeqCst)), (millis(70), 1));
    assert_eq!(client.call("deadline").await, "None");
}

#[tokio::test(start_paused = true)]
async fn stats_count_by_method_and_do_not_grow_with_unknown_names() {
    let (server, _) = start(|server| server);
    let methods = stats(&server).methods.len();
    let unknown: String = (0..100).map(|index| format!("verb{index}\n")).collect();
    crowd(&server, 1, &(unknown + "sleep 100\nsleep 100\npanic\n")).await[0].replies(103).await;

    let stats = stats(&server);
    let counts = |name| stats.method(name).map(|method| (method.calls, method.errors));
    assert_eq!([counts("sleep"), counts("panic"), counts("(other)")], [Some((2, 0)), Some((1, 1)), Some((100, 100))]);
    assert_eq!(stats.methods.len(), methods);
    let latency = &stats.method("sleep").unwrap().latency;
    assert!((millis(100)..=millis(125)).contains(&latency.quantile(0.5)), "{latency:?}");
    assert_eq!(latency.sum(), millis(200));
}
