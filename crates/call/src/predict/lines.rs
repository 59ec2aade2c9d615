//! Results as text: CSV for the rows of a table, and a line of JSON for each other response.

use std::sync::Arc;

use serde_json::Value;

use crate::error::Error;
use crate::model::{LABELS, PROBABILITIES};
use crate::requests::Case;

pub(super) struct Lines {
    has_probabilities: bool,
    needs_header: bool,
    /// The columns of the first case, if it is of a table, and how many a result adds.
    form: Option<(Option<Arc<[String]>>, usize)>,
}

impl Lines {
    pub fn new(has_probabilities: bool, needs_header: bool) -> Self {
        Self {
            has_probabilities,
            needs_header,
            form: None,
        }
    }

    pub fn of(&mut self, case: &Case, results: Vec<Value>) -> Result<String, Error> {
        let results = Vec::from_iter(results.into_iter().map(|it| self.cells(case, it)));
        for (row, cells) in results.iter().enumerate() {
            let form = (
                case.whole.as_ref().map(|it| it.columns.clone()),
                cells.len(),
            );
            if *self.form.get_or_insert(form.clone()) != form {
                let cause = "its columns or its result's are not those of the rows before";
                return Err(Error::at(case.place(row), cause).help("send one table at a time"));
            }
        }
        let Some(table) = &case.whole else {
            return Ok(results
                .iter()
                .flatten()
                .map(|it| format!("{it}\n"))
                .collect());
        };
        let mut csv = csv::Writer::from_writer(Vec::new());
        if std::mem::take(&mut self.needs_header) {
            let names = header(&table.columns, results.first().map_or(1, Vec::len));
            let names = names.iter().map(|name| as_text(name));
            csv.write_record(names).map_err(Error::new)?;
        }
        for (row, result) in table.values.iter().zip(&results) {
            let cells = row.iter().chain(result).map(cell);
            csv.write_record(cells).map_err(Error::new)?;
        }
        String::from_utf8(csv.into_inner().map_err(Error::new)?).map_err(Error::new)
    }

    fn cells(&self, case: &Case, result: Value) -> Vec<Value> {
        if !self.has_probabilities || case.whole.is_none() {
            return vec![result];
        }
        let probabilities = match &result[PROBABILITIES] {
            Value::Array(all) => all.clone(),
            one => vec![one.clone()],
        };
        [vec![result[LABELS].clone()], probabilities].concat()
    }
}

/// The table's own columns keep their names.
fn header(own: &[String], added: usize) -> Vec<String> {
    let classes = (0..added - 1).map(|class| format!("probability_{class}"));
    let mut names = own.to_vec();
    for mut name in ["prediction".to_owned()].into_iter().chain(classes) {
        while names.contains(&name) {
            name.insert_str(0, "new_");
        }
        names.push(name);
    }
    names
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => as_text(text),
        other => other.to_string(),
    }
}

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let is_digits = |rest: &str| {
        rest.bytes()
            .all(|it| matches!(it, b'0'..=b'9' | b'.' | b','))
    };
    let is_negative = text.strip_prefix('-').is_some_and(is_digits);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !is_negative;
    match is_formula || text.starts_with(['\t', '\r']) {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}
