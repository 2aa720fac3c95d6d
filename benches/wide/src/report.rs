//! Runs the rows that were asked for, and prints their tables.

use anyhow::{Context, Result, ensure};

use crate::case::{Case, Library, Side};
use crate::rows;
use crate::trial::{Timing, Trials};

pub fn print(mut arguments: &[&str]) -> Result<()> {
    let (mut rounds, mut millis, mut only) = (3, 250, None);
    while let [option, value, rest @ ..] = arguments {
        match *option {
            "--rounds" => rounds = value.parse()?,
            "--millis" => millis = value.parse()?,
            "--only" => only = Some(Library::named(value)?),
            _ => break,
        }
        arguments = rest;
    }
    let (trials, mut section) = (Trials::new(millis)?, "");
    for (index, row) in rows::all().iter().enumerate() {
        let title = format!("{} / {}", row.section, row.name);
        if !arguments.is_empty() && !arguments.iter().any(|filter| title.contains(filter)) {
            continue;
        }
        let time = |library| trials.run(index, &row.case, library).with_context(|| format!("{title}: {library:?}"));
        if let Some(library) = only {
            let Timing { rate, cpu, other_cpu } = median((0..rounds).map(|_| time(library)).collect::<Result<_>>()?);
            println!("{title}: {} calls/s, {} µs, other end {} µs", figure(rate), figure(cpu), figure(other_cpu));
        } else {
            if section != row.section {
                print_heading(row.section, row.case.side, section.is_empty());
            }
            println!("| {} | {} |", row.name, compare(&row.case, rounds, time)?.join(" | "));
        }
        section = row.section;
    }
    ensure!(!section.is_empty(), "no row's name contains any of {arguments:?}");
    Ok(())
}

fn print_heading(section: &str, side: Side, is_first: bool) {
    let (other, floor) = if side == Side::Server { ("Load's", " Floor's µs |") } else { ("Server's", "") };
    let columns =
        format!("| Case | Calls/s | CPU, µs | {other} µs | Best peer | Its calls/s | Its µs | Ratio |{floor}");
    let gap = if is_first { "" } else { "\n" };
    println!("{gap}### {section}\n\n{columns}\n{}|", "|---".repeat(columns.matches('|').count() - 1));
}

/// The cells of a row. The first round picks the best peer, which then takes turns with us.
fn compare(case: &Case, rounds: usize, time: impl Fn(Library) -> Result<Timing>) -> Result<Vec<String>> {
    // One of Volo's modes can fail to connect when it has two threads.
    let attempt = |peer| Some((peer, time(peer).inspect_err(|error| eprintln!("left out: {error:#}")).ok()?));
    // Where the other end limits the rate, the peer that does it with less CPU is the better.
    let merit = |(_, timing): &(Library, Timing)| timing.rate / timing.cpu;
    let best = case.peers().into_iter().filter_map(attempt).max_by(|a, b| merit(a).total_cmp(&merit(b)));
    let (peer, first) = best.context("every peer failed")?;
    let (mut ours, mut theirs) = (vec![time(Library::Tideweir)?], vec![first]);
    for _ in 1..rounds {
        theirs.push(time(peer)?);
        ours.push(time(Library::Tideweir)?);
    }
    let (ours, theirs) = (median(ours), median(theirs));
    let mut cells = Vec::from([ours.rate, ours.cpu, ours.other_cpu].map(figure));
    cells.extend([
        peer.title().into(),
        figure(theirs.rate),
        figure(theirs.cpu),
        format!("{:.2}", theirs.cpu / ours.cpu),
    ]);
    if case.side == Side::Server {
        cells.push(if case.suits(Library::Floor) { figure(time(Library::Floor)?.cpu) } else { String::new() });
    }
    Ok(cells)
}

fn median(mut timings: Vec<Timing>) -> Timing {
    timings.sort_by(|a, b| a.cpu.total_cmp(&b.cpu));
    timings[timings.len() / 2]
}

/// Three significant digits, with commas between thousands.
fn figure(value: f64) -> String {
    let decimals = 2 - value.log10().floor() as i32;
    if decimals >= 0 {
        return format!("{value:.*}", decimals as usize);
    }
    let unit = 10f64.powi(-decimals);
    let mut digits = ((value / unit).round() * unit).to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}
