//! The rows of a Parquet file.

use std::fs::File;
use std::sync::Arc;

use parquet::file::reader::{FileReader, SerializedFileReader};

use super::{Fault, Record, Sink};

/// pandas stores a table's index under names that begin so.
const INDEX: &str = "__index_level_";

pub(super) fn read(file: File, sink: Sink) -> Result<(), Fault> {
    let reader = SerializedFileReader::new(file).map_err(|error| (None, error.to_string()))?;
    let fields = reader
        .metadata()
        .file_metadata()
        .schema()
        .get_fields()
        .iter();
    let names = fields
        .map(|it| it.name().to_owned())
        .filter(|it| !it.starts_with(INDEX));
    let columns = Arc::from_iter(names);
    let rows = reader
        .get_row_iter(None)
        .map_err(|error| (None, error.to_string()))?;
    for (number, row) in (1..).zip(rows) {
        let row = row.map_err(|error| (Some(number), error.to_string()))?;
        let cells = row
            .get_column_iter()
            .filter(|(name, _)| !name.starts_with(INDEX));
        let record = Record::Row(
            Arc::clone(&columns),
            cells.map(|(_, it)| it.to_json_value()).collect(),
        );
        if !sink(number, record).map_err(|cause| (Some(number), cause))? {
            break;
        }
    }
    Ok(())
}
