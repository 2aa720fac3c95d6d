//! From settings to threads and sockets.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::accept::Acceptor;
use super::builder::Threads;
use super::io_threads::IoThreads;
use super::shared::{OFFLOAD_POOL, Shared};
use super::{Running, Server, Service, driver};
use crate::net::Listen;
use crate::workers::Workers;
use crate::{Pool, placement};

const MOST_OFFLOAD_THREADS: usize = 8;

impl<S: Service> Server<S> {
    /// Serves on `address` until the future is dropped. For a clean shutdown, use [`bind`](Self::bind).
    pub async fn serve(self, address: impl Listen) -> io::Result<()> {
        let _running = self.bind(address)?;
        std::future::pending().await
    }

    /// Starts to serve on `address`, in the background.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn bind(self, address: impl Listen) -> io::Result<Running> {
        let mut running = self.start()?;
        running.listen(address)?;
        Ok(running)
    }

    /// Starts without listening anywhere; see [`Running::listen`] and [`Running::attach`].
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start(self) -> io::Result<Running> {
        let Self { service, settings, mut routes, threads, reserved_cores, checked } = self;
        checked.and_then(|()| settings.check()).map_err(invalid)?;
        if !routes.pools.iter().any(|pool| pool.name == OFFLOAD_POOL) {
            routes.pools.push(Pool::new(OFFLOAD_POOL).threads(placement::parallelism().min(MOST_OFFLOAD_THREADS)));
        }

        let cores = |wanted: &[usize]| choose_cores(wanted, &reserved_cores);
        let placements = match threads {
            Threads::Callers => Vec::new(),
            Threads::Own(count) if count > 0 => vec![cores(&[])?; count],
            Threads::Pinned(on) if !on.is_empty() => on.iter().map(|&core| cores(&[core])).collect::<Result<_, _>>()?,
            _ => return Err(invalid("a server needs at least one I/O thread".to_owned())),
        };
        let threads = IoThreads::start(&placements)?;

        let mut pools = Vec::new();
        for pool in &routes.pools {
            match cores(&pool.cores).and_then(|cores| Workers::start(pool, &cores)) {
                Ok(workers) => pools.push(workers),
                Err(error) => {
                    pools.iter().for_each(|started| started.close());
                    return Err(error);
                }
            }
        }

        let service = Arc::new(service);
        let serve = Box::new(move |seat, stream, peer| driver::spawn(service.clone(), seat, stream, peer));
        Ok(Running::new(Acceptor { server: Shared::new(settings, routes, pools), threads, serve }))
    }
}

/// The cores for a thread that asked for `wanted`. None at all means that it is not pinned.
fn choose_cores(wanted: &[usize], reserved: &[usize]) -> io::Result<Vec<usize>> {
    if wanted.is_empty() && reserved.is_empty() {
        return Ok(Vec::new());
    }
    let mut usable = placement::allowed_cores()?;
    usable.retain(|core| !reserved.contains(core));
    match wanted.iter().find(|core| !usable.contains(core)) {
        Some(core) => Err(invalid(format!("core {core} is reserved or not this process's; usable are {usable:?}"))),
        None if usable.is_empty() => Err(invalid("every core that the process may use is reserved".to_owned())),
        None if wanted.is_empty() => Ok(usable),
        None => Ok(wanted.to_vec()),
    }
}

fn invalid(problem: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, problem)
}
