//! A table as people save it: with any usual separator, and maybe a title above it and empty rows.
//!
//! Its first rows show its form, and the rest streams.

use std::io::{Cursor, Read};
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::Value;

use super::cells::{Kind, decimal_point, is_missing, is_number};
use super::{Fault, Record, Sink, columns};

const SEPARATORS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 1000;
const TOTALS: [&str; 3] = ["total", "sum", "grand total"];

#[derive(Clone, Copy, Default)]
pub(super) struct Wishes<'a> {
    /// If the table has all these columns, the others stay as they were typed.
    pub sent: &'a [String],
    /// A row in which each value is missing counts too.
    pub keeps_missing_rows: bool,
}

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
    fn of(sample: &[StringRecord], separator: u8, sent: &[String]) -> Result<Self, String> {
        // A title fills fewer cells than most rows do, from the left, and has words.
        let mut widths = Vec::from_iter(sample.iter().map(filled));
        widths.sort_unstable();
        let usual = widths.get(widths.len() / 2).copied().unwrap_or(0);
        let is_of_table = |row: &StringRecord| {
            let reaches_end = row
                .iter()
                .skip(usual.saturating_sub(1))
                .any(|it| !it.is_empty());
            let is_data =
                row.iter().any(is_number) && row.iter().all(|it| is_number(it) || is_missing(it));
            filled(row) >= usual
                || (reaches_end && filled(row) * 2 >= usual)
                || (is_data && row.len() >= usual)
                || row.iter().all(is_number)
        };
        let top = sample.iter().position(is_of_table);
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
        let named = (0..first.len()).filter_map(|at| Some((at, name(at)?)));
        let (places, names): (Vec<_>, Vec<_>) = named.unzip();
        let sent = match columns::positions(&names, sent) {
            Ok(some) if !some.is_empty() => Vec::from_iter(some.into_iter().map(|it| places[it])),
            _ => places.clone(),
        };
        let cells = sent.iter().flat_map(|at| column(*at));
        let point = decimal_point(cells, (separator == b',').then_some('.'))?;
        let mut kinds = vec![None; first.len()];
        for at in places {
            kinds[at] = Some(Kind::Text);
        }
        for at in sent {
            kinds[at] = Some(Kind::of(column(at), point));
        }
        Ok(Self {
            start: data.first().map_or(u64::MAX, line),
            kinds,
            names: names.into(),
        })
    }

    /// `None` for a row that only repeats the header.
    fn read(&self, row: &StringRecord) -> Result<Option<Vec<Value>>, String> {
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
        let values = cells().zip(&*self.names).map(value);
        values.collect::<Result<_, _>>().map(Some)
    }
}

pub(super) fn read(mut text: impl Read, wishes: Wishes, sink: Sink) -> Result<(), Fault> {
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
    let layout = Layout::of(&sample, separator, wishes.sent).map_err(|cause| (None, cause))?;
    for row in sample.into_iter().map(Ok).chain(rest) {
        let row = row?;
        let fault = |cause| (Some(line(&row)), cause);
        if line(&row) >= layout.start
            && let Some(values) = layout.read(&row).map_err(fault)?
            && (wishes.keeps_missing_rows || !values.iter().all(Value::is_null))
            && !sink(line(&row), Record::Row(Arc::clone(&layout.names), values)).map_err(fault)?
        {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn table(text: &str) -> Result<Value, Fault> {
        table_with(text, Wishes::default())
    }

    fn table_with(text: &str, wishes: Wishes) -> Result<Value, Fault> {
        let mut all = Vec::new();
        read(text.as_bytes(), wishes, &mut |_, record| {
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
    fn a_first_row_with_a_gap_is_no_title() {
        for (text, wanted) in [
            (
                "1,,3\n4,5,6\n7,8,9",
                json!([[1, null, 3], [4, 5, 6], [7, 8, 9]]),
            ),
            (
                "1,NA,\n4,5,6\n7,8,9",
                json!([[1, null, null], [4, 5, 6], [7, 8, 9]]),
            ),
            ("a,,c\n1,2,3\n4,5,6", json!([[1, 3], [4, 6]])),
            ("a,,c\nx,y,z\nu,v,w", json!([["x", "z"], ["u", "w"]])),
        ] {
            assert_eq!(table(text), Ok(wanted), "{text}");
        }
    }

    #[test]
    fn a_column_that_is_not_sent_stays_as_typed() {
        let text = "id,a,note\n1.10,1.234,\"1,2\"\n12e3,NA,\"3,4\"\nA3,1,192.168.100.200\n,NA,";
        let wishes = Wishes {
            sent: &["A".to_owned()],
            keeps_missing_rows: true,
        };
        let wanted = json!([
            ["1.10", 1.234, "1,2"],
            ["12e3", null, "3,4"],
            ["A3", 1, "192.168.100.200"],
            [null, null, null]
        ]);
        assert_eq!(table_with(text, wishes), Ok(wanted));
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
