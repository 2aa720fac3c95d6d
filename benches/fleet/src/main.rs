//! `fleet PORT SIZE HUNG_PERCENT even|uneven|hang-up`: pretend servers that time the probes they receive.
//!
//! Two lines on its input mark the start and the end of the time that counts. It then prints a report as JSON.

mod servers;

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, io};

use self::servers::{Fleet, Shape};

const INTERVAL: Duration = Duration::from_secs(1);
/// A probe is on schedule if it arrives one interval after the one before, give or take this.
const TOLERANCE: Duration = Duration::from_millis(50);
const HANG_UP_AFTER: Duration = Duration::from_secs(6);

fn main() -> Result<(), Box<dyn Error>> {
    let [port, size, hung_percent, manner] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: fleet PORT SIZE HUNG_PERCENT even|uneven|hang-up".into());
    };
    let shape = Shape {
        size: size.parse()?,
        hung_percent: hung_percent.parse()?,
        is_uneven: manner == "uneven",
        hangs_up_after: if manner == "hang-up" { HANG_UP_AFTER } else { Duration::MAX },
    };
    let fleet = Fleet::start(port.parse()?, shape)?;
    let mark = || io::stdin().read_line(&mut String::new()).map(|_| Instant::now());
    let window = mark()?..mark()?;
    let arrivals = fleet.stop()?;

    let probes = arrivals.iter().flatten().filter(|time| window.contains(time)).count();
    let healthy = arrivals.iter().enumerate().filter(|(index, _)| !shape.is_hung(*index));
    let gaps = healthy.clone().flat_map(|(_, times)| times.windows(2)).filter(|pair| window.contains(&pair[1]));
    let on_schedule = gaps.clone().filter(|pair| (pair[1] - pair[0]).abs_diff(INTERVAL) <= TOLERANCE).count();
    // A probe that never came counts against the schedule too.
    let due =
        gaps.count().max(healthy.count() * (window.end - window.start).div_duration_f64(INTERVAL).round() as usize);
    println!(r#"{{"probes":{probes},"on_schedule":{on_schedule},"due":{due}}}"#);
    Ok(())
}
