//! A table as people save it: with any usual separator, and maybe a title above it and empty rows.
//!
//! Its first rows show its form, and the rest streams.

use std::io::{Cursor, Read};
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::cells::{Kind, decimal_point, is_number};
use super::{Fault, Record, Sink};

const SEPARATORS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 1000;
const TOTALS: [&str; 3] = ["total", "sum", "grand total"];

/// The rows that have anything in them.
fn rows(text: impl Read, separator: u8) -> impl Iterator<Item = Result<StringRecord, Fault>> {
    let mut reader = ReaderBuilder::new();
    reader
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All);
    let fault = |error: csv::Error| {
        let line = error.position().map(|it| it.line());
        match error.kind() {
            csv::ErrorKind::Utf8 { .. } => {
                (line, "it is not in UTF-8; save it as CSV UTF-8".to_owned())
            }
            _ => (line, error.to_string()),
        }
    };
    let all = reader
        .from_reader(text)
        .into_records()
        .map(move |row| row.map_err(fault));
    all.filter(|row| !row.as_ref().is_ok_and(|it| filled(it) == 0))
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|it| !it.is_empty()).count()
}

fn line(row: &StringRecord) -> u64 {
    row.position().map_or(0, |it| it.line())
}

/// The one that splits the most rows into the same number of cells.
fn separator(beginning: &[u8]) -> u8 {
    let merit = |separator: &u8| {
        let mut widths = Vec::from_iter(
            rows(beginning, *separator)
                .flatten()
                .take(SAMPLE_ROWS)
                .map(|it| it.len()),
        );
        widths.sort_unstable();
        let runs = widths
            .chunk_by(|a, b| a == b)
            .filter(|run| run[0] > 1 && run.len() * 2 > widths.len());
        // Commas may be inside the numbers of a file that has another separator.
        runs.map(|run| (run.len(), *separator != b',')).max()
    };
    SEPARATORS
        .into_iter()
        .rev()
        .max_by_key(merit)
        .unwrap_or(b',')
}

struct Layout {
    /// The line of its first row of data.
    start: u64,
    names: Arc<[String]>,
    /// For each position in a row. `None` for one that is no column.
    kinds: Vec<Option<Kind>>,
}

impl Layout {
    fn of(sample: &[StringRecord], separator: u8) -> Result<Self, String> {
        // A title fills fewer cells than most rows do.
        let mut widths = Vec::from_iter(sample.iter().map(filled));
        widths.sort_unstable();
        let usual = widths.get(widths.len() / 2).copied().unwrap_or(0);
        let is_index =
            |row: &StringRecord| filled(row) + 1 == usual && usual > 1 && row[0].is_empty();
        let top = sample
            .iter()
            .position(|row| filled(row) >= usual || is_index(row) || row.iter().all(is_number));
        let Some([first, rest @ ..]) = top.map(|top| &sample[top..]) else {
            return Err("it has no row".to_owned());
        };
        let has_numbers = |row: &StringRecord| row.iter().any(is_number);
        // pandas numbers the columns of a table that has no names for them.
        let is_counting = first.len() > 2
            && first
                .iter()
                .zip(0..)
                .all(|(it, index)| it == index.to_string());
        let is_header = !has_numbers(first) || is_counting;
        let data = if is_header {
            rest
        } else {
            &sample[sample.len() - rest.len() - 1..]
        };
        let point = decimal_point(data.iter().flatten(), (separator == b',').then_some('.'))?;
        let column = |index: usize| data.iter().filter_map(move |row| row.get(index));
        let name = |index: usize| match is_header {
            true => first
                .get(index)
                .filter(|it| !it.is_empty())
                .map(str::to_owned),
            false => column(index)
                .any(|it| !it.is_empty())
                .then(|| (index + 1).to_string()),
        };
        let names = Vec::from_iter((0..first.len()).map(name));
        let kind = |(index, name): (usize, &Option<String>)| {
            name.as_ref().map(|_| Kind::of(column(index), point))
        };
        Ok(Self {
            start: data.first().map_or(u64::MAX, line),
            kinds: names.iter().enumerate().map(kind).collect(),
            names: names.into_iter().flatten().collect(),
        })
    }

