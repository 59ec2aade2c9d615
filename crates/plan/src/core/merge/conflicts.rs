//! Where a field of one pod cannot stand beside a field of another, a plain merge makes a pod that
//! Kubernetes refuses.

use std::collections::{HashMap, HashSet};

use salver_api::json::{each, text};
use salver_api::quantity::Amount;
use serde_json::{Map, Value};

use super::list_key;

const ACTIONS: &[&str] = &["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

/// Takes from `base`, or adjusts in it, whatever would conflict with `overlay` once the two are
/// merged.
pub(crate) fn give_way(base: &mut Value, overlay: &Value) {
    for (field, base) in base.as_object_mut().into_iter().flatten() {
        match (list_key(field), base, &overlay[field]) {
            (Some(key), Value::Array(items), Value::Array(patches)) => {
                let by_key = HashMap::<_, _>::from_iter(
                    patches.iter().map(|patch| (patch[key].to_string(), patch)),
                );
                if field == "ports" {
                    // A port that moves keeps its name, and two may not share one.
                    let names = HashSet::<_>::from_iter(
                        patches.iter().filter_map(|port| port["name"].as_str()),
                    );
                    items.retain(|port| {
                        by_key.contains_key(&port[key].to_string())
                            || !names.contains(text(&port["name"]))
                    });
                }
                for item in items {
                    by_key
                        .get(&item[key].to_string())
                        .into_iter()
                        .for_each(|patch| resolve(field, item, patch));
                }
            }
            (_, base, overlay @ Value::Object(_)) => resolve(field, base, overlay),
            _ => {}
        }
    }
}

/// `base` and `overlay` are the values of `field`, or items of it.
fn resolve(field: &str, base: &mut Value, overlay: &Value) {
    let (Some(fields), Some(set)) = (base.as_object_mut(), overlay.as_object()) else {
        return;
    };
    let mut keep_one_of = |is_choice: &dyn Fn(&str) -> bool| {
        if set.keys().any(|name| is_choice(name)) {
            fields.retain(|name, _| !is_choice(name) || set.contains_key(name));
        }
    };
    match field {
        "env" => keep_one_of(&|name| matches!(name, "value" | "valueFrom")),
        "valueFrom" | "volumes" => keep_one_of(&|name| name != "name"),
        "volumeMounts" => keep_one_of(&|name| matches!(name, "subPath" | "subPathExpr")),
        "livenessProbe" | "readinessProbe" | "startupProbe" | "postStart" | "preStop" => {
            keep_one_of(&|name| ACTIONS.contains(&name));
        }
        "seccompProfile" | "appArmorProfile" if overlay["type"] != "Localhost" => {
            drop(fields.remove("localhostProfile"))
        }
        "securityContext" => privileges(fields, overlay),
        "resources" => resources(fields, overlay),
        _ => {}
    }
    give_way(base, overlay);
}

fn privileges(base: &mut Map<String, Value>, overlay: &Value) {
    let escalates = overlay["privileged"] == true
        || each(&overlay["capabilities"]["add"]).any(|it| it == "CAP_SYS_ADMIN");
    let conflicts = [
        ("allowPrivilegeEscalation", false, escalates),
        (
            "privileged",
            true,
            overlay["allowPrivilegeEscalation"] == false,
        ),
        ("runAsNonRoot", true, overlay["runAsUser"] == 0),
    ];
    for (field, value, conflicts) in conflicts {
        if conflicts && base.get(field).is_some_and(|old| *old == value) {
            base.remove(field);
        }
    }
}

/// Whether a resource, such as a GPU, cannot be overcommitted.
pub(crate) fn must_equal_limit(resource: &str) -> bool {
    resource.starts_with("hugepages-")
        || (resource.contains('/') && !resource.contains("kubernetes.io/"))
}

/// A limit rises to the overlay's request, and a request falls to the overlay's limit.
fn resources(base: &mut Map<String, Value>, overlay: &Value) {
    let amount = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
            .parse::<Amount>()
            .ok()
    };
    for (given, other) in [("requests", "limits"), ("limits", "requests")] {
        for (name, new) in overlay[given].as_object().into_iter().flatten() {
            let Some(old) = base.get_mut(other).and_then(|list| list.get_mut(name)) else {
                continue;
            };
            let (request, limit) = if given == "requests" {
                (new, &*old)
            } else {
                (&*old, new)
            };
            let fits = amount(request)
                .zip(amount(limit))
                .is_none_or(|(request, limit)| request.fits(limit));
            if !fits || must_equal_limit(name) {
                old.clone_from(new);
            }
        }
    }
}
