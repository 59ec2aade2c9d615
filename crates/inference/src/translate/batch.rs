//! The forms in which V1 writes a batch, to and from tensors.
//!
//! | Form | Example |
//! |---|---|
//! | Unnamed | `[[1, 2], ...]` |
//! | Rows | `[{"a": 1, "b": 2}, ...]` |
//! | Columns | `{"a": [1, ...], "b": [2, ...]}` |
//! | Frames | `[{"a": [1, 3]}, ...]`, `[{"a": {"0": 1}}, ...]` or `[[{"a": 1}], ...]` |

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::json::{self, Fields, for_each_item, starts_with_object, write, write_each};
use super::tensor::{Tensor, nest};
use super::values::Values;

/// Rows repeat every name and nesting repeats brackets, so a small message could otherwise ask for
/// a huge one.
const LARGEST_WRITTEN: usize = 256 << 20;

pub(super) enum Batch {
    Unnamed(Values),
    Named(IndexMap<String, Values>),
}

impl Batch {
    pub fn read(batch: &RawValue) -> Result<Self, String> {
        if json::is_object(batch) {
            let columns = json::fields(batch)?.into_iter();
            let columns = columns.map(|(name, column)| Ok((name, Values::of(column)?)));
            return columns.collect::<Result<_, _>>().map(Self::Named);
        } else if starts_with_object(batch, 2) {
            return Err("its rows are lists of objects".to_owned());
        } else if !starts_with_object(batch, 1) {
            return Values::of(batch).map(Self::Unnamed);
        }
        let mut table = Table::default();
        for_each_item(batch, |_, row| table.add_row(row))?;
        Ok(table.finish())
    }

    /// KServe's servers read each instance as a pandas frame, so one may hold several rows. `None`
    /// for a batch that is not frames.
    pub fn read_frames(batch: &RawValue) -> Option<Result<Self, String>> {
        let mut table = Table::default();
        let read = if starts_with_object(batch, 2) {
            for_each_item(batch, |_, rows| {
                for_each_item(rows, |_, row| table.add_row(row)).map(drop)
            })
        } else if starts_with_object(batch, 1) {
            Ok(for_each_item(batch, |_, frame| table.add_frame(frame)).ok()?)
        } else {
            return None;
        };
        Some(read.map(|_| table.finish()))
    }

    /// Gives the positions in unnamed rows these names. `None` unless each row has as many.
    pub fn read_positions(batch: &RawValue, names: &[&str]) -> Option<Self> {
        if names.len() < 2 {
            return None;
        }
        let mut columns = Vec::from_iter(names.iter().map(|_| Values::default()));
        let rows = for_each_item(batch, |_, row| {
            let width = for_each_item(row, |index, cell| {
                columns.get_mut(index).ok_or(String::new())?.add_row(cell)
            })?;
            (width == names.len()).then_some(()).ok_or(String::new())
        });
        let columns = names.iter().map(|name| name.to_string()).zip(columns);
        let table = Table {
            rows: rows.ok()?,
            columns: columns.collect(),
        };
        Some(table.finish())
    }

    /// Whether it is rows without names, whose values share a datatype.
    pub fn is_matrix(&self) -> bool {
        matches!(self, Self::Unnamed(values) if values.depth() <= 2 && values.datatype().is_some())
    }

    /// A tensor for each field, or one called `default_name`.
    pub fn into_tensors(self, default_name: &str) -> Result<Vec<Tensor>, String> {
        let column = |(name, values): (String, Values)| {
            Tensor::new(&name, values).map_err(|cause| format!("in the field {name:?}, {cause}"))
        };
        match self {
            Self::Unnamed(values) => Ok(vec![Tensor::new(default_name, values)?]),
            Self::Named(columns) => columns.into_iter().map(column).collect(),
        }
    }
}

/// Columns that are filled row by row.
#[derive(Default)]
struct Table {
    columns: IndexMap<String, Values>,
    rows: usize,
}

impl Table {
    fn add_row(&mut self, row: &RawValue) -> Result<(), String> {
        self.add(row, |column, cell| column.add_row(cell).map(|()| 1))
    }

    /// Every column must be a list of one length, or have one value under the same label.
    fn add_frame(&mut self, frame: &RawValue) -> Result<(), String> {
        let mut first_label = None;
        self.add(frame, |column, cells| {
            let (label, count) = if json::is_list(cells) {
                (None, for_each_item(cells, |_, cell| column.add_row(cell))?)
            } else {
                let mut cells = json::fields(cells)?;
                let (label, cell) = (cells.pop().filter(|_| cells.is_empty())).ok_or("no frame")?;
                column.add_row(cell)?;
                (Some(label), 1)
            };
            let is_same = *first_label.get_or_insert_with(|| label.clone()) == label;
            is_same.then_some(count).ok_or("no frame".to_owned())
        })
    }

    /// `add` puts a field's value into its column, and says how many rows that was.
    fn add(
        &mut self,
        object: &RawValue,
        mut add: impl FnMut(&mut Values, &RawValue) -> Result<usize, String>,
    ) -> Result<(), String> {
        let index = self.rows;
        let differs = || format!("the row at index {index} has other fields than the first");
        if !json::is_object(object) {
            return Err(differs());
        }
        let fields: Fields = json::fields(object)?;
        if index == 0 && self.columns.is_empty() {
            let names = fields.keys().cloned();
            self.columns = names.map(|name| (name, Values::default())).collect();
        }
        if fields.len() != self.columns.len() {
            return Err(differs());
        }
        let mut rows = None;
        for (name, value) in fields {
            let count = add(self.columns.get_mut(&name).ok_or_else(differs)?, value)?;
            if *rows.get_or_insert(count) != count {
                return Err("its columns differ in length".to_owned());
            }
        }
        self.rows += rows.unwrap_or(1);
        Ok(())
    }

    fn finish(mut self) -> Batch {
        for column in self.columns.values_mut() {
            column.end_rows(self.rows);
        }
        Batch::Named(self.columns)
    }
}

/// One tensor loses its name. Several become rows where they agree on the number of rows.
pub(super) fn write_batch(out: &mut Vec<u8>, tensors: &[Tensor]) -> Result<(), String> {
    if HashSet::<&str>::from_iter(tensors.iter().map(|it| &*it.name)).len() < tensors.len() {
        return Err("two tensors have the same name".to_owned());
    }
    let length = tensors.first().and_then(|first| first.shape.first());
    let rows = length.filter(|_| tensors.iter().all(|it| it.shape.first() == length));
    let rows = rows.copied().filter(|_| tensors.len() > 1);
    let size = tensors.iter().fold(0_usize, |size, tensor| {
        let names = (tensor.name.len() + 3).saturating_mul(rows.unwrap_or(1));
        size.saturating_add(names)
            .saturating_add(tensor.nested_size())
    });
    if size > LARGEST_WRITTEN {
        return Err("as nested lists or rows of named fields it would be too large".to_owned());
    }
    let mut columns = Vec::from_iter(tensors.iter().map(|it| (it, it.values.iter())));
    let mut write_fields = |out: &mut Vec<u8>, skipped: usize| {
        write_each(out, b"{}", &mut columns, |out, (tensor, values)| {
            write(out, &tensor.name);
            out.push(b':');
            nest(out, &tensor.shape[skipped..], values);
        })
    };
    match (tensors, rows) {
        ([only], _) => nest(out, &only.shape, &mut only.values.iter()),
        (_, Some(rows)) => write_each(out, b"[]", 0..rows, |out, _| write_fields(out, 1)),
        (_, None) => write_fields(out, 0),
    }
    Ok(())
}
