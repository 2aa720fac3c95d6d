//! The `tideweir` command, as a user runs it.

mod call;
mod command;
mod idl;
mod shop;
