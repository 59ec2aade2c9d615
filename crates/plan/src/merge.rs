//! Kubernetes' strategic merge, for pod specs and containers.

use k8s_openapi::api::core::v1::Container;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Failure, Result};

/// The field that identifies an item, in the lists that merge. Every other list is replaced.
pub fn list_key(field: &str) -> Option<&'static str> {
    match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "schedulingGates"
        | "resourceClaims" => Some("name"),
        "ports" => Some("containerPort"),
        "volumeMounts" => Some("mountPath"),
        "volumeDevices" => Some("devicePath"),
        "hostAliases" => Some("ip"),
        "topologySpreadConstraints" => Some("topologyKey"),
        _ => None,
    }
}

/// Merges `patch` into `base`, as `kubectl patch` does.
pub fn strategic(base: &mut Value, patch: Value) {
    merge(base, patch, list_key);
}

fn merge(base: &mut Value, patch: Value, key_of: fn(&str) -> Option<&'static str>) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (field, patch) in patch {
                match (key_of(&field), base.entry(field).or_insert(Value::Null), patch) {
                    (Some(key), Value::Array(base), Value::Array(patch)) => merge_list(base, patch, key),
                    (_, base, patch) => merge(base, patch, key_of),
                }
            }
        }
        (base, patch) => *base = patch,
    }
}

/// The order decides how `$(VAR)` expands. The patch's items keep their order and go first, except that an untouched
/// item stays ahead of a patched one that it was ahead of before.
fn merge_list(base: &mut Vec<Value>, patch: Vec<Value>, key: &str) {
    let mut untouched: Vec<_> = std::mem::take(base).into_iter().enumerate().collect();
    let mut patched: Vec<(Option<usize>, Value)> = Vec::new();
    for item in patch {
        if let Some((_, earlier)) = patched.iter_mut().find(|(_, earlier)| earlier[key] == item[key]) {
            strategic(earlier, item);
        } else if let Some(found) = untouched.iter().position(|(_, old)| old[key] == item[key]) {
            let (position, mut old) = untouched.remove(found);
            strategic(&mut old, item);
            patched.push((Some(position), old));
        } else {
            patched.push((None, item));
        }
    }
    let mut untouched = untouched.into_iter().peekable();
    for (position, item) in patched {
        while let Some((_, old)) = untouched.next_if(|(old_position, _)| Some(*old_position) < position) {
            base.push(old);
        }
        base.push(item);
    }
    base.extend(untouched.map(|(_, old)| old));
}

/// Whether Kubernetes' Go types cannot tell this value from an absent one.
pub fn is_unset(field: &str, value: &Value) -> bool {
    const PLAIN_SCALARS: [&str; 13] = [
        "expert",
        "readOnly",
        "stdin",
        "stdinOnce",
        "tty",
        "hostIPC",
        "hostPID",
        "hostNetwork",
        "initialDelaySeconds",
        "timeoutSeconds",
        "periodSeconds",
        "successThreshold",
        "failureThreshold",
    ];
    let is_zero = PLAIN_SCALARS.contains(&field) && (*value == false || *value == 0);
    // An empty class asks for no class, which is not the default one.
    is_zero || (*value == "" && field != "storageClassName") || value.as_array().is_some_and(Vec::is_empty)
}

/// Unset values override nothing.
fn drop_unset(value: &mut Value) {
    const FREE_FORM: [&str; 7] =
        ["labels", "annotations", "nodeSelector", "matchLabels", "inline", "rules", "triggers"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(entries) => entries.retain(|field, entry| {
            if !FREE_FORM.contains(&field.as_str()) {
                drop_unset(entry);
            }
            !is_unset(field, entry)
        }),
        _ => {}
    }
}

/// A strategic merge in which what `overlay` leaves unset erases nothing.
pub(crate) fn overlay(base: &mut Value, mut overlay: Value) {
    drop_unset(&mut overlay);
    strategic(base, overlay);
}

/// Where `overlay` gives a variable another source, or a probe or hook another action, takes the old one from `base`.
/// Kubernetes refuses a pod that has both.
pub(crate) fn drop_displaced(base: &mut Value, overlay: &Value) {
    const ACTIONS: &[&str] = &["exec", "httpGet", "tcpSocket", "grpc", "sleep"];
    for (field, base) in base.as_object_mut().into_iter().flatten() {
        let alternatives = match field.as_str() {
            "env" => &["value", "valueFrom"],
            "livenessProbe" | "readinessProbe" | "startupProbe" | "postStart" | "preStop" => ACTIONS,
            _ => &[],
        };
        let visit = |base: &mut Value, overlay: &Value| {
            let is_set =
                |field: &str| overlay.get(field).is_some_and(|value| !value.is_null() && !is_unset(field, value));
            if let Some(base) = base.as_object_mut().filter(|_| alternatives.iter().any(|field| is_set(field))) {
                base.retain(|field, _| !alternatives.contains(&field.as_str()) || is_set(field));
            }
            drop_displaced(base, overlay);
        };
        match (list_key(field), base, &overlay[field]) {
            (Some(key), Value::Array(items), Value::Array(patches)) => {
                for item in items {
                    patches
                        .iter()
                        .find(|patch| patch[key] == item[key])
                        .into_iter()
                        .for_each(|patch| visit(item, patch));
                }
            }
            (_, base, overlay @ Value::Object(_)) => visit(base, overlay),
            _ => {}
        }
    }
}

fn typed<T: DeserializeOwned>(
    base: &impl Serialize,
    overlay: &impl Serialize,
    key_of: fn(&str) -> Option<&'static str>,
) -> Result<T> {
    let (mut base, mut overlay) = (json!(base), json!(overlay));
    drop_unset(&mut overlay);
    merge(&mut base, overlay, key_of);
    serde_json::from_value(base).map_err(|error| Failure::invalid(format!("the merged spec is malformed: {error}")))
}

/// A strategic merge of typed values.
pub(crate) fn over<T: DeserializeOwned>(base: &impl Serialize, overlay: &impl Serialize) -> Result<T> {
    typed(base, overlay, list_key)
}

/// Merges mappings field by field, and replaces lists whole.
pub(crate) fn replacing_lists<T: Serialize + DeserializeOwned>(base: &T, overlay: &T) -> Result<T> {
    typed(base, overlay, |_| None)
}

/// A strategic merge after which no variable has both a `value` and a `valueFrom`.
pub(crate) fn container(base: &Container, overlay: &Container) -> Result<Container> {
    let mut merged: Container = over(base, overlay)?;
    for variable in merged.env.iter_mut().flatten().filter(|v| v.value.is_some() && v.value_from.is_some()) {
        match overlay.env.iter().flatten().find(|set| set.name == variable.name) {
            Some(set) if set.value_from.is_some() => variable.value = None,
            Some(set) if set.value.as_ref().is_some_and(|value| !value.is_empty()) => variable.value_from = None,
            _ => {}
        }
    }
    Ok(merged)
}
