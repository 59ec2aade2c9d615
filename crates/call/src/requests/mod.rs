//! Turns files into cases, one at a time: request bodies, rows of a table, or the logger's records.

mod cells;
pub(crate) mod columns;
mod csv;
mod json;
mod logs;
mod parquet;

use std::fs::{self, File};
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::{Stream, stream};
use salver_analysis::excerpt;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use self::logs::Logs;
use crate::error::Error;

/// Of the files in a folder.
const EXTENSIONS: [&str; 6] = ["csv", "tsv", "json", "jsonl", "ndjson", "parquet"];
const DEEPEST_FOLDER: usize = 16;

/// How to read requests.
#[derive(Clone)]
pub struct Reading {
    /// The columns to send, in order. With none, all.
    pub columns: Vec<String>,
    /// The rows of a table in one request.
    pub batch_size: usize,
    /// Only logged requests whose response was logged too.
    pub needs_responses: bool,
    /// Each case also has the columns that are not sent.
    pub keeps_whole_rows: bool,
    /// The most rows or requests to read.
    pub limit: Option<u64>,
}

pub struct Requests {
    path: PathBuf,
    files: Vec<PathBuf>,
    /// JSON that is read in place of `path`, which then only names it.
    json: Option<Box<dyn Read + Send>>,
    reading: Reading,
    /// The columns that the model will pick, unless others are chosen.
    pub(crate) inputs: Vec<String>,
}

/// What goes to a model in one request.
pub struct Case {
    file: Arc<str>,
    /// For each row: its line, or in Parquet its number.
    lines: Vec<u64>,
    pub payload: Payload,
    /// Its rows with all of the file's columns, if those are kept.
    pub whole: Option<Rows>,
    pub logged: Option<Vec<u8>>,
}

pub enum Payload {
    Body(Value),
    Rows(Rows),
}

pub struct Rows {
    pub columns: Arc<[String]>,
    pub values: Vec<Vec<Value>>,
    /// Whether their order says which is which: the user has chosen it, or they have no names.
    pub is_ordered: bool,
}

/// One entry of a file.
enum Record {
    Json(Value),
    Row(Arc<[String]>, Vec<Value>),
}

/// Gets each record with its line. It returns whether to go on.
type Sink<'a> = &'a mut dyn FnMut(u64, Record) -> Result<bool, String>;
/// With its line, if it has one.
type Fault = (Option<u64>, String);

impl Case {
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn place(&self, row: usize) -> String {
        format!("{}:{}", self.file, self.lines[row])
    }

    /// One row, or else all of it.
    pub fn text(&self, row: Option<usize>) -> String {
        match (&self.payload, row) {
            (Payload::Body(body), _) => body.to_string(),
            (Payload::Rows(rows), Some(row)) => Value::from(rows.values[row].clone()).to_string(),
            (Payload::Rows(rows), None) => format!("{} rows", rows.values.len()),
        }
    }

    pub(crate) fn whole_text(&self, row: usize) -> String {
        match &self.whole {
            Some(rows) => json!([&*rows.columns, rows.values[row]]).to_string(),
            None => self.text(Some(row)),
        }
    }

    /// The rows from `at` on, unless either part would have none.
    pub fn split_off(&mut self, at: usize) -> Option<Self> {
        let Payload::Rows(rows) = &mut self.payload else {
            return None;
        };
        let split = |rows: &mut Rows| Rows {
            columns: Arc::clone(&rows.columns),
            values: rows.values.split_off(at),
            is_ordered: rows.is_ordered,
        };
        (1..self.lines.len()).contains(&at).then(|| Self {
            file: Arc::clone(&self.file),
            lines: self.lines.split_off(at),
            payload: Payload::Rows(split(rows)),
            whole: self.whole.as_mut().map(split),
            logged: None,
        })
    }
}

impl Requests {
    /// `path` is a file, or a folder with its subfolders.
    pub fn open(path: &Path, reading: Reading) -> Result<Self, Error> {
        let mut files = Vec::new();
        find_files(path, 0, &mut files).map_err(|error| Error::at(path.display(), error))?;
        files.sort();
        let path = path.to_owned();
        Ok(Self {
            path,
            files,
            json: None,
            inputs: Vec::new(),
            reading,
        })
    }

    /// `name` is what errors call it.
    pub fn of_json(name: &str, json: impl Read + Send + 'static, reading: Reading) -> Self {
        Self {
            path: name.into(),
            files: vec![name.into()],
            json: Some(Box::new(json)),
            inputs: Vec::new(),
            reading,
        }
    }

    pub(crate) fn may_have_table(&self) -> bool {
        self.json.is_none()
    }

    /// Reads so many cases ahead. An error is the last item.
    pub fn stream(mut self, ahead: usize) -> impl Stream<Item = Result<Case, Error>> {
        let (sender, mut cases) = mpsc::channel(ahead);
        // Not one of the runtime's threads, whose end would wait for a read of a pipe.
        std::thread::spawn(move || {
            let reading = || self.read(&mut |case| sender.blocking_send(Ok(case)).is_ok());
            // The Parquet reader panics on some damage.
            let outcome = catch_unwind(AssertUnwindSafe(reading))
                .unwrap_or_else(|_| Err(Error::at(self.path.display(), "a file is damaged")));
            outcome.or_else(|error| sender.blocking_send(Err(error)).map_err(drop))
        });
        stream::poll_fn(move |cx| cases.poll_recv(cx))
    }

