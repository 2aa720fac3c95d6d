//! Checks that a codec reads the same messages however the network splits its input.
//!
//! An input of up to 12 bytes is tried in every possible split. A longer one is cut at every byte, at every pair of
//! bytes while it has up to 128, and into pieces of each size up to 32. Past 4,096 bytes, the single cuts are those
//! near either end and 1,024 between.
//!
//! ```
//! use tideweir::Connection;
//! use tideweir::codec::{Lines, testing};
//!
//! let codec = || Lines::server(&Connection::detached());
//! let read = testing::check_server(codec, b"ebb\r\nflow\nsla", |call| call.request);
//! assert_eq!(read.messages, ["ebb", "flow"]);
//! assert_eq!(read.error, None);
//! ```

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;

use super::{Call, ClientCodec, Decoded, ProtocolError, Reply, ServerCodec};
use crate::buffer::{ReadBuf, WriteBuf};

/// What a codec made of an input.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// What the view made of each message.
    pub messages: Vec<T>,
    /// The error that ended the input, if any.
    pub error: Option<String>,
    /// What a server's codec wrote by itself, given the input in one piece.
    pub written: Bytes,
}

/// Feeds `input` to a new server codec for each split, and returns what all of them read.
///
/// `view` picks what to compare of a call. Reading ends at an error, or after a [last](Call::last) call.
///
/// # Panics
/// With the split at fault, if the messages differ, only some splits fail, or the codec panics or never stops.
#[track_caller]
pub fn check_server<C: ServerCodec, T: PartialEq + Debug>(
    codec: impl Fn() -> C,
    input: &[u8],
    view: impl Fn(Call<C::Request, C::Tag>) -> T,
) -> Outcome<T> {
    check(input, |pieces| {
        let (mut codec, mut out, mut has_ended) = (codec(), WriteBuf::new(), false);
        let (messages, error) = feed(pieces, |input, at_eof| {
            let call =
                if at_eof || has_ended || input.is_empty() { None } else { decode(&mut codec, input, &mut out)? };
            has_ended |= call.as_ref().is_some_and(|call| call.last);
            Ok(call.map(&view))
        });
        Outcome { messages, error, written: out.into_bytes() }
    })
}

/// Decodes as a server does, but does any [chore](ServerCodec::chore) on this thread.
pub fn decode<C: ServerCodec>(codec: &mut C, input: &mut ReadBuf, out: &mut WriteBuf) -> Decoded<C> {
    loop {
        let call = codec.decode(input, out)?;
        let Some(chore) = call.is_none().then(|| codec.chore()).flatten() else { return Ok(call) };
        chore.run(input);
    }
}

/// Like [`check_server`], for a client's codec. The connection closes after `input`.
///
/// A codec that must know of the calls that are being answered should have encoded them when `codec` returns it.
///
/// # Panics
/// As [`check_server`] does.
#[track_caller]
pub fn check_client<C: ClientCodec, T: PartialEq + Debug>(
    codec: impl Fn() -> C,
    input: &[u8],
    view: impl Fn(Reply<C::Response>) -> T,
) -> Outcome<T> {
    check(input, |pieces| {
        let mut codec = codec();
        let decode = |input: &mut _, at_eof| if at_eof { codec.decode_eof(input) } else { codec.decode(input) };
        let (replies, error) = feed(pieces, decode);
        Outcome { messages: replies.into_iter().map(&view).collect(), error, written: Bytes::new() }
    })
}

#[track_caller]
fn check<T: PartialEq + Debug>(input: &[u8], run: impl Fn(&[&[u8]]) -> Outcome<T>) -> Outcome<T> {
    let whole = run(&[input]);
    for cuts in splits(input.len()) {
        let (starts, ends) = ([0].into_iter().chain(cuts.clone()), cuts.iter().copied().chain([input.len()]));
        let pieces: Vec<_> = starts.zip(ends).map(|(start, end)| &input[start..end]).collect();
        let Ok(split) = catch_unwind(AssertUnwindSafe(|| run(&pieces))) else {
            panic!("the codec panicked on {}", describe(input, &cuts));
        };
        assert!(
            split.messages == whole.messages && split.error.is_some() == whole.error.is_some(),
            "the codec reads {} differently\n  in one piece: {whole:?}\n  when so cut: {split:?}",
            describe(input, &cuts),
        );
    }
    whole
}

/// Calls `decode` as the engine does: after each read, and once the peer has closed, until it has no message.
fn feed<T>(
    pieces: &[&[u8]],
    mut decode: impl FnMut(&mut ReadBuf, bool) -> Result<Option<T>, ProtocolError>,
) -> (Vec<T>, Option<String>) {
    let (mut input, mut messages) = (ReadBuf::default(), Vec::new());
    let too_many = pieces.iter().map(|piece| piece.len()).sum::<usize>() + 100_000;
    for piece in pieces.iter().map(Some).chain([None]) {
        input.extend(piece.copied().unwrap_or_default());
        while let Some(decoded) = decode(&mut input, piece.is_none()).transpose() {
            match decoded {
                Ok(message) => messages.push(message),
                Err(error) => return (messages, Some(error.to_string())),
            }
            assert!(messages.len() < too_many, "the codec returns messages without consuming its input");
        }
    }
    (messages, None)
}

/// Each split as the offsets where it cuts, the simplest first.
fn splits(len: usize) -> impl Iterator<Item = Vec<usize>> {
    let is_tried = move |at: &usize| len <= 4096 || *at.min(&(len - at)) <= 256 || at.is_multiple_of(len / 1024);
    let singles = (1..len).filter(is_tried).map(|at| vec![at]);
    let paired = if len <= 128 { len } else { 0 };
    let pairs = (1..paired).flat_map(move |first| (first + 1..len).map(move |second| vec![first, second]));
    let even = (1..=32).map(move |size| (size..len).step_by(size).collect());
    let subsets = if len <= 12 { 1 << len } else { 0 };
    let all = (0..subsets).step_by(2).map(move |bits: u32| (1..len).filter(|at| bits >> at & 1 == 1).collect());
    singles.chain(pairs).chain(even).chain(all)
}

fn describe(input: &[u8], cuts: &[usize]) -> String {
    let (shown, more) = if cuts.len() > 12 { (&cuts[..12], " and so on") } else { (cuts, "") };
    format!("\"{}\" cut at {shown:?}{more}", input[..input.len().min(200)].escape_ascii())
}
