//! The forms in which V1 writes a batch, to and from tensors.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::tensor::{Tensor, datatype};

/// Fields keep their order, because a model that takes a table may go by position.
type Fields = IndexMap<String, Value>;

#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged)]
pub(super) enum Batch {
    /// `[{"a": 1, "b": 2}, ...]`
    Rows(Vec<Fields>),
    /// `{"a": [1, ...], "b": [2, ...]}`
    Columns(Fields),
    /// `[[{"a": 1, "b": 2}], ...]`
    #[serde(deserialize_with = "frames")]
    Frames(Vec<Vec<Fields>>),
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
            Self::Frames(_) => return Err("its rows are lists of objects".to_owned()),
            Self::Rows(rows) => transpose(rows)?,
            Self::Columns(columns) => columns,
        };
        let tensor = |(name, value): (String, Value)| {
            Tensor::from_nested(&name, value)
                .map_err(|cause| format!("in the field {name:?}, {cause}"))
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
            return Ok(Self::Unnamed(
                columns.into_values().next().unwrap_or_default(),
            ));
        }
        let lengths: Vec<_> = columns
            .values()
            .map(|column| column.as_array().map(Vec::len))
            .collect();
        let Some(length) = lengths
            .first()
            .copied()
            .flatten()
            .filter(|n| lengths.iter().all(|m| *m == Some(*n)))
        else {
            return Ok(Self::Columns(columns));
        };
        // Every row repeats every name, so a small message could otherwise ask for a huge one.
        if columns
            .keys()
            .map(String::len)
            .sum::<usize>()
            .saturating_mul(length)
            > crate::LIMIT
        {
            return Err("as rows of named fields it would be too large".to_owned());
        }
        let mut row = |index| {
            columns
                .iter_mut()
                .map(|(name, column)| (name.clone(), column[index].take()))
                .collect()
        };
        Ok(Self::Rows(
            (0..length).map(|index: usize| row(index)).collect(),
        ))
    }

    /// Whether it is rows without names, whose values share a datatype.
    pub fn is_matrix(&self) -> bool {
        let Self::Unnamed(Value::Array(rows)) = self else {
            return false;
        };
        datatype(rows.iter().flat_map(|row| {
            row.as_array()
                .map_or(std::slice::from_ref(row), Vec::as_slice)
        }))
        .is_some()
    }

    /// KServe's servers read each instance as a pandas frame, so one may hold several rows:
    /// `{"a": [1, 2]}`, `{"a": {"0": 1}}` or `[{"a": 1}]`. This gives the rows. What has none of
    /// those forms stays as it is.
    pub fn join_frames(self) -> Self {
        let rows = match &self {
            Self::Rows(frames) => frames
                .iter()
                .map(rows_of_columns)
                .collect::<Option<Vec<_>>>(),
            Self::Frames(frames) => Some(frames.clone()),
            _ => None,
        };
        rows.map_or(self, |rows| {
            Self::Rows(rows.into_iter().flatten().collect())
        })
    }

    /// Gives the positions in unnamed rows these names, if there are as many.
    pub fn name_positions(self, names: &[&str]) -> Self {
        let fits = |row: &Value| row.as_array().is_some_and(|row| row.len() == names.len());
        match self {
            Self::Unnamed(Value::Array(mut rows)) if names.len() > 1 && rows.iter().all(fits) => {
                let mut column =
                    |index: usize| rows.iter_mut().map(|row| row[index].take()).collect();
                Self::Columns(
                    names
                        .iter()
                        .enumerate()
                        .map(|(index, name)| (name.to_string(), column(index)))
                        .collect(),
                )
            }
            batch => batch,
        }
    }
}

/// Lists that are all empty are a tensor.
fn frames<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Vec<Fields>>, D::Error> {
    let frames = Vec::<Vec<Fields>>::deserialize(deserializer)?;
    if frames.iter().all(Vec::is_empty) {
        Err(de::Error::custom("no rows"))
    } else {
        Ok(frames)
    }
}

/// `None` unless every column is a list of one length, or every column has one value under the same
/// label.
fn rows_of_columns(columns: &Fields) -> Option<Vec<Fields>> {
    let row = |cell: &dyn Fn(&Value) -> Option<Value>| -> Option<Fields> {
        columns
            .iter()
            .map(|(name, column)| Some((name.clone(), cell(column)?)))
            .collect()
    };
    let first = columns.values().next()?;
    if let Value::Object(labels) = first {
        let label = labels.keys().next()?;
        return Some(vec![row(&|column| {
            column
                .as_object()
                .filter(|cells| cells.len() == 1)?
                .get(label)
                .cloned()
        })?]);
    }
    let length = |column: &Value| column.as_array().map(Vec::len);
    let count = length(first).filter(|count| {
        columns
            .values()
            .all(|column| length(column) == Some(*count))
    })?;
    // Every row repeats every name, so a small message could otherwise ask for a huge one.
    if columns
        .keys()
        .map(String::len)
        .sum::<usize>()
        .saturating_mul(count)
        > crate::LIMIT
    {
        return None;
    }
    (0..count)
        .map(|index| row(&|column| column.get(index).cloned()))
        .collect()
}

fn transpose(rows: Vec<Fields>) -> Result<Fields, String> {
    let mut columns: IndexMap<String, Vec<Value>> = rows
        .iter()
        .take(1)
        .flat_map(Fields::keys)
        .map(|name| (name.clone(), Vec::new()))
        .collect();
    for (index, row) in rows.into_iter().enumerate() {
        if row.len() != columns.len() || !row.keys().all(|name| columns.contains_key(name)) {
            return Err(format!(
                "the row at index {index} has other fields than the first"
            ));
        }
        for (name, value) in row {
            columns.entry(name).or_default().push(value);
        }
    }
    Ok(columns
        .into_iter()
        .map(|(name, values)| (name, Value::Array(values)))
        .collect())
}
