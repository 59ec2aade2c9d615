//! Intervals, and samples of a bounded size.

use serde::Serialize;

/// For 95% on both sides.
const Z: f64 = 1.96;
/// For 99.9% on one side.
const Z_OF_DOUBT: f64 = 3.09;
const SAMPLE_SIZE: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Estimate {
    pub value: f64,
    /// The confidence interval, at 95%.
    pub low: f64,
    pub high: f64,
}

/// Wilson's interval, which holds at shares near 1.
pub(crate) fn share(count: u64, total: u64) -> Estimate {
    let n = total.max(1) as f64;
    let value = count as f64 / n;
    let (middle, scale) = (value + Z * Z / (2.0 * n), 1.0 + Z * Z / n);
    let margin = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
    Estimate {
        value,
        low: ((middle - margin) / scale).max(0.0),
        high: ((middle + margin) / scale).min(1.0),
    }
}

/// Pairs of trials, counted by whether the first and the second succeeded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Paired(pub [[u64; 2]; 2]);

impl Paired {
    pub fn total(self) -> u64 {
        self.0.iter().flatten().sum()
    }

    pub fn shares(self) -> [Estimate; 2] {
        let [[_, second], [first, both]] = self.0;
        [first, second].map(|alone| share(alone + both, self.total()))
    }

    /// Whether chance alone hardly explains that the first succeeds less than `ratio` times as often.
    pub fn falls_short_of(self, ratio: f64) -> bool {
        let [[neither, second], [first, both]] = self.0.map(|row| row.map(|it| it as f64));
        let kinds = [
            (neither, 0.0),
            (second, -ratio),
            (first, 1.0),
            (both, 1.0 - ratio),
        ];
        let n = self.total().max(1) as f64;
        let mean = kinds.iter().map(|(count, it)| count * it).sum::<f64>() / n;
        let variance = kinds.iter().map(|(count, it)| count * it * it).sum::<f64>() / n;
        // A few pairs that all differ show more than this would say.
        mean + Z_OF_DOUBT * (variance / n).sqrt() < 0.0 || (first + both == 0.0 && second >= 5.0)
    }
}

/// An even sample of any number of values. Two that get as many values keep the same ones.
pub(crate) struct Sample {
    values: Vec<f64>,
    seen: usize,
    random: fastrand::Rng,
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            seen: 0,
            random: fastrand::Rng::with_seed(1),
        }
    }
}

impl Sample {
    pub fn add(&mut self, value: f64) {
        self.seen += 1;
        if self.values.len() < SAMPLE_SIZE {
            self.values.push(value);
        } else if let Some(kept) = self.values.get_mut(self.random.usize(..self.seen)) {
            *kept = value;
        }
    }

    pub fn sorted(mut self) -> Vec<f64> {
        self.values.sort_by(f64::total_cmp);
        self.values
    }
}

pub(crate) fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    sorted
        .get((sorted.len().checked_sub(1)? as f64 * share).round() as usize)
        .copied()
}

/// The largest gap between two cumulative distributions, as Kolmogorov and Smirnov measure it.
pub(crate) fn gap(one: &[f64], other: &[f64]) -> f64 {
    let below =
        |all: &[f64], at: f64| all.partition_point(|it| *it <= at) as f64 / all.len().max(1) as f64;
    let gaps = one
        .iter()
        .chain(other)
        .map(|at| (below(one, *at) - below(other, *at)).abs());
    gaps.fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_holds_the_true_share_about_as_often_as_it_says() {
        let mut random = fastrand::Rng::with_seed(1);
        for truth in [0.5, 0.99] {
            let mut holds = || {
                let estimate = share(
                    (0..500).filter(|_| random.f64() < truth).count() as u64,
                    500,
                );
                (estimate.low..=estimate.high).contains(&truth)
            };
            assert!((930..980).contains(&(0..1000).filter(|_| holds()).count()));
        }
    }

    #[test]
    fn a_noisy_version_passes_against_itself_and_a_worse_one_does_not() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut failures = |own: f64, other: f64| {
            let mut fails = || {
                let mut pairs = Paired::default();
                (0..200).for_each(|_| {
                    pairs.0[usize::from(random.f64() < other)][usize::from(random.f64() < own)] += 1
                });
                pairs.falls_short_of(0.99)
            };
            (0..1000).filter(|_| fails()).count()
        };
        assert!(failures(0.7, 0.7) <= 5 && failures(0.97, 0.97) <= 5);
        assert!(failures(0.7, 0.3) >= 990 && failures(1.0, 0.8) >= 990);
    }

    #[test]
    fn a_sample_stands_for_all_its_values() {
        let mut sample = Sample::default();
        (0..200_000).for_each(|it| sample.add(it.into()));
        let sorted = sample.sorted();
        assert!(
            sorted.len() == SAMPLE_SIZE
                && (quantile(&sorted, 0.9).unwrap() - 180_000.0).abs() < 2000.0
        );
        assert_eq!(gap(&[1.0, 2.0, 3.0, 4.0], &[3.0, 4.0, 5.0, 6.0]), 0.5);
    }
}
