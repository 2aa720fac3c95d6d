//! Generated clients calling generated servers.

use std::sync::mpsc;
use std::time::Duration;

use tideweir::{Running, Server};
use tideweir_build_tests::shop::*;
use tideweir_build_tests::values::Keys;
use tideweir_thrift::{Bytes, CallError, Client, ExceptionKind, Str, Transport};

use crate::PROTOCOLS;
use crate::shop::Keeper;

fn serve(keeper: Keeper) -> (Running, ShopClient) {
    let server = Server::new(ShopService::new(keeper)).bind("127.0.0.1:0").unwrap();
    let client = ShopClient::new(server.address()).unwrap();
    (server, client)
}

#[track_caller]
fn application<T, E: std::fmt::Debug>(result: Result<T, CallError<E>>) -> (ExceptionKind, String) {
    match result.err() {
        Some(CallError::Application(exception)) => (exception.kind, exception.message),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn calls_work_in_every_protocol() {
    let (server, _) = serve(Keeper::default());
    for protocol in PROTOCOLS {
        let client = ShopClient::from(Client::builder().protocol(protocol).build(server.address()).unwrap());
        let keys = Keys { by_set: Some([([1].into(), true)].into()), ..Keys::default() };
        assert_eq!(client.add(1, 2).await.unwrap(), 3);
        assert_eq!(client.keys(&keys).await.unwrap(), keys);
        assert!(client.healthy().await.unwrap(), "an inherited method");
        client.buy("bread").await.unwrap();
        assert_eq!(client.look_up("x").await.unwrap_err().declared(), Some(&Missing { name: "x".into() }));
    }
}

#[tokio::test]
async fn declared_exceptions_are_typed() {
    let (server, client) = serve(Keeper::default());
    assert!(matches!(client.buy("late").await, Err(CallError::Declared(ShopBuyError::Closed(_)))));
    assert!(matches!(client.buy("x").await, Err(CallError::Declared(ShopBuyError::Missing(_)))));
    assert!(matches!(client.twice(false).await, Err(CallError::Declared(TwiceError::First(_)))));
    assert!(matches!(client.twice(true).await, Err(CallError::Declared(TwiceError::Second(_)))));
    server.shutdown().await;
}

#[tokio::test]
async fn other_errors_become_application_exceptions() {
    let (_server, client) = serve(Keeper::default());
    let internal = |message: &str| (ExceptionKind::INTERNAL_ERROR, message.to_owned());
    assert_eq!(application(client.look_up("number").await), internal("invalid digit found in string"));
    assert_eq!(application(client.look_up("closed").await), internal("Closed"));
    assert_eq!(application(client.look_up("code").await), (ExceptionKind(42), "custom".into()));
}

#[tokio::test]
async fn a_backend_that_did_not_run_the_call_is_an_ordinary_failure() {
    let backend = Server::new(tideweir_build_tests::values_2::HealthService::new(Keeper::default()));
    let backend = backend.bind("127.0.0.1:0").unwrap();
    let supplier = ShopClient::new(backend.address()).unwrap();
    assert!(!supplier.add(1, 2).await.unwrap_err().may_have_run());

    let (_server, client) = serve(Keeper { supplier: Some(supplier), ..Keeper::default() });
    let error = client.add(1, 2).await.unwrap_err();
    assert!(error.may_have_run() && !error.is_refused(), "{error}");
}

#[tokio::test]
async fn a_client_with_another_idl_fails_one_call_at_a_time() {
    let (_server, client) = serve(Keeper::default());
    let session = client.session().await.unwrap();
    let older = OlderShopClient::from(session.raw().clone());

    let missing = "bad arguments: the required field echo.data is missing";
    assert_eq!(application(older.echo().await), (ExceptionKind::PROTOCOL_ERROR, missing.into()));
    assert_eq!(application(older.add(1).await).0, ExceptionKind::MISSING_RESULT);
    assert!(application(older.buy("late").await).1.contains("does not declare (field 3)"));
    assert!(matches!(older.removed().await, Err(CallError::UnknownMethod(_))));
    assert_eq!(session.add(1, 2).await.unwrap(), 3);
}

#[tokio::test]
async fn a_oneway_call_runs_before_the_next() {
    let (_server, client) = serve(Keeper::default());
    let session = client.session().await.unwrap();
    session.note(5).await.unwrap();
    assert_eq!(session.total().await.unwrap(), 5);
}

#[tokio::test]
async fn settings_apply_to_a_copy_of_the_client() {
    let (server, _) = serve(Keeper::default());
    let client = ShopClient::from(Client::builder().transport(Transport::Header).build(server.address()).unwrap());
    assert!(client.with_timeout(Duration::from_millis(1)).look_up("slow").await.unwrap_err().is_timeout());

    let (seen, headers) = mpsc::channel();
    let traced = client.with_header("trace", "7").on_reply_headers(move |headers| seen.send(headers.clone()).unwrap());
    traced.healthy().await.unwrap();
    assert!(headers.try_recv().unwrap().iter().any(|(name, value)| name == "trace" && value == "7"));
}

#[tokio::test]
async fn large_messages_of_every_kind_arrive_whole() {
    let (_server, client) = serve(Keeper::default());
    let data = Bytes::from(vec![9; 3 << 20]);
    assert!(client.echo(data.clone()).await.unwrap() == data);
    for words in [vec![Str::from("word"); 300_000], vec!["x".repeat(3 << 20).into()]] {
        assert!(client.words(&words).await.unwrap() == words);
    }
}

#[test]
fn the_blocking_client_needs_no_runtime() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (server, _) = runtime.block_on(async { serve(Keeper::default()) });
    let client = ShopBlockingClient::new(server.address()).unwrap();
    assert_eq!(client.session().unwrap().add(1, 2).unwrap(), 3);
    assert!(client.look_up("x").unwrap_err().declared().is_some());
}
