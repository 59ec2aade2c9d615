//! How to start a process, and the ports that it is given.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Access, access};
use tokio::process::Command;

use crate::error::{Doing, Result};

/// Environment variables. They can hold secrets, and are never printed.
pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Added to Salver's own environment.
    pub env: Variables,
    pub folder: PathBuf,
    /// What to check when it does not become ready.
    pub hint: &'static str,
}

impl Launch {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // Python holds back what it prints to a pipe.
        command.args(&self.args).env("PYTHONUNBUFFERED", "1").envs(&self.env).current_dir(&self.folder);
        command
    }
}

/// Free loopback ports that stand in for a container's own.
#[derive(Clone, Copy)]
pub(crate) struct Ports {
    pub http: u16,
    pub grpc: u16,
    metrics: u16,
}

impl Ports {
    pub fn find() -> Result<Self> {
        Ok(Self { http: free_port()?, grpc: free_port()?, metrics: free_port()? })
    }

    /// Tells a process where to listen. MLServer has names of its own, and may also be a container's `command`.
    pub fn variables(self) -> Variables {
        let host = Ipv4Addr::LOCALHOST.to_string();
        let variables = [
            ("HOST", host.clone()),
            ("PORT", self.http.to_string()),
            ("MLSERVER_HOST", host),
            ("MLSERVER_HTTP_PORT", self.http.to_string()),
            ("MLSERVER_GRPC_PORT", self.grpc.to_string()),
            ("MLSERVER_METRICS_PORT", self.metrics.to_string()),
        ];
        variables.map(|(name, value)| (name.to_owned(), value)).into()
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// The kernel may offer a port again until its process has bound it, so each is given out only once.
pub(crate) fn bind_free_port() -> Result<(TcpListener, u16)> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut held = Vec::new();
    loop {
        let listener = TcpListener::bind(loopback(0)).doing("find a free port on", "127.0.0.1")?;
        let port = listener.local_addr().doing("find a free port on", "127.0.0.1")?.port();
        if GIVEN.lock().unwrap_or_else(PoisonError::into_inner).insert(port) {
            return Ok((listener, port));
        }
        held.push(listener);
    }
}

fn free_port() -> Result<u16> {
    bind_free_port().map(|(_, port)| port)
}

/// Finds a program as a shell in `folder` would, on `search_path` or else on Salver's own PATH.
pub(crate) fn find_program(name: &str, folder: &Path, search_path: Option<&str>) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    if name.contains('/') {
        return Some(folder.join(name)).filter(is_program);
    }
    let search_path = search_path.map(Into::into).or_else(|| std::env::var_os("PATH"))?;
    std::env::split_paths(&search_path).map(|entry| folder.join(entry).join(name)).find(is_program)
}
