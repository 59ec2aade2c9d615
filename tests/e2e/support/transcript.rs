//! A terminal session as text, for snapshots of what commands print.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use regex::Regex;
use tempfile::TempDir;

use super::{Cluster, SALVER};

/// What differs from run to run, and what a snapshot shows in its place.
const FILTERS: [(&str, &str); 2] = [
    (r"127\.0\.0\.1:\d+", "[ADDRESS]"),
    (r"\b10\.\d+\.\d+\.\d+", "[CLUSTER IP]"),
];

pub struct Transcript<'a> {
    cluster: Option<&'a Cluster>,
    folder: TempDir,
    text: String,
}

impl<'a> Transcript<'a> {
    /// Commands run in an empty folder, with no environment.
    pub fn offline() -> Self {
        Self {
            cluster: None,
            folder: tempfile::tempdir().unwrap(),
            text: String::new(),
        }
    }

    pub fn on(cluster: &'a Cluster) -> Self {
        Self {
            cluster: Some(cluster),
            ..Self::offline()
        }
    }

    pub fn file(&mut self, name: &str, content: &str) -> &mut Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Says what the test did between two commands.
    pub fn note(&mut self, what: &str) -> &mut Self {
        writeln!(self.text, "# {what}\n").unwrap();
        self
    }

    /// Runs `salver` with these arguments, which are split at spaces.
    pub fn run(&mut self, arguments: &str) -> &mut Self {
        let mut command = match self.cluster {
            Some(cluster) => cluster.command(SALVER),
            None => {
                let mut command = Command::new(SALVER);
                command.env_clear().env("HOME", self.folder.path());
                command
            }
        };
        let output = command
            .args(arguments.split_whitespace())
            .env("NO_COLOR", "1")
            .current_dir(&self.folder)
            .output()
            .unwrap();
        writeln!(self.text, "$ salver {arguments}").unwrap();
        self.text += &String::from_utf8_lossy(&output.stdout);
        if !output.stderr.is_empty() {
            self.text += "--- stderr\n";
            self.text += &String::from_utf8_lossy(&output.stderr);
        }
        if !output.status.success() {
            writeln!(self.text, "--- {}", output.status).unwrap();
        }
        self.text.push('\n');
        self
    }

    /// The text since the last call.
    pub fn take(&mut self) -> String {
        let folder = self.folder.path().to_str().unwrap();
        let mut text = std::mem::take(&mut self.text)
            .replace(folder, "[FOLDER]")
            .replace(env!("CARGO_PKG_VERSION"), "[VERSION]");
        for (pattern, stand_in) in FILTERS {
            let filter = Regex::new(pattern).unwrap();
            text = filter.replace_all(&text, stand_in).into_owned();
        }
        Vec::from_iter(text.lines().map(str::trim_end)).join("\n")
    }
}
