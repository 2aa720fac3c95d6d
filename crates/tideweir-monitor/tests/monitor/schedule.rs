use std::time::Duration;

use rustix::io::Errno;
use tideweir_monitor::State::{Down, Up};
use tokio::time::Instant;

use crate::fleet::{ALIVE, Conduct, Fleet, addresses, changes, expect, seconds};

const ONE: &str = "127.0.0.1:1";

#[tokio::test(start_paused = true)]
async fn three_failures_in_a_row_make_it_down_and_two_successes_up() {
    let fleet = Fleet::default();
    let monitor = fleet.watched(ONE).await;
    for (status, expected) in [0, 0, 2, 0, 0, 0, 2, 0, 2, 2].into_iter().zip("-----d---u".chars()) {
        fleet.set(ONE, Conduct::Status(status));
        seconds(1.0).await;
        let change = changes(&monitor).await.first().and_then(|(state, _)| state.label().chars().next());
        assert_eq!(change.unwrap_or('-'), expected);
    }
    assert_eq!(fleet.server(ONE).dials, 1);
    assert_eq!(&*monitor.fleet().status().targets[0].last_error.as_ref().unwrap().1, "status DEAD");
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_is_named_within_four_intervals_and_recovers() {
    for (conduct, reason) in [
        (Conduct::Hung, "no reply: timed out after 1s"),
        (Conduct::Slow(Duration::from_millis(1500)), "timed out after 1s"),
        (Conduct::Unreachable, "cannot connect: timed out after 1s"),
        (Conduct::Fails(Errno::CONNREFUSED), "cannot connect: Connection refused"),
        (Conduct::Status(3), "status STOPPING"),
    ] {
        let fleet = Fleet::default();
        let monitor = fleet.watched(ONE).await;
        fleet.set(ONE, conduct);
        assert!(expect(&monitor, Down, reason).await <= 4.0);
        seconds(20.5).await;
        fleet.set(ONE, ALIVE);
        assert!(expect(&monitor, Up, "status ALIVE").await <= 5.0);
    }
}

#[tokio::test(start_paused = true)]
async fn probes_are_spread_evenly_and_bad_targets_delay_no_others() {
    let (fleet, all, started) = (Fleet::default(), addresses(2000), Instant::now());
    let (good, bad) = all.split_at(500);
    let faults = [Conduct::Hung, Conduct::Unreachable, Conduct::Fails(Errno::CONNREFUSED)];
    bad.iter().zip(faults.iter().cycle()).for_each(|(address, fault)| fleet.set(address, *fault));
    let monitor = fleet.monitor(all.join(",")).start().await.unwrap();
    seconds(5.01).await;

    let mut tenths = [0; 10];
    for server in good.iter().map(|address| fleet.server(address)) {
        assert_eq!((server.dials, server.probes.len()), (1, 5));
        assert!(server.probes.windows(2).all(|pair| pair[1] - pair[0] == Duration::from_secs(1)));
        tenths[(server.probes[0] - started).subsec_millis() as usize / 100] += 1;
    }
    assert_eq!(tenths, [50; 10]);
    let status = monitor.fleet().status();
    assert_eq!((status.count(Up), status.count(Down), status.probes.late), (500, 1500, 0));
}

#[tokio::test(start_paused = true)]
async fn a_slow_target_has_one_probe_in_flight() {
    let fleet = Fleet::default();
    fleet.set(ONE, Conduct::Slow(Duration::from_millis(2500)));
    let monitor = fleet.monitor(ONE).timeout(Duration::from_secs(4)).start().await.unwrap();
    seconds(10.0).await;
    let probes = fleet.server(ONE).probes;
    assert_eq!(probes.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect::<Vec<_>>(), [3000; 3]);
    expect(&monitor, Up, "").await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stays_hung_gets_a_new_connection_only_every_fourth_interval() {
    let fleet = Fleet::default();
    fleet.set(ONE, Conduct::Hung);
    let _monitor = fleet.monitor(ONE).start().await.unwrap();
    seconds(43.0).await;
    let server = fleet.server(ONE);
    assert_eq!((server.dials, server.probes.len()), (13, 13));
}

#[tokio::test(start_paused = true)]
async fn losing_a_kept_connection_is_no_failure() {
    let fleet = Fleet::default();
    fleet.set(ONE, Conduct::Fickle);
    let monitor = fleet.watched(ONE).await;
    seconds(5.0).await;
    let probes = monitor.fleet().status().probes;
    assert_eq!((probes.passed, probes.failed, fleet.server(ONE).dials), (8, 0, 8));
}

#[tokio::test(start_paused = true)]
async fn a_hang_up_waits_for_the_next_probe_only_if_that_is_soon() {
    for (interval, released_after) in [(1, 1000), (10, 100)] {
        let fleet = Fleet::default();
        fleet.set(ONE, Conduct::Curt);
        let monitor = fleet.monitor(ONE).interval(Duration::from_secs(interval)).start().await.unwrap();
        seconds(interval as f64 * 2.5).await;
        let (server, probes) = (fleet.server(ONE), monitor.fleet().status().probes);
        assert_eq!((server.releases[0] - server.probes[0]).as_millis(), released_after);
        assert_eq!((probes.passed, probes.failed, server.dials), (3, 0, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn one_round_judges_each_target_by_one_probe() {
    let (fleet, all) = (Fleet::default(), addresses(4));
    fleet.set(&all[1], Conduct::Hung);
    fleet.set(&all[2], Conduct::Status(4));
    fleet.set(&all[3], Conduct::Fails(Errno::MFILE));
    let status = fleet.monitor(all.join(",")).once().await.unwrap();
    let states: Vec<_> = status.targets.iter().map(|target| target.state.label()).collect();
    assert_eq!(states, ["up", "down", "down", "unknown"]);
    assert!(all[..3].iter().all(|address| fleet.server(address).probes.len() == 1));
}
