//! The `tideweir` command, as a user runs it.

mod bench;
mod call;
mod command;
mod daemon;
mod demo;
mod etcd;
mod idl;
mod monitor;
mod proxy;
mod shop;
