//! Kubernetes' strategic merge, for pod specs and containers.

mod arguments;
mod conflicts;

use std::collections::HashMap;

pub(crate) use arguments::arguments;
pub(crate) use conflicts::{give_way, must_equal_limit};
use salver_api::convert::{FromJson, ToJson};
use serde_json::Value;

use crate::core::{PlanFailure, Result};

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
                match (
                    key_of(&field),
                    base.entry(field).or_insert(Value::Null),
                    patch,
                ) {
                    (Some(key), Value::Array(base), Value::Array(patch)) => {
                        merge_list(base, patch, key)
                    }
                    (_, base, patch) => merge(base, patch, key_of),
                }
            }
        }
        (base, patch) => *base = patch,
    }
}

/// The order decides how `$(VAR)` expands. The patch's items keep their order and go first, except
/// that an untouched item stays ahead of a patched one that it was ahead of before.
fn merge_list(base: &mut Vec<Value>, patch: Vec<Value>, key: &str) {
    let mut untouched = Vec::from_iter(std::mem::take(base).into_iter().map(Some));
    let positions = untouched
        .iter()
        .enumerate()
        .rev()
        .filter_map(|(at, old)| Some((old.as_ref()?[key].to_string(), at)));
    let (in_base, mut in_patch) = (
        HashMap::<_, _>::from_iter(positions),
        HashMap::<_, usize>::new(),
    );
    let mut patched: Vec<(Option<usize>, Value)> = Vec::new();
    for item in patch {
        let name = item[key].to_string();
        if let Some(earlier) = in_patch.get(&name) {
            strategic(&mut patched[*earlier].1, item);
            continue;
        }
        let position = in_base.get(&name).copied();
        let mut merged = position
            .and_then(|at| untouched[at].take())
            .unwrap_or_default();
        strategic(&mut merged, item);
        in_patch.insert(name, patched.len());
        patched.push((position, merged));
    }
    let mut untouched = untouched
        .into_iter()
        .enumerate()
        .filter_map(|(at, old)| Some((at, old?)))
        .peekable();
    for (position, item) in patched {
        while let Some((_, old)) =
            untouched.next_if(|(old_position, _)| Some(*old_position) < position)
        {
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
    is_zero
        || (*value == "" && field != "storageClassName")
        || value.as_array().is_some_and(Vec::is_empty)
}

/// Unset values override nothing.
fn drop_unset(value: &mut Value) {
    const FREE_FORM: [&str; 7] = [
        "labels",
        "annotations",
        "nodeSelector",
        "matchLabels",
        "inline",
        "rules",
        "triggers",
    ];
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

/// A strategic merge in which what `overlay` leaves unset erases nothing, and what it sets
/// displaces what conflicts.
pub(crate) fn overlay(base: &mut Value, overlay: Value) {
    lay_over(base, overlay, list_key);
}

fn lay_over(base: &mut Value, mut overlay: Value, key_of: fn(&str) -> Option<&'static str>) {
    drop_unset(&mut overlay);
    give_way(base, &overlay);
    merge(base, overlay, key_of);
}

fn typed<T: FromJson>(
    base: &impl ToJson,
    overlay: &impl ToJson,
    key_of: fn(&str) -> Option<&'static str>,
) -> Result<T> {
    let mut base = base.to_json();
    lay_over(&mut base, overlay.to_json(), key_of);
    T::from_json(&base)
        .map_err(|error| PlanFailure::invalid(format!("the merged spec is malformed: {error}")))
}

/// A strategic merge of typed values.
pub(crate) fn over<T: FromJson>(base: &impl ToJson, overlay: &impl ToJson) -> Result<T> {
    typed(base, overlay, list_key)
}

/// Merges mappings field by field, and replaces lists whole.
pub(crate) fn replacing_lists<T: ToJson + FromJson>(base: &T, overlay: &T) -> Result<T> {
    typed(base, overlay, |_| None)
}
