//! Stores a service, unless something else manages the one of its name.

use std::collections::BTreeSet;

use salver_api::Kind;
use salver_call::Error;
use salver_cluster::Client;
use salver_cluster::objects::{Manifest, Metadata};
use salver_inspect::{Doing, Reader, printable, title};
use salver_plan::Key;
use serde_json::Value;

const MANAGER: &str = "salver-deploy";

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Created,
    Updated,
    Unchanged,
}

pub struct Applied {
    pub key: Key,
    pub change: Change,
    /// As it was stored.
    pub metadata: Metadata,
}

/// With `overwrites`, it takes over the fields that the manifest has, and leaves any others. A
/// client for dry runs only checks.
pub async fn apply(
    client: &Client,
    namespace: &str,
    manifest: &Value,
    overwrites: bool,
) -> Result<Applied, Error> {
    let (reader, named) = (
        Reader {
            client: client.clone(),
        },
        Manifest::of(manifest),
    );
    let kind = Kind::ROUTED.iter().find(|kind| kind.name() == named.kind);
    let kind = kind.ok_or_else(|| Error::new("the manifest is of no service"))?;
    let key = Key::new(*kind, namespace, named.name);
    for other in Kind::ROUTED.iter().filter(|other| *other != kind) {
        let other = Key::new(*other, namespace, named.name);
        if reader.get_metadata(&other).await?.is_some() {
            let error = Error::new(format!("{} has that name", title(&other)));
            return Err(error.help("choose another with --name"));
        }
    }
    let live = reader.get_metadata(&key).await?;
    if live.as_ref().is_some_and(Metadata::is_terminating) {
        return Err(Error::at(title(&key), "it is being deleted").help("try again once it is gone"));
    }
    if let Some(managers) = live
        .as_ref()
        .and_then(other_managers)
        .filter(|_| !overwrites)
    {
        return Err(Error::new(format!("{} is managed by {managers}", title(&key))).help(
            "change it there, with the manifest of --print; or choose another --name; or take it \
             over with --overwrite",
        ));
    }
    let stored = client.apply(&key, MANAGER, manifest).await;
    let stored = stored.doing(format_args!("apply {}", title(&key)));
    let metadata = Metadata::of(&stored.map_err(refusal)?);
    let change = match live {
        None => Change::Created,
        Some(live) if live.generation == metadata.generation => Change::Unchanged,
        Some(_) => Change::Updated,
    };
    Ok(Applied {
        key,
        change,
        metadata,
    })
}

/// Whoever else has written its spec. A service that has lost that record is not ours either.
fn other_managers(live: &Metadata) -> Option<String> {
    let writers = live
        .managed_fields
        .iter()
        .filter(|it| it.fields.get("f:spec").is_some());
    let mut names = BTreeSet::from_iter(writers.map(|it| it.manager.clone()));
    names.extend(
        live.controller()
            .map(|owner| format!("{} {}", owner.kind, owner.name)),
    );
    match (names.remove(MANAGER), names.is_empty()) {
        (true, true) => None,
        (false, true) => Some("someone else".to_owned()),
        (_, false) => Some(printable(&Vec::from_iter(names).join(", "))),
    }
}

fn refusal(error: salver_inspect::Error) -> Error {
    let help = match &error {
        salver_inspect::Error::Request(_, cause) if cause.is_invalid() => {
            "change the options, or edit the manifest of --print"
        }
        salver_inspect::Error::Request(_, cause) if cause.is_not_found() => {
            "check that the namespace exists, and that `salver install` has run"
        }
        _ => return error.into(),
    };
    Error::new(error).help(help)
}
