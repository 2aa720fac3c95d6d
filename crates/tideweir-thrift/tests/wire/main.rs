//! Messages and transports, on both sides.

mod bad_input;
mod chores;
mod client;
mod dynamic;
mod headers;
mod http;
mod https;
mod inflation;
mod messages;
mod multiplexed;
mod sasl;
mod splits;
mod support;
mod zlib;
