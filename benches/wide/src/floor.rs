//! The kernel's share: a server that counts off each request's bytes, keeps none, and writes a reply made in advance.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::Pin;

use anyhow::Result;
use tideweir::net::Io;
use tokio::io::{AsyncWriteExt, ReadBuf};
use tokio::net::{TcpSocket, UnixListener};

use crate::case::{Case, Place, Socket};
use crate::samples::Exchange;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]);
}

pub fn serve(case: Case, place: &Place) -> Result<()> {
    let (name, arguments, result) = Exchange::of(case.work).encode(case.protocol);
    // A framed message in the binary protocol: its length, the version and kind, the name, and the sequence id.
    let words = |words: &[usize]| words.iter().flat_map(|&word| (word as u32).to_be_bytes()).collect::<Vec<_>>();
    let head = words(&[12 + name.len() + result.len(), 0x8001_0002, name.len()]);
    let reply = &*[&head, name.as_bytes(), &words(&[1]), &result].concat().leak();
    let request_len = 16 + name.len() + arguments.len();
    case.runtime()?.block_on(async {
        if case.socket == Socket::Unix {
            let listener = UnixListener::bind(place.path())?;
            loop {
                tokio::spawn(answer(listener.accept().await?.0, request_len, reply));
            }
        }
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind(place.ip())?;
        let listener = socket.listen(4096)?;
        loop {
            tokio::spawn(answer(listener.accept().await?.0, request_len, reply));
        }
    })
}

async fn answer(mut stream: impl Io, request_len: usize, reply: &[u8]) -> Result<()> {
    let (mut received, mut replies) = (0, Vec::new());
    loop {
        let read = poll_fn(|cx| {
            SCRATCH.with_borrow_mut(|scratch| {
                let mut scratch = ReadBuf::new(scratch);
                Pin::new(&mut stream).poll_read(cx, &mut scratch).map_ok(|()| scratch.filled().len())
            })
        });
        match read.await? {
            0 => return Ok(()),
            len => received += len,
        }
        replies.clear();
        replies.resize(received / request_len, IoSlice::new(reply));
        received %= request_len;
        let mut unsent = &mut replies[..];
        while !unsent.is_empty() {
            let written = match &*unsent {
                [only] => stream.write(only).await?,
                several => stream.write_vectored(several).await?,
            };
            IoSlice::advance_slices(&mut unsent, written);
        }
    }
}
