//! Sums up any number of trials in bounded memory.

mod distributions;

use std::collections::BTreeMap;

use salver_analysis::agreement::{Difference, Tolerance, strays};
use salver_analysis::excerpt;
use salver_analysis::output::Output;
use salver_call::Reply;
use salver_call::requests::Case;

use self::distributions::Distributions;
use crate::report::{Example, Report, SideReport};
use crate::stats::{Paired, Sample, quantile, share};

const MOST_EXAMPLES: usize = 10;
const LONGEST_EXCERPT: usize = 500;

/// One case, and what each side made of it.
pub(crate) struct Trial {
    pub case: Case,
    pub old: Reply,
    pub new: Reply,
    /// For generated text, a second run of the old version or, if `repeats_new`, of the new one.
    pub again: Option<Vec<Output>>,
    pub repeats_new: bool,
}

#[derive(Default)]
struct SideTally {
    requests: u64,
    errors: u64,
    first_error: Option<String>,
    seconds: Sample,
}

pub(crate) struct Tally {
    tolerance: Tolerance,
    sides: [SideTally; 2],
    /// Outputs that should be the same each time, and how many of them are.
    exact: (u64, u64),
    /// Generated texts, by whether they agree with the other version's and with a second run's.
    generated: Paired,
    /// Rows and requests for which the old version gave nothing to compare with.
    skipped: u64,
    kinds: BTreeMap<&'static str, u64>,
    /// The largest difference first.
    examples: Vec<Example>,
    distributions: Distributions,
}

impl Tally {
    pub fn new(tolerance: Tolerance) -> Self {
        Self {
            tolerance,
            sides: Default::default(),
            exact: (0, 0),
            generated: Paired::default(),
            skipped: 0,
            kinds: BTreeMap::new(),
            examples: Vec::new(),
            distributions: Distributions::default(),
        }
    }

    pub fn compared(&self) -> u64 {
        self.exact.0 + self.generated.total()
    }

    pub fn differing(&self) -> u64 {
        self.kinds.values().sum()
    }

    /// A side that has failed at least so many requests and served none, with its first error.
    pub fn hopeless(&self, requests: u64) -> Option<(usize, &str)> {
        let is_hopeless = |it: &SideTally| it.errors >= requests && it.errors == it.requests;
        let side = self.sides.iter().position(is_hopeless)?;
        Some((side, self.sides[side].first_error.as_deref()?))
    }

    pub fn add(&mut self, trial: Trial) {
        for (side, reply) in self.sides.iter_mut().zip([&trial.old, &trial.new]) {
            side.requests += 1;
            match &reply.outputs {
                Ok(_) if reply.took.is_zero() => {}
                Ok(_) => side.seconds.add(reply.took.as_secs_f64()),
                Err(cause) => {
                    side.errors += 1;
                    (side.first_error)
                        .get_or_insert_with(|| format!("{}: {cause}", trial.case.place(0)));
                }
            }
        }
        let Ok(old) = &trial.old.outputs else {
            self.skipped += trial.case.rows() as u64;
            return;
        };
        let count = old
            .len()
            .max(trial.new.outputs.as_ref().map_or(0, Vec::len));
        (0..count).for_each(|index| self.add_output(&trial, old.get(index), index, count));
    }

    fn add_output(&mut self, trial: &Trial, old: Option<&Output>, index: usize, count: usize) {
        let new = trial.new.outputs.as_ref().map(|all| all.get(index));
        let mut difference = match (old, new) {
            (Some(old), Ok(Some(new))) => {
                self.distributions.add([old, new], &self.tolerance);
                self.tolerance.difference(old, new)
            }
            (_, Ok(_)) => Some(Difference {
                size: 1.0,
                kind: "another number of outputs",
            }),
            (_, Err(_)) => Some(Difference {
                size: 1.0,
                kind: "only the new version fails",
            }),
        };
        let (first_run, other_version) = if trial.repeats_new {
            (new.ok().flatten(), old)
        } else {
            (old, new.ok().flatten())
        };
        let second_run = trial.again.as_ref().and_then(|all| all.get(index));
        match first_run.zip(second_run) {
            Some((first, second)) => {
                let mut is_steady = self.tolerance.difference(first, second).is_none();
                if let Some(other) = other_version {
                    difference = difference.or_else(|| strays(first, other, second));
                    is_steady &= strays(first, second, other).is_none();
                }
                self.generated.0[usize::from(difference.is_none())][usize::from(is_steady)] += 1;
            }
            None => {
                self.exact = (
                    self.exact.0 + 1,
                    self.exact.1 + u64::from(difference.is_none()),
                )
            }
        }
        let Some(Difference { size, kind }) = difference else {
            return;
        };
        *self.kinds.entry(kind).or_default() += 1;
        let rank = self.examples.partition_point(|it| it.size >= size);
        if rank < MOST_EXAMPLES {
            let text = |it: Option<&Output>| {
                it.map_or("nothing".to_owned(), |it| it.to_json().to_string())
            };
            let row = Some(index).filter(|_| count == trial.case.rows());
            let [request, old, new] = [
                trial.case.text(row),
                text(old),
                new.map_or_else(String::clone, text),
            ]
            .map(|it| excerpt(&it, LONGEST_EXCERPT));
            let place = trial.case.place(row.unwrap_or(0));
            self.examples.insert(
                rank,
                Example {
                    place,
                    kind,
                    size,
                    request,
                    old,
                    new,
                },
            );
            self.examples.truncate(MOST_EXAMPLES);
        }
    }

    pub fn report(self, labels: [String; 2], least: f64) -> Report {
        let (compared, skipped) = (self.compared(), self.skipped);
        let (exact, texts) = (share(self.exact.1, self.exact.0), self.generated);
        let [with_other, with_itself] = texts.shares();
        let failure = if compared == 0 || skipped > compared {
            Some("the old version gave too little to compare with")
        } else if self.exact.0 > 0 && exact.value < least {
            Some("the versions agree less than they must")
        } else {
            let cause =
                "the new version's texts differ from the old one's more than chance explains";
            texts.falls_short_of(least).then_some(cause)
        };
        let side = |(side, label): (SideTally, String)| {
            let seconds = side.seconds.sorted();
            let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|it| quantile(&seconds, it));
            SideReport {
                label,
                columns: None,
                requests: side.requests,
                errors: side.errors,
                first_error: side.first_error,
                p50,
                p90,
                p99,
            }
        };
        let ([old, new], [old_label, new_label]) = (self.sides, labels);
        Report {
            passed: failure.is_none(),
            failure,
            min_agreement: least,
            compared,
            skipped,
            agreement: (self.exact.0 > 0).then_some(exact),
            text_agreement: (texts.total() > 0).then_some(with_other),
            text_self_agreement: (texts.total() > 0).then_some(with_itself),
            differences: self.kinds,
            old: side((old, old_label)),
            new: side((new, new_label)),
            distributions: self.distributions.report(),
            examples: self.examples,
        }
    }
}
