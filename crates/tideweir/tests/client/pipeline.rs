use tideweir::client::{CallOptions, Connector, ErrorKind, Options, Pipeline};
use tideweir::{Order, Watermarks};
use tokio::time::{Instant, timeout};

use crate::mock::*;

type Outcome = (usize, Result<Option<String>, (ErrorKind, bool)>);

async fn to_peer(options: Options) -> (Pipeline<Line, usize>, Peer) {
    let (options, peer) = Peer::behind(options);
    (Connector::new(options, |_| Line).pipeline(&"peer:1".parse().unwrap()).await.unwrap(), peer)
}

async fn turn(pipeline: &mut Pipeline<Line, usize>, outcomes: &mut Vec<Outcome>) {
    let take = |tag, outcome: Result<_, tideweir::client::Error>| {
        outcomes.push((tag, outcome.map_err(|error| (error.kind(), error.may_have_run()))));
    };
    pipeline.turn(take).await.unwrap();
}

async fn finish(pipeline: &mut Pipeline<Line, usize>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    while pipeline.awaited() > 0 {
        turn(pipeline, &mut outcomes).await;
    }
    outcomes
}

#[tokio::test(start_paused = true)]
async fn every_tag_gets_its_own_reply_within_either_watermark() {
    let few_calls = Options::new().connection_calls(Watermarks::new(4, 2));
    let few_bytes = Options::new().connection_bytes(Watermarks::new(32, 16));
    for options in [few_calls, few_bytes] {
        let connector = connector(&[Server::new(Order::Any)], options);
        let mut pipeline = connector.pipeline(&"s0:1".parse().unwrap()).await.unwrap();
        let text = |tag: usize| format!("@{} call {tag}", tag * 7 % 5);
        let (mut outcomes, mut waits) = (Vec::new(), 0);
        for tag in 0..200 {
            while !pipeline.has_room() {
                assert_eq!(pipeline.call(&text(tag), &PLAIN, tag).unwrap_err().kind(), ErrorKind::Refused);
                turn(&mut pipeline, &mut outcomes).await;
                waits += 1;
            }
            pipeline.call(&text(tag), &PLAIN, tag).unwrap();
        }
        outcomes.extend(finish(&mut pipeline).await);
        assert!(waits > 20 && !outcomes.is_sorted_by_key(|(tag, _)| *tag));
        outcomes.sort_by_key(|(tag, _)| *tag);
        assert_eq!(outcomes, (0..200).map(|tag| (tag, Ok(Some(text(tag))))).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_times_out_and_its_late_reply_and_pushes_are_ignored() {
    let (mut pipeline, mut peer) = to_peer(Options::new().connection_bytes(Watermarks::new(1, 0))).await;
    let started = Instant::now();
    pipeline.call(&"slow".into(), &CallOptions::new().timeout(ms(20)), 1).unwrap();
    assert_eq!(finish(&mut pipeline).await, [(1, Err((ErrorKind::TimedOut, true)))]);
    assert_eq!(started.elapsed(), ms(20));

    pipeline.call(&"wanted".into(), &PLAIN, 2).unwrap();
    let (outcomes, ()) = tokio::join!(finish(&mut pipeline), async {
        for _ in 0..2 {
            let line = peer.read().await.unwrap();
            peer.say("- push news").await;
            peer.say(&line).await;
        }
    });
    assert_eq!(outcomes, [(2, Ok(Some("wanted".into())))]);
}

#[tokio::test(start_paused = true)]
async fn a_close_tells_each_call_whether_it_was_sent_and_then_fails_the_turn() {
    let (mut pipeline, mut peer) = to_peer(Options::new()).await;
    pipeline.send(&"note".into(), &PLAIN, 0).unwrap();
    pipeline.call(&"sent".into(), &PLAIN, 1).unwrap();
    let mut outcomes = Vec::new();
    turn(&mut pipeline, &mut outcomes).await;
    assert!(timeout(ms(5), turn(&mut pipeline, &mut outcomes)).await.is_err());
    assert!(peer.read().await.unwrap().ends_with("note"));
    drop(peer);
    pipeline.call(&"unsent".into(), &PLAIN, 2).unwrap();
    outcomes.extend(finish(&mut pipeline).await);
    let lost = |sent| Err((ErrorKind::ConnectionLost, sent));
    assert_eq!(outcomes, [(0, Ok(None)), (1, lost(true)), (2, lost(false))]);
    assert!(pipeline.is_closed() && !pipeline.has_room());
    assert_eq!(pipeline.turn(|_, _| unreachable!()).await.unwrap_err().kind(), ErrorKind::ConnectionLost);
    assert_eq!(pipeline.call(&"late".into(), &PLAIN, 3).unwrap_err().kind(), ErrorKind::ConnectionLost);
}

#[tokio::test(start_paused = true)]
async fn the_hook_runs_first() {
    let server = Server::new(Order::Serial);
    let connector = connector(std::slice::from_ref(&server), Options::new())
        .on_connect(async |client| Ok(call(&client, "@5 login").await.map(drop)?));
    let mut pipeline = connector.pipeline(&"s0:1".parse().unwrap()).await.unwrap();
    pipeline.call(&"query".into(), &PLAIN, 0).unwrap();
    assert_eq!(finish(&mut pipeline).await, [(0, Ok(Some("query".into())))]);
    assert_eq!(server.facts().calls, [(1, "@5 login".into()), (1, "query".into())]);
}
