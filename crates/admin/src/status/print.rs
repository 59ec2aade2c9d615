//! A status as text.

use std::fmt::{self, Write};

use super::{ABSENT, Node, Service};
use crate::title;

const MOST_CAUSE: usize = 100;
/// The causes that say nothing of which spec answers.
const ASIDE: [&str; 4] = [
    "ChildContested",
    "ConfigMissing",
    "HostTaken",
    "InvalidConfig",
];

/// A pod writes its own log and last words, which must not reach a terminal as commands.
fn inert(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

/// A row for each service.
pub fn table(services: &[Service], with_namespace: bool) -> Vec<Vec<String>> {
    let row = |it: &Service| {
        let replicas = if it.replicas.asleep {
            "asleep".to_owned()
        } else {
            format!("{}/{}", it.replicas.ready, it.replicas.wanted)
        };
        let pending = it
            .pending
            .iter()
            .max_by_key(|pending| pending.leak.is_some())
            .map(|pending| {
                format!(
                    "UpdatePending: {}",
                    inert(
                        pending
                            .leak
                            .as_deref()
                            .unwrap_or("Salver would now plan other pods")
                    )
                )
            });
        let mut cause = it
            .cause
            .as_ref()
            .map_or(pending.unwrap_or_default(), |cause| {
                inert(format!("{}: {}", cause.reason, cause.message).trim_end_matches([':', ' ']))
            });
        if cause.len() > MOST_CAUSE {
            cause.replace_range(cause.floor_char_boundary(MOST_CAUSE - 3).., "...");
        }
        let ready = match &it.cause {
            Some(cause) if cause.reason == ABSENT => "Unknown",
            _ if it.ready => "True",
            _ => "False",
        };
        let url = it.url.as_deref().unwrap_or("-");
        [
            &it.key.namespace,
            &it.key.name,
            it.key.kind.name(),
            ready,
            &replicas,
            url,
            &cause,
        ]
        .map(str::to_owned)
    };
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

fn draw(nodes: &[Node], indent: &str, out: &mut impl Write) -> fmt::Result {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, stem) = if index + 1 == nodes.len() {
            ("└─", "   ")
        } else {
            ("├─", "│  ")
        };
        writeln!(
            out,
            "{}",
            format!(
                "{indent}{branch} {} {}  {}",
                node.kind,
                node.name,
                inert(&node.detail)
            )
            .trim_end()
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
            (true, Some(cause)) if ASIDE.contains(&cause.reason.as_str()) => "ready",
            (true, Some(_)) => "ready, but not with its newest spec",
            (false, Some(cause)) if cause.reason == ABSENT => "unknown",
            (false, _) => "not ready",
        };
        writeln!(
            f,
            "{}",
            format!(
                "{}  {state}  {}",
                title(&self.key),
                self.url.as_deref().unwrap_or_default()
            )
            .trim_end()
        )?;
        draw(self.children.as_deref().unwrap_or_default(), "", f)?;
        if self.held {
            writeln!(
                f,
                "\nIts children stay as KServe made them until its next edit; see `salver diff`."
            )?;
        }
        for pending in &self.pending {
            let leak = pending
                .leak
                .as_ref()
                .map_or(String::new(), |leak| format!(": {}", inert(leak)));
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
                .try_for_each(|line| writeln!(f, "  {}", inert(line)))?;
        }
        writeln!(
            f,
            "\nCause: {}",
            inert(format!("{}: {}", cause.reason, cause.message).trim_end_matches([':', ' ']))
        )?;
        writeln!(f, "Next:  {}", cause.next_step)
    }
}
