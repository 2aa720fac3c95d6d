//! In steady state, a small call through generated code allocates nothing.

use std::io::{Read, Write};
use std::net::TcpStream;

use tideweir::Server;

#[path = "../src/demo/handler.rs"]
mod handler;

/// `echo` of 64 bytes in each plain transport and protocol, with the length of its reply.
fn calls() -> Vec<(Vec<u8>, usize)> {
    let binary = [&b"\x80\x01\0\x01\0\0\0\x04echo\0\0\0\x07\x0b\0\x01\0\0\0\x40"[..], &[7; 64], &[0]].concat();
    let compact = [&b"\x82\x21\x07\x04echo\x18\x40"[..], &[7; 64], &[0]].concat();
    let both_framings = |(message, reply_len): (Vec<u8>, usize)| {
        [([&(message.len() as u32).to_be_bytes()[..], &message].concat(), 4 + reply_len), (message, reply_len)]
    };
    [(binary, 88), (compact, 76)].into_iter().flat_map(both_framings).collect()
}

#[test]
fn a_small_call_allocates_nothing() {
    // On a real clock, the machine's speed would decide where turns end, and so which buffers the warm-up pools.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let service = handler::demo::DemoService::new(handler::Handler::default());
    let server = runtime.block_on(async { Server::new(service).bind("127.0.0.1:0") }).unwrap();
    for ((call, reply_len), depth) in calls().into_iter().flat_map(|call| [(call.clone(), 1), (call, 64)]) {
        let stream = TcpStream::connect(server.address().to_string()).unwrap();
        let exchange = || {
            let (mut stream, batch) = (stream.try_clone().unwrap(), call.repeat(depth));
            // While a blocking task runs, the paused clock does not jump to the server's timeouts.
            let client = runtime.spawn_blocking(move || {
                for _ in 0..200 {
                    stream.write_all(&batch).unwrap();
                    stream.read_exact(&mut vec![0; reply_len * depth]).unwrap();
                }
            });
            // The counter sees only this thread, which is the server's.
            allocation_counter::measure(|| runtime.block_on(client).unwrap()).count_total
        };
        assert!(exchange() > 0, "opening the connection allocates, which shows that the counter works");
        assert_eq!(exchange(), 0, "at depth {depth}: {call:x?}");
    }
}
