//! Servers, each in a process of its own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tideweir::{Order, Server};
use tideweir_thrift::{Client, Transport};

use crate::gateway::{GatewayService, LocksService, StoreService};
use crate::handler::LockedReader;
use crate::stand_in::StandIn;

/// It is killed when dropped.
pub struct Process {
    child: Child,
    pub address: String,
}

impl Process {
    pub fn start(core: u32, role: &[&str]) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut child = command.arg("serve").args(role).stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        pin(child.id(), core);
        Self { child, address }
    }

    pub fn cpu_time(&self) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let ticks: u64 = stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 10)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub fn pin(process: u32, core: u32) {
    let pinned = Command::new("taskset").arg("-apc").args([core, process].map(|number| number.to_string())).output();
    assert!(pinned.is_ok_and(|pinned| pinned.status.success()), "this needs taskset and two cores");
}

/// Plays `role` on a free port, which it prints.
pub async fn serve(role: &[&str]) {
    const ADDRESS: &str = "127.0.0.1:0";
    let locks = StandIn { is_slow: |key| key == "slow lock" };
    let store =
        StandIn { is_slow: |key| key == "slow value" || (key == "sometimes slow" && fastrand::u32(..100) == 0) };
    let running = match *role {
        ["locks"] => Server::new(LocksService::new(locks)).bind(ADDRESS),
        ["store"] => Server::new(StoreService::new(store)).bind(ADDRESS),
        ["serial-store"] => Server::new(StoreService::new(store)).order(Order::Serial).bind(ADDRESS),
        ["gateway", locks, store] => {
            Server::new(GatewayService::new(LockedReader::new(locks, store).unwrap())).bind(ADDRESS)
        }
        ["gateway that must learn", locks, store] => {
            let client = |backend| Client::builder().transport(Transport::Header).build(backend).unwrap();
            let reader = LockedReader { locks: client(locks).into(), store: client(store).into() };
            Server::new(GatewayService::new(reader)).bind(ADDRESS)
        }
        _ => panic!("no such role: {role:?}"),
    };
    let running = running.unwrap();
    println!("{}", running.address());
    std::future::pending().await
}
