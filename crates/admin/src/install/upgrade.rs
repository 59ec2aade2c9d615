//! What an install must mind when Salver is there already.

use salver_api::config::{self, LastValid};
use salver_api::{Kind, keys};
use salver_operator::cache::Fetched;
use salver_operator::webhook::registration;
use salver_operator::{NAME, api, last_valid};
use salver_plan::rollout::Record;
use salver_plan::{Installation, Key};
use serde_json::{Value, json};

use super::Options;
use crate::error::Doing;
use crate::session::for_all;
use crate::survey::Survey;
use crate::takeover::adopt;
use crate::{Error, Result, Session, each, settings, text, title};

pub(super) const VERSION: (&str, &str) = ("app.kubernetes.io/version", env!("CARGO_PKG_VERSION"));

/// Refuses an install that would fail midway, or undo what a newer one has done.
pub(super) async fn check(
    session: &Session,
    options: &Options,
    allow_downgrade: bool,
) -> Result<()> {
    let home = &options.namespace;
    if session.is_terminating(home).await? {
        return Err(Error::Terminating(home.clone()));
    }
    let operator = session
        .read(&api::path(&Key::new(Kind::Deployment, home, NAME)))
        .await?
        .unwrap_or_default();
    if let Some(release) = operator["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str()
    {
        return Err(Error::Helm {
            release: release.to_owned(),
            namespace: home.clone(),
        });
    }
    let role = session
        .read(&format!(
            "{}/{NAME}",
            api::resources(Kind::Role.api_version(), "clusterroles", "")
        ))
        .await?;
    let role = role.unwrap_or_default();
    let image = text(&operator["spec"]["template"]["spec"]["containers"][0]["image"]);
    let versions = [
        (text(&role["metadata"]["labels"][VERSION.0]), VERSION.1),
        (tag(image), tag(&options.image)),
    ];
    match versions
        .into_iter()
        .find(|(live, wanted)| is_older(wanted, live) && !allow_downgrade)
    {
        Some((live, wanted)) => Err(Error::Downgrade {
            live: live.to_owned(),
            wanted: wanted.to_owned(),
        }),
        None => Ok(()),
    }
}

fn tag(image: &str) -> &str {
    image
        .split('@')
        .next()
        .and_then(|name| name.rsplit_once(':'))
        .map_or("", |(_, tag)| tag)
}

/// False unless both are versions.
fn is_older(one: &str, other: &str) -> bool {
    let numbers = |version: &str| {
        let parts = version
            .trim_start_matches('v')
            .split(['-', '+'])
            .next()?
            .split('.');
        <[u64; 3]>::try_from(
            parts
                .map(|part| part.parse().ok())
                .collect::<Option<Vec<_>>>()?,
        )
        .ok()
    };
    numbers(one)
        .zip(numbers(other))
        .is_some_and(|(one, other)| one < other)
}

/// An operator of format version 1 answers at the paths that its install set, and must do so until
/// it is replaced.
pub(super) async fn keep_bare_paths(session: &Session, objects: &mut [Value]) -> Result<()> {
    for configuration in objects
        .iter_mut()
        .filter(|object| object["webhooks"].is_array())
    {
        let live = session
            .read(&api::path_of(configuration))
            .await?
            .unwrap_or_default();
        for hook in configuration["webhooks"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            let path = json!(registration::bare_path(hook));
            if each(&live["webhooks"]).any(|it| it["clientConfig"]["service"]["path"] == path) {
                hook["clientConfig"]["service"]["path"] = path;
            }
        }
    }
    Ok(())
}

/// The operator makes the ConfigMap only on a cluster that has never had one.
pub(super) async fn restore_configuration(session: &Session, home: &str) -> Result<()> {
    let stored: LastValid = last_valid::load(&session.api)
        .await
        .doing("read the last valid configuration")?;
    if !stored.is_empty()
        && session
            .read(&api::path(&Key::new(Kind::ConfigMap, home, config::NAME)))
            .await?
            .is_none()
    {
        let map = json!({"metadata": {"name": config::NAME}, "data": stored.data()});
        session
            .api
            .create(&api::collection(Kind::ConfigMap, home), &map)
            .await
            .doing("restore the configuration")?;
        session.warn(format!(
            "the ConfigMap {} was missing, and has been made from its last valid values",
            config::NAME
        ));
    }
    Ok(())
}

/// Counts the services that keep their pod templates, and names those whose templates hold a leak.
pub(super) async fn review_services(
    session: &Session,
    options: &Options,
    was_taken_over: bool,
) -> Result<()> {
    let mut has_workloads = false;
    for labels in keys::CHILD_SELECTORS {
        let first = format!(
            "{}?limit=1&labelSelector={}",
            api::collection(Kind::Service, ""),
            labels.replace('=', "%3D")
        );
        has_workloads |= session
            .read(&first)
            .await?
            .is_some_and(|list| list["items"][0].is_object());
    }
    if !has_workloads {
        return Ok(());
    }
    let bare = Installation {
        namespace: options.namespace.clone(),
        image: options.image.clone(),
        ..Default::default()
    };
    let survey = Survey::take(
        session,
        settings::live(session, &options.namespace)
            .await?
            .unwrap_or(bare),
    )
    .await?;
    if was_taken_over {
        // A takeover of format version 1 left children unmarked, which a restore would then not
        // give back.
        adopt::children(session, &survey).await?;
    }
    let owners = survey.owners(Kind::ROUTED);
    let pending = for_all(owners.iter().map(async |owner| {
        Ok(survey
            .plan(session, owner, &mut Fetched::new())
            .await?
            .pending)
    }));
    let mut count = 0;
    for (owner, pending) in owners
        .iter()
        .zip(pending.await?)
        .filter(|(_, pending)| !pending.is_empty())
    {
        count += 1;
        for leak in pending
            .iter()
            .filter_map(|child| Record::of(&child.metadata)?.leak)
        {
            let Key {
                namespace, name, ..
            } = &owner.key;
            session.warn(format!(
                "{}: {leak}; run `salver rollout update -n {namespace} {name}`",
                title(&owner.key)
            ));
        }
    }
    if count > 0 {
        session.say(format!(
            "Services that keep an older pod template: {count}. `salver diff` shows what is \
             pending, and `salver rollout update` takes it."
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_are_compared_and_by_their_numbers() {
        assert!(
            is_older("0.9.0", "v0.10.0") && is_older(tag("r:5000/s:1.2.3@sha256:0"), "1.2.4-rc1")
        );
        assert!(
            !is_older("0.2.0", "0.2.0")
                && !is_older("latest", "1.0.0")
                && !is_older("1.0.0", tag("r:5000/s"))
        );
    }
}
