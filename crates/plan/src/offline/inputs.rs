//! Admits the inputs of an offline command, as an API server with our webhooks would.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use salver_api::config::{self, Config};
use salver_api::convert::FromJson;
use salver_api::field::{FieldError, Path, nearest};
use salver_api::gateway::FALLBACK;
use salver_api::inference_service::Status;
use salver_api::llm::convert::{OLD_API_VERSION, convert};
use salver_api::manifest::{Document, MAX_OBJECT_BYTES};
use salver_api::schema::Schema;
use salver_api::{Kind, StringMap};
use serde_json::{Value, json};

use super::{Finding, Input, World};
use crate::core::{Installation, Key, Object, Store, View};
use crate::gateway::missing_fallback;
use crate::{admit, catalog};

const SERVICES: [Kind; 3] = [Kind::InferenceService, Kind::LlmService, Kind::Graph];
/// The kinds of other projects that a plan may read.
const REFERRED_TO: [Kind; 7] = [
    Kind::NetworkPolicy,
    Kind::Secret,
    Kind::ServiceAccount,
    Kind::ConfigMap,
    Kind::Gateway,
    Kind::HttpRoute,
    Kind::InferencePool,
];

impl World {
    /// Admits `documents` as a cluster would. Kinds that no plan reads are passed over.
    pub fn new(documents: Vec<Document>, namespace: &str, installation: Installation) -> World {
        let (store, config) = (Store::default(), Config::default());
        let mut world = World {
            store,
            config,
            installation,
            built_in: vec![],
            services: vec![],
            findings: vec![],
        };
        let mut inputs: Vec<_> = documents
            .into_iter()
            .filter_map(|document| world.identify(document, namespace))
            .collect();
        // Admitting a service reads the rest, and a cache its groups. Among equals the order stays,
        // so that the last of a name wins.
        inputs.sort_by_key(|(key, _)| {
            (
                SERVICES.contains(&key.kind),
                key.kind == Kind::Graph,
                key.kind != Kind::ConfigMap,
                key.kind != Kind::NodeGroup,
            )
        });
        let services =
            inputs.split_off(inputs.partition_point(|(key, _)| !SERVICES.contains(&key.kind)));
        inputs
            .into_iter()
            .for_each(|(key, document)| world.add(&key, document));
        let entries = catalog::for_cluster(&View::new(&world));
        for (kind, entry) in entries {
            let object = Object::new(kind, entry);
            if world.store.get(&object.key).is_none() {
                world.built_in.push(object.key.clone());
                world.store.insert(Arc::new(object));
            }
        }
        let all = BTreeSet::from_iter(services.iter().map(|(key, _)| key.clone()));
        for (key, document) in services {
            // A fallback may stand later among the inputs.
            let named = document.to_value()["metadata"]["annotations"][FALLBACK].take();
            let needless = (named.as_str())
                .filter(|name| all.contains(&Key::new(key.kind, &key.namespace, name)))
                .map(|name| missing_fallback(key.kind, name));
            let first = world.findings.len();
            world.add(&key, document);
            let is_needless = |it: &mut Finding| Some(&it.field) == needless.as_ref();
            world
                .findings
                .extract_if(first.., is_needless)
                .for_each(drop);
        }
        world
    }

    fn identify(&mut self, document: Document, namespace: &str) -> Option<(Key, Document)> {
        let api_version = document.api_version();
        let kind_name = document.kind();
        let name = document.metadata("name");
        let mut report = |field: &str, message: String| {
            let subject = format!("{kind_name} {name}").trim_end().to_owned();
            self.findings.push(Finding {
                is_error: true,
                origin: document.origin.clone(),
                subject,
                field: Path::of(field).error(message),
            });
        };
        let converted = Kind::OURS
            .iter()
            .copied()
            .find(|kind| kind.is_converted() && kind.name() == kind_name);
        let Some(kind) = Kind::find(api_version, kind_name)
            .or(converted.filter(|_| api_version == OLD_API_VERSION))
        else {
            let meant = nearest(kind_name, Kind::OURS.iter().map(|kind| kind.name()))
                .filter(|meant| meant.len().abs_diff(kind_name.len()) <= 2);
            match Kind::OURS.iter().find(|kind| Some(kind.name()) == meant) {
                // Other projects have kinds of these names too.
                Some(kind @ (Kind::ApiKey | Kind::RolloutPolicy))
                    if !api_version.starts_with(kind.group())
                        && !api_version.starts_with(Kind::GROUP) => {}
                Some(kind) if kind.name() == kind_name => {
                    report("apiVersion", format!("must be {}", kind.api_version()))
                }
                Some(kind) if api_version.starts_with(kind.group()) => {
                    report("kind", format!("unknown kind; did you mean `{kind}`?"))
                }
                _ if Kind::OURS
                    .iter()
                    .any(|it| api_version.split('/').next() == Some(it.group())) =>
                {
                    report("kind", "unknown kind".to_owned())
                }
                _ => {}
            }
            return None;
        };
        if !Kind::OURS.contains(&kind) && !REFERRED_TO.contains(&kind) {
            return None;
        }
        if name.is_empty() {
            report("metadata.name", "is required, as a string".to_owned());
            return None;
        }
        if document.is_too_large() {
            let limit = MAX_OBJECT_BYTES >> 20;
            report(
                "spec",
                format!("the object passes the API server's limit of {limit} MiB"),
            );
            return None;
        }
        let namespace = match document.metadata("namespace") {
            "" if kind == Kind::ConfigMap && name == config::NAME => &self.installation.namespace,
            "" => namespace,
            written => written,
        };
        Some((Key::new(kind, namespace, name), document))
    }

