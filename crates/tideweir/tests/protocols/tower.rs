use std::time::Duration;

use tideweir::codec::Lines;
use tideweir::tower::{Adapter, Call, layered};
use tideweir::{Bytes, Context, Server, service};
use tokio::time::{Instant, sleep};
use tower::{ServiceBuilder, ServiceExt};

use crate::{client, exchange};

async fn pause(cx: &Context, millis: Bytes) -> Bytes {
    sleep(Duration::from_millis(str::from_utf8(&millis).unwrap().parse().unwrap())).await;
    cx.peer().to_string().into()
}

#[tokio::test(start_paused = true)]
async fn layers_limit_and_time_a_service_that_keeps_its_context() {
    let layers = ServiceBuilder::new().concurrency_limit(1).timeout(Duration::from_millis(100));
    let server = Server::new(layered(service(Lines::server, pause), layers, |error| error.to_string().into()));
    let start = Instant::now();
    assert_eq!(exchange(server, "50\n500\n50\n").await, "local\nrequest timed out\nlocal\n");
    assert_eq!(start.elapsed().as_millis(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_client_is_a_tower_service_and_a_tower_service_can_be_served() {
    let backend = client(Server::new(service(Lines::server, pause)), Lines::client);
    let tower = ServiceBuilder::new().timeout(Duration::from_millis(100)).service(backend);
    let relay = tideweir::tower::service(Lines::server, tower, |error| error.to_string().into());
    assert_eq!(exchange(Server::new(relay), "50\n500\n").await, "local\nrequest timed out\n");
}

#[tokio::test(start_paused = true)]
async fn a_service_is_a_tower_service() {
    let call = Call { cx: &Context::detached(), request: Bytes::from("1") };
    assert_eq!(Adapter::new(service(Lines::server, pause)).oneshot(call).await.unwrap(), "local");
}
