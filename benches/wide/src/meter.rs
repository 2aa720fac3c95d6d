//! Counts a client's calls, and the CPU time that it and its server spend on them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::Result;
use tokio::task::JoinSet;

use crate::case::Case;

pub struct Meter {
    calls: AtomicUsize,
    /// The next call to end takes a reading, so that slow calls are counted whole.
    is_due: AtomicBool,
    readings: Sender<Reading>,
    server: libc::pid_t,
}

struct Reading {
    calls: usize,
    at: Instant,
    server: Duration,
    client: Duration,
}

impl Meter {
    /// After a warm-up and `millis` more, it prints the rate and each end's microseconds a call, and ends the process.
    pub fn start(case: &Case, server: libc::pid_t, millis: u64) -> &'static Self {
        let (readings, taken) = channel();
        let meter = &*Box::leak(Box::new(Self { calls: 0.into(), is_due: false.into(), readings, server }));
        let (in_flight, window) = (case.callers * case.depth, Duration::from_millis(millis));
        thread::spawn(move || {
            meter.read_after(&taken, Duration::ZERO, 0);
            let first = meter.read_after(&taken, window / 4, 2 * in_flight);
            let last = meter.read_after(&taken, window, first.calls + 3 * in_flight);
            let calls = (last.calls - first.calls) as f64;
            let each = |time: Duration| time.as_secs_f64() * 1e6 / calls;
            let rate = calls / (last.at - first.at).as_secs_f64();
            println!("{rate} {} {}", each(last.server - first.server), each(last.client - first.client));
            process::exit(0);
        });
        meter
    }

    /// Counts a call that has ended.
    ///
    /// # Panics
    /// If its reply was wrong.
    #[inline]
    pub fn count(&self, is_right: bool) {
        assert!(is_right, "a reply is wrong");
        let calls = self.calls.fetch_add(1, Relaxed);
        if self.is_due.load(Relaxed) && self.is_due.swap(false, Relaxed) {
            let reading = Reading { calls, at: Instant::now(), server: cpu_time(self.server), client: cpu_time(0) };
            self.readings.send(reading).expect("the meter's thread is waiting");
        }
    }

    fn read_after(&self, taken: &Receiver<Reading>, time: Duration, calls: usize) -> Reading {
        thread::sleep(time);
        while self.calls.load(Relaxed) < calls {
            thread::sleep(Duration::from_millis(5));
        }
        self.is_due.store(true, Relaxed);
        taken.recv_timeout(Duration::from_secs(30)).unwrap_or_else(|_| {
            eprintln!("no call has ended for 30 s");
            process::exit(1)
        })
    }
}

/// Runs callers, which end only if they fail.
pub async fn run_all<F: Future<Output = Result<()>> + Send + 'static>(callers: impl Iterator<Item = F>) -> Result<()> {
    callers.collect::<JoinSet<_>>().join_next().await.expect("there is a caller")?
}

/// The same for blocking callers, on a thread each.
pub fn run_threads(count: usize, caller: impl Fn() -> Result<()> + Copy + Send + 'static) -> Result<()> {
    let (failures, failed) = channel();
    for failures in std::iter::repeat_n(failures, count) {
        thread::spawn(move || failures.send(caller()));
    }
    failed.recv()?
}

/// The user and system time of all the threads of a process. Zero stands for this one.
fn cpu_time(process: libc::pid_t) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call is given a valid place for its result.
    let is_read =
        unsafe { libc::clock_getcpuclockid(process, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
    assert!(is_read, "the server has ended");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
