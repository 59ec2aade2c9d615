//! A status as text.

use std::fmt::{self, Write};

use super::{Node, Service};
use crate::title;

const MOST_CAUSE: usize = 100;

/// A pod writes its own log and last words, which must not reach a terminal as commands.
fn inert(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// A row for each service.
pub fn table(services: &[Service], with_namespace: bool) -> Vec<Vec<String>> {
    let row = |it: &Service| {
        let replicas = if it.replicas.asleep {
            "asleep".to_owned()
        } else {
            format!("{}/{}", it.replicas.ready, it.replicas.wanted)
        };
        let mut cause = it.cause.as_ref().map_or(String::new(), |cause| {
            inert(format!("{}: {}", cause.reason, cause.message).trim_end_matches([':', ' ']))
        });
        if cause.len() > MOST_CAUSE {
            cause.replace_range(cause.floor_char_boundary(MOST_CAUSE - 3).., "...");
        }
        let (ready, url) = (if it.ready { "True" } else { "False" }, it.url.as_deref().unwrap_or("-"));
        [&it.key.namespace, &it.key.name, it.key.kind.name(), ready, &replicas, url, &cause].map(str::to_owned)
    };
    let heading = ["NAMESPACE", "NAME", "KIND", "READY", "REPLICAS", "URL", "CAUSE"].map(str::to_owned);
    [heading]
        .into_iter()
        .chain(services.iter().map(row))
        .map(|row| row[usize::from(!with_namespace)..].to_vec())
        .collect()
}

fn draw(nodes: &[Node], indent: &str, out: &mut impl Write) -> fmt::Result {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, stem) = if index + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        writeln!(
            out,
            "{}",
            format!("{indent}{branch} {} {}  {}", node.kind, node.name, inert(&node.detail)).trim_end()
        )?;
        draw(&node.children, &format!("{indent}{stem}"), out)?;
    }
    Ok(())
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match (self.ready, &self.cause) {
            (true, None) if self.replicas.asleep => "ready, and asleep until its next request",
            (true, None) => "ready",
            (true, Some(_)) => "ready, but not with its newest spec",
            (false, _) => "not ready",
        };
        writeln!(
            f,
            "{}",
            format!("{}  {state}  {}", title(&self.key), self.url.as_deref().unwrap_or_default()).trim_end()
        )?;
        draw(self.children.as_deref().unwrap_or_default(), "", f)?;
        if self.held {
            writeln!(f, "\nIts children stay as KServe made them until its next edit; see `salver diff`.")?;
        }
        let Some(cause) = &self.cause else { return Ok(()) };
        if !cause.log.is_empty() {
            writeln!(f, "\nIts log ends:")?;
            cause.log.iter().try_for_each(|line| writeln!(f, "  {}", inert(line)))?;
        }
        writeln!(f, "\nCause: {}", inert(format!("{}: {}", cause.reason, cause.message).trim_end_matches([':', ' '])))?;
        writeln!(f, "Next:  {}", cause.next_step)
    }
}
