//! Large messages, slow peers and shortages, in every mode.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::rig::{MODES, Message, REPLY, Rig, sized};

#[tokio::test(start_paused = true)]
async fn clients_that_trickle_large_calls_do_not_hold_up_smaller_ones() {
    for mode in MODES {
        let (rig, mut tricklers) = (Rig::with_server(mode), JoinSet::new());
        for _ in 0..3 {
            let (mut client, call) = (rig.connect(), Message::call("echo", 0, 6 << 20).framed());
            tricklers.spawn(async move {
                client.write(&call[..5 << 20]).await;
                for byte in call[5 << 20..].chunks(1) {
                    sleep(Duration::from_secs(5)).await;
                    client.write(byte).await;
                }
            });
        }
        sleep(Duration::from_secs(1)).await;
        let began = Instant::now();
        for len in [10, 100_000, 1 << 20] {
            rig.connect().echo(len).await;
        }
        assert!(began.elapsed() < Duration::from_secs(2), "{mode}: it took {:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn downloads_of_many_times_the_budget_all_arrive() {
    for mode in MODES {
        let (rig, mut clients) = (Rig::with_server(mode), JoinSet::new());
        for _ in 0..32 {
            let mut client = rig.connect();
            clients.spawn(async move {
                client.write(&Message::call("blob", 0, 0).framed().repeat(2)).await;
                let expected = Message::call("blob", 0, 1 << 20).with_kind(REPLY).framed().repeat(2);
                for part in expected.chunks(50_000) {
                    let mut arrived = vec![0; part.len()];
                    if client.0.read_exact(&mut arrived).await.is_err() || arrived != part {
                        return false;
                    }
                    sleep(Duration::from_millis(100)).await;
                }
                true
            });
        }
        let served = tokio::time::timeout(Duration::from_secs(600), clients.join_all()).await.expect(mode);
        assert_eq!(served, [true; 32], "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn compressed_replies_count_at_their_true_size() {
    for share in [true, false] {
        let mut rig = Rig::new(&format!("share = {share}\nbackends.a = {{ addresses = 'a:1', transport = 'header' }}"));
        let (asked, large) = (Arc::new(AtomicUsize::new(0)), Message::call("blob", 0, 1 << 20).with_kind(REPLY));
        let (count, reply) = (asked.clone(), large.clone());
        rig.on_dial(move |mut server| {
            let (count, reply) = (count.clone(), reply.clone());
            tokio::spawn(async move {
                while let Some(call) = server.frame().await {
                    count.fetch_add(1, SeqCst);
                    let id = *call[4..].first_chunk().unwrap();
                    server.write(&deflated(&Message { id: i32::from_be_bytes(id), ..reply.clone() })).await;
                }
            });
        });
        let mut clients: Vec<_> = (0..25).map(|_| rig.connect()).collect();
        let mut first = clients.remove(0);
        first.send(&Message::call("blob", 0, 0)).await;
        assert!(first.receive().await == large);

        for client in &mut clients {
            client.send(&Message::call("blob", 0, 0)).await;
        }
        sleep(Duration::from_secs(5)).await;
        let held = asked.load(SeqCst) - 1;
        assert!(held <= 8, "share = {share}: {held} MiB are held for clients that do not read");
        let readers: JoinSet<_> = clients.into_iter().map(|mut client| async move { client.receive().await }).collect();
        assert!(readers.join_all().await.iter().all(|reply| *reply == large));
    }
}

/// The message in THeader, compressed.
fn deflated(message: &Message) -> Vec<u8> {
    let payload = miniz_oxide::deflate::compress_to_vec_zlib(&message.unframed(), 1);
    sized(&[b"\x0f\xff\0\0", &message.id.to_be_bytes()[..], b"\0\x01\0\x01\x01\0", &payload].concat())
}

#[tokio::test(start_paused = true)]
async fn idle_connections_hold_none_of_the_budget() {
    for mode in MODES {
        let (rig, mut clients) = (Rig::with_server(mode), Vec::new());
        // One read buffer for each would be several times the budget.
        for _ in 0..300 {
            let mut client = rig.connect();
            client.echo(10).await;
            clients.push(client);
        }
        sleep(Duration::from_secs(1)).await;
        let stats = rig.running.handle().stats();
        assert_eq!((stats.connections, stats.memory_held), (300, 0), "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_waits_until_its_dial_finds_a_descriptor() {
    for mode in MODES {
        let rig = Rig::with_server(mode);
        rig.is_out_of_descriptors.store(true, SeqCst);
        let mut client = rig.connect();
        let relief = async {
            sleep(Duration::from_secs(60)).await;
            rig.is_out_of_descriptors.store(false, SeqCst);
        };
        tokio::join!(client.echo(10), relief);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_reading_is_closed_only_after_the_stall_timeout() {
    for mode in &MODES[1..] {
        let rig = Rig::with_server(mode);
        let (mut pausing, mut deaf) = (rig.connect(), rig.connect());
        for client in [&mut pausing, &mut deaf] {
            client.write(&Message::call("blob", 0, 0).framed().repeat(8)).await;
        }
        sleep(Duration::from_secs(20)).await;
        rig.connect().echo(10).await;
        for _ in 0..8 {
            assert_eq!(pausing.receive().await.kind, REPLY, "{mode}");
        }
        sleep(Duration::from_secs(120)).await;
        let mut rest = Vec::new();
        deaf.0.read_to_end(&mut rest).await.unwrap();
        assert!(rest.len() < 1 << 20, "{mode}");
    }
}
