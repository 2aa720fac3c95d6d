//! Generated code, used as a program would use it.

mod bad_input;
mod builder;
mod calls;
mod collections;
mod encoding;
mod mapping;
mod memory;
mod options;
mod properties;
mod shop;

use std::fmt::Debug;

use tideweir_thrift::{Bytes, Decode, Protocol};

const PROTOCOLS: [Protocol; 3] = [Protocol::Binary, Protocol::Compact, Protocol::Json];

fn hex(digits: &str) -> Bytes {
    let digits = digits.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

#[track_caller]
fn assert_round_trips<T: Decode + PartialEq + Debug>(value: &T) {
    for protocol in PROTOCOLS {
        assert_eq!(protocol.deserialize::<T>(&protocol.serialize(value)).as_ref(), Ok(value), "{protocol}");
    }
}
