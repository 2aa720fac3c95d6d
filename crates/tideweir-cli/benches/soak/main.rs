//! A soak: the real `tideweir demo` and `tideweir proxy`, called by the library's client on
//! loopback, while clients come and go or stop reading and backends are killed.
//!
//! `cargo bench -p tideweir-cli --bench soak -- 20m` fails if a reply is wrong, if a call fails without cause, or if
//! a process's memory or descriptors grow. It reads `/proc`, so it needs Linux.
//!
//! It calls one server, and three proxies in front of three more: one relays, one shares, and one routes and
//! translates. The calls come in five transports, and are small, large, long lists of structs, slow, pooled, oneway or
//! cancelled. A backend is killed about every ten seconds. In detail, it fails if:
//!
//! - a reply is wrong, a oneway call to the server is lost or runs twice, or a call fails that began over a second
//!   after a kill;
//! - a process's median memory or descriptors in the last quarter of the run are above those of both the first two by
//!   more than a tenth, plus 3 MiB or 10 descriptors;
//! - a process has more sockets after the run than before.

mod calls;
mod fleet;
mod rude;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use mimalloc::MiMalloc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::calls::{Caller, STYLES, Tally};
use self::fleet::{Fleet, Front};
use self::usage::Watch;

tideweir_thrift::include_thrift!("demo");

/// The command's allocator, so that the client's memory is measured as the servers' is.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

const USUAL_LENGTH: Duration = Duration::from_secs(20 * 60);
/// Memory levels off only once clients that never read have been closed, which takes 30 s.
const LEAST_LENGTH: Duration = Duration::from_secs(2 * 60);
const DEAF_CLIENTS: usize = 4;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let length = match std::env::args().skip(1).find(|argument| argument != "--bench") {
        Some(text) => humantime::parse_duration(&text).with_context(|| format!("{text:?} is not a time, as 20m is"))?,
        None => USUAL_LENGTH,
    };
    ensure!(length >= LEAST_LENGTH, "a soak of under {LEAST_LENGTH:?} cannot tell growth from warming up");

    let (fleet, tally) = (Arc::new(Fleet::start()?), Arc::new(Tally::default()));
    let mut watch = Watch::new(fleet.lasting_processes())?;
    let caller = |front: &Front| Caller { front: front.clone(), fleet: fleet.clone(), tally: tally.clone() };
    try_join_all(fleet.fronts().iter().map(|front| caller(front).warm_up())).await?;

    let (end, mut tasks) = (Instant::now() + length, JoinSet::new());
    for front in fleet.fronts() {
        for style in STYLES {
            tasks.spawn(caller(front).stay(style, end));
        }
        tasks.spawn(caller(front).come_and_go(end));
        tasks.spawn(rude::break_off(front.address, end));
        for _ in 0..DEAF_CLIENTS {
            tasks.spawn(rude::never_read(front.address, end));
        }
    }
    tasks.spawn(fleet.clone().kill_backends(end));

    while !tasks.is_empty() {
        tokio::select! {
            Some(ended) = tasks.join_next() => ended??,
            () = watch.sample_soon() => fleet.check_running()?,
        }
    }
    tally.check_notes(&fleet.fronts()[0]).await?;
    println!("{tally}; {} backends were killed\n", fleet.kills());
    watch.judge().await
}

/// Waits for a random time of up to that many milliseconds.
async fn dawdle(millis: u64) {
    sleep(Duration::from_millis(fastrand::u64(..=millis))).await;
}
