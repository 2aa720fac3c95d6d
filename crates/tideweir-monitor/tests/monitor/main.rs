//! The monitor, on a pretend fleet and a paused clock.

mod fleet;
mod lateness;
mod names;
mod probes;
mod schedule;
mod targets;
