//! Arguments are decoded within the server's memory budget, before their calls start.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tideweir::buffer::WriteBuf;
use tideweir::{Handle, Server, Service};
use tideweir_build_tests::shop::{ShopClient, ShopService};
use tideweir_build_tests::values::Defaults;
use tideweir_thrift::{Client, Protocol, Str, Transport};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::hex;
use crate::shop::Keeper;

const MIB: usize = 1 << 20;

fn shop() -> ShopService<Keeper> {
    ShopService::new(Keeper::default())
}

fn arguments(head: &str, zeros: usize) -> WriteBuf {
    let mut arguments = WriteBuf::new();
    arguments.put(&hex(head));
    arguments.put(&vec![0; zeros]);
    arguments
}

/// Each call of 150 kB decodes to 3.6 MB, and the middleware lets one in at a time, as a limit on concurrency would.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lists_that_decode_to_more_than_the_budget_together_are_all_answered_within_it() {
    const BUDGET: usize = 16 * MIB;
    let watch = Arc::new((Semaphore::new(1), std::sync::OnceLock::<Handle>::new(), AtomicUsize::new(0)));
    let shared = watch.clone();
    let service = shop().wrap(async move |cx, request, next| {
        let (turn, server, peak) = &*shared;
        let _turn = turn.acquire().await;
        peak.fetch_max(server.get().unwrap().stats().memory_held, SeqCst);
        next.call(cx, request).await
    });
    let server = Server::new(service).memory_budget(BUDGET).bind("127.0.0.1:0").unwrap();
    watch.1.set(server.handle()).unwrap();

    let (words, mut clients) = (Arc::new(vec![Str::default(); 150_000]), JoinSet::new());
    for (_, transport) in (0..12).zip([Transport::Framed, Transport::Buffered, Transport::Header].into_iter().cycle()) {
        let builder = Client::builder().transport(transport).protocol(Protocol::Compact).zlib(true);
        let (client, words) = (ShopClient::from(builder.build(server.address()).unwrap()), words.clone());
        clients.spawn(async move { client.words(&words).await.unwrap().len() });
    }
    assert_eq!(ShopClient::new(server.address()).unwrap().add(1, 2).await.unwrap(), 3);
    assert_eq!(clients.join_all().await, [150_000; 12]);
    let peak = watch.2.load(SeqCst);
    assert!((3 * MIB..BUDGET + 8 * MIB).contains(&peak), "the peak was {peak}");
}

#[tokio::test]
async fn a_call_that_decodes_to_more_than_the_whole_budget_is_answered() {
    let server = Server::new(shop()).memory_budget(MIB).bind("127.0.0.1:0").unwrap();
    let words = vec![Str::default(); 200_000];
    assert!(ShopClient::new(server.address()).unwrap().words(&words).await.unwrap() == words);
}

#[tokio::test]
async fn a_refusal_names_the_setting_and_fails_only_its_call() {
    let server = Server::new(shop()).max_decoded_size(16 * MIB).max_depth(3).bind("127.0.0.1:0").unwrap();
    let client = ShopClient::new(server.address()).unwrap();
    let refusal = async |method, arguments| client.raw().call(method, arguments).await.unwrap_err().to_string();

    let error = refusal("heavy", arguments("0f 0001 0c 00080000", 0x80001)).await;
    assert!(error.contains("max_decoded_size") && error.contains("the limit is 16777216"), "{error}");
    for method in ["heavy", "add"] {
        let error = refusal(method, arguments(&"0c 0009".repeat(3), 4)).await;
        assert!(error.contains("max_depth") && error.contains("the limit of 3"), "{error}");
    }
    assert_eq!(client.heavy(&[Defaults::default()]).await.unwrap(), [Defaults::default()]);
}

#[tokio::test]
async fn middleware_may_run_a_request_twice() {
    let service = shop().wrap(async |cx, request, next| {
        next.call(cx, request.clone()).await;
        next.call(cx, request).await
    });
    let server = Server::new(service).bind("127.0.0.1:0").unwrap();
    let words = [Str::from("ebb"), Str::from("flow")];
    assert_eq!(ShopClient::new(server.address()).unwrap().words(&words).await.unwrap(), words);
}
