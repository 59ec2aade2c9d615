//! Switches the initializer, the agent and the router between KServe's images and Salver's.
//!
//! Salver's image is not written anywhere: where no image is named, the operator uses its own.

use salver_api::{Kind, config};
use salver_operator::api;
use salver_plan::Key;
use serde_json::{Map, Value, json};

use super::record::Record;
use crate::survey::Survey;
use crate::{Result, Session, name_of, text};

const INITIALIZER: &str = "storageInitializer";
const SECTIONS: [&str; 3] = [INITIALIZER, "agent", "router"];

fn section(configuration: &Value, key: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(configuration["data"][key].as_str()?).ok()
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
fn configuration_patch(live: &Value, record: &Record, are_ours: bool) -> Option<Value> {
    let switched = |(key, theirs): (&String, &String)| {
        let mut section = section(live, key)?;
        let (from, to) = if are_ours {
            (theirs.as_str(), "")
        } else {
            ("", theirs.as_str())
        };
        let old = section
            .insert("image".to_owned(), json!(to))
            .unwrap_or_default();
        (text(&old) == from).then(|| (key.clone(), json!(format!("{:#}", json!(section)))))
    };
    let data = Map::from_iter(record.configured_images.iter().filter_map(switched));
    (!data.is_empty()).then(|| json!({"data": data}))
}

fn container_patch(live: &Value, theirs: &str, are_ours: bool) -> Option<Value> {
    let (from, to) = if are_ours {
        (theirs, None)
    } else {
        ("", Some(theirs))
    };
    (text(&live["spec"]["container"]["image"]) == from)
        .then(|| json!({"spec": {"container": {"image": to}}}))
}

/// Sees the cluster with KServe's images back.
pub(super) fn assume_kserves(survey: &Survey, home: &str, record: &Record) {
    let restore = |key: Key, patch: &dyn Fn(&Value) -> Option<Value>| {
        let live = survey.cache.get(&key)?;
        patch(&live.decode().ok()?).map(|patch| survey.amend(&live, &patch))
    };
    restore(configuration_key(home), &|live| {
        configuration_patch(live, record, false)
    });
    for (name, theirs) in &record.container_images {
        restore(Key::new(Kind::ClusterStorageContainer, "", name), &|live| {
            container_patch(live, theirs, false)
        });
    }
}

pub(super) async fn switch(
    session: &Session,
    home: &str,
    record: &mut Record,
    are_ours: bool,
) -> Result<()> {
    let configuration = api::path(&configuration_key(home));
    if are_ours {
        let live = session.read(&configuration).await?.unwrap_or_default();
        let image = |key: &str| {
            Some((
                key.to_owned(),
                section(&live, key)?.get("image")?.as_str()?.to_owned(),
            ))
        };
        record.configured_images.extend(
            SECTIONS
                .into_iter()
                .filter_map(image)
                .filter(|(_, image)| !image.is_empty()),
        );
        // KServe ships one that names its own initializer again. Any other is the user's own
        // downloader.
        let stock = record
            .configured_images
            .get(INITIALIZER)
            .map(|image| repository(image).to_owned());
        for found in session
            .list(&api::collection(Kind::ClusterStorageContainer, ""), "")
            .await?
        {
            let container = &found["spec"]["container"];
            if container["command"].is_null()
                && Some(repository(text(&container["image"]))) == stock.as_deref()
            {
                record.container_images.insert(
                    name_of(&found).to_owned(),
                    text(&container["image"]).to_owned(),
                );
            }
        }
        record.save(session, home).await?;
    }
    session
        .edit(&configuration, |live| {
            configuration_patch(live, record, are_ours)
        })
        .await?;
    for (name, theirs) in &record.container_images {
        let path = api::path(&Key::new(Kind::ClusterStorageContainer, "", name));
        session
            .edit(&path, |live| container_patch(live, theirs, are_ours))
            .await?;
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
