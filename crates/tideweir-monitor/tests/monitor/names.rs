use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use tideweir_monitor::State::{Down, Up};

use crate::fleet::{Conduct, Fleet, changes, expect, seconds};

fn loopback(last: u8) -> IpAddr {
    [127, 0, 0, last].into()
}

#[tokio::test(start_paused = true)]
async fn thousands_of_names_that_resolve_slowly_or_never_delay_no_others() {
    let dead = (0..3000).map(|number| format!("n{number}.dead.test:1"));
    let targets: Vec<_> = dead.chain(["gone.live.test:1".into(), "here.live.test:1".into()]).collect();
    let resolve = async |host: String| {
        if host.ends_with("dead.test") {
            seconds(10.0).await;
        }
        if host.starts_with("here") { Ok(vec![loopback(1)]) } else { Err(io::Error::other("no such host")) }
    };
    let monitor = Fleet::default().monitor(targets.join(",")).resolver(resolve).start().await.unwrap();
    seconds(4.5).await;
    let status = monitor.fleet().status();
    let summary = |index: usize| (status.targets[index].state.label(), &*status.targets[index].reason);
    assert_eq!(summary(0), ("down", "cannot resolve: timed out after 1s"));
    assert_eq!(summary(2999), ("unknown", "the monitor is waiting for the resolver"));
    assert_eq!(summary(3000), ("down", "cannot resolve: no such host"));
    assert_eq!(summary(3001), ("up", "status ALIVE"));
}

#[tokio::test(start_paused = true)]
async fn a_name_is_followed_when_it_moves_and_kept_when_the_resolver_fails() {
    let (fleet, records) = (Fleet::default(), Arc::new(Mutex::new(vec![loopback(1)])));
    let current = records.clone();
    let resolve = move |_| std::future::ready(Ok(current.lock().clone()));
    let monitor = fleet.monitor("calc.test:1").resolver(resolve).start().await.unwrap();
    expect(&monitor, Up, "").await;

    fleet.set("127.0.0.1:1", Conduct::Fickle);
    records.lock().clear();
    seconds(70.0).await;
    assert_eq!(changes(&monitor).await, []);

    fleet.set("127.0.0.1:1", Conduct::Status(2));
    fleet.set("127.0.0.2:1", Conduct::Status(0));
    *records.lock() = vec![loopback(2)];
    expect(&monitor, Down, "status DEAD").await;
}

#[tokio::test(start_paused = true)]
async fn any_address_of_a_name_will_do() {
    let fleet = Fleet::default();
    fleet.set("127.0.0.1:1", Conduct::Fails(Errno::ADDRNOTAVAIL));
    fleet.set("127.0.0.2:1", Conduct::Unreachable);
    let monitor = fleet.monitor("calc.test:1").resolver(async |_| Ok([1, 2, 3].map(loopback).into()));
    let monitor = monitor.start().await.unwrap();
    expect(&monitor, Up, "").await;
    ["127.0.0.2:1", "127.0.0.3:1"].iter().for_each(|address| fleet.set(address, Conduct::Fails(Errno::CONNREFUSED)));
    expect(&monitor, Down, "refused").await;
}
