//! Probes every server of a fleet on a steady schedule, and reports which have stopped working.
//!
//! ```no_run
//! use tideweir_monitor::Monitor;
//!
//! # async fn run() -> Result<(), tideweir_monitor::Error> {
//! let monitor = Monitor::new("file:/etc/calc/servers").start().await?;
//! loop {
//!     for change in monitor.changes().await {
//!         println!("{} is {}", change.target, change.state);
//!     }
//! }
//! # }
//! ```

// `roster` follows the list and gives each target a task (`watcher`), which writes what it finds on the `board`.
// `pulse` and `descriptors` tell those tasks when a failure may be the monitor's own.
mod board;
mod builder;
mod descriptors;
mod names;
mod probe;
mod pulse;
mod roster;
mod running;
mod shard;
mod status;
mod watcher;

pub use builder::{Error, Monitor};
pub use probe::{Judgement, Probe};
pub use running::{Fleet, Running};
pub use shard::Shard;
pub use status::{Change, Probes, State, Status, TargetStatus};
