//! The services that require authentication, which only Salver's gateway enforces.

use salver_api::Kind;
use salver_api::gateway::{self, ServiceRoute};
use salver_cluster::Collection;
use salver_cluster::objects::ModelService;
use salver_inspect::title;

use crate::error::{Error, Result};
use crate::session::Session;

const MOST_NAMED: usize = 5;

/// For a command that would take the gateway away.
pub async fn require_none(session: &Session) -> Result<()> {
    let mut names = Vec::new();
    for kind in Kind::ROUTED {
        let all: Vec<ModelService> = session.reader.list(&Collection::of(*kind, "")).await?;
        let is_protected = |it: &&ModelService| {
            gateway::requires_auth(|key| it.metadata.annotation(key)) == Some(true)
                || ServiceRoute::of(Some(&it.status.annotations)).is_some_and(|it| it.is_protected)
        };
        names.extend(
            all.iter()
                .filter(is_protected)
                .map(|it| title(&it.metadata.key(*kind))),
        );
    }
    if names.len() > MOST_NAMED {
        let more = names.drain(MOST_NAMED..).count();
        names.push(format!("and {more} more"));
    }
    match names.is_empty() {
        true => Ok(()),
        false => Err(Error::WouldUnprotect(names.join(", "))),
    }
}
