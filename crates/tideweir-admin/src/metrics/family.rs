use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use tideweir::stats::Histogram;

/// Of a histogram's bounds, those that are exported: the powers of two in this range of microseconds.
const BOUNDS: std::ops::RangeInclusive<u128> = 16..=1 << 25;

/// Things with `N` labels each, from which any number of metrics can be written.
pub(crate) struct Rows<'o, 'e, 'a, T, const N: usize> {
    out: &'o mut DescriptorEncoder<'e>,
    rows: Vec<([(&'a str, &'a str); N], T)>,
}

type Written<'s, Rows> = Result<&'s mut Rows, fmt::Error>;

impl<'o, 'e, 'a, T: Copy, const N: usize> Rows<'o, 'e, 'a, T, N> {
    pub(crate) fn new(
        out: &'o mut DescriptorEncoder<'e>,
        rows: impl IntoIterator<Item = ([(&'a str, &'a str); N], T)>,
    ) -> Self {
        Self { out, rows: rows.into_iter().collect() }
    }

    /// The encoder adds `_total` to the name.
    pub(crate) fn counter(&mut self, name: &str, help: &str, read: impl Fn(T) -> u64) -> Written<'_, Self> {
        self.each(name, help, MetricType::Counter, |out, row| {
            out.encode_counter::<NoLabelSet, _, u64>(&read(row), None)
        })
    }

    pub(crate) fn gauge<V: Level>(&mut self, name: &str, help: &str, read: impl Fn(T) -> V) -> Written<'_, Self> {
        self.each(name, help, MetricType::Gauge, |out, row| read(row).write(out))
    }

    pub(crate) fn histogram<'h>(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn(T) -> &'h Histogram,
    ) -> Written<'_, Self> {
        self.each(name, help, MetricType::Histogram, |out, row| {
            let (histogram, mut buckets, mut gathered) = (read(row), Vec::new(), 0);
            for (bound, count) in histogram.buckets() {
                gathered += count;
                if bound.as_micros().is_power_of_two() && BOUNDS.contains(&bound.as_micros()) {
                    buckets.push((bound.as_micros() as f64 / 1e6, std::mem::take(&mut gathered)));
                }
            }
            buckets.push((f64::INFINITY, gathered));
            out.encode_histogram::<NoLabelSet>(histogram.sum().as_secs_f64(), histogram.count(), &buckets, None)
        })
    }

    fn each(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        write: impl Fn(&mut MetricEncoder<'_>, T) -> fmt::Result,
    ) -> Written<'_, Self> {
        if !self.rows.is_empty() {
            let mut family = self.out.encode_descriptor(name, help, None, kind)?;
            self.rows.iter().try_for_each(|(labels, row)| write(&mut family.encode_family(labels)?, *row))?;
        }
        Ok(self)
    }
}

/// What a gauge can hold.
pub(crate) trait Level {
    fn write(self, out: &mut MetricEncoder<'_>) -> fmt::Result;
}

impl Level for f64 {
    fn write(self, out: &mut MetricEncoder<'_>) -> fmt::Result {
        out.encode_gauge(&self)
    }
}

impl Level for usize {
    fn write(self, out: &mut MetricEncoder<'_>) -> fmt::Result {
        out.encode_gauge(&i64::try_from(self).unwrap_or(i64::MAX))
    }
}

impl Level for bool {
    fn write(self, out: &mut MetricEncoder<'_>) -> fmt::Result {
        usize::from(self).write(out)
    }
}

impl Level for Duration {
    fn write(self, out: &mut MetricEncoder<'_>) -> fmt::Result {
        self.as_secs_f64().write(out)
    }
}
