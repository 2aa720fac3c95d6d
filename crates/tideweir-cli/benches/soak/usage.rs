//! Each process's memory and descriptors, and whether they stayed flat.

use std::fs;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep};

/// Memory counts as flat if its median rises by no more than a tenth and this much, and descriptors likewise.
const MEMORY_NOISE_KIB: usize = 3 << 10;
const DESCRIPTOR_NOISE: usize = 10;
/// A pool closes a connection that has been idle for a minute.
const CLOSING_TIME: Duration = Duration::from_secs(90);

pub struct Watch {
    processes: Vec<Watched>,
    clock: Interval,
}

struct Watched {
    name: &'static str,
    id: u32,
    at_start: Usage,
    samples: Vec<Usage>,
}

#[derive(Clone, Copy)]
struct Usage {
    memory_kib: usize,
    descriptors: usize,
    /// Only these must all be closed at the end, since the proxy keeps a few spare pipes.
    sockets: usize,
}

impl Watch {
    pub fn new(processes: Vec<(&'static str, u32)>) -> anyhow::Result<Self> {
        let watch = |(name, id)| Ok(Watched { name, id, at_start: Usage::of(id)?, samples: Vec::new() });
        let processes = processes.into_iter().map(watch).collect::<anyhow::Result<_>>()?;
        let mut clock = interval(Duration::from_millis(500));
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Ok(Self { processes, clock })
    }

    pub async fn sample_soon(&mut self) {
        self.clock.tick().await;
        self.processes.iter_mut().for_each(|process| process.samples.extend(Usage::of(process.id)));
    }

    /// Compares the last quarter of the run with the first two, and then waits for every connection to be closed.
    pub async fn judge(self) -> anyhow::Result<()> {
        println!("| Process | MiB, median of each quarter | Descriptors, likewise | Sockets before and after |");
        println!("|---|---|---|---|");
        let (closed_by, mut grown) = (Instant::now() + CLOSING_TIME, Vec::new());
        for Watched { name, id, at_start, samples } in self.processes {
            while Usage::of(id)?.sockets > at_start.sockets && Instant::now() < closed_by {
                sleep(Duration::from_secs(1)).await;
            }
            let (before, after) = (at_start.sockets, Usage::of(id)?.sockets);
            let memory = medians(&samples, |usage| usage.memory_kib);
            let descriptors = medians(&samples, |usage| usage.descriptors);
            let mib = memory.map(|kib| format!("{:.1}", kib as f64 / 1024.0)).join(", ");
            let counts = descriptors.map(|count| count.to_string()).join(", ");
            println!("| {name} | {mib} | {counts} | {before}, {after} |");
            if !is_flat(memory, MEMORY_NOISE_KIB) || !is_flat(descriptors, DESCRIPTOR_NOISE) || after > before {
                grown.push(name);
            }
        }
        ensure!(grown.is_empty(), "memory or descriptors have grown in {grown:?}");
        Ok(())
    }
}

impl Usage {
    fn of(process: u32) -> anyhow::Result<Self> {
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        let memory_kib = memory.context("the process has ended")?.trim().parse()?;
        let open: Vec<_> =
            fs::read_dir(format!("/proc/{process}/fd"))?.flat_map(|fd| fs::read_link(fd?.path())).collect();
        let sockets = open.iter().filter(|target| target.to_string_lossy().starts_with("socket:")).count();
        Ok(Self { memory_kib, descriptors: open.len(), sockets })
    }
}

fn medians(samples: &[Usage], measure: fn(&Usage) -> usize) -> [usize; 4] {
    let len = samples.len() / 4;
    std::array::from_fn(|quarter| {
        let mut values: Vec<_> = samples[quarter * len..][..len].iter().map(measure).collect();
        *values.select_nth_unstable(len / 2).1
    })
}

fn is_flat([first, second, _, last]: [usize; 4], noise: usize) -> bool {
    let early = first.max(second);
    last <= early + early / 10 + noise
}
