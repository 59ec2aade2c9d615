//! Whether anything keeps the services' statuses true.

use salver_api::Kind;
use salver_operator::webhook::registration;
use salver_operator::{NAME, api};
use salver_plan::Key;

use crate::takeover::kserve;
use crate::{Result, Session};

pub(crate) const ABSENT: &str = "SalverAbsent";
pub(crate) const ABSENT_MESSAGE: &str = "Salver is not installed, so this status is stale, and a \
                                         new pod of an InferenceService gets no model";

/// False for a user who may not look. An uninstall leaves those a condition.
pub(super) async fn is_absent(session: &Session) -> bool {
    look(session).await.unwrap_or(false)
}

async fn look(session: &Session) -> Result<bool> {
    let [mutating, _] = registration::paths();
    let Some(configuration) = session.read(&mutating).await? else {
        return Ok(kserve::webhooks(session).await?.is_empty());
    };
    // An operator outside the cluster is called by its URL.
    let Some(home) = configuration["webhooks"][0]["clientConfig"]["service"]["namespace"].as_str()
    else {
        return Ok(false);
    };
    Ok(session
        .read(&api::path(&Key::new(Kind::Deployment, home, NAME)))
        .await?
        .is_none())
}
