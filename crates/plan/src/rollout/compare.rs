//! Whether a live pod template is a planned one, but for what the API server and Knative have
//! filled in.

use salver_api::quantity::Amount;
use serde_json::Value;

use crate::core::merge::is_unset;

/// It errs towards a difference, which only keeps a template that could have been written.
pub(super) fn is_same(live: &Value, planned: &Value) -> bool {
    same("", "", live, planned)
}

fn same<'a>(parent: &str, field: &str, live: &'a Value, planned: &'a Value) -> bool {
    match (live, planned) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let names = |value: &'a Value| {
                value
                    .as_object()
                    .into_iter()
                    .flat_map(|fields| fields.keys())
            };
            let mut all = names(live).chain(names(planned).filter(|name| live.get(name).is_none()));
            all.all(|name| same(field, name, &live[name], &planned[name]))
        }
        (Value::Array(live), Value::Array(planned)) => {
            live.len() == planned.len()
                && live
                    .iter()
                    .zip(planned)
                    .all(|(live, planned)| same("", field, live, planned))
        }
        (live, Value::Null) => is_unset(field, live) || is_default(field, live),
        (Value::Null, planned) => is_unset(field, planned),
        (Value::String(live), Value::String(planned))
            if matches!(parent, "limits" | "requests") =>
        {
            let canonical =
                |text: &str| text.parse::<Amount>().map(|amount| amount.to_string()).ok();
            canonical(live) == canonical(planned)
        }
        _ => live == planned,
    }
}

fn is_default(field: &str, value: &Value) -> bool {
    match field {
        // The first follows from the image, and the second repeats `serviceAccountName`.
        "imagePullPolicy" | "serviceAccount" => true,
        "apiVersion" => value == "v1",
        "containerConcurrency" | "port" => value == 0,
        "defaultMode" => value == 0o644,
        "divisor" => value == "0",
        "dnsPolicy" => value == "ClusterFirst",
        "enableServiceLinks" => value == false,
        "expirationSeconds" => value == 3600,
        "failureThreshold" => value == 3,
        "name" => value == "user-container",
        "path" => value == "/",
        "periodSeconds" => value == 10,
        "protocol" => value == "TCP",
        "restartPolicy" => value == "Always",
        "schedulerName" => value == "default-scheduler",
        "scheme" => value == "HTTP",
        "subGroupPolicyType" => value == "LeaderWorker",
        "successThreshold" => value == 1,
        "terminationGracePeriodSeconds" => value == 30,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        "timeoutSeconds" => value == 1 || value == 300,
        "volumeMode" => value == "Filesystem",
        _ => false,
    }
}
