//! Requests a second and the server's CPU time for each, under wrk and redis-benchmark.

use anyhow::{Context, Result, ensure};

use crate::process::{Server, number_after, output};

const ROUNDS: usize = 3;
const COMMANDS: usize = 1_280_000;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/pipeline.lua");
const KV: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/release/examples/kv");

pub fn http(path: &str) -> Result<()> {
    println!("wrk, 64 connections, 16 pipelined GETs of {path}");
    let servers = [
        ("tideweir", Server::own("tideweir")?),
        ("hyper with pipeline_flush", Server::own("hyper")?),
        ("hyper", Server::own("hyper-unflushed")?),
    ];
    compare(&servers, |server| {
        let report =
            output("wrk", &["-t1", "-c64", "-d2s", "-s", SCRIPT, &format!("http://{}{path}", server.address())])?;
        ensure!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
        let count = report.lines().find(|line| line.contains("requests in")).context("wrk gave no count")?;
        Ok((number_after(count, "")?, number_after(&report, "Requests/sec:")?))
    })
}

pub fn redis() -> Result<()> {
    let kv = Server::start(KV, &["127.0.0.1:PORT"]).context("run `cargo build --release --example kv` first")?;
    let redis = Server::start("redis-server", &["--bind", "127.0.0.1", "--port", "PORT", "--save", ""])?;
    let (servers, count) = ([("kv", kv), ("redis-server", redis)], COMMANDS.to_string());
    for extra in ["-t set", "-t get", "-t set -r 100000 -d 100", "-t get -r 100000 -d 100"] {
        println!("redis-benchmark -P 64 {extra}");
        compare(&servers, |server| {
            let mut arguments = vec!["-h", "127.0.0.1", "-p", &server.port, "-P", "64", "-n", &count, "--csv"];
            arguments.extend(extra.split(' '));
            let report = output("redis-benchmark", &arguments)?;
            let rate = report.lines().last().and_then(|row| row.split('"').nth(3)).context("there is no rate")?;
            Ok((COMMANDS as f64, rate.parse()?))
        })?;
    }
    Ok(())
}

/// Runs the servers in turn, and prints their medians. `load` returns how many requests it made, and their rate.
fn compare(servers: &[(&str, Server)], load: impl Fn(&Server) -> Result<(f64, f64)>) -> Result<()> {
    let mut samples = vec![(Vec::new(), Vec::new()); servers.len()];
    for _ in 0..ROUNDS {
        for ((_, server), (rates, costs)) in servers.iter().zip(&mut samples) {
            let before = server.cpu()?;
            let (count, rate) = load(server)?;
            rates.push(rate);
            costs.push((server.cpu()? - before) / count);
        }
    }
    let medians: Vec<_> = samples.into_iter().map(|(rates, costs)| (median(rates), median(costs))).collect();
    for ((name, _), (rate, cost)) in servers.iter().zip(&medians) {
        let (faster, share) = (medians[0].0 / rate, medians[0].1 / cost);
        println!(
            "  {name:26} {rate:9.0} a second {cost:6.0} ns each   ours: {faster:5.2}x the rate, {share:.2} of the CPU"
        );
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