    fn add(&mut self, key: &Key, document: Document) {
        let mut value = document.to_value();
        let origin = document.origin;
        let namespace = &value["metadata"]["namespace"];
        if key.kind.is_namespaced() && (namespace.is_null() || namespace == "") {
            value["metadata"]["namespace"] = json!(key.namespace);
        }
        // A status from another version of KServe is no fault of the manifest.
        if let Some(fields) = value.as_object_mut() {
            let is_kept =
                |status| key.kind == Kind::InferenceService && Status::from_json(status).is_ok();
            if !fields.get("status").is_some_and(is_kept) {
                fields.remove("status");
            }
        }
        let view = View::new(self);
        let mut findings = match upgrade(key.kind, &mut value)
            .and_then(|()| admit::default(key.kind, &mut value, &view))
        {
            Ok(()) => admit::validate(key.kind, &value, None, &view),
            Err(errors) => admit::Findings {
                errors,
                warnings: Vec::new(),
            },
        };
        if key.kind == Kind::Secret {
            fold_string_data(&mut value);
        } else if key.kind == Kind::ConfigMap && key.name == config::NAME {
            self.configure(key, &value["data"], &mut findings);
        }
        if findings.errors.is_empty() {
            let object = Arc::new(Object::new(key.kind, value));
            if SERVICES.contains(&key.kind) {
                if self.store.get(key).is_some() {
                    findings.warn(
                        &Path::of("metadata.name"),
                        "replaces an earlier service of this name",
                    );
                    self.services.retain(|earlier| earlier.key != *key);
                }
                self.services.push(Input {
                    key: key.clone(),
                    origin: origin.clone(),
                });
            }
            self.store.insert(object);
        }
        let all = findings
            .errors
            .into_iter()
            .map(|field| (true, field))
            .chain(findings.warnings.into_iter().map(|field| (false, field)));
        self.findings.extend(all.map(|(is_error, field)| Finding {
            is_error,
            origin: origin.clone(),
            subject: key.to_string(),
            field,
        }));
    }

    fn configure(&mut self, key: &Key, data: &Value, findings: &mut admit::Findings) {
        let Ok(data) = serde_json::from_value::<Option<StringMap>>(data.clone()) else {
            return findings.reject(
                &Path::of("data"),
                "every value must be a string that holds JSON",
            );
        };
        let (config, errors) = Config::read(&data.unwrap_or_default());
        findings.errors.extend(errors.into_iter().map(|error| {
            Path::of("data")
                .key(error.key)
                .error(error.cause.unwrap_or_default())
        }));
        self.config = config;
        self.installation.namespace.clone_from(&key.namespace);
    }
}

/// Checks an object of an older version against that version's schema, and converts it.
fn upgrade(kind: Kind, object: &mut Value) -> Result<(), Vec<FieldError>> {
    let is_old = object["apiVersion"] != kind.api_version();
    let Some(schema) = is_old.then(|| Schema::of_old_version(kind)).flatten() else {
        return Ok(());
    };
    match schema.conform(object) {
        errors if errors.is_empty() => {
            convert(object, kind.api_version()).map_err(|cause| vec![Path::default().error(cause)])
        }
        errors => Err(errors),
    }
}

fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(entries)) = secret
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    if !secret["data"].is_object() {
        secret["data"] = json!({});
    }
    for (key, value) in entries {
        secret["data"][key] = json!(
            BASE64_STANDARD.encode(
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            )
        );
    }
}
