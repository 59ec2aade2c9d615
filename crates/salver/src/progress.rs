//! What a long command is doing, on stderr: one live line on a terminal, and else plain lines.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};

const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub struct Progress {
    spinner: ProgressBar,
    last_line: Cell<Instant>,
}

impl Progress {
    pub fn start() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(200));
        Self {
            spinner,
            last_line: Cell::new(Instant::now()),
        }
    }

    /// For results that go to the same terminal, which a live line would garble.
    pub fn clear(&self) {
        self.spinner.finish_and_clear();
    }

    /// A line that stays.
    pub fn say(&self, line: &str) {
        self.spinner.set_message("");
        self.spinner.suspend(|| eprintln!("{line}"));
        self.last_line.set(Instant::now());
    }

    /// A state that the next replaces.
    pub fn show(&self, state: String) {
        if !self.spinner.is_hidden() {
            self.spinner.set_message(state);
        } else if self.last_line.get().elapsed() >= LINE_INTERVAL {
            self.say(&state);
        }
    }
}
