//! A terminal session as text, for snapshots of what commands print.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;
use tempfile::TempDir;

use super::{Cluster, Run, SALVER};

/// What differs from run to run, and what a snapshot shows in its place.
const FILTERS: [(&str, &str); 2] = [
    (r"127\.0\.0\.1:\d+", "[ADDRESS]"),
    (r"\b10\.\d+\.\d+\.\d+", "[CLUSTER IP]"),
];

pub struct Transcript<'a> {
    cluster: Option<&'a Cluster>,
    folder: TempDir,
    text: String,
    env: BTreeMap<String, String>,
}

impl<'a> Transcript<'a> {
    /// Commands run in an empty folder, with no environment.
    pub fn offline() -> Self {
        Self {
            cluster: None,
            folder: tempfile::tempdir().unwrap(),
            text: String::new(),
            env: BTreeMap::new(),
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

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// For all later commands.
    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Says what the test did between two commands.
    pub fn note(&mut self, what: &str) -> &mut Self {
        writeln!(self.text, "# {what}\n").unwrap();
        self
    }

    /// Runs `salver` with these arguments, which are split at spaces.
    pub fn run(&mut self, arguments: &str) -> &mut Self {
        self.run_with_input(arguments, "")
    }

    pub fn run_with_input(&mut self, arguments: &str, input: &str) -> &mut Self {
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
            .envs(&self.env)
            .input(input)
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
