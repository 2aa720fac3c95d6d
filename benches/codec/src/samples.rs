//! The values that are timed.

use tideweir_thrift::Str;

use crate::values::{Address, Customer, Line, Lists, Money, Nested, Small, Strings};

const WORDS: &str = "a river slows behind its weir and spills evenly over the crest whatever happens upstream because \
                     backpressure is older than computing as the millers of Zürich knew";

pub fn small() -> Small {
    Small { id: 7_000_000_123, shard: 42, priority: 3, score: 0.75, region: "eu-west-1".into(), expires: Some(86_400) }
}

/// An order of 20 lines.
pub fn nested() -> Nested {
    let money = |cents| Money { cents, currency: "EUR".into() };
    let address =
        Address { street: "221 Long Meadow Industrial Estate".into(), city: "Leeds".into(), postcode: 40_213 };
    let line = |i| Line {
        product: scatter(i) as i64 >> 32,
        quantity: i as i32 + 1,
        price: money(scatter(i) as i64 & 0xffff),
        tags: (0..i % 4).map(|tag| text(i + tag, 1)).collect(),
        stock: [("north".into(), i as i32), ("south".into(), 300)].into(),
    };
    Nested {
        customer: Customer { id: 981_234, name: "Example Trading".into(), address: Some(address) },
        lines: (0..20).map(line).collect(),
        total: Some(money(1_234_500)),
    }
}

/// 1,000 each of timestamps, doubles, integers of mixed widths and flags.
pub fn lists() -> Lists {
    let row = |row: u64| (0..20).map(move |i| scatter(row * 20 + i)).map(|n| n as i32 >> (n >> 59)).collect();
    Lists {
        times: (0..1000).map(|i| 1_700_000_000_000 + i * 250).collect(),
        readings: (0..1000).map(|i| f64::from(i) * 1.25).collect(),
        rows: (0..50).map(row).collect(),
        flags: (0..1000).map(|i| scatter(i) >> 63 == 0).collect(),
    }
}

/// 200 words, 50 sentences of 5 to 24 words and 30 properties. Some are not ASCII.
pub fn strings() -> Strings {
    Strings {
        words: (0..200).map(|i| text(i, 1)).collect(),
        sentences: (0..50).map(|i| text(i, 5 + i % 20)).collect(),
        properties: (0..30).map(|i| (format!("table.property.{i}").into(), text(i, 1 + i % 5))).collect(),
    }
}

fn text(seed: u64, words: u64) -> Str {
    let words = WORDS.split(' ').cycle().skip((scatter(seed) >> 56) as usize).take(words as usize);
    words.collect::<Vec<_>>().join(" ").as_str().into()
}

fn scatter(n: u64) -> u64 {
    (n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
