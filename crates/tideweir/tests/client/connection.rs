use std::time::Duration;

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::client::{CallOptions, Connector, ErrorKind, Options, block_on};
use tideweir::codec::{ClientCodec, Envelope, Handshake, ProtocolError, Received, Symptom};
use tideweir::{Order, Watermarks};
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn replies_are_matched_by_id_in_any_order() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let (first, second) = (spawn(&client, "a", &PLAIN), spawn(&client, "b", &PLAIN));
    let (a, b) = (peer.read().await.unwrap(), peer.read().await.unwrap());
    peer.say(&b).await;
    assert_eq!(second.await.unwrap().0.unwrap(), "b");
    peer.say(&a).await;
    assert_eq!(first.await.unwrap().0.unwrap(), "a");
}

#[tokio::test(start_paused = true)]
async fn a_new_call_does_not_overtake_one_that_waits_for_room() {
    let (client, mut peer) = Peer::session(Options::new().connection_calls(Watermarks::new(1, 0))).await;
    let eager = client.clone();
    tokio::spawn(async move { (call(&eager, "first").await, call(&eager, "third").await) });
    settle().await;
    let _second = spawn(&client, "second", &PLAIN);
    for expected in ["first", "second", "third"] {
        settle().await;
        let line = peer.read().await.unwrap();
        assert!(line.ends_with(expected), "{line}");
        peer.say(&line).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_reply_never_reaches_another_caller() {
    for by_position in [false, true] {
        let (client, mut peer) = Peer::session(Options::new()).await;
        assert!(timeout(ms(5), call(&client, "dropped")).await.is_err());
        let (outcome, took) = spawn(&client, "expired", &CallOptions::new().timeout(ms(20))).await.unwrap();
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.may_have_run(), took), (ErrorKind::TimedOut, true, ms(20)));

        let wanted = spawn(&client, "wanted", &PLAIN);
        for _ in 0..3 {
            let line = peer.read().await.unwrap();
            peer.say(&if by_position { format!("- {}", line.split_once(' ').unwrap().1) } else { line }).await;
        }
        assert_eq!(wanted.await.unwrap().0.unwrap(), "wanted");
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_retired_when_an_abandoned_call_grows_old() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    assert!(timeout(ms(5), call(&client, "abandoned")).await.is_err());
    let patient = spawn(&client, "patient", &PLAIN);
    sleep(Duration::from_secs(11)).await;
    let refused = call(&client, "too late").await.unwrap_err();
    assert_eq!((refused.kind(), refused.may_have_run()), (ErrorKind::ConnectionLost, false));

    let (_, line) = (peer.read().await, peer.read().await.unwrap());
    peer.say(&line).await;
    assert_eq!(patient.await.unwrap().0.unwrap(), "patient");
    assert_eq!(peer.read().await, None);
}

#[tokio::test(start_paused = true)]
async fn calls_dropped_at_any_moment_leak_nothing() {
    let server = Server::new(Order::Any);
    let client = server.client(Options::new().max_connections(2).connection_calls(Watermarks::new(8, 4)));
    let tasks = (0..64).map(|seed| {
        let client = client.clone();
        tokio::spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            for index in 0..50 {
                let text = format!("@{} {seed} {index}", random.u64(..6));
                if let Ok(reply) = timeout(ms(random.u64(..20)), call(&client, &text)).await {
                    assert_eq!(reply.unwrap(), text);
                }
            }
        })
    });
    for task in tasks.collect::<Vec<_>>() {
        task.await.unwrap();
    }
    sleep(ms(10)).await;
    let stats = &client.stats().backends[0];
    assert_eq!((stats.in_flight, stats.waiting, stats.calls), (0, 0, server.calls() as u64));
    drop(client);
    settle().await;
    assert_eq!(server.facts().open, 0);
}

#[tokio::test(start_paused = true)]
async fn it_keeps_reading_while_its_writes_are_blocked() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let text = "x".repeat(20_000);
    let calls: Vec<_> = (0..40).map(|_| spawn(&client, &text, &PLAIN)).collect();
    // The peer reads no more until its reply, far larger than the pipe, has been taken.
    for _ in 0..40 {
        let line = peer.read().await.unwrap();
        peer.say(&line).await;
    }
    for call in calls {
        assert_eq!(call.await.unwrap().0.unwrap(), text);
    }
}

