//! The spec as the router's argument. It is in the pod template, so it is spelt as Go would, to the
//! byte: a router then keeps running when its graph moves between KServe and Salver.

use salver_api::convert::ToJson;
use salver_api::graph::GraphSpec;
use salver_api::quantity::Amount;
use serde_json::{Value, json};

/// Linux starts no program with a longer argument.
const MAX_BYTES: usize = (128 << 10) - 1;

/// One order that agrees with that of the fields in each struct below a spec.
const ORDER: &str = "name nodes resources affinity timeout routerTimeouts minReplicas maxReplicas scaleTarget \
     scaleMetric tolerations nodeSelector nodeName serviceAccountName routerType steps \
     serviceName serviceUrl data mapPredictionsToInstances weight condition dependency serverRead \
     serverWrite serverIdle serviceClient limits requests claims request nodeAffinity podAffinity \
     podAntiAffinity requiredDuringSchedulingIgnoredDuringExecution \
     preferredDuringSchedulingIgnoredDuringExecution preference podAffinityTerm labelSelector \
     namespaces topologyKey namespaceSelector matchLabelKeys mismatchLabelKeys matchLabels \
     matchExpressions matchFields key operator values value effect tolerationSeconds";

/// The fields whose keys are the user's.
const MAPS: [&str; 5] = ["nodes", "limits", "requests", "nodeSelector", "matchLabels"];

pub(super) fn encode(spec: &GraphSpec) -> Result<String, String> {
    let mut spec = spec.clone();
    spec.max_replicas.take_if(|max| *max == 0);
    let resources = spec.resources.get_or_insert_default();
    for quantity in resources
        .limits
        .iter_mut()
        .chain(&mut resources.requests)
        .flat_map(|list| list.values_mut())
    {
        if let Ok(amount) = quantity.0.parse::<Amount>() {
            quantity.0 = amount.to_string();
        }
    }
    let mut text = write(&spec.to_json(), false);
    for unsafe_in_html in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(
            unsafe_in_html,
            &format!("\\u{:04x}", u32::from(unsafe_in_html)),
        );
    }
    match text.len() {
        ..=MAX_BYTES => Ok(text),
        size => Err(format!(
            "the graph is {size} bytes as JSON, and a router can be given at most {MAX_BYTES}"
        )),
    }
}

fn write(value: &Value, is_map: bool) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            Vec::from_iter(items.iter().map(|item| write(item, false))).join(",")
        ),
        Value::Object(fields) => {
            let holds_map = |name: &str| !is_map && MAPS.contains(&name);
            let is_empty = |name: &str, value: &Value| match value {
                Value::Object(entries) => entries.is_empty() && holds_map(name),
                Value::Array(items) => items.is_empty(),
                other => *other == "" || *other == false,
            };
            let mut fields = Vec::from_iter(
                fields
                    .iter()
                    .filter(|(name, value)| is_map || !is_empty(name, value)),
            );
            let rank = |name: &str| {
                if is_map {
                    None
                } else {
                    ORDER.split(' ').position(|known| known == name)
                }
            };
            fields.sort_by_cached_key(|(name, _)| (rank(name), *name));
            let fields = fields
                .iter()
                .map(|(name, value)| format!("{}:{}", json!(name), write(value, holds_map(name))));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        scalar => scalar.to_string(),
    }
}
