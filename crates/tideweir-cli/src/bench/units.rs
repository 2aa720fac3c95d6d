//! Figures as people read them.

use std::fmt;
use std::time::Duration;

/// `1,234,567`, or below ten with the decimals that it has.
pub struct Count(pub f64);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 10.0 {
            return f.pad(&three_digits(self.0).to_string());
        }
        f.pad(&indicatif::HumanCount(self.0.round() as u64).to_string())
    }
}

impl From<u64> for Count {
    fn from(count: u64) -> Self {
        Self(count as f64)
    }
}

/// `12.3k`
pub struct Short(pub f64);

impl fmt::Display for Short {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0, [(1e6, "M"), (1e3, "k"), (1.0, "")])
    }
}

/// `1.23 ms`
pub struct Time(pub Duration);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0.as_secs_f64(), [(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")])
    }
}

/// `99.9%`. It is `0%` or `100%` only if that is exact.
pub struct Percent(pub f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 * 100.0 {
            exact @ (0.0 | 100.0) => f.pad(&format!("{exact}%")),
            ..0.1 => f.pad("<0.1%"),
            percent => f.pad(&format!("{:.1}%", percent.min(99.9))),
        }
    }
}

/// Rounds to this many significant digits.
pub fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

fn three_digits(value: f64) -> f64 {
    significant(value, 3)
}

fn scaled(f: &mut fmt::Formatter<'_>, value: f64, units: [(f64, &str); 3]) -> fmt::Result {
    let (size, unit) = units.into_iter().find(|(size, _)| three_digits(value) >= *size).unwrap_or(units[2]);
    f.pad(&format!("{}{unit}", three_digits(value / size)))
}