#[tokio::test(start_paused = true)]
async fn callers_wait_unsent_while_the_server_stalls() {
    let (client, _peer) = Peer::session(Options::new().timeout(ms(500))).await;
    let calls: Vec<_> = (0..1000).map(|_| spawn(&client, "x".repeat(10_000), &PLAIN)).collect();
    let mut buffered = 0;
    for call in calls {
        let (outcome, took) = call.await.unwrap();
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), took), (ErrorKind::TimedOut, ms(500)));
        buffered += usize::from(error.may_have_run());
    }
    assert_eq!(buffered, (128_usize << 10).div_ceil(10_000));
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_says_which_calls_may_have_run() {
    let (client, peer) = Peer::session(Options::new()).await;
    let (written, queued) = (spawn(&client, "x".repeat(5000), &PLAIN), spawn(&client, "behind", &PLAIN));
    settle().await;
    drop(peer);
    for (call, may_have_run) in [(written, true), (queued, false)] {
        let error = call.await.unwrap().0.unwrap_err();
        assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::ConnectionLost, may_have_run));
    }
    assert_eq!(client.connection().unwrap().closed().await.kind(), ErrorKind::ConnectionLost);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_says_goodbye_has_not_run_the_rest() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let (first, second) = (spawn(&client, "a", &PLAIN), spawn(&client, "b", &PLAIN));
    settle().await;
    peer.say("- goodbye").await;
    assert_eq!(first.await.unwrap().0.unwrap(), "goodbye");
    assert!(!second.await.unwrap().0.unwrap_err().may_have_run());
}

#[tokio::test(start_paused = true)]
async fn a_reply_can_end_with_the_connection() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let pending = spawn(&client, "a", &PLAIN);
    peer.read().await;
    peer.output.write_all(b"until eof: all of it").await.unwrap();
    drop(peer);
    assert_eq!(pending.await.unwrap().0.unwrap(), "all of it");
}

