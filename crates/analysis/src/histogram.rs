//! Counts of values in fixed buckets, so that two gateways' counts can be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use twox_hash::XxHash3_64;

/// A number keeps this many binary digits, so a bucket is at most 3% wide and integers up to 64
/// each have their own.
const DIGITS: u32 = 5;
const DROPPED: u32 = f32::MANTISSA_DIGITS - 1 - DIGITS;
/// What is smaller counts as zero, and what is larger as the largest.
const RANGE: (f32, f32) = (1e-6, 1e12);
/// A text is hashed to one of these buckets, above all numbers. So no text is kept.
const FIRST_TEXT: i32 = 1 << 16;
const TEXTS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Bucket(i32);

impl Bucket {
    pub fn of_number(number: f64) -> Self {
        let size = (number.abs() as f32).min(RANGE.1);
        let bucket = (size.to_bits() >> DROPPED).cast_signed();
        Self(match number {
            _ if size < RANGE.0 => 0,
            ..0.0 => -bucket,
            _ => bucket,
        })
    }

    pub fn of(value: &Value) -> Self {
        let hashed = || XxHash3_64::oneshot(value.to_string().as_bytes()) % TEXTS;
        (value.as_f64()).map_or_else(|| Self(FIRST_TEXT + hashed() as i32), Self::of_number)
    }

    /// Its end that is nearer to zero, unless it is for texts.
    pub fn number(self) -> Option<f64> {
        let size = f64::from(f32::from_bits(self.0.unsigned_abs() << DROPPED));
        (self.0 < FIRST_TEXT).then(|| size.copysign(self.0.into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Histogram(BTreeMap<Bucket, u64>);

impl Histogram {
    pub fn add(&mut self, bucket: Bucket) {
        *self.0.entry(bucket).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        for (bucket, count) in &other.0 {
            *self.0.entry(*bucket).or_default() += count;
        }
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn above(&self, number: f64) -> u64 {
        let next = Bucket(Bucket::of_number(number).0 + 1);
        self.0.range(next..).map(|(_, count)| count).sum()
    }

    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (wanted, mut seen) = (share * self.total() as f64, 0);
        let is_reached = |(_, count): &(&Bucket, &u64)| {
            seen += *count;
            seen as f64 >= wanted
        };
        self.0.iter().find(is_reached)?.0.number()
    }

    /// Each bucket that has values, with how many are in it or below it.
    pub fn cumulative(&self) -> BTreeMap<Bucket, u64> {
        let sums = self.0.iter().scan(0, |sum, (bucket, count)| {
            *sum += count;
            Some((*bucket, *sum))
        });
        sums.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_keep_the_order_and_nearly_the_size_of_any_number() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || (random.f64() - 0.5) * 10f64.powi(random.i32(-9..16));
        for _ in 0..10_000 {
            let (one, other) = (draw(), draw());
            let [low, high] = [one.min(other), one.max(other)].map(Bucket::of_number);
            assert!(low <= high && high < Bucket::of(&"a text".into()));
            if (1e-5..1e11).contains(&one.abs()) {
                let ratio = Bucket::of_number(one).number().unwrap() / one;
                assert!((0.96..1.001).contains(&ratio), "{one}");
            }
        }
        for label in 0..=64 {
            assert_eq!(Bucket::of(&label.into()).number(), Some(label.into()));
        }
    }
}
