//! What the fuzz targets share: seeds, ways to cut an input into reads, and a bound on memory.

pub mod thrift;

use std::path::Path;
use std::{env, fs, iter};

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Call, ClientCodec, Handshake, ProtocolError, Reply, ServerCodec, testing};

/// Writes seeds into the folder that `SEED_DIR` names. libFuzzer calls a target's `init` before it reads its corpus.
pub fn sow(seeds: impl IntoIterator<Item = Vec<u8>>) {
    let Some(folder) = env::var_os("SEED_DIR") else { return };
    for (index, seed) in seeds.into_iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{index}")), seed).expect("SEED_DIR can be written to");
    }
}

/// Runs `work`, and checks that it never holds more than `bytes` of new memory.
#[track_caller]
pub fn within<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let peak = allocation_counter::measure(|| result = Some(work())).bytes_max;
    assert!(peak <= bytes as u64, "{peak} bytes were allocated, and the bound is {bytes}");
    result.expect("the work has run")
}

/// Cuts `bytes` into reads of random sizes. The low three bits of `seed` set the scale, from one byte to 128.
pub fn cut(mut bytes: &[u8], seed: u8) -> impl Iterator<Item = &[u8]> {
    let (mut random, longest) = (fastrand::Rng::with_seed(seed.into()), (1 << (seed % 8)) + bytes.len() / 512);
    iter::from_fn(move || bytes.split_off(..random.usize(1..=longest).min(bytes.len())).filter(|it| !it.is_empty()))
}

/// Drives a server's codec as the engine does, until an error or a last call. `each` is also told how much is unread.
pub fn serve<'a, C: ServerCodec>(
    codec: &mut C,
    reads: impl IntoIterator<Item = &'a [u8]>,
    out: &mut WriteBuf,
    mut each: impl FnMut(&mut C, Call<C::Request, C::Tag>, usize),
) -> Result<(), ProtocolError> {
    let mut input = ReadBuf::default();
    for read in reads {
        input.extend(read);
        while !input.is_empty() {
            let Some(call) = testing::decode(codec, &mut input, out)? else { break };
            let is_last = call.last;
            each(codec, call, input.len());
            if is_last {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Drives a client's codec as the engine does, through its handshake and to the end of the connection.
pub fn receive<'a, C: ClientCodec>(
    codec: &mut C,
    reads: impl IntoIterator<Item = &'a [u8]>,
    mut each: impl FnMut(Reply<C::Response>),
) -> Result<(), ProtocolError> {
    let (mut input, mut is_open) = (ReadBuf::default(), false);
    for read in iter::once(&[][..]).chain(reads) {
        input.extend(read);
        is_open = is_open || codec.handshake(&mut input, &mut WriteBuf::new())? == Handshake::Done;
        while is_open && let Some(reply) = codec.decode(&mut input)? {
            each(reply);
        }
    }
    while is_open && let Some(reply) = codec.decode_eof(&mut input)? {
        each(reply);
    }
    Ok(())
}

/// Checks that text which may reach a log or a terminal cannot drive it.
#[track_caller]
pub fn assert_printable(text: impl ToString) {
    let text = text.to_string();
    assert!(!text.contains(|c| tideweir_idl::drives_terminal(c) && c != '\n' && c != '\t'), "{text:?}");
}