#[tokio::test(start_paused = true)]
async fn a_second_reply_to_one_call_is_an_error() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let first = spawn(&client, "a", &PLAIN);
    let line = peer.read().await.unwrap();
    peer.say(&line).await;
    first.await.unwrap().0.unwrap();
    let second = spawn(&client, "b", &PLAIN);
    peer.read().await;
    peer.say(&line).await;
    let error = second.await.unwrap().0.unwrap_err();
    assert_eq!(error.to_string(), "bad reply from peer:1 (the call may have run): it answers no call in flight");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_replied_is_diagnosed() {
    for (symptom, kind) in
        [("Closed", ErrorKind::ConnectionLost), ("Garbage", ErrorKind::Protocol), ("Silent", ErrorKind::TimedOut)]
    {
        let (client, mut peer) = Peer::session(Options::new()).await;
        let pending = spawn(&client, "a", &PLAIN);
        peer.read().await;
        match symptom {
            "Closed" => peer.output.shutdown().await.unwrap(),
            "Garbage" => peer.say("???").await,
            _ => {}
        }
        let error = pending.await.unwrap().0.unwrap_err();
        assert_eq!((error.kind(), error.hint()), (kind, Some(symptom)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_oneway_call_ends_when_it_is_written_and_a_stray_reply_is_ignored() {
    let (client, mut peer) = Peer::session(Options::new()).await;
    let long = "x".repeat(5000);
    let mut sending = Box::pin(client.send(&long, &PLAIN));
    assert!(timeout(ms(5), &mut sending).await.is_err());
    let (sent, line) = tokio::join!(sending, peer.read());
    sent.unwrap();
    peer.say(&line.unwrap()).await;

    let next = spawn(&client, "next", &PLAIN);
    let line = peer.read().await.unwrap();
    peer.say(&line).await;
    assert_eq!(next.await.unwrap().0.unwrap(), "next");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_be_encoded_fails_alone() {
    let client = Server::new(Order::Serial).client(Options::new());
    let error = call(&client, "two\nlines").await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Invalid, false));
    assert_eq!(call(&client, "one line").await.unwrap(), "one line");
}

#[tokio::test(start_paused = true)]
async fn the_time_left_travels_with_the_call() {
    let client = Server::new(Order::Serial).client(Options::new());
    assert_eq!(call(&client, "$timeout").await.unwrap(), "30000");
    let in_a_minute = CallOptions::new().deadline(tokio::time::Instant::now() + ms(60_000));
    assert_eq!(spawn(&client, "$timeout", &in_a_minute).await.unwrap().0.unwrap(), "60000");
    let endless = CallOptions::new().timeout(Duration::MAX);
    assert_eq!(spawn(&client, "@99000 $timeout", &endless).await.unwrap().0.unwrap(), "@99000 none");
    let expired = spawn(&client, "a", &CallOptions::new().timeout(Duration::ZERO)).await.unwrap().0.unwrap_err();
    assert_eq!((expired.kind(), expired.may_have_run()), (ErrorKind::TimedOut, false));
}

/// Says `hello` from a thread that may block, and needs `welcome`.
struct Greeting {
    steps: u32,
    home: std::thread::ThreadId,
}

impl ClientCodec for Greeting {
    type Request = String;
    type Response = String;

    fn handshake(&mut self, input: &mut ReadBuf, out: &mut WriteBuf) -> Result<Handshake, ProtocolError> {
        self.steps += 1;
        match (self.steps, input.get(..8)) {
            (1, _) => return Ok(Handshake::Block),
            (2, _) => {
                assert_ne!(std::thread::current().id(), self.home);
                out.put(b"hello\n");
            }
            (_, None) => {}
            (_, Some(b"welcome\n")) => {
                input.skip(8);
                return Ok(Handshake::Done);
            }
            _ => return Err("not welcome".into()),
        }
        Ok(Handshake::Read)
    }

    fn encode(&mut self, request: &String, call: Envelope<'_>, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        Line.encode(request, call, out)
    }

    fn decode(&mut self, input: &mut ReadBuf) -> Received<Self> {
        Line.decode(input)
    }

    fn diagnose(&self, symptom: Symptom, input: &[u8]) -> Option<String> {
        Line.diagnose(symptom, input)
    }
}

#[tokio::test(start_paused = true)]
async fn a_handshake_comes_before_the_first_call() {
    let greet = async |answer| {
        let (options, mut peer) = Peer::behind(Options::new());
        let connector = Connector::new(options, |_| Greeting { steps: 0, home: std::thread::current().id() });
        let serve = async {
            assert_eq!(peer.read().await.unwrap(), "hello");
            peer.say(answer).await;
        };
        let endpoint = "peer:1".parse().unwrap();
        tokio::join!(connector.connect(&endpoint), serve).0
    };
    assert_eq!(greet("welcome\n- push early").await.unwrap().pushed().await.unwrap(), "early");
    assert_eq!(greet("go away").await.unwrap_err().to_string(), "cannot connect to peer:1: not welcome; Garbage");
    assert_eq!(greet("wel").await.unwrap_err().hint(), Some("Silent"));
}

#[test]
fn threads_without_async_share_a_client() {
    let client = Server::new(Order::Any).client(Options::new());
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let client = &client;
            threads.spawn(move || {
                for text in (0..100).map(|index| format!("{thread} {index}")) {
                    assert_eq!(block_on(call(client, &text)).unwrap(), text);
                }
            });
        }
    });
}

#[test]
fn connections_are_still_watched_when_a_busy_blocking_caller_stops() {
    let server = Server::new(Order::Any);
    let session = block_on(server.client(Options::new()).session()).unwrap();
    let started = std::time::Instant::now();
    while started.elapsed() < ms(100) {
        assert_eq!(block_on(call(&session, "a")).unwrap(), "a");
    }
    let (closed, has_closed) = std::sync::mpsc::channel();
    block_on(async {
        tokio::spawn(async move { closed.send(session.connection().unwrap().closed().await.kind()) });
    });
    server.close_connections();
    assert_eq!(has_closed.recv_timeout(Duration::from_secs(60)), Ok(ErrorKind::ConnectionLost));
}

#[test]
fn a_client_outlives_the_runtime_that_first_used_it() {
    let client = Server::new(Order::Any).client(Options::new());
    for _ in 0..3 {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        assert_eq!(runtime.block_on(call(&client, "a")).unwrap(), "a");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn many_threads_contending_for_little_room_all_get_their_own_replies() {
    let small = Options::new().connection_calls(Watermarks::new(4, 2)).max_connections(2);
    let server = Server::new(Order::InOrder);
    let pooled = server.client(small.clone());
    for client in [pooled.session().await.unwrap(), pooled, server.client(small.max_in_flight(3))] {
        let tasks = (0..32).map(|task| {
            let (client, options) = (client.clone(), CallOptions::new().caller(task % 4));
            tokio::spawn(async move {
                for text in (0..100).map(|index| format!("{task} {index}")) {
                    assert_eq!(client.call(&text, &options).await.unwrap(), text);
                }
            })
        });
        for task in tasks.collect::<Vec<_>>() {
            task.await.unwrap();
        }
    }
}
