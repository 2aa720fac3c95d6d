use std::io;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tideweir::net::{Address, Listener};
use tideweir::{Order, Running, Server};
use tokio::sync::oneshot;

use crate::Admin;
use crate::routes::Routes;

/// An admin page that is being served. Dropping it stops that.
#[derive(Debug)]
#[must_use = "dropping the page stops it"]
pub struct Page {
    address: Address,
    _alive: oneshot::Sender<()>,
}

impl Page {
    pub(crate) fn start(admin: Admin, listener: Listener) -> io::Result<Self> {
        let address = listener.address().clone();
        let routes = Routes::new(admin, &address);
        let (_alive, dropped) = oneshot::channel();
        let (report, started) = mpsc::sync_channel(1);
        thread::Builder::new().name("tideweir-admin".to_owned()).spawn(move || {
            let served = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
                runtime.block_on(async {
                    let _running = serve(routes, listener)?;
                    let _ = report.send(Ok(()));
                    let _ = dropped.await;
                    Ok(())
                })
            });
            let _ = report.send(served);
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { address, _alive })
    }

    /// Where it listens, with the port filled in.
    pub fn address(&self) -> &Address {
        &self.address
    }
}

/// The limits keep the page's visitors from taking what the service needs.
fn serve(routes: Routes, listener: Listener) -> io::Result<Running> {
    let routes = Arc::new(routes);
    Server::new(tideweir_http::service(async move |_, request| routes.answer(&request)))
        .order(Order::Serial)
        .max_connections(128)
        .max_message_size(64 << 10)
        .memory_budget(32 << 20)
        .idle_timeout(Duration::from_secs(90))
        .bind(listener)
}
