//! The proxy on a paused clock, with in-memory pipes for its clients and backends.

mod load;
mod rig;
mod translate;