    /// `send` returns whether to go on.
    fn read(&mut self, send: &mut dyn FnMut(Case) -> bool) -> Result<(), Error> {
        let mut cases = Cases {
            reading: &self.reading,
            send,
            logs: Logs::new(self.reading.needs_responses),
            batch: None,
            count: 0,
            is_wanted: true,
        };
        let wishes = csv::Wishes {
            sent: if self.reading.columns.is_empty() {
                &self.inputs
            } else {
                &self.reading.columns
            },
            keeps_missing_rows: self.reading.keeps_whole_rows,
        };
        for path in &self.files {
            let file = Arc::from(excerpt(&path.display().to_string(), 500));
            let sink = &mut |line, record| cases.add(&file, line, record);
            let read = match self.json.take() {
                Some(json) => json::read(text(json), sink),
                None => read_file(path, wishes, sink),
            };
            read.map_err(|(line, cause)| match line {
                Some(line) => Error::at(format!("{file}:{line}"), cause),
                None => Error::at(&file, cause),
            })?;
            if !cases.flush() {
                break;
            }
        }
        let cause = match (cases.count, self.reading.needs_responses) {
            (0, true) => "it has no logged request with its response; the logger needs `mode: all`",
            (0, false) => "it has no request",
            _ => return Ok(()),
        };
        Err(Error::at(self.path.display(), cause))
    }
}

fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

fn find_files(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if fs::metadata(path)?.is_dir() {
        for entry in fs::read_dir(path)?.filter(|_| depth < DEEPEST_FOLDER) {
            let entry = entry?;
            if !entry.file_name().to_string_lossy().starts_with('.') {
                find_files(&entry.path(), depth + 1, files)?;
            }
        }
    } else if depth == 0 || EXTENSIONS.contains(&&*extension(path)) {
        files.push(path.to_owned());
    }
    Ok(())
}

fn text(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

fn read_file(path: &Path, wishes: csv::Wishes, sink: Sink) -> Result<(), Fault> {
    let file = File::open(path).map_err(|error| (None, error.to_string()))?;
    match &*extension(path) {
        "parquet" => parquet::read(file, sink),
        "csv" | "tsv" => csv::read(text(file), wishes, sink),
        "xls" | "xlsx" => Err((None, "save the sheet as CSV first".to_owned())),
        _ => json::read(text(file), sink),
    }
}

/// Gathers records into cases.
struct Cases<'a> {
    reading: &'a Reading,
    send: &'a mut dyn FnMut(Case) -> bool,
    logs: Logs,
    /// With the positions of its columns in the file.
    batch: Option<(Case, Vec<usize>)>,
    count: u64,
    is_wanted: bool,
}

impl Cases<'_> {
    fn add(&mut self, file: &Arc<str>, line: u64, record: Record) -> Result<bool, String> {
        let (file, lines) = (Arc::clone(file), vec![line]);
        let (body, logged) = match record {
            Record::Json(entry) if logs::is_entry(|name| entry.get(name).is_some()) => {
                self.logs.add(&entry)?
            }
            Record::Row(columns, values)
                if logs::is_entry(|name| columns.iter().any(|it| it == name)) =>
            {
                self.logs
                    .add(&Map::from_iter(columns.iter().cloned().zip(values)).into())?
            }
            _ if self.reading.needs_responses => {
                return Err(
                    "this is no record of the logger, so it has no response to compare with"
                        .to_owned(),
                );
            }
            Record::Json(body) => (Some(body), None),
            Record::Row(columns, values) => return self.add_row(file, line, &columns, values),
        };
        if let Some(payload) = body.map(Payload::Body) {
            self.count += 1;
            self.is_wanted = (self.send)(Case {
                file,
                lines,
                payload,
                whole: None,
                logged,
            });
        }
        Ok(self.wants_more())
    }

    fn add_row(
        &mut self,
        file: Arc<str>,
        line: u64,
        columns: &[String],
        values: Vec<Value>,
    ) -> Result<bool, String> {
        let (case, positions) = match &mut self.batch {
            Some(batch) => batch,
            empty => {
                let (positions, is_ordered) = match &self.reading.columns[..] {
                    [] => ((0..columns.len()).collect(), columns::are_numbered(columns)),
                    chosen => (columns::positions(columns, chosen)?, true),
                };
                let whole = self.reading.keeps_whole_rows.then(|| Rows {
                    columns: columns.into(),
                    is_ordered,
                    values: Vec::new(),
                });
                let columns = positions.iter().map(|at| columns[*at].clone()).collect();
                let payload = Payload::Rows(Rows {
                    columns,
                    is_ordered,
                    values: Vec::new(),
                });
                empty.insert((
                    Case {
                        file,
                        lines: Vec::new(),
                        payload,
                        whole,
                        logged: None,
                    },
                    positions,
                ))
            }
        };
        if let Payload::Rows(rows) = &mut case.payload {
            rows.values
                .push(positions.iter().map(|at| values[*at].clone()).collect());
        }
        if let Some(whole) = &mut case.whole {
            whole.values.push(values);
        }
        case.lines.push(line);
        self.count += 1;
        Ok(if case.rows() < self.reading.batch_size {
            self.wants_more()
        } else {
            self.flush()
        })
    }

    /// Returns whether to go on.
    fn flush(&mut self) -> bool {
        if let Some((case, _)) = self.batch.take() {
            self.is_wanted &= (self.send)(case);
        }
        self.wants_more()
    }

    fn wants_more(&self) -> bool {
        self.is_wanted && self.reading.limit.is_none_or(|limit| self.count < limit)
    }
}
