//! How each part of the outputs is distributed, in the old version and in the new.

use indexmap::IndexMap;
use salver_analysis::agreement::Tolerance;
use salver_analysis::excerpt;
use salver_analysis::output::Output;
use salver_analysis::parts::{self, MOST_PARTS};
use serde_json::Value;

use crate::report::{Bin, Distribution};
use crate::stats::{Sample, gap, quantile};

const MOST_LABELS: usize = 20;
const OTHER_LABELS: &str = "(others)";
const BINS: usize = 12;

#[derive(Default)]
pub(super) struct Distributions(IndexMap<String, Part>);

/// Each has the old version's and the new one's.
#[derive(Default)]
struct Part {
    labels: IndexMap<String, [u64; 2]>,
    numbers: [Sample; 2],
    /// Integers are labels, as long as there are few different ones.
    has_many_numbers: bool,
}

impl Distributions {
    pub fn add(&mut self, outputs: [&Output; 2], tolerance: &Tolerance) {
        for (side, output) in outputs.into_iter().enumerate() {
            parts::visit(output, tolerance, &mut |name, value| {
                if let Some(part) = self.0.get_mut(name) {
                    part.add(side, value);
                } else if self.0.len() < MOST_PARTS {
                    self.0.entry(name.to_owned()).or_default().add(side, value);
                }
            });
        }
    }

    pub fn report(self) -> Vec<Distribution> {
        let report = |(name, part): (String, Part)| match part.has_many_numbers {
            true => of_numbers(name, part.numbers.map(Sample::sorted)),
            false => of_labels(name, part.labels),
        };
        self.0.into_iter().map(report).collect()
    }
}

impl Part {
    fn add(&mut self, side: usize, value: &Value) {
        if let Some(number) = value.as_f64() {
            self.numbers[side].add(number);
            self.has_many_numbers |= value.is_f64() || self.labels.len() > MOST_LABELS;
        }
        if !self.has_many_numbers {
            let label = value
                .as_str()
                .map_or_else(|| value.to_string(), |it| excerpt(it, 40));
            let has_room = self.labels.len() < MOST_LABELS || self.labels.contains_key(&label);
            let label = if has_room {
                label
            } else {
                OTHER_LABELS.to_owned()
            };
            self.labels.entry(label).or_default()[side] += 1;
        }
    }
}

fn bins(counts: Vec<(String, [u64; 2])>) -> Vec<Bin> {
    let totals = [0, 1].map(|side| counts.iter().map(|(_, it)| it[side]).sum::<u64>().max(1));
    let bin = |(label, counts): (String, [u64; 2])| {
        let [old, new] = [0, 1].map(|side| counts[side] as f64 / totals[side] as f64);
        Bin { label, old, new }
    };
    counts.into_iter().map(bin).collect()
}

fn of_labels(name: String, mut labels: IndexMap<String, [u64; 2]>) -> Distribution {
    labels.sort_keys();
    let bins = bins(labels.into_iter().collect());
    let shift = bins.iter().map(|it| (it.old - it.new).abs()).sum::<f64>() / 2.0;
    Distribution {
        name,
        shift,
        medians: None,
        bins,
    }
}

fn of_numbers(name: String, [old, new]: [Vec<f64>; 2]) -> Distribution {
    let ends = |share| {
        [&old, &new]
            .into_iter()
            .filter_map(move |it| quantile(it, share))
    };
    // A few outliers would leave all the rest in one bin.
    let (low, high) = (
        ends(0.01).fold(f64::MAX, f64::min),
        ends(0.99).fold(f64::MIN, f64::max),
    );
    let (count, width) = (
        if high > low { BINS } else { 1 },
        (high - low) / BINS as f64,
    );
    let digits = (1.0 - width.max(1e-9).log10().floor()).clamp(0.0, 6.0) as usize;
    let start = |index| format!("{:.digits$}", low + width * index as f64);
    let mut counts = Vec::from_iter((0..count).map(|index| (start(index), [0; 2])));
    for (side, values) in [&old, &new].into_iter().enumerate() {
        for value in values {
            counts[(((value - low) / width) as usize).min(count - 1)].1[side] += 1;
        }
    }
    Distribution {
        name,
        shift: gap(&old, &new),
        medians: quantile(&old, 0.5).zip(quantile(&new, 0.5)),
        bins: bins(counts),
    }
}
