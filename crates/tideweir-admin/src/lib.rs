//! A read-only admin page for tideweir: Prometheus metrics, health checks, the state as JSON, and live charts.
//!
//! It has a thread of its own, so it answers however busy the service is.
//!
//! ```no_run
//! # async fn run(service: impl tideweir::Service) -> std::io::Result<()> {
//! let server = tideweir::Server::new(service).bind("0.0.0.0:9090")?;
//! let _page = tideweir_admin::serve(&server, "127.0.0.1:9091")?;
//! # Ok(()) }
//! ```
//!
//! [`Admin`] shows more: several servers, clients, a monitor, and numbers of your own.

mod builder;
#[cfg(feature = "monitor")]
mod fleet;
mod guard;
mod json;
mod metrics;
mod page;
mod routes;
mod snapshot;

use std::io;

pub use builder::Admin;
pub use page::Page;
use tideweir::Running;
use tideweir::net::Listen;

/// Serves the admin page of one server, which is named after the program.
pub fn serve(server: &Running, on: impl Listen) -> io::Result<Page> {
    let program = std::env::current_exe().unwrap_or_default();
    let name = program.file_name().unwrap_or("server".as_ref()).to_string_lossy();
    Admin::new(&*name).server(&*name, server.handle()).bind(on)
}