    /// `None` for a row that only repeats the header, or has no value.
    fn read(&self, row: &StringRecord) -> Result<Option<Record>, String> {
        let cells = || {
            self.kinds
                .iter()
                .enumerate()
                .filter_map(|(at, kind)| Some((row.get(at), (*kind)?)))
        };
        if cells()
            .map(|(it, _)| it)
            .eq(self.names.iter().map(|it| Some(&**it)))
        {
            return Ok(None);
        } else if cells().any(|(it, _)| it.is_none())
            || row.iter().skip(self.kinds.len()).any(|it| !it.is_empty())
        {
            return Err(format!(
                "it has {} cells, and the table has {}",
                row.len(),
                self.kinds.len()
            ));
        } else if TOTALS.iter().any(|it| row[0].eq_ignore_ascii_case(it))
            && row.iter().any(is_number)
        {
            return Err("it looks like a row of totals, which is no request; delete it".to_owned());
        }
        let value = |((cell, kind), name): ((Option<&str>, Kind), &String)| {
            kind.read(cell.unwrap_or_default())
                .map_err(|cause| format!("in column {name:?}, {cause}"))
        };
        let values = cells()
            .zip(&*self.names)
            .map(value)
            .collect::<Result<Vec<_>, _>>()?;
        let has_value = values.iter().any(|it| !it.is_null());
        Ok(has_value.then(|| Record::Row(Arc::clone(&self.names), values)))
    }
}

pub(super) fn read(mut text: impl Read, sink: Sink) -> Result<(), Fault> {
    let mut beginning = Vec::new();
    let reading = text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut beginning);
    reading.map_err(|error| (None, error.to_string()))?;
    let separator = separator(&beginning);
    let mut rest = rows(Cursor::new(beginning).chain(text), separator);
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while sample.len() < SAMPLE_ROWS
        && bytes < 8 * SAMPLE_BYTES as usize
        && let Some(row) = rest.next().transpose()?
    {
        bytes += row.as_slice().len();
        sample.push(row);
    }
    let layout = Layout::of(&sample, separator).map_err(|cause| (None, cause))?;
    for row in sample.into_iter().map(Ok).chain(rest) {
        let row = row?;
        let fault = |cause| (Some(line(&row)), cause);
        if line(&row) >= layout.start
            && let Some(record) = layout.read(&row).map_err(fault)?
            && !sink(line(&row), record).map_err(fault)?
        {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn table(text: &str) -> Result<Value, Fault> {
        let mut all = Vec::new();
        read(text.as_bytes(), &mut |_, record| {
            let Record::Row(_, values) = record else {
                panic!()
            };
            all.push(values);
            Ok(true)
        })?;
        Ok(json!(all))
    }

    #[test]
    fn a_table_is_the_same_however_it_was_saved() {
        let wanted = json!([
            [1.5, "red", true, "01234"],
            [null, "dark, blue", false, "20000"],
            [-2, "red", true, "30000"]
        ]);
        for text in [
            "a,b,c,d\n-,,,\n1.5,red,true,01234\n,\"dark, blue\",false,20000\n-2,red,true,30000",
            "Survey\r\n;;;\r\na;b;c;d;\r\n1,5; red ;TRUE;01234;\r\n\r\nN/A;dark, blue;FALSE;20000;\r\n-2;red;True;30000;\r\n",
            "1.5\tred\ttrue\t01234\nNaN\tdark, blue\tfalse\t20000\n-2\tred\ttrue\t30000\n",
            "sep=|\n|a|b|c|d\n0|1.5|red|true|01234\n1||dark, blue|false|20000\n2|-2|red|true|30000\n",
        ] {
            assert_eq!(table(text), Ok(wanted.clone()), "{text}");
        }
    }

    #[test]
    fn a_row_that_does_not_fit_is_named() {
        for (last, wanted) in [
            ("3,abc", "in column \"b\", \"abc\" is not a plain number"),
            ("3", "it has 1 cells"),
            ("Total,9", "totals"),
        ] {
            let (line, cause) = table(&format!("a,b\n1,2\n1,2\n{last}\n")).unwrap_err();
            assert!(line == Some(4) && cause.contains(wanted), "{cause}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            ",", ";", "\n", "\n", "\"", "1", "0,5", "a", "\u{e9}", ".", "-", " ", "\t",
        ];
        let tables = (0..3000).map(|_| {
            String::from_iter((0..random.usize(..30)).map(|_| random.choice(pieces).unwrap()))
        });
        assert!(tables.filter(|text| table(text).is_ok()).count() > 500);
    }
}
