//! Where results go. Beside an unfinished file is a record from which a later run goes on.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::Error;
use crate::requests::Case;
use crate::terminal::harmless;

const START_AGAIN: &str = "add --overwrite to start again, or name another file";

/// It is written after the results that it counts, so a kill at any moment leaves it true.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The model, and the options that decide its results.
    run: String,
    rows: u64,
    bytes: u64,
    /// The digest of those rows of the input. So later ones may be corrected.
    input: String,
    /// The digest of those bytes of the output.
    output: String,
}

pub struct Destination {
    /// `None` for standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    record: Record,
    input: Sha256,
    output: Sha256,
    rows_read: u64,
}

impl Destination {
    pub fn stdout() -> Self {
        Self {
            path: None,
            file: None,
            record: Record::default(),
            input: Sha256::new(),
            output: Sha256::new(),
            rows_read: 0,
        }
    }

    /// It goes on with an unfinished file of the same `run`. Nothing is changed before the first
    /// result has come.
    pub fn file(path: &Path, run: String, overwrites: bool) -> Result<Self, Error> {
        let refusal = |cause: &str| Error::at(path.display(), cause).help(START_AGAIN);
        let mut record = Record {
            run,
            ..Record::default()
        };
        let mut output = Sha256::new();
        if let Ok(existing) = fs::metadata(path) {
            if !existing.is_file() {
                return Err(Error::at(path.display(), "it is no plain file"));
            } else if !overwrites {
                let text = fs::read(record_path(path)).unwrap_or_default();
                let earlier: Record =
                    serde_json::from_slice(&text).map_err(|_| refusal("it exists already"))?;
                if earlier.run != record.run {
                    return Err(refusal("it was begun with another model or other options"));
                } else if existing.len() < earlier.bytes {
                    return Err(refusal("it has been cut short since the last run"));
                }
                let read = File::open(path)
                    .and_then(|it| io::copy(&mut it.take(earlier.bytes), &mut output));
                read.map_err(|error| Error::at(path.display(), error))?;
                if earlier.bytes > 0 && hex::encode(output.clone().finalize()) != earlier.output {
                    return Err(refusal("it has been changed since the last run"));
                }
                record = earlier;
            }
        }
        Ok(Self {
            path: Some(path.to_owned()),
            record,
            output,
            ..Self::stdout()
        })
    }

    /// The rows or requests whose results it has.
    pub fn done(&self) -> u64 {
        self.record.rows
    }

    /// How many more rows of the input an earlier run has done.
    pub(super) fn to_recognize(&self) -> u64 {
        self.record.rows - self.rows_read
    }

    pub(super) fn recognize(&mut self, case: &Case) -> Result<(), Error> {
        let digest = self.read(case);
        match self.to_recognize() == 0 && digest != self.record.input {
            true => Err(self.other_input()),
            false => Ok(()),
        }
    }

    pub(super) fn other_input(&self) -> Error {
        self.error("it was begun with other input")
            .help(START_AGAIN)
    }

    /// Row by row, so that the size of a batch does not count.
    fn read(&mut self, case: &Case) -> String {
        for row in 0..case.rows() {
            self.input.update(case.whole_text(row) + "\n");
        }
        self.rows_read += case.rows() as u64;
        hex::encode(self.input.clone().finalize())
    }

    /// Returns whether anyone still reads.
    pub(super) fn write(&mut self, case: &Case, text: &str) -> Result<bool, Error> {
        let written = match self.path.clone() {
            Some(path) => self.append(&path, case, text),
            None => {
                self.record.rows += case.rows() as u64;
                let mut stdout = io::stdout().lock();
                match stdout.is_terminal() {
                    true => stdout.write_all(harmless(text).as_bytes()),
                    false => stdout.write_all(text.as_bytes()),
                }
            }
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true).map_err(|error| self.error(error)),
        }
    }

    fn append(&mut self, path: &Path, case: &Case, text: &str) -> io::Result<()> {
        self.open(path)?.write_all(text.as_bytes())?;
        self.record.input = self.read(case);
        self.record.rows = self.rows_read;
        self.record.bytes += text.len() as u64;
        self.output.update(text);
        self.record.output = hex::encode(self.output.clone().finalize());
        self.save(path)
    }

    /// Whatever a killed run wrote after its last record is dropped.
    fn open(&mut self, path: &Path) -> io::Result<&File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let file = File::options().append(true).create(true).open(path)?;
                file.try_lock()
                    .map_err(|_| io::Error::other("another run is writing it"))?;
                self.save(path)?;
                file.set_len(self.record.bytes)?;
                file
            }
        };
        Ok(self.file.insert(file))
    }

    fn save(&self, path: &Path) -> io::Result<()> {
        let record = record_path(path);
        let draft = record.with_added_extension("new");
        fs::write(&draft, serde_json::to_vec(&self.record)?)?;
        fs::rename(draft, record)
    }

    pub(super) fn finish(&mut self) -> Result<(), Error> {
        let Some(path) = self.path.clone() else {
            return Ok(());
        };
        let synced = self.open(&path).and_then(File::sync_all);
        let finished = synced.and_then(|()| fs::remove_file(record_path(&path)));
        finished.map_err(|error| self.error(error))
    }

    fn error(&self, cause: impl ToString) -> Error {
        let place = self.path.as_deref().unwrap_or(Path::new("standard output"));
        Error::at(place.display(), cause)
    }
}

fn record_path(path: &Path) -> PathBuf {
    path.with_added_extension("resume")
}
