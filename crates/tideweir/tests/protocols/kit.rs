//! The test kit finds the mistakes that codecs make.

use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::testing::{check_client, check_server};
use tideweir::codec::{Framed, Framing, ProtocolError};
use tideweir::{Bytes, Connection};

struct Faulty(fn(&mut ReadBuf) -> Option<Bytes>);

impl Framing for Faulty {
    fn read(&mut self, input: &mut ReadBuf, _: usize) -> Result<Option<Bytes>, ProtocolError> {
        Ok(self.0(input))
    }

    fn check(&self, _: &[u8]) -> Result<(), ProtocolError> {
        Ok(())
    }

    fn write(&self, message: &Bytes, out: &mut WriteBuf) {
        out.put_shared(message);
    }
}

fn check(read: fn(&mut ReadBuf) -> Option<Bytes>, input: &[u8]) {
    check_server(|| Framed::server(Faulty(read), &Connection::detached()), input, |call| call.request);
}

#[test]
#[should_panic(expected = "reads \"ebb\" cut at [1] differently")]
fn one_that_takes_a_read_for_a_message() {
    check(|input| Some(input.take(input.len())), b"ebb");
}

#[test]
#[should_panic(expected = "panicked on \"\\x03ebb\" cut at [1]")]
fn one_that_trusts_a_length() {
    check(|input| Some(input.take(1 + usize::from(input[0]))), b"\x03ebb");
}

#[test]
#[should_panic(expected = "without consuming")]
fn one_that_consumes_nothing() {
    check(|_| Some(Bytes::new()), b"ebb");
}

#[test]
#[should_panic(expected = "cut at [5001] differently")]
fn one_that_misses_a_line_end_between_two_reads() {
    let read = |input: &mut ReadBuf| {
        let end = input.iter().position(|&byte| byte == b'\r')?;
        let line = input.take(end);
        input.skip(input.len().min(2));
        Some(line)
    };
    let input = "a".repeat(5000) + "\r\nb\r\n";
    check_client(|| Framed::client(Faulty(read)), input.as_bytes(), |reply| format!("{:?}", reply.content));
}
