//! An output stream that never makes a writer wait.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

#[derive(Default)]
pub(super) struct Stream {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    text: String,
    dropped_lines: usize,
    is_writing: bool,
}

impl Stream {
    pub fn start(target: impl AsFd) -> Arc<Self> {
        let stream = Arc::new(Self::default());
        // A descriptor of its own, so that a blocked write does not hold the standard library's
        // lock.
        if let Ok(target) = target.as_fd().try_clone_to_owned() {
            let stream = Arc::clone(&stream);
            thread::spawn(move || stream.write_forever(target.into()));
        }
        stream
    }

    /// Drops the line if `backlog` bytes are waiting already.
    pub fn push(&self, line: &str, backlog: usize) {
        let mut queue = self.lock();
        if queue.text.len() < backlog {
            queue.text.push_str(line);
        } else {
            queue.dropped_lines += 1;
        }
        self.changed.notify_all();
    }

    pub fn flush(&self, patience: Duration) {
        drop(
            self.changed
                .wait_timeout_while(self.lock(), patience, |queue| {
                    queue.is_writing || !queue.text.is_empty()
                }),
        );
    }

    fn write_forever(&self, mut target: File) {
        loop {
            let waited = self
                .changed
                .wait_while(self.lock(), |queue| queue.text.is_empty());
            let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
            let Queue {
                mut text,
                dropped_lines,
                ..
            } = mem::take(&mut *queue);
            queue.is_writing = true;
            drop(queue);
            if dropped_lines > 0 {
                text += &format!(
                    "{dropped_lines} lines were dropped, since this stream was not read in time\n"
                );
            }
            let _ = target.write_all(text.as_bytes());
            self.lock().is_writing = false;
            self.changed.notify_all();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
