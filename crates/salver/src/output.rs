//! Standard output, and the look of errors.

use std::io::{self, ErrorKind, Write};

use miette::{IntoDiagnostic, MietteHandlerOpts, Result};

pub const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// For people, or for programs.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Style {
    Text,
    Json,
}

/// Lines are not wrapped, so that a message can be searched for and pasted.
pub fn install_error_style() {
    let _ = miette::set_hook(Box::new(|_| {
        Box::new(MietteHandlerOpts::new().wrap_lines(false).build())
    }));
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    is_read(text).map(drop)
}

/// Prints `text`, and returns whether anyone still reads.
pub fn is_read(text: &str) -> Result<bool> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).into_diagnostic(),
    }
}

/// With no rows, `empty` goes to stderr instead.
pub fn table(head: &[&str], mut rows: Vec<Vec<String>>, empty: &str) -> Result<()> {
    if rows.is_empty() {
        eprintln!("{empty}");
        return Ok(());
    }
    rows.insert(0, head.iter().map(|it| it.to_string()).collect());
    print(&columns(&rows))
}

pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            + 2
    };
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
    let padded = |row: &Vec<String>| {
        String::from_iter(
            row.iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}")),
        )
    };
    rows.iter()
        .map(|row| format!("{}\n", padded(row).trim_end()))
        .collect()
}
