//! Whether two outputs agree, and if not, by how much they differ.

use std::collections::BTreeSet;

use salver_api::release::{Copies, MIN_COSINE, TOLERANCE};
use serde_json::Value;

use crate::output::{Generated, Output};

/// A list of so many fractions is an embedding.
const FEWEST_DIMENSIONS: usize = 64;
/// Wherever they stand. A row's `id` may be the prediction itself.
const INCIDENTAL: [&str; 5] = [
    "request_id",
    "requestId",
    "timestamp",
    "created",
    "created_at",
];
/// Two texts differ in length if one has more than twice the other's words, and this many more.
const SPARE_WORDS: usize = 10;

#[derive(Clone, Debug)]
pub struct Tolerance {
    /// Of a number's size, or absolute for numbers below 1. Two integers must be equal.
    pub numbers: f64,
    pub least_cosine: f64,
    /// The names of fields that do not count.
    pub ignored: Vec<String>,
}

impl From<&Copies> for Tolerance {
    fn from(copies: &Copies) -> Self {
        Self {
            numbers: copies.tolerance.unwrap_or(TOLERANCE),
            least_cosine: copies.min_cosine.unwrap_or(MIN_COSINE),
            ignored: copies.ignore.clone().unwrap_or_default(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Difference {
    /// From 0 to 1.
    pub size: f64,
    pub kind: &'static str,
}

fn differs(kind: &'static str, size: f64) -> Option<Difference> {
    Some(Difference {
        size: size.min(1.0),
        kind,
    })
}

/// The numbers of an embedding.
pub fn embedding(value: &Value) -> Option<Vec<f64>> {
    let items = value
        .as_array()
        .filter(|it| it.len() >= FEWEST_DIMENSIONS)?;
    // Probabilities of many classes are never negative.
    let is_signed = items
        .iter()
        .any(|it| it.is_f64() && it.as_f64() < Some(0.0));
    items
        .iter()
        .map(Value::as_f64)
        .collect::<Option<_>>()
        .filter(|_| is_signed)
}

pub fn norm(vector: &[f64]) -> f64 {
    vector.iter().map(|it| it * it).sum::<f64>().sqrt()
}

impl Tolerance {
    pub fn ignores(&self, field: &str) -> bool {
        INCIDENTAL.contains(&field) || self.ignored.iter().any(|it| it == field)
    }

    pub fn difference(&self, old: &Output, new: &Output) -> Option<Difference> {
        match (old, new) {
            (Output::Value(old), Output::Value(new)) => self.of_values(old, new),
            (Output::Generated(old), Output::Generated(new)) => of_texts(old, new),
            _ => differs("another shape", 1.0),
        }
    }

    /// The same, where `rival` is a second run beside `first`, which shows how far words may stray.
    pub fn difference_beside(
        &self,
        first: &Output,
        other: &Output,
        rival: &Output,
    ) -> Option<Difference> {
        self.difference(first, other)
            .or_else(|| strays(first, other, rival))
    }

    fn of_values(&self, old: &Value, new: &Value) -> Option<Difference> {
        let largest = |all: &mut dyn Iterator<Item = Difference>| {
            all.max_by(|a, b| a.size.total_cmp(&b.size))
        };
        match (old, new) {
            _ if old == new => None,
            (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
                let (one, other) = (one.as_f64()?, other.as_f64()?);
                let size = (one - other).abs() / one.abs().max(other.abs()).max(1.0);
                differs("another number", size).filter(|_| size > self.numbers)
            }
            (Value::String(one), Value::String(other))
                if is_incidental(one) && is_incidental(other) =>
            {
                None
            }
            (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
                let Some((one, other)) = embedding(old).zip(embedding(new)) else {
                    return largest(
                        &mut one
                            .iter()
                            .zip(other)
                            .filter_map(|(a, b)| self.of_values(a, b)),
                    );
                };
                let product: f64 = one.iter().zip(&other).map(|(a, b)| a * b).sum();
                let cosine = product / (norm(&one) * norm(&other));
                differs("another direction", 1.0 - cosine)
                    .filter(|_| cosine.is_nan() || cosine < self.least_cosine)
            }
            (Value::Object(one), Value::Object(other)) => {
                let names = BTreeSet::from_iter(one.keys().chain(other.keys()));
                let names = names.into_iter().filter(|name| !self.ignores(name));
                largest(&mut names.filter_map(|name| self.of_values(&old[name], &new[name])))
            }
            _ if std::mem::discriminant(old) == std::mem::discriminant(new) && !old.is_array() => {
                differs("another label", 1.0)
            }
            _ => differs("another shape", 1.0),
        }
    }
}

/// A UUID or a moment, which no two responses share.
pub fn is_incidental(text: &str) -> bool {
    (text.len() == 36 && uuid::Uuid::try_parse(text).is_ok())
        || text.parse::<jiff::Timestamp>().is_ok()
}

impl Generated {
    pub fn words(&self) -> usize {
        // Chinese and Japanese have no spaces.
        self.text
            .split_whitespace()
            .count()
            .max(self.text.len() / 8)
    }

    fn is_json(&self) -> bool {
        self.text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<Value>(&self.text).is_ok()
    }
}

/// The share of two texts' words that both have, by Dice's coefficient.
fn overlap(one: &Generated, other: &Generated) -> f64 {
    let [one, other] = [one, other].map(|it| it.text.to_lowercase());
    let [one, other] = [&one, &other].map(|text| {
        let words = text.split(|it: char| !it.is_alphanumeric());
        BTreeSet::from_iter(words.filter(|it| !it.is_empty()))
    });
    match one.len() + other.len() {
        0 => 1.0,
        all => 2.0 * one.intersection(&other).count() as f64 / all as f64,
    }
}

/// Whether `text` has under half as many words in common with `first` as `rival` has.
///
/// Of two runs of one version, each is as likely to stray as the other, however much its words vary.
pub fn strays(first: &Output, text: &Output, rival: &Output) -> Option<Difference> {
    let [
        Output::Generated(first),
        Output::Generated(text),
        Output::Generated(rival),
    ] = [first, text, rival]
    else {
        return None;
    };
    let (own, rivals) = (overlap(first, text), overlap(first, rival));
    differs("other words", 0.7 * (rivals - own)).filter(|_| 2.0 * own < rivals)
}

/// The words vary from run to run, so two texts alone can only be compared in form.
fn of_texts(old: &Generated, new: &Generated) -> Option<Difference> {
    let (shorter, longer) = (old.words().min(new.words()), old.words().max(new.words()));
    if old.tools != new.tools {
        differs("other tool calls", 1.0)
    } else if (shorter == 0) != (longer == 0) {
        differs("one is empty", 1.0)
    } else if old.is_json() != new.is_json() {
        differs("one is no JSON", 0.9)
    } else if old.is_cut != new.is_cut {
        differs("one is cut short", 0.8)
    } else {
        let size = 0.7 * (1.0 - shorter as f64 / longer.max(1) as f64);
        differs("another length", size).filter(|_| longer > 2 * shorter + SPARE_WORDS)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn usual() -> Tolerance {
        Tolerance {
            numbers: 0.001,
            least_cosine: 0.99,
            ignored: vec!["took".to_owned()],
        }
    }

    #[test]
    fn agreement_fits_the_output() {
        let wave = |scale: f64, shift: f64| {
            json!(Vec::from_iter(
                (0..64).map(|it| scale * (f64::from(it) + shift).sin())
            ))
        };
        let stamped = |id: u128, at: &str| json!({"y": 1, "took": id as u64, "run": uuid::Uuid::from_u128(id).to_string(), "at": at});
        for (old, new, wanted) in [
            (json!(1), json!(1.0), None),
            (json!(100_000), json!(100_001), Some("another label")),
            (json!(100_000.0), json!(100_001.0), None),
            (
                json!([0.5, 0.5]),
                json!([0.5005, 0.498]),
                Some("another number"),
            ),
            (json!("cat"), json!("dog"), Some("another label")),
            (json!([1, 2]), json!([1, 2, 3]), Some("another shape")),
            (json!({"id": 5}), json!({"id": 6}), Some("another label")),
            (
                json!({"a": 1}),
                json!({"a": 1, "b": 2}),
                Some("another shape"),
            ),
            (
                stamped(1, "2027-01-01T00:00:00Z"),
                stamped(2, "2027-01-01T00:00:01Z"),
                None,
            ),
            (wave(1.0, 0.0), wave(2.0, 0.05), None),
            (wave(1.0, 0.0), wave(1.0, 0.5), Some("another direction")),
        ] {
            let both = [(&old, &new), (&new, &old)]
                .map(|(a, b)| usual().of_values(a, b).map(|it| it.kind));
            assert_eq!(both, [wanted; 2], "{old} {new}");
        }
    }

    #[test]
    fn a_text_strays_only_where_a_second_run_stays_close() {
        let usual = "The capital of Peru is Lima.";
        for (text, rival, wanted) in [
            ("Lima is the capital of Peru", usual, false),
            ("Peru lies on the Pacific coast.", usual, true),
            (
                "Peru lies on the Pacific coast.",
                "It is Lima, I think.",
                false,
            ),
            ("", "", false),
        ] {
            let [first, text, rival] = [usual, text, rival].map(|text| {
                Output::Generated(Generated {
                    text: text.to_owned(),
                    ..Generated::default()
                })
            });
            assert_eq!(strays(&first, &text, &rival).is_some(), wanted);
        }
    }

    #[test]
    fn texts_agree_in_form_whatever_their_words() {
        let text = |text: &str| Generated {
            text: text.to_owned(),
            ..Generated::default()
        };
        for (old, new, wanted) in [
            (
                text("Paris."),
                text("The capital of France is Paris."),
                None,
            ),
            (text("Paris."), text(" "), Some("one is empty")),
            (text("{}"), text("{"), Some("one is no JSON")),
            (
                text("a"),
                Generated {
                    is_cut: true,
                    ..text("a")
                },
                Some("one is cut short"),
            ),
            (
                text("Paris."),
                text(&"and so on ".repeat(9)),
                Some("another length"),
            ),
        ] {
            assert_eq!(of_texts(&old, &new).map(|it| it.kind), wanted);
        }
    }
}
