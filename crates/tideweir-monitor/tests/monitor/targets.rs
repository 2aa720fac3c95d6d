use std::time::Duration;

use tideweir::client::{Backends, Endpoint};
use tideweir_monitor::{Shard, State, Status};
use tokio::sync::watch;

use crate::fleet::{Fleet, addresses, expect, seconds};

fn names(status: &Status) -> Vec<&str> {
    status.targets.iter().map(|target| &*target.target).collect()
}

#[tokio::test(start_paused = true)]
async fn targets_that_stay_listed_are_undisturbed() {
    let (fleet, all) = (Fleet::default(), addresses(3));
    let endpoints = |list: &[String]| list.iter().map(|text| text.parse().unwrap()).collect::<Vec<Endpoint>>();
    let (list, source) = watch::channel(endpoints(&all[..2]));
    let monitor = fleet.watched(Backends::channel(source)).await;

    let probes_of_the_first = fleet.server(&all[0]).probes.len();
    list.send(endpoints(&all[1..])).unwrap();
    expect(&monitor, State::Up, "").await;
    assert_eq!((fleet.server(&all[0]).probes.len(), fleet.server(&all[1]).dials), (probes_of_the_first, 1));

    list.send(Vec::new()).unwrap();
    seconds(1.0).await;
    let status = monitor.fleet().status();
    assert_eq!((names(&status), status.discovery_error.is_some()), (vec![&*all[1], &*all[2]], true));
}

#[tokio::test(start_paused = true)]
async fn a_name_in_two_cases_is_one_target() {
    let status = Fleet::default().monitor("Calc.test:1, calc.TEST:1, [::1]:2").once().await.unwrap();
    assert_eq!(names(&status), ["calc.test:1", "[::1]:2"]);
}

#[tokio::test(start_paused = true)]
async fn shards_split_the_fleet_evenly_counting_from_zero_or_one() {
    let mut all = addresses(600);
    all.sort();
    for first in [0, 1] {
        let mut seen = Vec::new();
        for index in first..first + 3 {
            let monitor = Fleet::default().monitor(all.join(",")).shard(Shard::new(index, 3).unwrap());
            let status = monitor.start().await.unwrap().fleet().status();
            assert!((160..240).contains(&status.targets.len()));
            seen.extend(names(&status).into_iter().map(str::to_owned));
        }
        seen.sort();
        assert_eq!(seen, all);
    }
    assert!(["4/3", "0/0", "1", "-1/2"].iter().all(|text| text.parse::<Shard>().is_err()));
}

#[tokio::test]
async fn senseless_settings_are_named() {
    let monitor = || Fleet::default().monitor("127.0.0.1:1");
    for (monitor, complaint) in [
        (monitor().interval(Duration::ZERO), "the interval is 0ns"),
        (monitor().timeout(Duration::MAX), "the timeout is"),
        (monitor().down_after(0), "at least one probe"),
        (Fleet::default().monitor("calc"), "write host:port"),
    ] {
        let error = monitor.start().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
