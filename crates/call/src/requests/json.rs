//! JSON Lines, or values that take several lines each. A list of objects stands for
//! its items, and any other list is the rows of one request.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use serde_json::{Deserializer, Value, json};

use super::{Fault, Record, Sink};

const LARGEST_VALUE: u64 = 256 << 20;

/// Counts the lines and bytes that have been read.
struct Counted<'a, R>(R, &'a Cell<(u64, u64)>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, (lines, bytes)) = (self.0.read(buffer)?, self.1.get());
        if bytes > LARGEST_VALUE {
            return Err(io::Error::other(
                "one value has over 256 MiB; write a request on each line",
            ));
        }
        let more = buffer[..length].iter().filter(|it| **it == b'\n').count();
        self.1.set((lines + more as u64, bytes + length as u64));
        Ok(length)
    }
}

pub(super) fn read(text: impl Read, sink: Sink) -> Result<(), Fault> {
    let counts = Cell::new((1, 0));
    for value in Deserializer::from_reader(Counted(BufReader::new(text), &counts)).into_iter() {
        let (line, _) = counts.replace((counts.get().0, 0));
        let items = match value {
            Ok(Value::Array(items)) if items.iter().all(Value::is_object) => items,
            Ok(Value::Array(row)) if row.iter().any(Value::is_number) => {
                vec![json!({"instances": [row]})]
            }
            Ok(Value::Array(rows)) => vec![json!({"instances": rows})],
            Ok(one) => vec![one],
            Err(error) => {
                let cause = format!(
                    "it is no JSON: {error}; the name of a table must end in .csv or .parquet"
                );
                return Err((Some(line), cause));
            }
        };
        for item in items {
            let going_on = match item.is_object() {
                true => sink(line, Record::Json(item)),
                false => Err(
                    r#"a request must be an object, such as {"instances": [[1, 2]]}"#.to_owned(),
                ),
            };
            if !going_on.map_err(|cause| (Some(line), cause))? {
                return Ok(());
            }
        }
    }
    Ok(())
}
