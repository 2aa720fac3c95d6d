//! Times encoding and decoding beside pilota and Apache's crate, and prints a line for each case: the value, the
//! protocol, the work, the bytes, and each library's nanoseconds.
//!
//! An argument keeps only the cases that contain it, as in `codec "nested compact"`.

mod peers;
mod samples;

use std::env;
use std::hint::black_box;
use std::time::{Duration, Instant};

use peers::{Apache, Codec, Pilota, Tideweir, with_apache as apache, with_pilota::values as pilota};
use tideweir_thrift::{Decode, Protocol};

tideweir_thrift::include_thrift!("values");

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 25;
const ROUND: Duration = Duration::from_millis(2);

fn main() {
    for protocol in [Protocol::Binary, Protocol::Compact] {
        compare::<_, pilota::Small, apache::Small>("small", protocol, samples::small());
        compare::<_, pilota::Nested, apache::Nested>("nested", protocol, samples::nested());
        compare::<_, pilota::Lists, apache::Lists>("lists", protocol, samples::lists());
        compare::<_, pilota::Strings, apache::Strings>("strings", protocol, samples::strings());
    }
}

fn compare<T, P, A>(name: &str, protocol: Protocol, value: T)
where
    T: Decode + PartialEq,
    P: ::pilota::thrift::Message,
    A: thrift::protocol::TSerializable,
{
    let (mut ours, mut pilota, mut apache) = (Tideweir::default(), Pilota::default(), Apache::default());
    let bytes = protocol.serialize(&value);
    let (theirs, apaches): (P, A) = (Pilota::decode(protocol, &bytes), Apache::decode(protocol, &bytes));

    // pilota reads compact doubles as the specification says, but writes them big-endian.
    pilota.encode(Protocol::Binary, &theirs);
    apache.encode(protocol, &apaches);
    for (protocol, written) in [(Protocol::Binary, pilota.0.to_vec()), (protocol, apache.0.clone())] {
        assert!(protocol.deserialize::<T>(&written.into()).is_ok_and(|read| read == value), "a peer disagrees");
    }

    let row = |work: &str| format!("{name} {protocol} {work} {}", bytes.len());
    race(
        &row("encode"),
        [
            &mut repeat(|| ours.encode(protocol, black_box(&value))),
            &mut repeat(|| pilota.encode(protocol, black_box(&theirs))),
            &mut repeat(|| apache.encode(protocol, black_box(&apaches))),
        ],
    );
    race(
        &row("decode"),
        [
            &mut repeat(|| drop::<T>(black_box(Tideweir::decode(protocol, black_box(&bytes))))),
            &mut repeat(|| drop::<P>(black_box(Pilota::decode(protocol, black_box(&bytes))))),
            &mut repeat(|| drop::<A>(black_box(Apache::decode(protocol, black_box(&bytes))))),
        ],
    );
}

/// Returns a function that does `work` for one round, and says how many nanoseconds it took each time.
fn repeat(mut work: impl FnMut()) -> impl FnMut() -> f64 {
    let mut times = 1;
    move || loop {
        let start = Instant::now();
        (0..times).for_each(|_| work());
        match start.elapsed() {
            elapsed if elapsed >= ROUND => return elapsed.as_nanos() as f64 / f64::from(times),
            _ => times *= 2,
        }
    }
}

/// The libraries take turns, so that a drift in the machine's speed touches all alike. Each gets its median.
fn race(row: &str, mut contenders: [&mut dyn FnMut() -> f64; 3]) {
    if env::args().nth(1).is_some_and(|filter| !row.contains(&filter)) {
        return;
    }
    let mut times = [[0.0; ROUNDS]; 3];
    for round in 0..ROUNDS {
        contenders.iter_mut().zip(&mut times).for_each(|(contender, times)| times[round] = contender());
    }
    let [ours, pilota, apache] = times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!("{row} {ours} {pilota} {apache}");
}
