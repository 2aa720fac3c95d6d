//! What each transport costs beside framed binary, and how an unframed reply's time grows with its size.
//!
//! The call is `subtract`, whose handler does next to nothing, so the transport's share is as large as it can be.
//! Rounds of all the cases alternate, and each case's best round counts.

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{ClientCodec as _, Envelope, ServerCodec as _};
use tideweir::{Connection, Context, Server, Service};
use tideweir_interop::Handler;
use tideweir_interop::matrix::{Crowd, Flat, MatrixClient, MatrixService};
use tideweir_thrift::protocol::{Type, Writer};
use tideweir_thrift::{Bytes, Call, Client, Encode, Methods, Protocol, Request, Response, ServerCodec, Transport};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;

const CASES: [(Transport, Protocol); 7] = [
    (Transport::Framed, Protocol::Binary),
    (Transport::Framed, Protocol::Compact),
    (Transport::Buffered, Protocol::Binary),
    (Transport::Buffered, Protocol::Compact),
    (Transport::Header, Protocol::Binary),
    (Transport::Header, Protocol::Compact),
    (Transport::TtHeader, Protocol::Binary),
];
const ROUNDS: usize = 9;
const DEPTH: u32 = 256;
const BATCHES: u32 = 200;

fn main() {
    let (address, server) = spawn(MatrixService::new(Handler::default()));
    let runtime = runtime();
    let mut best = [[Duration::MAX; 3]; CASES.len()];
    for _ in 0..ROUNDS {
        for (case, best) in CASES.into_iter().zip(&mut best) {
            let calls = batch(case);
            let client = Client::builder().transport(case.0).protocol(case.1).build(&address).unwrap();
            let round =
                [codec_cost(case, &calls), server_cost(&address, &server, &calls), client_cost(&runtime, client)];
            *best = std::array::from_fn(|column| best[column].min(round[column]));
        }
    }
    println!("{:18}{:>17}{:>17}{:>17}", "CPU per call", "server's codec", "whole server", "whole client");
    for ((transport, protocol), costs) in CASES.into_iter().zip(best) {
        print!("{:18}", format!("{transport} {protocol}"));
        for (cost, base) in costs.into_iter().zip(best[0]) {
            print!("{:>8} ns {:.2}x", (cost / (DEPTH * BATCHES)).as_nanos(), cost.div_duration_f64(base));
        }
        println!();
    }

    println!("\n{:28}{:>11}{:>11}", "Unframed reply", "6.4 MB", "64 MB");
    for protocol in [Protocol::Binary, Protocol::Compact] {
        for (shape, text_len) in [("small structs", 8), ("100 kB texts", 100_000)] {
            let [small, large] = [6_400_000, 64_000_000].map(|size| reply_time(&runtime, protocol, text_len, size));
            let ratio = large.div_duration_f64(small);
            println!("{:28}{small:>11.1?}{large:>11.1?} {ratio:.1}x", format!("{protocol}, {shape}"));
        }
    }
}

/// Calls as our client sends them, which on a header transport is with a deadline and in any order.
fn batch((transport, protocol): (Transport, Protocol)) -> Bytes {
    struct Arguments;
    impl Encode for Arguments {
        const TYPE: Type = Type::Struct;

        fn encode<W: Writer>(&self, writer: &mut W) {
            writer.write_struct().field(1, &1_000_000_i64).field(7, &5_i32).finish();
        }
    }
    let mut codec = Client::builder().transport(transport).codec(&"127.0.0.1:1".parse().unwrap());
    let (call, mut out) = (Call::new("subtract", protocol, protocol.serialize(&Arguments).into()), WriteBuf::new());
    for id in 0..DEPTH {
        let mut envelope = Envelope::new(1000 + id);
        envelope.timeout = Some(Duration::from_secs(30));
        codec.encode(&call, envelope, &mut out).unwrap();
    }
    out.into_bytes()
}

/// Decoding a call and encoding a reply, with no socket, engine or handler.
fn codec_cost((_, protocol): (Transport, Protocol), calls: &[u8]) -> Duration {
    let mut codec = MatrixService::new(Handler::default()).codec(&Connection::detached());
    let (result, start) = (protocol.serialize(&Flat::default()), thread_cpu());
    for _ in 0..BATCHES {
        let (mut input, mut out) = (ReadBuf::from(calls), WriteBuf::new());
        while let Some(call) = codec.decode(&mut input, &mut out).unwrap() {
            let mut body = WriteBuf::new();
            body.put(&result);
            black_box(&call.request);
            codec.encode(call.tag, Response::reply(body), &mut out);
        }
        black_box(out);
    }
    thread_cpu() - start
}

/// The server's thread, kernel included, for batches on one connection.
fn server_cost(address: &str, server: &Handle, calls: &[u8]) -> Duration {
    let server_cpu = || tideweir::client::block_on(server.spawn(async { thread_cpu() })).unwrap();
    let mut replies = Vec::new();
    let mut probe = TcpStream::connect(address).unwrap();
    probe.write_all(calls).and_then(|()| probe.shutdown(std::net::Shutdown::Write)).unwrap();
    probe.read_to_end(&mut replies).unwrap();

    let (mut stream, start) = (TcpStream::connect(address).unwrap(), server_cpu());
    for _ in 0..BATCHES {
        stream.write_all(calls).and_then(|()| stream.read_exact(&mut replies)).unwrap();
    }
    server_cpu() - start
}

/// The generated client's thread, kernel included, with a task for each call in flight.
fn client_cost(runtime: &Runtime, client: Client) -> Duration {
    let (client, start, mut tasks) = (MatrixClient::from(client), thread_cpu(), JoinSet::new());
    for _ in 0..DEPTH {
        let client = client.clone();
        let calls = async move {
            for _ in 0..BATCHES {
                assert_eq!(client.subtract(1_000_000, 5).await.unwrap(), 999_995);
            }
        };
        tasks.spawn_on(calls, runtime.handle());
    }
    runtime.block_on(tasks.join_all());
    thread_cpu() - start
}

/// From the call until the raw client has found the end of the reply.
fn reply_time(runtime: &Runtime, protocol: Protocol, text_len: usize, size: usize) -> Duration {
    let flat =
        Flat { text: Some("x".repeat(text_len).into()), tiny: Some(1), medium: Some(1000), large: Some(1 << 40) };
    let flats = vec![flat.clone(); size / protocol.serialize(&flat).len()];
    let (address, _) = spawn(Constant(protocol.serialize(&Crowd { serials: None, flats: Some(flats) })));
    let client = Client::builder().transport(Transport::Buffered).protocol(protocol).build(address).unwrap();
    let timed = |_| {
        let start = Instant::now();
        runtime.block_on(client.call("get", protocol.serialize(&Flat::default()).into())).unwrap();
        start.elapsed()
    };
    (0..5).map(timed).min().unwrap()
}

struct Constant(Bytes);

impl Service for Constant {
    type Codec = ServerCodec;

    fn codec(&self, connection: &Connection) -> ServerCodec {
        ServerCodec::new(&Methods::default(), connection)
    }

    async fn call(&self, _: &Context, _: Request) -> Response {
        Response::reply(self.0.clone().into())
    }
}

/// Serves on a thread of its own for the rest of the run.
fn spawn(service: impl Service) -> (String, Handle) {
    let runtime = runtime();
    let running = runtime.block_on(async { Server::new(service).bind("127.0.0.1:0").unwrap() });
    let started = (running.address().to_string(), runtime.handle().clone());
    std::thread::spawn(move || {
        let _running = running;
        runtime.block_on(std::future::pending::<()>());
    });
    started
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}
