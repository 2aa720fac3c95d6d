//! Messages and transports, on both sides.

mod bad_input;
mod client;
#[cfg(feature = "dynamic")]
mod dynamic;
mod headers;
mod http;
mod messages;
mod multiplexed;
mod sasl;
mod splits;
mod support;
