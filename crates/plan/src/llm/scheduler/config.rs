//! The scheduler's EndpointPickerConfig: where it comes from, and what is filled into it.

use k8s_openapi::api::core::v1::{ConfigMap, ConfigMapKeySelector, Container};
use salver_api::json::each;
use salver_api::llm::{Scheduler, Spec};
use salver_api::{Kind, Reason, StringMap, keys, manifest};
use serde_json::{Map, Value, json};

use super::outdated;
use crate::core::pod::PodExt;
use crate::core::{Key, PlanFailure, Result};
use crate::llm::workload::deployment::Live;
use crate::llm::{Context, names};

pub const LATENCY_PLUGIN: &str = "predicted-latency-producer";
pub const TOKENIZER_MODEL: &str = "/mnt/models/base";
const TOKEN_PLUGIN: &str = "token-producer";
const METRICS_PLUGIN: &str = "metrics-data-source";
const LORA_PLUGIN: &str = "lora-affinity-scorer";
const PREFILL_PLUGIN: &str = "prefill-filter";

const TEXT_FLAGS: [&str; 2] = ["config-text", "configText"];
const FILE_FLAGS: [&str; 2] = ["config-file", "configFile"];
/// On a scheduler's Deployment whose configuration the user wrote, so that it goes when they remove
/// it.
const IS_WRITTEN: &str = "salver.dev/scheduler-config-written";

/// The major and minor version of the scheduler, which its preset states.
pub(super) type Version = (u64, u64);

pub(super) fn version(scheduler: &Scheduler) -> Result<Version> {
    const KEY: &str = "app.kubernetes.io/version";
    let stated = scheduler
        .annotations
        .as_ref()
        .and_then(|all| all.get(KEY))
        .filter(|text| !text.is_empty());
    let mut numbers = stated
        .map_or("0.0", String::as_str)
        .trim_start_matches('v')
        .split('.')
        .map(|n| n.parse().ok());
    let version = numbers.next().flatten().zip(numbers.next().flatten());
    version.ok_or_else(|| {
        PlanFailure::invalid(format!(
            "the scheduler's annotation {KEY} is not a version such as 0.10.0"
        ))
    })
}

/// Where the value of one of `flags` starts: in which argument, and at which of its bytes.
fn value_of(flags: &[&str], container: &Container) -> Option<(usize, usize)> {
    let is_flag =
        |word: &str| word.starts_with('-') && flags.contains(&word.trim_start_matches('-'));
    let arguments = container.args.as_ref()?;
    arguments
        .iter()
        .enumerate()
        .find_map(|(index, word)| match word.split_once('=') {
            Some((flag, _)) => is_flag(flag).then_some((index, flag.len() + 1)),
            None => (is_flag(word) && index + 1 < arguments.len()).then_some((index + 1, 0)),
        })
}

fn text_in(container: &Container) -> Option<String> {
    let (index, start) = value_of(&TEXT_FLAGS, container)?;
    Some(container.args.as_ref()?[index][start..].to_owned())
}

/// The configuration that stands in the spec itself, inline or as a flag.
pub fn written(spec: &Spec) -> Option<String> {
    let scheduler = spec.scheduler()?;
    let inline = scheduler
        .config
        .as_ref()
        .and_then(|config| config.inline.as_ref())
        .map(Value::to_string);
    inline.or_else(|| {
        text_in(
            scheduler
                .template
                .as_ref()?
                .container(keys::ENGINE_CONTAINER)?,
        )
    })
}

