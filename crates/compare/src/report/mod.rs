//! What a comparison has found. It is also the form of `-o json`.

mod html;
mod text;

use std::collections::BTreeMap;

use salver_analysis::excerpt;
use serde::Serialize;

use crate::stats::Estimate;

const CAUTION: &str =
    "Agreement is not accuracy: where the versions differ, either may be the better.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub passed: bool,
    pub(crate) failure: Option<&'static str>,
    pub(crate) min_agreement: f64,
    /// Outputs, of which a request may have many.
    pub(crate) compared: u64,
    pub(crate) skipped: u64,
    /// Of all outputs but generated text.
    pub(crate) agreement: Option<Estimate>,
    pub(crate) text_agreement: Option<Estimate>,
    pub(crate) text_self_agreement: Option<Estimate>,
    /// How many outputs differ in each way.
    pub(crate) differences: BTreeMap<&'static str, u64>,
    pub(crate) old: SideReport,
    pub(crate) new: SideReport,
    pub(crate) distributions: Vec<Distribution>,
    pub(crate) examples: Vec<Example>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SideReport {
    pub label: String,
    /// Those of a table that it has got, in order.
    pub columns: Option<Vec<String>>,
    pub requests: u64,
    pub errors: u64,
    pub first_error: Option<String>,
    /// In seconds, of the requests that it has served.
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct Distribution {
    pub name: String,
    /// From 0 to 1: the share that has moved to other labels, or for numbers the largest gap between
    /// the cumulative shares.
    pub shift: f64,
    /// Old and new, for numbers.
    pub medians: Option<(f64, f64)>,
    pub bins: Vec<Bin>,
}

/// A label, or the numbers from it up to the next bin's, with each version's share.
#[derive(Serialize)]
pub(crate) struct Bin {
    pub label: String,
    pub old: f64,
    pub new: f64,
}

#[derive(Serialize)]
pub(crate) struct Example {
    pub place: String,
    pub kind: &'static str,
    pub size: f64,
    pub request: String,
    pub old: String,
    pub new: String,
}

/// It never rounds up to 100%.
fn percent(share: f64) -> String {
    let rounded = (share * 10_000.0).round() / 100.0;
    format!(
        "{}%",
        if share < 1.0 {
            rounded.min(99.99)
        } else {
            rounded
        }
    )
}

impl Report {
    fn verdict(&self) -> String {
        match self.failure {
            Some(cause) => format!("Failed: {cause}."),
            None => "Passed.".to_owned(),
        }
    }

    /// A sentence for each figure.
    fn findings(&self) -> Vec<String> {
        let figure = |it: Estimate| {
            format!(
                "{} (95% interval {} to {})",
                percent(it.value),
                percent(it.low),
                percent(it.high)
            )
        };
        let least = percent(self.min_agreement);
        let mut all = vec![format!("Outputs compared: {}", self.compared)];
        all.extend(
            self.agreement
                .map(|it| format!("Agreement: {}; it must be {least}", figure(it))),
        );
        if let Some((other, own)) = self.text_agreement.zip(self.text_self_agreement) {
            all.push(format!("Texts of the same form: {}", figure(other)));
            all.push(format!("The same for two runs of one version: {}; the first must not be clearly below {least} of this", figure(own)));
        }
        all.extend(
            self.differences
                .iter()
                .map(|(kind, count)| format!("Differences, {kind}: {count}")),
        );
        all.extend((self.skipped > 0).then(|| {
            format!(
                "Left out, since the old version failed them: {}",
                self.skipped
            )
        }));
        for (name, side) in [("old", &self.old), ("new", &self.new)] {
            let columns = side.columns.iter().map(|all| excerpt(&all.join(", "), 300));
            all.extend(columns.map(|it| format!("Columns sent to the {name} version: {it}")));
            all.extend(
                side.first_error
                    .iter()
                    .map(|it| format!("First error of the {name} version: {it}")),
            );
        }
        all
    }

    /// The head, and a row for each side.
    fn sides(&self) -> [[String; 7]; 3] {
        let row = |name: &str, side: &SideReport| {
            let time =
                |it: Option<f64>| it.map_or("-".to_owned(), |it| format!("{:.1} ms", it * 1e3));
            let [p50, p90, p99] = [side.p50, side.p90, side.p99].map(time);
            [
                name.to_owned(),
                side.requests.to_string(),
                side.errors.to_string(),
                p50,
                p90,
                p99,
                side.label.clone(),
            ]
        };
        let head = ["", "Requests", "Errors", "p50", "p90", "p99", "Version"].map(str::to_owned);
        [head, row("Old", &self.old), row("New", &self.new)]
    }
}

impl Distribution {
    fn title(&self) -> String {
        let short = |it: f64| (it * 1e4).round() / 1e4;
        let medians = self
            .medians
            .map(|(old, new)| format!(", its median from {} to {}", short(old), short(new)));
        format!(
            "{} has moved by {}{}",
            self.name,
            percent(self.shift),
            medians.unwrap_or_default()
        )
    }
}
