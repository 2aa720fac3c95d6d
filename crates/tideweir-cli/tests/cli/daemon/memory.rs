//! Resident memory, and the budget.

use std::io::BufReader;

use super::{Daemon, admin_address, call, demo_idl, eventually, metric, serving};
use crate::command::run;

const MIB: usize = 1 << 20;

impl Daemon {
    fn mib(&self, key: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
    }
}

#[test]
fn the_demo_and_the_proxy_return_their_memory_after_a_burst() {
    let mut demo = Daemon::start(&mut serving(&["demo"]));
    let (backend, idl) = (demo.address(), demo_idl("burst.thrift"));
    let mut proxy = Daemon::start(&mut serving(&["proxy", "--backend", &backend, "--share", "--idl", &idl]));
    let address = proxy.address();
    let before = [&demo, &proxy].map(|daemon| (daemon, daemon.mib("RssAnon:")));
    // The first size is too large for the buffer pool, and the others fill it.
    for len in [48 * MIB, 14 * MIB, 10 * MIB, 5 * MIB] {
        call(&address, "echo", &[&[11, 0, 1], &(len as u32).to_be_bytes()[..], &vec![0; len]].concat());
    }
    for (daemon, before) in before {
        assert!(daemon.mib("VmHWM:") >= 48);
        eventually("the memory is returned", || daemon.mib("RssAnon:") <= before + 16);
    }
}

#[test]
fn the_demo_takes_a_budget() {
    let mut demo = Daemon::start(&mut serving(&["demo", "--memory-budget-mib", "7", "--admin", "0"]));
    let admin = admin_address(&mut BufReader::new(demo.0.stderr.take().unwrap()));
    assert_eq!(metric(&admin, "tideweir_server_memory_budget_bytes"), 7 << 20);
    run(&["demo", "--memory-budget-mib", "0"]).complained(2, "--memory-budget-mib");
}
