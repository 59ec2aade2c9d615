//! Turns evidence into each version's figures, and into the checks of a release's step.

use salver_api::release::{
    Assessment, Check, CheckResult, Copies, LATENCY, Policy, Trial, VersionFigures,
};

use crate::evidence::{Evidence, Outcomes, Pairs};
use crate::histogram::{Bucket, Histogram};
use crate::parts::WORDS;
use crate::sequential::{Share, Weight};

/// The quantiles of the stable version's latency that the new one is held to.
const QUANTILES: [(&str, f64); 2] = [("median", 0.5), ("p90", 0.9)];
/// The share of requests by which it may miss one. With none, a version whose latencies have a gap
/// at a quantile could never pass against itself.
const SLOW_SHARE: f64 = 0.05;
/// In seconds. A difference below this is the network's as likely as the model's.
const JITTER: f64 = 0.001;
/// How far a number may move and count as the same: a share of its size, and an amount besides.
/// Scores crowd at 0 and 1, where the least change would move them all.
const LEEWAY: (f64, f64) = (0.05, 0.01);
const LEEWAY_OF_WORDS: (f64, f64) = (0.25, 2.0);
const FEW: u64 = 20;

/// `versions` has the name and the percent of each.
pub fn assess(
    versions: &[(String, u32)],
    trial: Option<&Trial>,
    evidence: &Evidence,
) -> Assessment {
    let none = Outcomes::default();
    let outcomes = |index: usize| evidence.versions.get(index).unwrap_or(&none);
    let figures = |(index, (name, percent)): (usize, &(String, u32))| VersionFigures {
        name: name.clone(),
        percent: *percent,
        requests: outcomes(index).requests,
        errors: outcomes(index).errors,
        median_seconds: outcomes(index).latencies.quantile(0.5),
        p99_seconds: outcomes(index).latencies.quantile(0.99),
    };
    let (both, mut checks) = ([outcomes(0), outcomes(1)], Vec::new());
    if let Some(Trial {
        policy, is_copying, ..
    }) = trial
    {
        checks.push(errors(both, policy, *is_copying));
        match policy.copies.as_ref().filter(|_| *is_copying) {
            Some(copies) => checks.push(agreement(&evidence.pairs, copies)),
            None => {
                checks.push(latency(both.map(|it| &it.latencies), policy));
                checks.extend(outputs(evidence, policy));
            }
        }
    }
    Assessment {
        trial: trial.map(|it| it.id.clone()),
        versions: versions.iter().enumerate().map(figures).collect(),
        checks,
        ..Assessment::default()
    }
}

fn check(name: &str, result: CheckResult, evidence: String) -> Check {
    Check {
        name: name.to_owned(),
        result,
        evidence,
    }
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0)
}

fn errors(both: [&Outcomes; 2], policy: &Policy, is_copying: bool) -> Check {
    let [stable, new] = both.map(|it| Share::new(it.errors, it.requests));
    let weight = Weight::of_shares(Some(stable), [new; 2], policy.max_error_increase());
    let evidence = format!(
        "{} of {} {} failed, against {} of the stable version's {}",
        percent(new.value()),
        new.all,
        if is_copying { "copies" } else { "requests" },
        percent(stable.value()),
        stable.all
    );
    check("errors", weight.result(), evidence)
}

fn agreement(pairs: &Pairs, copies: &Copies) -> Check {
    let share = |bad| Share {
        bad,
        all: pairs.count as f64,
    };
    let is_generated = pairs.generated > 0;
    let own = is_generated.then(|| share(pairs.own_disagreement));
    let (new, limit) = (
        share(pairs.disagreement),
        1.0 - copies.min_agreement(is_generated),
    );
    let mut evidence = match pairs.count {
        0 => "no pair has been compared".to_owned(),
        count => format!("{} of {count} pairs agree", percent(1.0 - new.value())),
    };
    if let Some(own) = own {
        let agreeing = percent(1.0 - own.value());
        evidence += &format!(", against {agreeing} for two runs of one version");
    }
    for (cause, count) in &pairs.skipped {
        evidence += &format!("; {count} left out because {cause}");
    }
    let weight = Weight::of_shares(own, [new; 2], limit);
    check("agreement", weight.result(), evidence)
}

fn latency([stable, new]: [&Histogram; 2], policy: &Policy) -> Check {
    let slowdown = policy.max_slowdown();
    let at = |(name, quantile): (&str, f64)| {
        let (usual, own) = (stable.quantile(quantile)?, new.quantile(quantile)?);
        let baseline = Share::new(stable.above(usual), stable.total());
        let slower = |times: f64| Share::new(new.above(usual * times + JITTER), new.total());
        let shares = [slowdown.sqrt(), slowdown].map(slower);
        let evidence = format!(
            "its {name} is {:.1} ms over {} requests, against {:.1} ms",
            own * 1000.0,
            new.total(),
            usual * 1000.0
        );
        let weight = Weight::of_shares(Some(baseline), shares, SLOW_SHARE);
        Some(check(LATENCY, weight.result(), evidence))
    };
    let checks = QUANTILES.into_iter().rev().filter_map(at);
    checks.max_by_key(|it| it.result).unwrap_or_else(|| {
        let evidence = "a version has had no request since it warmed up".to_owned();
        check(LATENCY, CheckResult::Undecided, evidence)
    })
}

