use tideweir::client::{CallOptions, Client, Options};
use tokio::time::sleep;

use crate::mock::*;

fn ejected(client: &Client<Line>) -> Vec<bool> {
    client.stats().backends.iter().map(|backend| backend.ejected).collect()
}

#[tokio::test(start_paused = true)]
async fn equal_backends_share_the_calls() {
    let servers = servers::<4>();
    let client = client_of(&servers, Options::new());
    offer(4000, 2, |_| spawn(&client, "@5", &PLAIN)).await;
    assert!(servers.iter().all(|server| (850..1150).contains(&server.calls())));
}

#[tokio::test(start_paused = true)]
async fn a_slow_backend_gets_few_calls_until_it_recovers() {
    let servers = servers::<3>();
    servers[0].facts().latency = ms(200);
    let client = client_of(&servers, Options::new());
    offer(3000, 1, |_| spawn(&client, "@5", &PLAIN)).await;
    let while_slow = servers[0].calls();
    assert!(while_slow < 100, "{while_slow}");
    servers[0].facts().latency = ms(0);
    offer(9000, 1, |_| spawn(&client, "@5", &PLAIN)).await;
    assert!(servers[0].calls() > while_slow + 1000, "{}", servers[0].calls());
}

#[tokio::test(start_paused = true)]
async fn quick_refusals_do_not_attract_calls() {
    let servers = servers::<2>();
    let client = client_of(&servers, Options::new().eject_after(0));
    offer(200, 1, |_| spawn(&client, "@20", &PLAIN)).await;
    let before = servers[0].calls();
    servers[0].facts().refusing = true;
    offer(3000, 1, |_| spawn(&client, "@20", &PLAIN)).await;
    assert!(servers[0].calls() - before < 150, "{}", servers[0].calls() - before);
}

#[tokio::test(start_paused = true)]
async fn a_failing_backend_is_ejected_and_comes_back() {
    let servers = servers::<2>();
    let client = client_of(&servers, Options::new());
    let keyed = |index: usize| spawn(&client, "a", &CallOptions::new().key(index.to_string()));
    servers[0].facts().refusing = true;
    offer(1000, 1, keyed).await;
    assert_eq!((servers[0].calls(), ejected(&client)), (5, vec![true, false]));

    sleep(ms(10_000)).await;
    offer(1000, 1, keyed).await;
    assert_eq!((servers[0].calls(), ejected(&client)), (6, vec![true, false]));

    servers[0].facts().refusing = false;
    sleep(ms(20_000)).await;
    offer(1000, 1, keyed).await;
    assert!(servers[0].calls() > 400);
}

#[tokio::test(start_paused = true)]
async fn at_most_half_are_ejected() {
    let servers = servers::<5>();
    servers.iter().for_each(|server| server.facts().refusing = true);
    let client = client_of(&servers, Options::new());
    for _ in 0..200 {
        call(&client, "a").await.unwrap_err();
    }
    assert_eq!(ejected(&client).iter().filter(|&&out| out).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn dead_backends_fail_no_call_even_if_they_are_most() {
    let servers = servers::<5>();
    servers[1..].iter().for_each(Server::kill);
    let client = client_of(&servers, Options::new());
    offer(2000, 1, |_| spawn(&client, "@1", &PLAIN)).await;
    for _ in 0..10 {
        client.session().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn keys_stay_put_and_only_those_of_a_lost_backend_move() {
    let servers = servers::<4>();
    let owners = async |backends: &str| {
        let client = connector(&servers, Options::new()).client(backends).unwrap();
        let mut owners = Vec::new();
        for key in (0..1000).map(|key| key.to_string()) {
            client.call(&key, &CallOptions::new().key(&key)).await.unwrap();
            owners.push(servers.iter().position(|server| server.facts().calls.pop().is_some()).unwrap());
        }
        owners
    };
    let all = owners("s0:1,s1:1,s2:1,s3:1").await;
    assert!((0..4).all(|server| (200..300).contains(&all.iter().filter(|&&owner| owner == server).count())));
    assert_eq!(owners("s3:1,s1:1,s0:1,s2:1").await, all);
    let without_one = owners("s0:1,s1:1,s3:1").await;
    assert!(all.iter().zip(&without_one).all(|(before, after)| before == after || *before == 2));
    servers[2].kill();
    assert_eq!(owners("s0:1,s1:1,s2:1,s3:1").await, without_one);
}

#[tokio::test(start_paused = true)]
async fn calls_do_not_wait_for_a_host_that_is_silent() {
    let servers = servers::<2>();
    servers[0].facts().silent = true;
    let client = client_of(&servers, Options::new().timeout(ms(1000)));
    let latencies = offer(2000, 1, |_| spawn(&client, "a", &PLAIN)).await;
    assert!(latencies[410..].iter().all(|latency| latency.is_zero()));

    let alone = call(&servers[0].client(Options::new()), "a").await.unwrap_err();
    assert_eq!(alone.to_string(), "cannot connect to s0:1: the dial did not finish within connect_timeout (10s)");
}
