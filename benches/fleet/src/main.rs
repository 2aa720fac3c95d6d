//! Times `tideweir monitor` beside HAProxy's health checks. It needs Linux, two cores and `haproxy`.
//!
//! Usage: `fleet PATH_TO_TIDEWEIR [SCENARIO...]`

mod checker;
mod servers;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use self::checker::Checker;
use self::servers::{Fleet, Shape};

const INTERVAL: Duration = Duration::from_secs(1);
/// A probe is on schedule if it arrives one interval after the one before, give or take this.
const TOLERANCE: Duration = Duration::from_millis(50);
const WARM_UP: Duration = Duration::from_secs(5);
/// A whole number of the four intervals in which a hung target's connection is replaced.
const WINDOW: Duration = Duration::from_secs(8);

const EVEN: Shape = Shape { size: 5000, hung_percent: 0, is_uneven: false, hangs_up_after: Duration::MAX };
const UNEVEN: Shape = Shape { is_uneven: true, ..EVEN };
const RECONNECTING: Shape = Shape { hangs_up_after: WARM_UP.saturating_add(INTERVAL), ..EVEN };
const HUNG: Shape = Shape { size: 15_000, hung_percent: 20, ..EVEN };

const SCENARIOS: [(&str, Checker, Shape); 8] = [
    ("haproxy", Checker::HaproxyStatus, EVEN),
    ("haproxy-connect", Checker::HaproxyConnect, EVEN),
    ("tideweir", Checker::Tideweir, EVEN),
    ("tideweir-hung", Checker::Tideweir, HUNG),
    ("tideweir-scraped", Checker::TideweirScraped, EVEN),
    ("tideweir-hang-up", Checker::Tideweir, RECONNECTING),
    ("haproxy-uneven", Checker::HaproxyStatus, UNEVEN),
    ("tideweir-uneven", Checker::Tideweir, UNEVEN),
];

fn main() -> io::Result<()> {
    let usage = || io::Error::other(format!("usage: fleet PATH_TO_TIDEWEIR {:?}", SCENARIOS.map(|(name, ..)| name)));
    let tideweir = PathBuf::from(env::args().nth(1).ok_or_else(usage)?);
    let named = |wanted: String| SCENARIOS.into_iter().find(|(name, ..)| *name == wanted).ok_or_else(usage);
    let chosen = env::args().skip(2).map(named).collect::<io::Result<Vec<_>>>()?;

    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    let [checker_core, .., fleet_core] = cores[..] else { return Err(io::Error::other("it needs two cores")) };

    println!("{:16} targets  probes/s  % of a core  us a probe  on schedule  peak MiB  not up", "");
    for (name, checker, shape) in if chosen.is_empty() { SCENARIOS.to_vec() } else { chosen } {
        pin(fleet_core)?;
        let fleet = Fleet::start(shape)?;
        pin(checker_core)?;
        let process = checker.start(&tideweir, &fleet.addresses())?;

        thread::sleep(WARM_UP);
        let (from, cpu_before) = (Instant::now(), process.cpu_time()?);
        for second in 1..=WINDOW.as_secs() {
            process.scrape()?;
            thread::sleep(from + Duration::from_secs(second) - Instant::now());
        }
        let (cpu, memory, not_up) = (process.cpu_time()? - cpu_before, process.peak_memory()?, process.not_up()?);
        drop(process);

        let (arrivals, window) = (fleet.stop()?, from..from + WINDOW);
        let probes = arrivals.iter().flatten().filter(|time| window.contains(time)).count() as f64;
        let (size, core, mebibytes) = (shape.size, cpu.div_duration_f64(WINDOW) * 100.0, memory as f64 / 1_048_576.0);
        if checker == Checker::HaproxyConnect {
            // It resets each connection before the fleet can accept it, so its probes cannot be counted or timed.
            println!("{name:16} {size:7}  {0:>8}  {core:11.1}  {0:>10}  {0:>11}  {mebibytes:8.1}  {not_up:6}", "-");
            continue;
        }
        let healthy = arrivals.iter().enumerate().filter(|(index, _)| !shape.is_hung(*index));
        let gaps = healthy.clone().flat_map(|(_, times)| times.windows(2)).filter(|pair| window.contains(&pair[1]));
        let on_schedule = gaps.clone().filter(|pair| (pair[1] - pair[0]).abs_diff(INTERVAL) <= TOLERANCE).count();
        // A probe that never came counts against the schedule too.
        let due = gaps.count().max(healthy.count() * WINDOW.div_duration_f64(INTERVAL) as usize);
        println!(
            "{name:16} {size:7}  {:8.0}  {core:11.1}  {:10.1}  {:10.2}%  {mebibytes:8.1}  {not_up:6}",
            probes / WINDOW.as_secs_f64(),
            cpu.as_secs_f64() * 1e6 / probes,
            on_schedule as f64 * 100.0 / due as f64,
        );
    }
    Ok(())
}

/// Threads and processes that start from here on inherit the core.
fn pin(core: usize) -> io::Result<()> {
    let mut only = CpuSet::new();
    only.set(core);
    Ok(sched_setaffinity(None, &only)?)
}
