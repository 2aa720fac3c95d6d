//! Starting threads on chosen cores.

use std::io;
use std::sync::mpsc;
use std::thread;

/// Starts a thread that runs only on `cores`, or anywhere if there are none.
pub(crate) fn spawn(name: String, cores: &[usize], run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (report, outcome) = mpsc::sync_channel(1);
    let cores = cores.to_vec();
    thread::Builder::new().name(name).spawn(move || {
        let pinned = if cores.is_empty() { Ok(()) } else { pin(&cores) };
        let go_on = pinned.is_ok();
        let _ = report.send(pinned);
        if go_on {
            run();
        }
    })?;
    outcome.recv().map_err(io::Error::other)?
}

/// How many threads of this process can run at once.
pub(crate) fn parallelism() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The cores that the process may use.
#[cfg(target_os = "linux")]
pub(crate) fn allowed_cores() -> io::Result<Vec<usize>> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    Ok((0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
}

#[cfg(target_os = "linux")]
fn pin(cores: &[usize]) -> io::Result<()> {
    let mut set = rustix::thread::CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    Ok(rustix::thread::sched_setaffinity(None, &set)?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allowed_cores() -> io::Result<Vec<usize>> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "threads can be pinned to cores only on Linux"))
}

#[cfg(not(target_os = "linux"))]
fn pin(_cores: &[usize]) -> io::Result<()> {
    allowed_cores().map(drop)
}
