use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::generator::{Generator, Job, Load};
use super::results::Measurement;
use super::units::Count;
use crate::daemon::StopSignals;

const REDRAW: Duration = Duration::from_millis(100);
const BAR_STEPS: u64 = 1000;
/// How long a server gets to work off the calls that timed out, beyond twice the time for which they were sent.
const RECOVERY: Duration = Duration::from_secs(10);

/// Runs loads against one server, with a progress bar, until it is interrupted.
pub struct Session<'a> {
    generator: Generator,
    connections: u64,
    signals: &'a mut StopSignals,
    /// How long the last load lasted, if some of its calls timed out.
    overrun: Option<Duration>,
    pub interrupted: bool,
}

impl<'a> Session<'a> {
    pub fn new(generator: Generator, connections: usize, signals: &'a mut StopSignals) -> Self {
        Self { generator, connections: connections as u64, signals, overrun: None, interrupted: false }
    }

    /// If calls have timed out, waits until the server answers again, and reopens the connections.
    ///
    /// The server may still be at work on those calls, which would be charged to the next load.
    pub async fn recover(&mut self) -> anyhow::Result<()> {
        let Some(overrun) = self.overrun else { return Ok(()) };
        let give_up_at = Instant::now() + RECOVERY + 2 * overrun;
        let mut calls = 1;
        while !self.interrupted && Instant::now() < give_up_at {
            let load = Load::Closed { depth: 1, duration: RECOVERY, calls };
            match self.measure("waiting for the server", load, Duration::MAX).await?.timed_out {
                0 if calls == self.connections => return Ok(()),
                0 => calls = self.connections,
                _ => calls = 1,
            }
        }
        if !self.interrupted {
            super::warn("calls still time out, so the next step may be charged for the one before".into());
        }
        Ok(())
    }

    /// Runs a load. If it is interrupted, the measurement is of the calls so far.
    pub async fn measure(&mut self, stage: &str, load: Load, slo: Duration) -> anyhow::Result<Measurement> {
        let style = ProgressStyle::with_template("{prefix:.bold} {bar:24.cyan/dim} {wide_msg}")?.progress_chars("━╸─");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style).with_prefix(stage.to_owned());
        let job = Job::new(load, slo);
        if !bar.is_hidden() {
            // Drawing on this thread, which makes calls, would show in their latency.
            let (bar, job) = (bar.clone(), job.clone());
            thread::Builder::new().spawn(move || {
                while !bar.is_finished() {
                    draw(&bar, &job);
                    thread::sleep(REDRAW);
                }
            })?;
        }
        let mut running = pin!(self.generator.run(&job));
        let tally = loop {
            tokio::select! {
                biased;
                tally = &mut running => break tally,
                () = self.signals.next() => job.stop.store(true, Relaxed),
            }
        };
        bar.finish_and_clear();
        self.interrupted = job.stop.load(Relaxed);
        let run = Measurement::new(load, slo, tally?, self.interrupted);
        self.overrun = (run.timed_out > 0).then(|| load.duration());
        Ok(run)
    }
}

fn draw(bar: &ProgressBar, job: &Job) {
    let [sent, finished, served] = [&job.sent, &job.finished, &job.served].map(|count| count.load(Relaxed));
    let elapsed = job.start.elapsed();
    let done = elapsed.div_duration_f64(job.load.duration()).max(sent as f64 / job.load.calls() as f64);
    bar.set_position((done * BAR_STEPS as f64) as u64);
    bar.set_message(format!(
        "{}s  {} served/s  {} not served  {} waiting",
        elapsed.as_secs(),
        Count(served as f64 / elapsed.as_secs_f64()),
        Count::from(finished.saturating_sub(served)),
        Count::from(sent.saturating_sub(finished)),
    ));
}
