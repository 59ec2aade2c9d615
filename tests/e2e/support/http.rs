//! HTTP requests. They go through curl, because a subprocess can enter a cluster's network and this
//! one cannot.

use std::process::Command;

use serde_json::Value;

use super::{Cluster, Run};

pub struct Request {
    url: String,
    headers: Vec<String>,
    body: Option<String>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Request {
    pub fn get(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: Vec::new(),
            body: None,
        }
    }

    /// A POST of JSON.
    pub fn post(url: impl Into<String>, body: impl ToString) -> Self {
        Self {
            body: Some(body.to_string()),
            ..Self::get(url)
        }
        .header("Content-Type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}"));
        self
    }

    /// Sends it from this machine's network. Any status is a response; an error means that none
    /// came.
    pub fn send(&self) -> Result<Response, String> {
        self.send_with(Command::new("curl"))
    }

    /// Sends it from the cluster's network, which reaches pod and Service addresses but not their
    /// DNS names.
    pub fn send_in(&self, cluster: &Cluster) -> Result<Response, String> {
        self.send_with(cluster.command("curl"))
    }

    fn send_with(&self, mut curl: Command) -> Result<Response, String> {
        curl.args([
            "--disable",
            "--silent",
            "--show-error",
            "--globoff",
            "--noproxy",
            "*",
            "--max-time",
            "60",
        ]);
        curl.args(["--write-out", "\n%{http_code}", "--url", &self.url]);
        curl.args(self.headers.iter().flat_map(|header| ["--header", header]));
        if let Some(body) = &self.body {
            curl.args(["--data-binary", "@-"]).input(body);
        }
        let output = curl.try_run()?;
        let (body, status) = output.rsplit_once('\n').unwrap();
        Ok(Response {
            status: status.parse().unwrap(),
            body: body.to_owned(),
        })
    }
}

impl Response {
    /// The body of a 200, as JSON.
    pub fn json(&self) -> Result<Value, String> {
        let json = serde_json::from_str(&self.body)
            .ok()
            .filter(|_| self.status == 200);
        json.ok_or_else(|| format!("status {}: {}", self.status, self.body))
    }
}
