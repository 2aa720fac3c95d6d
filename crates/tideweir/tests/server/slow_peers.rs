//! Peers that send or read slowly, beside peers that do not.

use std::time::Duration;

use tideweir::codec::LengthPrefixed;
use tideweir::net::Stream;
use tideweir::stats::Close;
use tideweir::{Running, Server, service};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep};

use crate::lines::{KIB, MIB, holds_nothing, stats};

const SECOND: Duration = Duration::from_secs(1);
/// A message in the third lane, of which the budget has room for one.
const LARGE: usize = 2 * MIB + 1;

fn echo_server() -> Server<impl tideweir::Service> {
    Server::new(service(LengthPrefixed::server, async |_, message| message)).memory_budget(10 * MIB)
}

fn attach(server: &Running) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(64 * KIB);
    server.attach(Stream::other(theirs));
    ours
}

fn message(len: usize) -> Vec<u8> {
    [&(len as u32).to_be_bytes()[..], &vec![7; len]].concat()
}

/// Reads `len` bytes at `rate` bytes a second.
async fn read(link: &mut (impl AsyncRead + Unpin), len: usize, rate: usize) -> std::io::Result<()> {
    for at in (0..len).step_by(rate) {
        sleep(SECOND * u32::from(at > 0)).await;
        link.read_exact(&mut vec![0; rate.min(len - at)]).await?;
    }
    Ok(())
}

/// Makes one call, sending and reading at these rates in bytes a second.
fn call(server: &Running, len: usize, sending: usize, reading: usize) -> JoinHandle<std::io::Result<Duration>> {
    let (mut link, began) = (attach(server), Instant::now());
    tokio::spawn(async move {
        for (index, piece) in message(len).chunks(sending).enumerate() {
            sleep(SECOND * u32::from(index > 0)).await;
            link.write_all(piece).await?;
        }
        read(&mut link, 4 + len, reading).await?;
        Ok(began.elapsed())
    })
}

async fn fast_call(server: &Running, len: usize) -> Duration {
    call(server, len, usize::MAX, usize::MAX).await.unwrap().unwrap()
}

fn closes(server: &Running) -> u64 {
    Close::ALL.iter().map(|cause| stats(server).closes(*cause)).sum()
}

#[tokio::test(start_paused = true)]
async fn peers_at_the_least_rate_are_never_closed_and_delay_no_smaller_call() {
    for (sending, reading) in [(4 * KIB, usize::MAX), (usize::MAX, 4 * KIB)] {
        let server = echo_server().start().unwrap();
        let slow: Vec<_> = (0..4).map(|_| call(&server, LARGE, sending, reading)).collect();
        for len in [10, 10_000, 100_000, MIB] {
            sleep(100 * SECOND).await;
            assert_eq!(fast_call(&server, len).await, Duration::ZERO);
        }
        for call in slow {
            call.await.unwrap().unwrap();
        }
        assert_eq!((closes(&server), holds_nothing(&server)), (0, true));
    }
}

#[tokio::test(start_paused = true)]
async fn peers_that_pause_are_not_closed_because_others_are_busy() {
    let server = echo_server().start().unwrap();
    let mut clients = JoinSet::new();
    for _ in 0..9 {
        let mut link = attach(&server);
        clients.spawn(async move {
            let request = message(LARGE);
            link.write_all(&request[..MIB]).await.unwrap();
            sleep(25 * SECOND).await;
            link.write_all(&request[MIB..]).await.unwrap();
            link.read_u32().await.unwrap();
            sleep(25 * SECOND).await;
            read(&mut link, LARGE, usize::MAX).await.unwrap();
        });
    }
    clients.join_all().await;
    assert_eq!(closes(&server), 0);
}

#[tokio::test(start_paused = true)]
async fn a_peer_under_the_least_rate_is_closed_only_once_others_wait_for_its_memory() {
    for (sending, reading) in [(KIB, usize::MAX), (usize::MAX, KIB)] {
        let server = echo_server().start().unwrap();
        let _trickling = [(); 2].map(|()| call(&server, LARGE, sending, reading));
        sleep(100 * SECOND).await;
        assert_eq!((fast_call(&server, MIB).await, closes(&server)), (Duration::ZERO, 0));
        assert!(fast_call(&server, LARGE).await <= SECOND);
        assert!(stats(&server).closes(Close::Memory) > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_is_given_the_time_to_work_through_what_it_has_taken_and_no_more() {
    let server = echo_server().start().unwrap();
    let mut link = attach(&server);
    link.write_all(&message(LARGE)).await.unwrap();
    for _ in 0..3 {
        read(&mut link, 400 * KIB, usize::MAX).await.unwrap();
        sleep(100 * SECOND).await;
    }
    assert_eq!(closes(&server), 0);
    sleep(30 * SECOND).await;
    assert_eq!(stats(&server).closes(Close::StalledWrite), 1);
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_peer_waits_for_memory_is_not_held_against_it() {
    let server = echo_server().start().unwrap();
    let _slow = [(); 2].map(|()| call(&server, LARGE, 16 * KIB, usize::MAX));
    sleep(10 * SECOND).await;
    assert!(fast_call(&server, LARGE).await > 100 * SECOND);
    assert_eq!(closes(&server), 0);
}

/// The kernel asks for more only once 128 KiB have gone, which takes this peer several stall timeouts.
#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_judged_by_what_the_kernel_has_had_acknowledged() {
    let server = echo_server().stall_timeout(8 * SECOND).bind("127.0.0.1:0").unwrap();
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(4 * KIB).unwrap();
    socket.connect(&server.address().to_string().parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let mut link = std::net::TcpStream::from(socket);
    // While a blocking task runs, the paused clock stands still.
    let send = move || std::io::Write::write_all(&mut link, &message(MIB)).map(|()| link);
    link = tokio::task::spawn_blocking(send).await.unwrap().unwrap();
    for _ in 0..40 {
        let take = move || std::io::Read::read_exact(&mut link, &mut [0; 4 * KIB]).map(|()| link);
        link = tokio::task::spawn_blocking(take).await.unwrap().unwrap();
        sleep(SECOND).await;
    }
    assert_eq!(closes(&server), 0);
}
