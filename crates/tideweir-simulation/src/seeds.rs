//! Running a simulation for each of many seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{env, thread};

use parking_lot::Mutex;

use crate::Outcome;

/// A task that never waits keeps the paused clock still, so only the real one can tell.
const BUSY_LOOP: Duration = Duration::from_secs(20);
const MOST_FAILURES: usize = 10;

/// The seeds that `TIDEWEIR_SEEDS` names, or else the `quick` ones.
pub fn chosen(quick: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("TIDEWEIR_SEEDS") else { return quick };
    let number = |text: &str| text.parse::<u64>().expect("TIDEWEIR_SEEDS is a number, or a range such as 0..5000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

/// Plays each seed, prints what the runs reached, and panics if any broke a promise.
pub fn check<F: Future<Output = Outcome> + 'static>(play: fn() -> F, seeds: impl IntoIterator<Item = u64>) {
    let most_failures = env::var("TIDEWEIR_FAILURES").map_or(MOST_FAILURES, |text| text.parse().expect("a number"));
    let (began, mut runs, mut failures) = (Instant::now(), 0, Vec::new());
    let mut events = BTreeMap::<_, (u64, u64)>::new();
    for seed in seeds {
        let outcome = run(play, seed);
        runs += 1;
        for (event, times) in outcome.events {
            let sums = events.entry(event).or_default();
            *sums = (sums.0 + 1, sums.1 + times);
        }
        failures.extend(outcome.violation.map(|what| format!("TIDEWEIR_SEEDS={seed}: {what}")));
        if failures.len() >= most_failures {
            break;
        }
    }
    println!("{runs} seeds, {:.1?} each\n{:>8} {:>10}", began.elapsed() / runs.max(1), "seeds", "times");
    events.iter().for_each(|(event, (seeds, times))| println!("{seeds:>8} {times:>10}  {event}"));
    assert!(failures.is_empty(), "{} of {runs} seeds failed\n{}", failures.len(), failures.join("\n"));
}

/// Plays one seed on a thread of its own, so that it inherits no pooled state from another.
pub fn run<F: Future<Output = Outcome> + 'static>(play: fn() -> F, seed: u64) -> Outcome {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    // Large buffers are pooled for the whole process, and steer the size of reads. The second call frees them all.
    tideweir::buffer::release_idle();
    tideweir::buffer::release_idle();

    let (report, outcome) = channel();
    thread::spawn(move || {
        fastrand::seed(seed);
        tideweir::client::simulate_offload();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let outcome = runtime.block_on(play());
        drop(runtime);
        report.send(outcome)
    });
    match outcome.recv_timeout(BUSY_LOOP) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Disconnected) => Outcome { violation: Some("it panicked".into()), ..Outcome::default() },
        Err(RecvTimeoutError::Timeout) => panic!("TIDEWEIR_SEEDS={seed}: a task is in a busy loop"),
    }
}
