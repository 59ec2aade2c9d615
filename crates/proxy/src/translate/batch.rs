//! The forms in which V1 writes a batch, to and from tensors.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tensor::Tensor;

/// Fields keep their order, because a model that takes a table may go by position.
type Fields = IndexMap<String, Value>;

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged)]
pub(super) enum Batch {
    /// `[{"a": 1, "b": 2}, ...]`
    Rows(Vec<Fields>),
    /// `{"a": [1, ...], "b": [2, ...]}`
    Columns(Fields),
    /// `[[1, 2], ...]`
    Unnamed(Value),
}

impl Batch {
    /// A tensor for each field, or one called `default_name`.
    pub fn into_tensors(self, default_name: &str) -> Result<Vec<Tensor>, String> {
        let columns = match self {
            Self::Rows(rows) if rows.is_empty() => {
                return Self::Unnamed(Value::Array(vec![])).into_tensors(default_name);
            }
            Self::Unnamed(value) => return Ok(vec![Tensor::from_nested(default_name, value)?]),
            Self::Rows(rows) => transpose(rows)?,
            Self::Columns(columns) => columns,
        };
        let tensor = |(name, value): (String, Value)| {
            Tensor::from_nested(&name, value).map_err(|cause| format!("in the field {name:?}, {cause}"))
        };
        columns.into_iter().map(tensor).collect()
    }

    /// One tensor loses its name. Several become rows where they agree on the number of rows.
    pub fn from_tensors(tensors: Vec<Tensor>) -> Result<Self, String> {
        let count = tensors.len();
        let mut columns = Fields::new();
        for tensor in tensors {
            columns.insert(tensor.name.clone(), tensor.into_nested()?);
        }
        if columns.len() < count {
            return Err("two tensors have the same name".to_owned());
        }
        if count == 1 {
            return Ok(Self::Unnamed(columns.into_values().next().unwrap_or_default()));
        }
        let lengths: Vec<_> = columns.values().map(|column| column.as_array().map(Vec::len)).collect();
        let Some(length) = lengths.first().copied().flatten().filter(|n| lengths.iter().all(|m| *m == Some(*n))) else {
            return Ok(Self::Columns(columns));
        };
        // Every row repeats every name, so a small message could otherwise ask for a huge one.
        if columns.keys().map(String::len).sum::<usize>().saturating_mul(length) > crate::LIMIT {
            return Err("as rows of named fields it would be too large".to_owned());
        }
        let mut row = |index| columns.iter_mut().map(|(name, column)| (name.clone(), column[index].take())).collect();
        Ok(Self::Rows((0..length).map(|index: usize| row(index)).collect()))
    }

    /// Gives the positions in unnamed rows these names, if there are as many.
    pub fn name_positions(self, names: &[&str]) -> Self {
        let fits = |row: &Value| row.as_array().is_some_and(|row| row.len() == names.len());
        match self {
            Self::Unnamed(Value::Array(mut rows)) if names.len() > 1 && rows.iter().all(fits) => {
                let mut column = |index: usize| rows.iter_mut().map(|row| row[index].take()).collect();
                Self::Columns(names.iter().enumerate().map(|(index, name)| (name.to_string(), column(index))).collect())
            }
            batch => batch,
        }
    }
}

fn transpose(rows: Vec<Fields>) -> Result<Fields, String> {
    let mut columns: IndexMap<String, Vec<Value>> =
        rows.iter().take(1).flat_map(Fields::keys).map(|name| (name.clone(), Vec::new())).collect();
    for (index, row) in rows.into_iter().enumerate() {
        if row.len() != columns.len() || !row.keys().all(|name| columns.contains_key(name)) {
            return Err(format!("the row at index {index} has other fields than the first"));
        }
        for (name, value) in row {
            columns.entry(name).or_default().push(value);
        }
    }
    Ok(columns.into_iter().map(|(name, values)| (name, Value::Array(values))).collect())
}
