//! The monitor's own troubles are never blamed on a target.

use std::time::Duration;

use rustix::io::Errno;
use tideweir_monitor::State::{Down, Unknown, Up};
use tokio::time::advance;

use crate::fleet::{ALIVE, Conduct, Fleet, addresses, changes, expect, seconds};

const ONE: &str = "127.0.0.1:1";

#[tokio::test(start_paused = true)]
async fn after_a_long_stop_everything_is_unknown_until_it_is_probed_again() {
    let (fleet, all) = (Fleet::default(), addresses(100));
    all.iter().for_each(|address| fleet.set(address, Conduct::Slow(Duration::from_millis(400))));
    let monitor = fleet.watched(all.join(",")).await;
    advance(Duration::from_secs(5)).await;
    seconds(4.0).await;
    let changes = changes(&monitor).await;
    assert_eq!(changes.len(), 200);
    assert_eq!(changes.iter().filter(|(state, why)| *state == Unknown && why.contains("late by 5.0s")).count(), 100);
    let status = monitor.fleet().status();
    assert_eq!((status.count(Up), status.probes.failed), (100, 0));
    assert!(status.probes.missed >= 300);
}

#[tokio::test(start_paused = true)]
async fn a_short_stop_changes_nothing() {
    let monitor = Fleet::default().watched(addresses(100).join(",")).await;
    advance(Duration::from_millis(1200)).await;
    seconds(4.0).await;
    assert_eq!(changes(&monitor).await, []);
}

#[tokio::test(start_paused = true)]
async fn timeouts_prove_nothing_while_the_monitor_is_starved() {
    let fleet = Fleet::default();
    let monitor = fleet.watched(ONE).await;
    fleet.set(ONE, Conduct::Hung);
    for _ in 0..40 {
        advance(Duration::from_millis(300)).await;
        seconds(0.05).await;
    }
    expect(&monitor, Unknown, "the monitor was").await;
    expect(&monitor, Down, "no reply").await;
}

#[tokio::test(start_paused = true)]
async fn running_out_of_descriptors_or_ports_is_unknown() {
    for (errno, reason) in [(Errno::MFILE, "out of descriptors"), (Errno::ADDRNOTAVAIL, "the monitor cannot")] {
        let fleet = Fleet::default();
        let monitor = fleet.watched(ONE).await;
        fleet.set(ONE, Conduct::Fails(errno));
        seconds(10.0).await;
        expect(&monitor, Unknown, reason).await;
        fleet.set(ONE, ALIVE);
        expect(&monitor, Up, "").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_monitor_that_was_dropped_stops_and_vouches_for_nothing() {
    let fleet = Fleet::default();
    let view = fleet.watched(ONE).await.fleet();
    seconds(5.0).await;
    assert_eq!((view.is_probing(), view.status().count(Unknown), fleet.server(ONE).probes.len()), (false, 1, 3));
}
