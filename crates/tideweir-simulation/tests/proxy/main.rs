//! The real proxy in each mode, between generated Thrift clients and servers, on a paused clock.
//!
//! A seed decides everything, so `TIDEWEIR_SEEDS=17` repeats a failure, and `TIDEWEIR_SEEDS=0..5000` looks for more.
//! `docs/testing.md` lists the checks.

mod backend;
mod client;
mod front;
mod scenario;
mod world;

use tideweir_simulation::seeds;

tideweir_thrift::include_thrift!("store");

#[test]
fn every_promise_holds_in_every_mode() {
    seeds::check(scenario::play, seeds::chosen(0..60));
}

#[test]
fn seeds_that_once_failed_pass() {
    seeds::check(scenario::play, [208, 676, 1130, 6240]);
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..3 {
        assert_eq!(seeds::run(scenario::play, seed), seeds::run(scenario::play, seed));
    }
}
