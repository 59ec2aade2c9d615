//! A status as text.

use std::fmt::{self, Write};

use super::presence::ABSENT;
use super::summary::{Cause, Replicas, ServiceStatus};
use super::tree::TreeNode;
use crate::naming::{printable, title};

const LONGEST_CAUSE: usize = 100;
/// The causes that do not mean that an older spec is serving.
const INFORMATIONAL: [&str; 4] = [
    "ChildContested",
    "ConfigMissing",
    "HostTaken",
    "InvalidConfig",
];

fn one_line(cause: &Cause) -> String {
    printable(format!("{}: {}", cause.reason, cause.message).trim_end_matches([':', ' ']))
}

fn cause_cell(service: &ServiceStatus) -> String {
    let pending = service.pending.iter().max_by_key(|it| it.leak.is_some());
    let mut text = match (&service.cause, pending) {
        (Some(cause), _) => one_line(cause),
        (None, Some(pending)) => {
            let leak = pending.leak.as_deref();
            let message = leak.unwrap_or("Salver would now plan other pods");
            format!("UpdatePending: {}", printable(message))
        }
        (None, None) => String::new(),
    };
    if text.len() > LONGEST_CAUSE {
        text.replace_range(text.floor_char_boundary(LONGEST_CAUSE - 3).., "...");
    }
    text
}

fn row(service: &ServiceStatus) -> [String; 7] {
    let ready = match &service.cause {
        Some(cause) if cause.reason == ABSENT => "Unknown",
        _ if service.ready => "True",
        _ => "False",
    };
    [
        service.key.namespace.clone(),
        service.key.name.clone(),
        service.key.kind.name().to_owned(),
        ready.to_owned(),
        service.replicas.to_string(),
        service.url.as_deref().unwrap_or("-").to_owned(),
        cause_cell(service),
    ]
}

/// A heading, and a row for each service.
pub fn table(services: &[ServiceStatus], with_namespace: bool) -> Vec<Vec<String>> {
    let heading = [
        "NAMESPACE",
        "NAME",
        "KIND",
        "READY",
        "REPLICAS",
        "URL",
        "CAUSE",
    ]
    .map(str::to_owned);
    [heading]
        .into_iter()
        .chain(services.iter().map(row))
        .map(|row| row[usize::from(!with_namespace)..].to_vec())
        .collect()
}

fn draw(nodes: &[TreeNode], indent: &str, out: &mut impl Write) -> fmt::Result {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, stem) = if index + 1 == nodes.len() {
            ("└─", "   ")
        } else {
            ("├─", "│  ")
        };
        let detail = printable(&node.detail);
        let line = format!("{indent}{branch} {} {}  {detail}", node.kind, node.name);
        writeln!(out, "{}", line.trim_end())?;
        draw(&node.children, &format!("{indent}{stem}"), out)?;
    }
    Ok(())
}

impl fmt::Display for Replicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.asleep {
            true => write!(f, "asleep"),
            false => write!(f, "{}/{}", self.ready, self.wanted),
        }
    }
}

impl ServiceStatus {
    /// In a few words.
    pub fn state(&self) -> &'static str {
        match (self.ready, &self.cause) {
            (true, None) if self.replicas.asleep => "ready, and asleep until its next request",
            (true, None) => "ready",
            (true, Some(cause)) if INFORMATIONAL.contains(&cause.reason.as_str()) => "ready",
            (true, Some(_)) => "ready, but not with its newest spec",
            (false, Some(cause)) if cause.reason == ABSENT => "unknown",
            (false, _) => "not ready",
        }
    }
}

impl fmt::Display for ServiceStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state();
        let url = self.url.as_deref().unwrap_or_default();
        let heading = format!("{}  {state}  {url}", title(&self.key));
        writeln!(f, "{}", heading.trim_end())?;
        draw(self.children.as_deref().unwrap_or_default(), "", f)?;
        if self.is_adopted {
            writeln!(
                f,
                "\nIts children stay as KServe made them until its next edit; see `salver diff`."
            )?;
        }
        for pending in &self.pending {
            let leak = pending
                .leak
                .as_ref()
                .map_or(String::new(), |leak| format!(": {}", printable(leak)));
            writeln!(f, "\n{} keeps an older pod template{leak}.", pending.key)?;
            writeln!(
                f,
                "`salver diff` shows what is pending, and `salver rollout update {}` takes it.",
                self.key.name
            )?;
        }
        let Some(cause) = &self.cause else {
            return Ok(());
        };
        if !cause.log.is_empty() {
            writeln!(f, "\nIts log ends:")?;
            cause
                .log
                .iter()
                .try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
        }
        writeln!(f, "\nCause: {}", one_line(cause))?;
        writeln!(f, "Next:  {}", cause.next_step)
    }
}