/// `None` where no output can be read, as over gRPC.
fn outputs(evidence: &Evidence, policy: &Policy) -> Option<Check> {
    let limit = Some(policy.max_output_shift()).filter(|limit| *limit < 1.0)?;
    let parts = evidence.parts.iter();
    let gaps = parts.flat_map(|(name, both)| gaps(name, both, evidence.samples));
    let gap = gaps.max_by(|one, other| one.size.total_cmp(&other.size))?;
    let ([stable, new], count) = (gap.shares.map(percent), evidence.samples[1]);
    let values = match gap.bucket.number() {
        Some(number) => format!("is at most {}", number as f32),
        None => "has certain labels".to_owned(),
    };
    let weight = Weight::of_gap(gap.size, evidence.samples, limit);
    // A field's name may be a caller's data, unless most responses have it.
    let counts = evidence.parts[gap.part].iter().map(Histogram::total);
    let is_usual = |(count, all): (u64, u64)| count > FEW && 2 * count > all;
    let name = match counts.zip(evidence.samples).any(is_usual) {
        true => gap.part,
        false => "a part of the output",
    };
    let evidence = format!("{name} {values} in {new} of {count} responses, against {stable}");
    Some(check("outputs", weight.result(), evidence))
}

/// Between the cumulative distributions of one part, at one bucket.
struct Gap<'a> {
    part: &'a str,
    bucket: Bucket,
    shares: [f64; 2],
    /// What is left of it if each number may move by its leeway.
    size: f64,
}

/// An output that lacks the part counts as above all its values.
fn gaps<'a>(part: &'a str, both: &[Histogram; 2], samples: [u64; 2]) -> Vec<Gap<'a>> {
    let sums = both.each_ref().map(Histogram::cumulative);
    let share = |side: usize, bucket: Bucket| {
        let below = sums[side].range(..=bucket).next_back();
        Share::new(below.map_or(0, |(_, sum)| *sum), samples[side]).value()
    };
    let (relative, absolute) = if part == WORDS {
        LEEWAY_OF_WORDS
    } else {
        LEEWAY
    };
    let gap = |side: usize, bucket: Bucket| {
        let moved = bucket
            .number()
            .map(|it| it + it.abs() * relative + absolute);
        Gap {
            part,
            bucket,
            shares: [0, 1].map(|side| share(side, bucket)),
            size: share(side, bucket) - share(1 - side, moved.map_or(bucket, Bucket::of_number)),
        }
    };
    let of_side = |side: usize| sums[side].keys().map(move |bucket| gap(side, *bucket));
    of_side(0).chain(of_side(1)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Side;
    use crate::output::{Generated, Output};

    fn result(both: [Output; 2]) -> CheckResult {
        let mut evidence = Evidence::default();
        for (side, output) in [Side::Stable, Side::Candidate].into_iter().zip(both) {
            let tolerance = (&Copies::default()).into();
            (0..500).for_each(|_| evidence.add_output(side, Some(&output), &tolerance));
        }
        outputs(&evidence, &Policy::default()).unwrap().result
    }

    #[test]
    fn a_field_that_few_responses_have_is_not_named() {
        let mut evidence = Evidence::default();
        for index in 0..100 {
            let output = Output::Value(json!({format!("private {}", index % 4): 1}));
            evidence.add_output(Side::Candidate, Some(&output), &(&Copies::default()).into());
        }
        let check = outputs(&evidence, &Policy::default()).unwrap();
        assert!(
            check
                .evidence
                .starts_with("a part of the output is at most 1 in 25%")
        );
    }

    #[test]
    fn outputs_have_moved_only_if_they_have_moved_far_enough_to_matter() {
        let value = |it: Value| Output::Value(it);
        let text = |words| {
            Output::Generated(Generated {
                text: "word ".repeat(words),
                ..Generated::default()
            })
        };
        for (one, other, has_moved) in [
            (value(json!(0.999_999)), value(json!(1.0)), false),
            (value(json!(0.000_01)), value(json!(0.002)), false),
            (value(json!(-1000.0)), value(json!(-1010.0)), false),
            (value(json!(0.8)), value(json!(0.9)), true),
            (value(json!(-1000.0)), value(json!(-1100.0)), true),
            (value(json!(8)), value(json!(9)), true),
            (value(json!("cat")), value(json!("dog")), true),
            (value(json!({"a": 1})), value(json!({"b": 1})), true),
            (text(5), text(6), false),
            (text(50), text(80), true),
        ] {
            let wanted = [CheckResult::Passed, CheckResult::Failed][usize::from(has_moved)];
            let results = [[one.clone(), other.clone()], [other, one.clone()]].map(result);
            assert_eq!(results, [wanted; 2], "{one:?}");
        }
    }
}
