//! Running programs, to the end or in the background.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;

use super::{eventually, tail};

/// Runs a command to its end.
pub trait Run {
    /// Gives the command this text as its standard input.
    fn input(&mut self, text: impl AsRef<[u8]>) -> &mut Self;
    /// Its standard output if it succeeds, else its standard error.
    fn try_run(&mut self) -> Result<String, String>;
    /// Its standard output; it must succeed.
    fn run(&mut self) -> String;
}

impl Run for Command {
    fn input(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_ref()).unwrap();
        file.rewind().unwrap();
        self.stdin(file)
    }

    fn try_run(&mut self) -> Result<String, String> {
        let output = self
            .output()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", self.get_program()));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    }

    #[track_caller]
    fn run(&mut self) -> String {
        match self.try_run() {
            Ok(stdout) => stdout,
            Err(stderr) => {
                panic!(
                    "{:?} {:?} failed:\n{stderr}",
                    self.get_program(),
                    self.get_args().collect::<Vec<_>>()
                )
            }
        }
    }
}

/// A process that is killed when dropped, and whose output is shown if the test fails.
pub struct Background {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Background {
    pub fn start(name: &str, command: &mut Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        // A group of its own, so that a signal also reaches a program that `testcluster exec` runs.
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .process_group(0)
            .spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name: name.to_owned(),
            child,
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Like [`eventually`], but fails at once if the process exits.
    #[track_caller]
    pub fn until<T>(
        &mut self,
        what: &str,
        mut attempt: impl FnMut(&Self) -> Result<T, String>,
    ) -> T {
        eventually(what, || {
            let exit = self.child.try_wait().unwrap();
            attempt(self).inspect_err(|_| {
                assert!(
                    exit.is_none(),
                    "{} ended with {} while waiting for {what}",
                    self.name,
                    exit.unwrap()
                );
            })
        })
    }

    /// Waits for a line that holds `text`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        self.until(&format!("{text:?} in the log"), |process| {
            process
                .log()
                .lines()
                .find(|line| line.contains(text))
                .map(str::to_owned)
                .ok_or("no such line".into())
        })
    }

    /// Waits for it to exit by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), || {
            self.child.try_wait().unwrap().ok_or("it runs".into())
        })
    }

    /// Sends a signal, and waits for it to exit.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }

    fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its ID may be another process's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- {} ---\n{}", self.name, tail(&self.log(), 60));
        }
    }
}
