//! How a pull tells its caller what it is doing.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::Summary;

/// Receives the events of a pull. Nothing passed to it holds a secret.
pub trait Progress: Send + Sync {
    /// The source is listed. `bytes` is unknown when a server gives no length.
    fn started(&self, _source: &str, _files: usize, _bytes: Option<u64>) {}
    /// This many bytes are on disk in all. It goes down when a file has to start again.
    fn advanced(&self, _bytes: u64) {}
    /// Something worth a line of its own, such as a retry.
    fn note(&self, _message: &str) {}
    /// The pull is over; a failed one has no summary.
    fn finished(&self, _summary: Option<&Summary>) {}
}

/// Reports nothing.
pub struct Silent;

impl Progress for Silent {}

/// Reports on stderr: a bar on a terminal, plain lines otherwise. It serves one pull at a time.
#[derive(Default)]
pub struct TerminalProgress(Mutex<Option<Display>>);

enum Display {
    Bar(ProgressBar),
    Lines {
        total: Option<u64>,
        began: Instant,
        /// With the bytes that it gave.
        last_line: (Instant, u64),
    },
}

/// `salver deploy` shows a pod's newest line, so the first ones come sooner.
fn line_interval(began: &Instant) -> Duration {
    (began.elapsed() / 10).clamp(Duration::from_secs(2), Duration::from_secs(10))
}

impl TerminalProgress {
    pub fn new() -> Self {
        Self::default()
    }

    fn display(&self) -> MutexGuard<'_, Option<Display>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for TerminalProgress {
    fn started(&self, source: &str, files: usize, bytes: Option<u64>) {
        let size = bytes
            .map(|bytes| format!(", {}", HumanBytes(bytes)))
            .unwrap_or_default();
        say(&format!("Pulling {source} ({}{size})", count(files)));
        *self.display() = Some(if io::stderr().is_terminal() {
            Display::Bar(bar(bytes))
        } else {
            Display::Lines {
                total: bytes,
                began: Instant::now(),
                last_line: (Instant::now(), 0),
            }
        });
    }

    fn advanced(&self, bytes: u64) {
        match &mut *self.display() {
            Some(Display::Bar(bar)) => bar.set_position(bytes),
            Some(Display::Lines {
                total,
                began,
                last_line,
            }) if last_line.0.elapsed() >= line_interval(began) => {
                let (then, before) = std::mem::replace(last_line, (Instant::now(), bytes));
                let rate = bytes.saturating_sub(before) as f64 / then.elapsed().as_secs_f64();
                let total = total
                    .map(|total| format!(" of {}", HumanBytes(total)))
                    .unwrap_or_default();
                say(&format!(
                    "  {}{total}, {}/s",
                    HumanBytes(bytes),
                    HumanBytes(rate as u64)
                ));
            }
            _ => {}
        }
    }

    fn note(&self, message: &str) {
        match &*self.display() {
            Some(Display::Bar(bar)) => bar.suspend(|| say(message)),
            _ => say(message),
        }
    }

    fn finished(&self, summary: Option<&Summary>) {
        *self.display() = None;
        if let Some(Summary {
            files,
            bytes,
            elapsed,
        }) = summary
        {
            say(&format!(
                "Pulled {}, {}, in {:.1} s",
                count(*files),
                HumanBytes(*bytes),
                elapsed.as_secs_f64()
            ));
        }
    }
}

fn bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total),
            "{wide_bar:.cyan/dim} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
        ),
        None => (
            ProgressBar::new_spinner(),
            "{spinner} {bytes} {bytes_per_sec}",
        ),
    };
    let style = ProgressStyle::with_template(template)
        .expect("both templates are valid")
        .progress_chars("━╸─");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

fn count(files: usize) -> String {
    format!("{files} {}", if files == 1 { "file" } else { "files" })
}

/// Unlike `eprintln!`, survives a closed stderr: a lost log is no reason to lose a download.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
