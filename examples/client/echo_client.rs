//! `echo_client ADDR TASKS`: how many calls a second one thread makes to the demo's `echo`, on the default settings.

use std::error::Error;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tideweir_thrift::Bytes;
use tokio::task::JoinSet;

tideweir_thrift::include_thrift!("demo");

type Failure = Box<dyn Error + Send + Sync>;

static STOP: AtomicBool = AtomicBool::new(false);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let [address, tasks] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: echo_client ADDR TASKS".into());
    };
    let client = demo::DemoClient::new(address)?;
    let started = Instant::now();
    let callers: JoinSet<_> = (0..tasks.parse()?).map(|task| echo_until_stopped(client.clone(), task)).collect();
    tokio::time::sleep(Duration::from_secs(2)).await;
    STOP.store(true, Relaxed);
    let calls = callers.join_all().await.into_iter().sum::<Result<u64, _>>()?;
    println!("calls a second: {:.0}", calls as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

async fn echo_until_stopped(client: demo::DemoClient, task: u32) -> Result<u64, Failure> {
    let data = Bytes::from(format!("{task:064}"));
    let mut calls = 0;
    while !STOP.load(Relaxed) {
        if client.echo(data.clone()).await? != data {
            return Err("the reply differs from the request".into());
        }
        calls += 1;
    }
    Ok(calls)
}
