//! Clients, a forwarding service and servers together, on a faulty network and a paused clock.
//!
//! A seed decides everything, so `TIDEWEIR_SEEDS=17` repeats a failure, and `TIDEWEIR_SEEDS=0..5000` looks for more.
//!
//! It chooses the orders, watermarks and message sizes, and the restarts, shutdowns, cancellations, deadlines, panics,
//! oneway calls and streamed replies. The codecs and handlers keep their own counts, and check that:
//!
//! - each call ends once and by its deadline, with its own reply or a truthful error, and only idempotent calls run
//!   twice;
//! - calls start and replies leave in order, and barriers run alone;
//! - the watermarks of both sides and the server's memory budget hold;
//! - without faults, no oneway call is lost, a call that no limit holds back starts at once, and nothing stands still
//!   for 150 ms;
//! - every gauge returns to zero, and no task is left.
//!
//! One standstill is excused: a forwarder's oldest call waits for later ones, which wait for their turn while they
//! hold all the room or all the memory that a limit allows. Its calls must still end truthfully.

mod caller;
mod network;
mod node;
mod protocol;
mod scenario;
mod world;

use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{env, thread};

use parking_lot::Mutex;
use tideweir::buffer::WriteBuf;

use crate::world::SHORT_OF_MEMORY;

const QUICK_SEEDS: Range<u64> = 0..60;
const ONCE_FAILED: &[u64] = &[
    860, 1275, 34_640, 38_614, 41_071, 57_004, 57_700, 1_000_035, 1_000_047, 1_000_431, 1_000_769, 1_001_061,
    1_001_168, 1_001_677, 1_001_733, 1_001_992, 1_002_435, 1_003_012, 1_003_727, 1_003_900, 1_004_253, 1_005_492,
    1_026_975,
];
/// A task that never waits keeps the paused clock still, so only the real one can tell.
const BUSY_LOOP: Duration = Duration::from_secs(60);
const MOST_FAILURES: usize = 10;

#[test]
fn every_promise_holds_whatever_happens() {
    check(seeds());
}

#[test]
fn seeds_that_once_failed_pass() {
    check(ONCE_FAILED.iter().copied());
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..6 {
        assert_eq!(run(seed), run(seed));
    }
}

fn check(seeds: impl Iterator<Item = u64>) {
    let failure = |seed| run(seed).err().map(|what| format!("TIDEWEIR_SEEDS={seed}: {what}"));
    let failures: Vec<_> = seeds.filter_map(failure).take(MOST_FAILURES).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("TIDEWEIR_SEEDS") else { return QUICK_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("TIDEWEIR_SEEDS is a number, or a range such as 0..5000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

/// Returns a digest of what happened when. Each seed has a thread, so none inherits the pooled state of another.
fn run(seed: u64) -> Result<u64, String> {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    // Large buffers are pooled for the whole process, and steer the size of reads. These push out what is there.
    let mut ballast = [WriteBuf::new(), WriteBuf::new()];
    ballast.iter_mut().for_each(|buffer| _ = buffer.room(16 << 20));
    drop(ballast);

    let (report, outcome) = channel();
    thread::spawn(move || {
        fastrand::seed(seed % SHORT_OF_MEMORY);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        report.send(runtime.block_on(scenario::play(seed)))
    });
    match outcome.recv_timeout(BUSY_LOOP) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Disconnected) => Err("it panicked".to_owned()),
        Err(RecvTimeoutError::Timeout) => panic!("TIDEWEIR_SEEDS={seed}: a task is in a busy loop"),
    }
}
