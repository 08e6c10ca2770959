//! Counts over time, in bounded memory.

use crate::Timestamp;

const MAX_BUCKET_COUNT: usize = 128;

/// Record counts per time bucket. The bucket width doubles as the time span grows.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    /// A bucket spans `2^width_exponent` seconds.
    width_exponent: u32,
    /// The earliest Unix second and the count of each bucket, in time order.
    buckets: Vec<(i64, u64)>,
    last_second: Option<i64>,
}

impl Histogram {
    #[inline]
    pub(crate) fn add(&mut self, time: Timestamp) {
        match self.buckets.last_mut() {
            Some((second, count)) if *second == time.as_seconds() => *count += 1,
            _ => self.add_count(time.as_seconds(), 1),
        }
    }

    fn add_count(&mut self, second: i64, count: u64) {
        let exponent = self.width_exponent;
        self.last_second = self.last_second.max(Some(second));
        let position = match self.buckets.last() {
            Some((last, _)) if last >> exponent == second >> exponent => Ok(self.buckets.len() - 1),
            _ => self
                .buckets
                .binary_search_by_key(&(second >> exponent), |(first, _)| first >> exponent),
        };
        match position {
            Ok(index) => {
                self.buckets[index] =
                    (self.buckets[index].0.min(second), self.buckets[index].1 + count)
            }
            Err(index) => self.buckets.insert(index, (second, count)),
        }
        while self.buckets.len() > MAX_BUCKET_COUNT {
            self.widen_to(self.width_exponent + 1);
        }
    }

    fn widen_to(&mut self, exponent: u32) {
        self.width_exponent = exponent;
        self.buckets.dedup_by(|later, earlier| {
            let is_same_bucket = later.0 >> exponent == earlier.0 >> exponent;
            earlier.1 += if is_same_bucket { later.1 } else { 0 };
            is_same_bucket
        });
    }

    /// Adds the counts of another histogram.
    pub fn merge(&mut self, other: &Self) {
        self.widen_to(self.width_exponent.max(other.width_exponent));
        self.last_second = self.last_second.max(other.last_second);
        other.buckets.iter().for_each(|(second, count)| self.add_count(*second, *count));
    }

    /// The earliest Unix second and the count of each bucket, in time order.
    pub fn get_buckets(&self) -> &[(i64, u64)] {
        &self.buckets
    }

    /// The count before `second`. The records in a bucket are assumed to be evenly spaced, so that
    /// histograms with different bucket widths can be compared.
    pub fn count_before(&self, second: i64) -> u64 {
        let count_bucket = |&(first, count): &(i64, u64)| {
            let last =
                (first | ((1 << self.width_exponent) - 1)).min(self.last_second.unwrap_or(first));
            (count as f64 * ((second - first) as f64 / (last + 1 - first) as f64).min(1.0)).ceil()
                as u64
        };
        self.buckets.iter().take_while(|(first, _)| *first < second).map(count_bucket).sum()
    }
}
