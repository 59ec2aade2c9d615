//! Plays seeded releases through the checks, and counts how they end. A step is looked at again and
//! again, and has no least duration, which is the hardest case for a test.

use std::time::Duration;

use fastrand::Rng;
use salver_api::release::{COPYING, CheckResult, Copies, Policy, Trial};
use serde_json::json;

use crate::agreement::Tolerance;
use crate::output::Output;
use crate::{Evidence, Pair, Side, assess};

const RUNS: u64 = 1000;
/// The requests between two looks.
const LOOK: usize = 100;
const LONGEST_STEP: usize = 1_000_000;

#[derive(Clone, Copy)]
struct Model {
    errors: f64,
    /// The median of a log-normal distribution.
    seconds: f64,
    /// The share of requests that take twenty times as long.
    heavy: f64,
    /// How often it says 1, and not 0.
    positives: f64,
    /// How often it differs from the stable version's first run, on the same request.
    disagreement: f64,
}

const STABLE: Model = Model {
    errors: 0.001,
    seconds: 0.01,
    heavy: 0.0,
    positives: 0.3,
    disagreement: 0.0,
};

impl Model {
    fn serve(&self, side: Side, evidence: &mut Evidence, random: &mut Rng) {
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
            * (std::f64::consts::TAU * random.f64()).cos();
        let size = if random.f64() < self.heavy { 20.0 } else { 1.0 };
        let seconds = self.seconds * size * (0.5 * normal).exp();
        evidence.add_request(side as usize, random.f64() < self.errors);
        evidence.add_latency(side as usize, Duration::from_secs_f64(seconds));
        // As in a busy gateway, only some outputs are read.
        if side == Side::Candidate || random.u8(..4) == 0 {
            let output = Output::Value(json!(u8::from(random.f64() < self.positives)));
            let tolerance = Tolerance::from(&Copies::default());
            evidence.add_output(side, Some(&output), &tolerance);
        }
    }
}

fn step(trial: &Trial, percent: u32, [stable, new]: [Model; 2], random: &mut Rng) -> CheckResult {
    let mut evidence = Evidence::default();
    for request in 1..=LONGEST_STEP {
        match random.u32(..100) < percent {
            true => new.serve(Side::Candidate, &mut evidence, random),
            false => stable.serve(Side::Stable, &mut evidence, random),
        }
        if trial.is_copying {
            evidence.add_request(Side::Candidate as usize, random.f64() < new.errors);
            let mut differs = |model: Model| f64::from(random.f64() < model.disagreement);
            evidence.add_pair(Pair {
                disagreement: differs(new),
                own_disagreement: (stable.disagreement > 0.0).then(|| differs(stable)),
            });
        }
        if request % LOOK == 0
            && let result = assess(&[], Some(trial), &evidence).result()
            && result != CheckResult::Undecided
        {
            return result;
        }
    }
    panic!("a step never ended");
}

/// How many of [`RUNS`] releases are promoted.
fn promoted(policy: &Policy, models: [Model; 2]) -> u64 {
    let is_promoted = |seed: &u64| {
        let mut random = Rng::with_seed(*seed);
        policy.steps().into_iter().all(|percent| {
            let trial = Trial {
                is_copying: percent == COPYING,
                policy: policy.clone(),
                ..Trial::default()
            };
            step(&trial, percent, models, &mut random) == CheckResult::Passed
        })
    };
    let count = (0..RUNS).filter(is_promoted).count() as u64;
    println!("{count} of {RUNS} promoted");
    count
}

fn with_copies(steps: Option<Vec<i32>>) -> Policy {
    Policy {
        copies: Some(Copies::default()),
        steps,
        ..Policy::default()
    }
}

fn one_step() -> Policy {
    Policy {
        steps: Some(vec![50]),
        ..Policy::default()
    }
}

#[test]
fn an_equal_version_is_rolled_back_at_most_once_in_a_hundred() {
    assert!(promoted(&with_copies(None), [STABLE; 2]) >= 990);
}

#[test]
fn so_is_one_that_is_as_noisy_as_the_stable_version() {
    let noisy = Model {
        errors: 0.01,
        heavy: 0.5,
        disagreement: 0.3,
        ..STABLE
    };
    assert!(promoted(&with_copies(Some(vec![50])), [noisy; 2]) >= 990);
}

#[test]
fn a_bad_version_is_promoted_at_most_once_in_a_hundred() {
    let changed = |change: fn(&mut Model)| {
        let mut new = STABLE;
        change(&mut new);
        [STABLE, new]
    };
    let auto = Policy::default();
    for (name, policy, models) in [
        ("failing", &auto, changed(|it| it.errors = 0.05)),
        ("slow", &auto, changed(|it| it.seconds *= 3.0)),
        ("slow at times", &auto, changed(|it| it.heavy = 0.2)),
        ("shifted", &auto, changed(|it| it.positives = 0.6)),
        (
            "with swapped columns",
            &with_copies(None),
            changed(|it| it.disagreement = 0.2),
        ),
    ] {
        assert!(promoted(policy, models) <= 10, "{name}");
    }
}

#[test]
fn a_single_step_keeps_its_promise_at_the_limit_and_at_half_of_it() {
    let failing = |more: f64| Model {
        errors: STABLE.errors + more,
        ..STABLE
    };
    let differing = |disagreement| Model {
        disagreement,
        ..STABLE
    };
    let copies = with_copies(Some(Vec::new()));
    assert!(promoted(&one_step(), [STABLE, failing(0.01)]) <= 10);
    assert!(promoted(&one_step(), [STABLE, failing(0.005)]) >= 990);
    assert!(promoted(&copies, [STABLE, differing(0.01)]) <= 10);
    assert!(promoted(&copies, [STABLE, differing(0.005)]) >= 990);
}

#[test]
fn too_little_traffic_is_no_pass() {
    let (mut evidence, mut random) = (Evidence::default(), Rng::with_seed(1));
    let result = |evidence: &Evidence| assess(&[], Some(&Trial::default()), evidence).result();
    assert_eq!(result(&evidence), CheckResult::Undecided);
    for side in [Side::Stable, Side::Candidate] {
        let mut alone = Evidence::default();
        (0..10_000).for_each(|_| STABLE.serve(side, &mut alone, &mut random));
        assert_eq!(result(&alone), CheckResult::Undecided);
        (0..100).for_each(|_| STABLE.serve(side, &mut evidence, &mut random));
    }
    assert_eq!(result(&evidence), CheckResult::Undecided);
}

#[test]
fn evidence_that_is_split_among_gateways_adds_up_to_the_same() {
    let (mut whole, mut halves) = (Evidence::default(), [const { None }; 2]);
    for seed in 0..1000 {
        let side = [Side::Stable, Side::Candidate][usize::from(seed % 3 == 0)];
        let half = halves[seed as usize % 2].get_or_insert_default();
        for evidence in [&mut whole, half] {
            STABLE.serve(side, evidence, &mut Rng::with_seed(seed));
            evidence.skip_pair("of a cause");
            evidence.add_pair(Pair {
                disagreement: 0.5,
                own_disagreement: Some(0.25),
            });
        }
    }
    let mut sum = Evidence::default();
    for half in halves {
        sum.merge(&serde_json::from_str(&json!(half).to_string()).unwrap());
    }
    assert_eq!(sum, whole);
}
