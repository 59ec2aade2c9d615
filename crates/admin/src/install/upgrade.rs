//! What an install must check and preserve when Salver is there already.

use salver_api::json::{each, text};
use salver_api::{Kind, config, keys};
use salver_cluster::cache::Fetched;
use salver_cluster::names::{HELM_RELEASE, OPERATOR};
use salver_cluster::{Collection, ObjectPath, last_valid, webhooks};
use salver_inspect::{Doing, Survey, for_all, installed, title};
use salver_plan::rollout::Record;
use salver_plan::{Installation, Key};
use serde_json::{Value, json};

use super::Options;
use crate::adopt;
use crate::error::{Error, Result};
use crate::session::Session;

pub(super) const VERSION: (&str, &str) = ("app.kubernetes.io/version", env!("CARGO_PKG_VERSION"));

/// Refuses an install that would fail midway, or undo what a newer one has done.
pub(super) async fn check(
    session: &Session,
    options: &Options,
    allow_downgrade: bool,
) -> Result<()> {
    let home = &options.namespace;
    let namespace = session.namespace(home).await?;
    if namespace.is_some_and(|namespace| namespace.is_terminating()) {
        return Err(Error::Terminating(home.clone()));
    }
    let operator = installed::operator(&session.reader, home)
        .await?
        .unwrap_or_default();
    if let Some(release) = operator.metadata.annotation(HELM_RELEASE) {
        return Err(Error::Helm {
            release: release.to_owned(),
            namespace: home.clone(),
        });
    }
    let role = Collection::new(Kind::Role.api_version(), "clusterroles", "").object(OPERATOR);
    let role = session
        .reader
        .get_metadata(&role)
        .await?
        .unwrap_or_default();
    let versions = [
        (role.label(VERSION.0).unwrap_or_default(), VERSION.1),
        (
            tag(operator.spec.template.spec.image()),
            tag(&options.image),
        ),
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

/// Lets the operator that runs now admit pods until it is replaced. The configurations may be new,
/// and so lack its CA, and that of format version 1 serves only the paths that its install set.
pub(super) async fn keep_client_configs(session: &Session, objects: &mut [Value]) -> Result<()> {
    for (path, former) in webhooks::paths().into_iter().zip(webhooks::former_paths()) {
        let mut objects = objects.iter_mut();
        let Some(wanted) = objects.find(|it| ObjectPath::of_manifest(it) == path) else {
            continue;
        };
        let live: Value = match session.reader.get(&path).await? {
            Some(live) => live,
            None => session.reader.get(&former).await?.unwrap_or_default(),
        };
        for webhook in wanted["webhooks"].as_array_mut().into_iter().flatten() {
            let Some(old) = each(&live["webhooks"]).find(|old| old["name"] == webhook["name"])
            else {
                continue;
            };
            let (old, bare) = (
                &old["clientConfig"],
                webhooks::bare_path(text(&old["name"])),
            );
            let path = (old["service"]["path"] == bare).then_some(bare);
            let kept = json!({"caBundle": old["caBundle"], "service": {"path": path}});
            json_patch::merge(&mut webhook["clientConfig"], &kept);
        }
    }
    Ok(())
}

/// The operator makes the ConfigMap only on a cluster that has never had one.
pub(super) async fn restore_configuration(session: &Session, home: &str) -> Result<()> {
    let stored = last_valid::load(session.client()).await;
    let stored = stored.doing("read the last valid configuration")?;
    let key = Key::new(Kind::ConfigMap, home, config::NAME);
    if !stored.is_empty() && session.reader.get_metadata(&key).await?.is_none() {
        let map = json!({"metadata": {"name": config::NAME}, "data": stored.data()});
        let created = session.client().create(&key, &map).await;
        created.doing("restore the configuration")?;
        session.warn(format!(
            "the ConfigMap {} was missing, and has been made from its last valid values",
            config::NAME
        ));
    }
    Ok(())
}

/// Counts the services that keep their pod templates, and names those whose templates have a leak.
pub(super) async fn review_services(
    session: &Session,
    options: &Options,
    was_taken_over: bool,
) -> Result<()> {
    let mut has_workloads = false;
    for labels in keys::CHILD_SELECTORS {
        let services = Collection::of(Kind::Service, "").labels(labels);
        has_workloads |= session.reader.has_any(&services).await? == Some(true);
    }
    if !has_workloads {
        return Ok(());
    }
    let bare = Installation {
        namespace: options.namespace.clone(),
        image: options.image.clone(),
        ..Default::default()
    };
    let live = installed::settings(&session.reader, &options.namespace).await?;
    let survey = Survey::take(&session.reader, live.unwrap_or(bare)).await?;
    if was_taken_over {
        // A takeover by Salver 0.1 left children unmarked, so they would not be adopted after a
        // restore.
        adopt::children(session, &survey).await?;
    }
    let owners = survey.owners(Kind::ROUTED);
    let pending = for_all(owners.iter().map(async |owner| {
        let plan = survey.plan(owner, &mut Fetched::new()).await;
        plan.map(|plan| plan.pending)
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
