//! Each library behind one interface. All write to a buffer that they reuse, and read from memory.

use std::hint::black_box;

use pilota::BytesMut;
use pilota::thrift::{Message, binary, compact};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TCompactInputProtocol, TCompactOutputProtocol, TSerializable,
};
use tideweir::buffer::WriteBuf;
use tideweir_thrift::{Bytes, Decode, Protocol};

include!(concat!(env!("OUT_DIR"), "/with_pilota.rs"));

#[allow(warnings, clippy::all)]
pub mod with_apache {
    include!(concat!(env!("OUT_DIR"), "/with_apache.rs"));
}

pub trait Codec<T> {
    fn encode(&mut self, protocol: Protocol, value: &T);
    fn decode(protocol: Protocol, bytes: &Bytes) -> T;
}

#[derive(Default)]
pub struct Tideweir(WriteBuf);

impl<T: Decode> Codec<T> for Tideweir {
    fn encode(&mut self, protocol: Protocol, value: &T) {
        self.0.clear();
        protocol.encode(value, &mut self.0);
        black_box(&self.0);
    }

    fn decode(protocol: Protocol, bytes: &Bytes) -> T {
        protocol.deserialize(bytes).unwrap()
    }
}

/// It is spared the pass that Volo makes to find a value's size.
#[derive(Default)]
pub struct Pilota(pub BytesMut);

impl<T: Message> Codec<T> for Pilota {
    fn encode(&mut self, protocol: Protocol, value: &T) {
        self.0.clear();
        match protocol {
            Protocol::Binary => value.encode(&mut binary::TBinaryProtocol::new(&mut self.0, true)).unwrap(),
            _ => value.encode(&mut compact::TCompactOutputProtocol::new(&mut self.0, true)).unwrap(),
        }
        black_box(&self.0);
    }

    fn decode(protocol: Protocol, bytes: &Bytes) -> T {
        match protocol {
            Protocol::Binary => T::decode(&mut binary::TBinaryProtocol::new(&mut bytes.clone(), true)).unwrap(),
            _ => T::decode(&mut compact::TCompactInputProtocol::new(&mut bytes.clone())).unwrap(),
        }
    }
}

#[derive(Default)]
pub struct Apache(pub Vec<u8>);

impl<T: TSerializable> Codec<T> for Apache {
    fn encode(&mut self, protocol: Protocol, value: &T) {
        self.0.clear();
        match protocol {
            Protocol::Binary => {
                value.write_to_out_protocol(&mut TBinaryOutputProtocol::new(&mut self.0, true)).unwrap()
            }
            _ => value.write_to_out_protocol(&mut TCompactOutputProtocol::new(&mut self.0)).unwrap(),
        }
        black_box(&self.0);
    }

    fn decode(protocol: Protocol, bytes: &Bytes) -> T {
        match protocol {
            Protocol::Binary => T::read_from_in_protocol(&mut TBinaryInputProtocol::new(&bytes[..], true)).unwrap(),
            _ => T::read_from_in_protocol(&mut TCompactInputProtocol::new(&bytes[..])).unwrap(),
        }
    }
}
