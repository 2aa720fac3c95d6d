use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::shared::{Seat, Shared};
use crate::placement;

/// Where a server's connections run: on threads of its own, or else on the caller's runtime.
pub(super) struct IoThreads {
    own: Vec<IoThread>,
    callers: Handle,
}

struct IoThread {
    runtime: Handle,
    connections: Arc<AtomicUsize>,
    /// The thread ends when this is dropped.
    _alive: oneshot::Sender<()>,
}

impl IoThreads {
    /// Starts a single-threaded runtime on each set of cores.
    pub(super) fn start(placements: &[Vec<usize>]) -> io::Result<Self> {
        let start = |(index, cores): (usize, &Vec<usize>)| {
            let (alive, dropped) = oneshot::channel();
            let (report, started) = std::sync::mpsc::sync_channel(1);
            placement::spawn(format!("tideweir-io-{index}"), cores, move || {
                match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        let _ = report.send(Ok(runtime.handle().clone()));
                        let _ = runtime.block_on(dropped);
                    }
                    Err(error) => drop(report.send(Err(error))),
                }
            })?;
            let runtime = started.recv().map_err(io::Error::other)??;
            Ok(IoThread { runtime, connections: Arc::default(), _alive: alive })
        };
        let own = placements.iter().enumerate().map(start).collect::<io::Result<_>>()?;
        Ok(Self { own, callers: Handle::current() })
    }

    /// Seats a new connection on the thread that has the fewest.
    pub(super) fn seat(&self, server: &Arc<Shared>) -> (Seat, &Handle) {
        let thread = self.own.iter().min_by_key(|thread| thread.connections.load(Relaxed));
        let seat = Seat::new(server.clone(), thread.map(|thread| thread.connections.clone()));
        (seat, thread.map_or(&self.callers, |thread| &thread.runtime))
    }
}
