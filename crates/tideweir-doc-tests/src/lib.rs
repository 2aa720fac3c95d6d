//! What the fragments of Rust in docs/ take for granted. `build.rs` makes the tests.

pub use std::time::Duration;

pub use calculator::*;
pub use samples::*;
pub use tideweir::{Context, Order, Pool, Server, Service, Watermarks};
pub use tideweir_admin::Admin;
pub use tideweir_monitor::{Monitor, Probe};
pub use tideweir_thrift::{Client, Error, Protocol, Transport};

tideweir_thrift::include_thrift!("samples");

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));

/// A handler for the calculator.
pub struct Math;

impl Calculator for Math {}

/// A handler for the search.
pub struct Index;

impl Search for Index {}

/// A check of a password.
pub fn is_valid(user: &str, password: &str) -> bool {
    (user, password) == ("ada", "sesame")
}
