//! LLMInferenceServiceConfig: its admission, and a status that says who uses it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::condition::Truth;
use salver_api::convert::ToJson;
use salver_api::field::Path;
use salver_api::llm::{ConfigStatus, LlmConfig, LlmService, Named};
use salver_api::{Kind, Reason};

use super::{presets, validate};
use crate::core::conditions::{Conditions, Verdict};
use crate::core::{Event, Findings, Key, Plan, Tag, View};

/// The most services that a status lists.
const MOST_LISTED: usize = 1000;

fn key(config: &LlmConfig) -> Key {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    Key::new(
        Kind::LlmConfig,
        &text(&config.metadata.namespace),
        &text(&config.metadata.name),
    )
}

pub(crate) fn plan(config: &LlmConfig, view: &View, now: &Time) -> Plan<ConfigStatus> {
    let (users, is_deleted) = (
        users(&key(config), view),
        config.metadata.deletion_timestamp.is_some(),
    );
    let message = format!("referenced by {} LLMInferenceService(s)", users.len());
    let in_use = match (users.is_empty(), is_deleted) {
        (true, _) => Verdict::no(
            Reason::NotInUse,
            "not referenced by any LLMInferenceService",
        ),
        (false, false) => Verdict::new(Truth::True, Reason::InUse, &message),
        (false, true) => Verdict::new(Truth::True, Reason::DeletionBlocked, &message),
    };
    let mut conditions = Conditions::default();
    conditions.set("Ready", Verdict::plain(Truth::True));
    conditions.set("ConfigInUse", in_use);
    let previous = config
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let named = |key: &Key| Named {
        name: key.name.clone(),
        namespace: Some(key.namespace.clone()),
    };
    let status = ConfigStatus {
        observed_generation: config.metadata.generation,
        conditions: conditions.finish(&["Ready"], previous, now),
        referenced_by: users.iter().take(MOST_LISTED).map(named).collect(),
        annotations: None,
    };
    let events = Vec::from_iter(
        is_deleted.then(|| Event::warning(Reason::DeletionBlocked, format!("Still {message}"))),
    );
    Plan {
        status,
        events,
        finalizer: !is_deleted || !users.is_empty(),
        ..Plan::default()
    }
}

/// The services that use a config. For a preset, that is every service that could come to need it.
fn users(config: &Key, view: &View) -> Vec<Key> {
    let is_in_scope = |service: &Key| {
        [&service.namespace, &view.installation().namespace].contains(&&config.namespace)
    };
    if presets::is_preset(&config.name, view) {
        return view
            .names(Kind::LlmService)
            .filter(|service| is_in_scope(service))
            .cloned()
            .collect();
    }
    // Until a service's configs have been combined, any that it names may be meant.
    let applies = |service: LlmService| {
        let applied = service.status.unwrap_or_default().applied_configs;
        let mut same_name = applied
            .iter()
            .filter(|applied| applied.name == config.name)
            .peekable();
        same_name.peek().is_none() || same_name.any(|applied| applied.namespace == config.namespace)
    };
    let named = view.tagged(Tag::Config(config.name.clone()));
    let users = named
        .iter()
        .filter(|service| is_in_scope(&service.key) && service.typed().map_or(true, applies));
    users.map(|service| service.key.clone()).collect()
}

pub(crate) fn validate(
    config: &LlmConfig,
    old: Option<&LlmConfig>,
    view: &View,
    findings: &mut Findings,
) {
    let path = Path::of("spec");
    if config.spec.base_refs().next().is_some() {
        findings.reject(
            &path.key("baseRefs"),
            "a config cannot refer to other configs; list them all in the service",
        );
    }
    if config.spec.group().is_some() {
        let message =
            "the other members do not see a group that is set in a config; set it on each service";
        findings.warn(&path.then("router.route.group"), message);
    }
    validate::scheduler_replicas(&config.spec, findings);
    findings.check(&path, presets::try_templates(config.spec.to_json(), view));
    if old.is_some_and(|old| old.spec != config.spec) && presets::is_preset(&key(config).name, view)
    {
        findings.warn(
            &path,
            "this preset reaches every service that uses it at once; a config in baseRefs is safer",
        );
    }
}

pub(crate) fn validate_deletion(config: &Key, view: &View, findings: &mut Findings) {
    let installation = view.installation();
    if config.namespace == installation.namespace && presets::is_preset(&config.name, view) {
        let message = format!("{config} is a preset that services need");
        if installation.presets.are_protected {
            findings.reject(
                &Path::default(),
                message
                    + ", so it cannot be deleted unless the operator has --protect-presets=false",
            );
        } else {
            findings.warn(&Path::default(), message);
        }
    }
}
