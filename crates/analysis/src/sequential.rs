//! A generalised sequential probability ratio test.
//!
//! It weighs two hypotheses: that the new version is worse by a policy's limit or more, and that it
//! is worse by at most half of that. It may be asked after every request. The bounds allow for
//! that, and `simulation` measures how often they are crossed by chance.

use salver_api::release::CheckResult;

/// The logarithms of the likelihood ratios that decide. A release has a dozen checks that could each
/// roll it back by chance, but must pass all of them to be promoted.
const TO_FAIL: f64 = 9.0;
const TO_PASS: f64 = 7.0;
/// Halves the range that is searched so often that the rest is below any share that matters.
const HALVINGS: usize = 32;

/// How many of some trials went badly. One may count in part.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub bad: f64,
    pub all: f64,
}

impl Share {
    pub fn new(bad: u64, all: u64) -> Self {
        Self {
            bad: bad as f64,
            all: all as f64,
        }
    }

    pub fn value(self) -> f64 {
        self.bad / self.all.max(1.0)
    }

    /// The logarithm of how much better its own value explains it than `truth` does.
    fn against(self, truth: f64) -> f64 {
        let term = |count: f64, chance: f64| match count > 0.0 {
            true => count * (count / self.all / chance).ln(),
            false => 0.0,
        };
        term(self.bad, truth) + term(self.all - self.bad, 1.0 - truth)
    }

    /// The derivative of that.
    fn slope(self, truth: f64) -> f64 {
        (self.all - self.bad) / (1.0 - truth) - self.bad / truth
    }
}

/// The evidence that a version is worse than the limit, less the evidence that it is well within.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Weight(f64);

impl Weight {
    /// `baseline` is the stable version's share, if that is not known to be zero. The new version
    /// has a share by a strict measure, for the hypothesis that it is good, and one by a lenient
    /// measure.
    pub fn of_shares(baseline: Option<Share>, [strict, lenient]: [Share; 2], limit: f64) -> Self {
        let excess = |share: Share| share.value() - baseline.map_or(0.0, Share::value);
        let against_good = match excess(strict) > limit / 2.0 {
            true => against_excess(baseline, strict, limit / 2.0),
            false => 0.0,
        };
        let against_bad = match excess(lenient) < limit {
            true => against_excess(baseline, lenient, limit),
            false => 0.0,
        };
        Self(against_good - against_bad)
    }

    /// For the largest `gap` between two cumulative distributions of so many values, by the
    /// inequality of Dvoretzky, Kiefer and Wolfowitz.
    pub fn of_gap(gap: f64, counts: [u64; 2], limit: f64) -> Self {
        let [one, other] = counts.map(|count| count as f64);
        let against =
            |distance: f64| 2.0 * one * other / (one + other).max(1.0) * distance.max(0.0).powi(2);
        Self(against(gap - limit / 2.0) - against(limit - gap))
    }

    pub fn result(self) -> CheckResult {
        match self.0 {
            TO_FAIL.. => CheckResult::Failed,
            weight if weight <= -TO_PASS => CheckResult::Passed,
            _ => CheckResult::Undecided,
        }
    }
}

/// The evidence against the likeliest pair of true shares that differ by `excess`.
fn against_excess(baseline: Option<Share>, share: Share, excess: f64) -> f64 {
    let Some(baseline) = baseline else {
        return share.against(excess);
    };
    let (mut low, mut high) = (0.0, 1.0 - excess);
    for _ in 0..HALVINGS {
        let middle = (low + high) / 2.0;
        match baseline.slope(middle) + share.slope(middle + excess) > 0.0 {
            true => high = middle,
            false => low = middle,
        }
    }
    let truth = (low + high) / 2.0;
    baseline.against(truth) + share.against(truth + excess)
}
