//! Order, probes and closing, where calls are forwarded message by message.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::rig::{EXCEPTION, Message, ONEWAY, Peer, REPLY, Rig, TRANSLATE};

const PROBE: &str = "__tideweir_probe__";
const TWO_GROUPS: &str = "backends = { a.addresses = 'a:1', b.addresses = 'b:1' }
    routes = [{ method = 'b_*', to = 'b' }, { to = 'a' }]";

/// A client and its backend connection, on which `echo` has been answered once.
async fn session(rig: &mut Rig) -> (Peer, Peer) {
    let mut client = rig.connect();
    let serve = async {
        let mut server = rig.accept().await;
        server.answer().await;
        server
    };
    let ((), server) = tokio::join!(client.echo(1), serve);
    (client, server)
}

#[tokio::test(start_paused = true)]
async fn calls_of_every_kind_and_size_reach_the_backend_in_order() {
    let mut rig = Rig::new(TRANSLATE);
    let (mut client, mut server) = session(&mut rig).await;
    let call = |n: usize| {
        let call = Message::call("echo", 0, if n.is_multiple_of(100) { 200_000 + n } else { n });
        if n.is_multiple_of(3) { call.with_kind(ONEWAY) } else { call }
    };
    let bytes: Vec<_> = (0..2000).flat_map(|n| call(n).framed()).collect();
    tokio::spawn(async move {
        let (mut reader, mut writer) = tokio::io::split(&mut client.0);
        let (mut bytes, mut sink) = (&bytes[..], tokio::io::sink());
        let _ = tokio::join!(tokio::io::copy(&mut bytes, &mut writer), tokio::io::copy(&mut reader, &mut sink));
    });
    for n in 0..2000 {
        let arrived = server.receive().await;
        assert!(Message { id: 0, ..arrived.clone() } == call(n), "call {n} is out of place");
        if arrived.kind != ONEWAY {
            server.send(&arrived.with_kind(REPLY)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_that_has_been_answered_is_neither_probed_nor_timed() {
    let mut rig = Rig::new(TRANSLATE);
    let (mut client, mut server) = session(&mut rig).await;
    assert!(client.hears_nothing().await);
    client.send(&Message::call("echo", 5, 1)).await;
    let call = server.receive().await;
    assert!(server.hears_nothing().await);
    server.send(&call.with_kind(REPLY)).await;
    assert_eq!(client.receive().await, Message::call("echo", 5, 1).with_kind(REPLY));
}

#[tokio::test(start_paused = true)]
async fn unmarked_oneway_calls_of_many_times_the_budget_arrive_and_free_their_memory() {
    let mut rig = Rig::new(TRANSLATE);
    let (mut client, mut server) = session(&mut rig).await;
    let serve = async {
        let mut notes = 0;
        loop {
            let call = server.receive().await;
            match call.name.strip_prefix("Log:") {
                Some(PROBE) => server.send(&call.with_kind(EXCEPTION)).await,
                Some(_) => notes += 1,
                None => return notes,
            }
        }
    };
    let send = async {
        client.write(&Message::call("Log:note", 0, 500_000).framed().repeat(40)).await;
        sleep(Duration::from_secs(10)).await;
        assert_eq!(rig.running.handle().stats().memory_held, 0);
        client.send(&Message::call("last", 0, 0).with_kind(ONEWAY)).await;
    };
    assert_eq!(tokio::join!(serve, send).0, 40);
    assert!(client.hears_nothing().await);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_a_probe_overtook_still_arrives() {
    let mut rig = Rig::new(TRANSLATE);
    let (mut client, mut server) = session(&mut rig).await;
    client.send(&Message::call("slow", 9, 1)).await;
    let (slow, probe) = (server.receive().await, server.receive().await);
    assert_eq!(probe.name, PROBE);
    server.send(&probe.with_kind(EXCEPTION)).await;
    assert!(client.hears_nothing().await);
    server.send(&slow.with_kind(REPLY)).await;
    assert_eq!(client.receive().await, Message::call("slow", 9, 1).with_kind(REPLY));
}

#[tokio::test(start_paused = true)]
async fn a_call_to_another_group_waits_for_those_before_it() {
    let mut rig = Rig::new(TWO_GROUPS);
    let (mut client, mut a) = session(&mut rig).await;
    client.write(&[Message::call("echo", 1, 1).framed(), Message::call("b_echo", 2, 1).framed()].concat()).await;
    let first = a.receive().await;
    sleep(Duration::from_secs(5)).await;
    assert!(!rig.has_dialled());
    a.send(&first.with_kind(REPLY)).await;
    let mut b = rig.accept().await;
    b.answer().await;
    assert_eq!([client.receive().await.id, client.receive().await.id], [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_or_answered_after_a_call_that_is_lost() {
    let mut rig = Rig::new(TWO_GROUPS);
    let (mut client, mut a) = session(&mut rig).await;
    client.write(&[Message::call("echo", 1, 1).framed(), Message::call("b_echo", 2, 1).framed()].concat()).await;
    a.receive().await;
    drop(a);
    assert_eq!(client.frame().await, None);
    assert!(!rig.has_dialled());
}

#[tokio::test(start_paused = true)]
async fn a_session_outlives_a_shutdown_until_connections_are_closed() {
    let mut rig = Rig::new(TRANSLATE);
    let (mut client, mut server) = session(&mut rig).await;
    let shutdown = tokio::spawn(rig.running.shutdown());
    assert!(client.hears_nothing().await);
    tokio::join!(client.echo(1), server.answer());

    let began = Instant::now();
    rig.proxy.close_connections();
    assert_eq!((client.frame().await, server.frame().await), (None, None));
    drop(client);
    shutdown.await.unwrap();
    assert!(began.elapsed() < Duration::from_secs(5));
}
