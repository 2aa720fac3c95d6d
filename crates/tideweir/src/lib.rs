//! An RPC engine that stays fast and bounded under any load.

pub mod buffer;

pub use bytes::Bytes;
