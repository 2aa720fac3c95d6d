//! Compression, checked against another implementation of zlib.

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{ClientCodec, Envelope, testing};
use tideweir::{Connection, Service};
use tideweir_thrift::{Bytes, Call, Protocol, Transport};

use crate::support::*;

const HEAD: &str = "80010001 00000001 66 00000001";

/// Lengths on both sides of each change of strategy, in an order that reuses the thread's state across them.
fn bodies() -> impl Iterator<Item = Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let lens = [1, 5_000, 50, 51, 498, 499, 3, 70_000, 200, 300_000];
    [1, 4, 255].into_iter().flat_map(move |most| lens.map(|len| (0..len).map(|_| rng.u8(..=most)).collect()))
}

fn header_frame(deflated: &[u8]) -> Vec<u8> {
    framed(&[&hex("0FFF 0000 00000001 0001 00 01 01 00"), deflated].concat())
}

fn arguments_of(frame: &[u8]) -> Result<Bytes, String> {
    let mut codec = Mirror("").codec(&Connection::detached());
    let call = testing::decode(&mut codec, &mut ReadBuf::from(frame), &mut WriteBuf::new());
    Ok(call.map_err(|error| error.to_string())?.unwrap().request.into_arguments())
}

#[test]
fn what_a_client_compresses_inflates_elsewhere() {
    let mut codec = builder(Transport::Header, Protocol::Binary).zlib(true).codec(&endpoint());
    for body in bodies() {
        let (call, mut out) = (Call::new("f", Protocol::Binary, Bytes::from(body.clone()).into()), WriteBuf::new());
        codec.encode(&call, Envelope::new(1), &mut out).unwrap();
        let inflated = miniz_oxide::inflate::decompress_to_vec_zlib(&out.into_bytes()[18..]).unwrap();
        assert!(inflated == [hex(HEAD), body].concat());
    }
}

#[test]
fn what_is_compressed_elsewhere_inflates_whole_or_not_at_all() {
    for (body, level) in bodies().zip([0, 1, 6].into_iter().cycle()) {
        let mut deflated = miniz_oxide::deflate::compress_to_vec_zlib(&[&hex(HEAD), &body[..]].concat(), level);
        for len in [deflated.len() / 2, deflated.len() - 1] {
            assert!(arguments_of(&header_frame(&deflated[..len])).unwrap_err().contains("zlib data is corrupt"));
        }
        assert!(arguments_of(&header_frame(&deflated)).unwrap() == body);
        *deflated.last_mut().unwrap() ^= 1;
        assert!(arguments_of(&header_frame(&deflated)).unwrap_err().contains("zlib data is corrupt"));
    }
}
