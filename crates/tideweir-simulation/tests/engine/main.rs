//! Clients, a forwarding service and servers together, on a faulty network and a paused clock.
//!
//! A seed decides everything, so `TIDEWEIR_SEEDS=17` repeats a failure, and `TIDEWEIR_SEEDS=0..5000` looks for more.
//! The codecs and handlers keep their own counts, and check the engine against those. `docs/testing.md` lists the checks.

mod caller;
mod codec;
mod handlers;
mod ledger;
mod node;
mod peers;
mod protocol;
mod scenario;
mod world;

use tideweir_simulation::seeds;

const ONCE_FAILED: &[u64] = &[39, 77, 540, 1928, 2741, 5174, 13_593, 21_053, 30_561, 47_696];

#[test]
fn every_promise_holds_whatever_happens() {
    seeds::check(scenario::play, seeds::chosen(0..300));
}

#[test]
fn seeds_that_once_failed_pass() {
    seeds::check(scenario::play, ONCE_FAILED.iter().copied());
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..6 {
        assert_eq!(seeds::run(scenario::play, seed), seeds::run(scenario::play, seed));
    }
}
