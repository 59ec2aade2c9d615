//! Switches the initializer, the agent and the router between KServe's images and Salver's.
//!
//! Salver's image is not written anywhere: where no image is named, the operator uses its own.

use salver_api::{Kind, config};
use salver_cluster::Collection;
use salver_cluster::objects::{Container, Data, Partial};
use salver_inspect::Survey;
use salver_plan::Key;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::record::TakeoverRecord;
use crate::session::Session;

const INITIALIZER: &str = "storageInitializer";
const SECTIONS: [&str; 3] = [INITIALIZER, "agent", "router"];
const IMAGE: &str = "image";

type StorageContainer = Partial<StorageContainerSpec>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct StorageContainerSpec {
    container: Container,
}

/// One key of the configuration. It stays untyped, since it is written back.
fn section(configuration: &Data, key: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(configuration.data.get(key)?).ok()
}

/// Without its tag or digest.
fn repository(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or_default();
    image
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(image, |(repository, _)| repository)
}

pub(super) fn configuration_key(home: &str) -> Key {
    Key::new(Kind::ConfigMap, home, config::NAME)
}

/// A patch for the configuration. An image that someone has set since the takeover stays.
fn configuration_patch(live: &Data, record: &TakeoverRecord, are_ours: bool) -> Option<Value> {
    let switched = |(key, theirs): (&String, &String)| {
        let mut section = section(live, key)?;
        let (from, to) = if are_ours {
            (theirs.as_str(), "")
        } else {
            ("", theirs.as_str())
        };
        let old = section
            .insert(IMAGE.to_owned(), json!(to))
            .unwrap_or_default();
        (old.as_str().unwrap_or_default() == from)
            .then(|| (key.clone(), json!(format!("{:#}", json!(section)))))
    };
    let data = Map::from_iter(record.configured_images.iter().filter_map(switched));
    (!data.is_empty()).then(|| json!({"data": data}))
}

fn container_patch(live: &StorageContainer, theirs: &str, are_ours: bool) -> Option<Value> {
    let (from, to) = if are_ours {
        (theirs, None)
    } else {
        ("", Some(theirs))
    };
    (live.spec.container.image == from).then(|| json!({"spec": {"container": {"image": to}}}))
}

/// Sees the cluster with KServe's images back.
pub(super) fn assume_kserves(survey: &Survey, home: &str, record: &TakeoverRecord) {
    if let Some(live) = survey.cache.get(&configuration_key(home))
        && let Some(patch) = configuration_patch(&live.decode().unwrap_or_default(), record, false)
    {
        survey.amend(&live, &patch);
    }
    for (name, theirs) in &record.container_images {
        if let Some(live) = survey
            .cache
            .get(&Key::new(Kind::ClusterStorageContainer, "", name))
            && let Some(patch) = container_patch(&live.decode().unwrap_or_default(), theirs, false)
        {
            survey.amend(&live, &patch);
        }
    }
}

pub(super) async fn switch(
    session: &Session,
    home: &str,
    record: &mut TakeoverRecord,
    are_ours: bool,
) -> Result<()> {
    if are_ours {
        record_kserves(session, home, record).await?;
        record.save(session, home).await?;
    }
    let patch = |live| configuration_patch(&live, record, are_ours);
    session.edit(&configuration_key(home), patch).await?;
    for (name, theirs) in &record.container_images {
        let key = Key::new(Kind::ClusterStorageContainer, "", name);
        session
            .edit(&key, |live| container_patch(&live, theirs, are_ours))
            .await?;
    }
    Ok(())
}

async fn record_kserves(session: &Session, home: &str, record: &mut TakeoverRecord) -> Result<()> {
    let reader = &session.reader;
    let configuration: Data = reader
        .get(&configuration_key(home))
        .await?
        .unwrap_or_default();
    for key in SECTIONS {
        if let Some(mut section) = section(&configuration, key)
            && let Some(Value::String(image)) = section.remove(IMAGE)
            && !image.is_empty()
        {
            record.configured_images.insert(key.to_owned(), image);
        }
    }
    // KServe ships a ClusterStorageContainer that names its own initializer again. Any other is
    // the user's own downloader.
    let stock = record
        .configured_images
        .get(INITIALIZER)
        .map(|image| repository(image));
    let containers = Collection::of(Kind::ClusterStorageContainer, "");
    for found in reader.list::<StorageContainer>(&containers).await? {
        let Container { image, command, .. } = found.spec.container;
        if command.is_none() && Some(repository(&image)) == stock {
            record.container_images.insert(found.metadata.name, image);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_port_is_no_tag() {
        assert_eq!(
            repository("registry:5000/kserve/init"),
            "registry:5000/kserve/init"
        );
        assert_eq!(
            repository("registry:5000/kserve/init:v1@sha256:00"),
            "registry:5000/kserve/init"
        );
    }
}