pub fn referenced(spec: &Spec, cx: &Context) -> Result<Option<String>> {
    let reference = spec
        .scheduler()
        .and_then(|scheduler| scheduler.config.as_ref()?.r#ref.as_ref());
    let Some(ConfigMapKeySelector { name, key, .. }) = reference else {
        return Ok(None);
    };
    let key = if key.is_empty() { "epp" } else { key };
    let missing = |what: String| {
        PlanFailure::invalid(format!("the scheduler's configuration is missing: {what}"))
    };
    // Only a ConfigMap with our label is watched, or one in the operator's namespace.
    let watched = |namespace: &str| {
        cx.view
            .get(&Key::new(Kind::ConfigMap, namespace, name))
            .map(|map| map.decode::<ConfigMap>())
            .transpose()
    };
    let map = match watched(cx.namespace())? {
        Some(map) => Some(map),
        None => cx.view.fetch(Kind::ConfigMap, cx.namespace(), name)?,
    };
    let map = match map {
        None if name.starts_with("config-scheduler-") => {
            watched(&cx.view.installation().namespace)?
        }
        map => map,
    };
    let map = map.ok_or_else(|| {
        missing(format!(
            "there is no ConfigMap {name:?} in namespace {}",
            cx.namespace()
        ))
    })?;
    let text = map.data.and_then(|mut data| data.remove(key));
    text.map(Some)
        .ok_or_else(|| missing(format!("the ConfigMap {name:?} has no key {key:?}")))
}

fn parse(text: &str) -> Result<Value> {
    let invalid = |cause: String| {
        PlanFailure::invalid(format!("the scheduler's configuration is invalid: {cause}"))
    };
    let documents =
        manifest::read("config", text.as_bytes()).map_err(|error| invalid(error.to_string()))?;
    let config = documents
        .into_iter()
        .next()
        .map(|document| document.to_value());
    let is_sound = |config: &Value| {
        config["plugins"].is_null()
            || config["plugins"]
                .as_array()
                .is_some_and(|all| all.iter().all(Value::is_object))
    };
    config
        .filter(|config| config.is_object() && is_sound(config))
        .ok_or_else(|| invalid("it needs a list of plugins".to_owned()))
}

pub(super) fn plugins(config: &Value) -> impl Iterator<Item = &Value> {
    each(&config["plugins"])
}

pub fn has(text: &str, plugin: &str) -> bool {
    text.contains(plugin)
        && parse(text).is_ok_and(|config| plugins(&config).any(|found| found["type"] == plugin))
}

pub fn needs_tokenizer(spec: &Spec, cx: &Context) -> bool {
    let text = || {
        referenced(spec, cx)
            .ok()
            .flatten()
            .or_else(|| written(spec))
    };
    spec.scheduler().is_some_and(|scheduler| {
        scheduler.tokenizer.is_some() || text().is_some_and(|text| has(&text, TOKEN_PLUGIN))
    })
}

/// Gives the scheduler its `--config-text`: the user's, or else the live one while it suits, or
/// else a default.
pub(super) fn configure(
    main: &mut Container,
    annotations: &mut StringMap,
    version: Version,
    live: &Live,
    cx: &Context,
) -> Result<()> {
    let is_inline = cx
        .spec()
        .scheduler()
        .is_some_and(|scheduler| scheduler.config.is_some());
    let given = referenced(cx.spec(), cx)?.or_else(|| written(cx.spec()));
    let has_file = value_of(&FILE_FLAGS, main).is_some() && !is_inline;
    if given.is_some() || has_file {
        annotations.insert(IS_WRITTEN.to_owned(), "true".to_owned());
    }
    let metrics = if version >= (0, 10) {
        take_metrics_flags(main)
    } else {
        Map::new()
    };
    if has_file && given.is_none() {
        let message = "with --config-file, the model-server-metrics flags must be a \
                       metrics-data-source plugin in that file";
        return if metrics.is_empty() {
            Ok(())
        } else {
            Err(PlanFailure::new(Reason::OutdatedSchedulerConfig, message))
        };
    }
    let running = live
        .pod()
        .and_then(|pod| text_in(pod.container(keys::ENGINE_CONTAINER)?));
    let was_written = live
        .object
        .as_ref()
        .and_then(|live| live.metadata.annotations.as_ref())
        .is_some_and(|all| all.contains_key(IS_WRITTEN));
    let needs = [
        (PREFILL_PLUGIN, cx.spec().prefill.is_some()),
        (LORA_PLUGIN, !cx.spec().model.adapters().is_empty()),
        (METRICS_PLUGIN, !metrics.is_empty()),
    ];
    let kept = running.clone().filter(|text| {
        !was_written
            && needs
                .iter()
                .all(|(plugin, is_needed)| text.contains(plugin) == *is_needed)
    });
    let mut text = given
        .or(kept)
        .unwrap_or_else(|| manifest::to_yaml([&default(cx.spec())]));
    if version >= (0, 7) {
        let mut config = parse(&text)?;
        outdated::check_config(&config, version)?;
        complete(&mut config, metrics, version, cx);
        // An equivalent live text is kept, since any other spelling would restart the scheduler.
        let same = running.filter(|running| parse(running).is_ok_and(|running| running == config));
        text = same.unwrap_or_else(|| manifest::to_yaml([&config]));
    }
    match (
        value_of(&TEXT_FLAGS, main),
        main.args.get_or_insert_default(),
    ) {
        (Some((index, start)), arguments) => arguments[index].replace_range(start.., &text),
        (None, arguments) => arguments.extend(["--config-text".to_owned(), text]),
    }
    Ok(())
}

fn default(spec: &Spec) -> Value {
    let lora = (!spec.model.adapters().is_empty()).then_some(LORA_PLUGIN);
    let profile = |name: &str, filter: Option<&str>, scorers: &[(&str, u8)]| {
        let scorers = lora
            .map(|lora| (lora, 4))
            .into_iter()
            .chain(scorers.iter().copied());
        let scorers =
            scorers.map(|(scorer, weight)| json!({"pluginRef": scorer, "weight": weight}));
        let step = |plugin| json!({"pluginRef": plugin});
        json!({"name": name, "plugins": Vec::from_iter(filter.map(step).into_iter().chain(scorers).chain([step("max-score-picker")]))})
    };
    let (queue, memory, prefix) = (
        ("queue-scorer", 2),
        ("kv-cache-utilization-scorer", 2),
        ("prefix-cache-scorer", 3),
    );
    let (active, lru, decider) = (
        ("active-request-scorer", 2),
        ("no-hit-lru-scorer", 2),
        "always-disagg-pd-decider",
    );
    let plain = |names: &[&str]| Vec::from_iter(names.iter().map(|name| json!({"type": name})));
    let (mut plugins, profiles) = if spec.prefill.is_some() {
        let mut plugins = plain(&[
            "disagg-headers-handler",
            PREFILL_PLUGIN,
            "decode-filter",
            queue.0,
            memory.0,
            active.0,
            prefix.0,
            "max-score-picker",
            decider,
        ]);
        plugins.push(json!({"type": "disagg-profile-handler", "parameters": {"deciders": {"prefill": decider}}}));
        let prefill = profile("prefill", Some(PREFILL_PLUGIN), &[prefix, queue, memory]);
        (
            plugins,
            vec![
                prefill,
                profile("decode", Some("decode-filter"), &[active, prefix]),
            ],
        )
    } else {
        let plugins = plain(&[
            "single-profile-handler",
            queue.0,
            memory.0,
            prefix.0,
            lru.0,
            "max-score-picker",
        ]);
        (
            plugins,
            vec![profile("default", None, &[queue, memory, prefix, lru])],
        )
    };
    plugins.extend(plain(lora.as_slice()));
    json!({"apiVersion": "llm-d.ai/v1alpha1", "kind": "EndpointPickerConfig", "plugins": plugins, "schedulingProfiles": profiles})
}

/// Fills in what only the operator knows: where the tokenizer is, and how the engines' metrics are
/// read.
fn complete(config: &mut Value, metrics: Map<String, Value>, version: Version, cx: &Context) {
    let mut all: Vec<_> = plugins(config).cloned().collect();
    if version >= (0, 9) {
        if config["apiVersion"] == "inference.networking.x-k8s.io/v1alpha1" {
            config["apiVersion"] = json!("llm-d.ai/v1alpha1");
        }
        let url = format!(
            "{}://{}:{}",
            cx.scheme(),
            cx.host(cx.namespace(), &cx.name(names::TOKENIZER_SUFFIX)),
            names::PORT
        );
        for plugin in all
            .iter_mut()
            .filter(|plugin| plugin["type"] == TOKEN_PLUGIN)
        {
            let mut parameters = json!({"modelName": TOKENIZER_MODEL, "vllm": {"url": url}});
            if plugin["parameters"].is_object() {
                crate::core::merge::strategic(&mut parameters, plugin["parameters"].take());
            }
            plugin["parameters"] = parameters;
        }
    }
    if !metrics.is_empty() && !all.iter().any(|plugin| plugin["type"] == METRICS_PLUGIN) {
        all.push(json!({"type": METRICS_PLUGIN, "parameters": metrics}));
    }
    if !all.is_empty() {
        config["plugins"] = json!(all);
    }
}

/// Removes the flags that became parameters of [`METRICS_PLUGIN`], and returns those parameters.
fn take_metrics_flags(main: &mut Container) -> Map<String, Value> {
    let mut parameters = Map::new();
    for words in main.command.iter_mut().chain(&mut main.args) {
        let mut rest = std::mem::take(words).into_iter().peekable();
        while let Some(word) = rest.next() {
            let Some(flag) = word
                .trim_start_matches('-')
                .strip_prefix("model-server-metrics-")
            else {
                words.push(word);
                continue;
            };
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None => (
                    flag,
                    rest.next_if(|next| !next.starts_with('-'))
                        .unwrap_or_default(),
                ),
            };
            match name {
                "https-insecure-skip-verify" => parameters.insert(
                    "insecureSkipVerify".to_owned(),
                    json!(!value.starts_with(['f', 'F', '0'])),
                ),
                "scheme" | "path" if !value.is_empty() => {
                    parameters.insert(name.to_owned(), json!(value))
                }
                _ => None,
            };
        }
    }
    parameters
}
