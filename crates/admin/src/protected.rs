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
    names(session)
        .await?
        .map_or(Ok(()), |names| Err(Error::WouldUnprotect(names)))
}

/// The first few, if there are any.
pub(crate) async fn names(session: &Session) -> Result<Option<String>> {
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
    Ok((!names.is_empty()).then(|| names.join(", ")))
}
