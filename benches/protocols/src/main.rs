//! `protocols [http] [wait] [redis] [stream] [broadcast]`: all of them by default.
//!
//! It needs Linux, two cores, wrk, redis-server and redis-tools, and for `redis` a release build of the kv example.
//! Each server has core 0, and its load core 1.

mod broadcast;
mod process;
mod rates;
mod servers;
mod stream;

use anyhow::{Result, bail};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ALL: [&str; 5] = ["http", "wait", "redis", "stream", "broadcast"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if let ["serve", kind, port] = arguments[..] {
        return servers::serve(kind, &format!("127.0.0.1:{port}")).await;
    }
    process::output("taskset", &["-pc", "1", &std::process::id().to_string()])?;
    for name in if arguments.is_empty() { &ALL[..] } else { &arguments } {
        match *name {
            "http" => rates::http("/")?,
            "wait" => rates::http("/wait")?,
            "redis" => rates::redis()?,
            "stream" => stream::run().await?,
            "broadcast" => broadcast::run().await?,
            _ => bail!("there is no benchmark {name}; there are {ALL:?}"),
        }
    }
    Ok(())
}
