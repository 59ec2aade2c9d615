//! Whether a live object still holds everything that was applied to it.

use salver_plan::merge::{is_unset, list_key};
use serde_json::Value;

/// What others have added, and what the API server has filled in, is no drift.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    field_covers("", live, wanted)
}

fn field_covers(field: &str, live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        // One more term would select other pods.
        _ if field == "selector" => live == wanted,
        (_, Value::Object(wanted)) => wanted
            .iter()
            .all(|(field, wanted)| field_covers(field, &live[field], wanted)),
        // Others may add items to a list that merges by key.
        (Value::Array(live), Value::Array(wanted))
            if list_key(field).is_some() || field == "ownerReferences" =>
        {
            // Each search starts where the last one ended, so lists in the same order take one
            // pass.
            let mut start = 0;
            wanted.iter().all(|wanted| {
                let found = (start..live.len())
                    .chain(0..start)
                    .find(|at| covers(&live[*at], wanted));
                found.inspect(|at| start = at + 1).is_some()
            })
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live
                    .iter()
                    .zip(wanted)
                    .all(|(live, wanted)| covers(live, wanted))
        }
        (Value::Null, wanted) => wanted.is_null() || is_unset(field, wanted),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn additions_by_others_are_no_drift_and_edits_are() {
        let wanted = json!({"env": [{"name": "A", "value": ""}], "args": ["x"], "resources": {}});
        assert!(covers(
            &json!({"env": [{"name": "B"}, {"name": "A"}], "args": ["x"], "tty": true}),
            &wanted
        ));
        assert!(!covers(
            &json!({"env": [{"name": "A", "value": "1"}], "args": ["x"]}),
            &wanted
        ));
        assert!(!covers(
            &json!({"env": [{"name": "A"}], "args": ["x", "y"]}),
            &wanted
        ));
        assert!(!covers(&json!({"args": ["x"]}), &wanted));
        assert!(!covers(
            &json!({}),
            &json!({"allowPrivilegeEscalation": false})
        ));
        assert!(!covers(
            &json!({"selector": {"app": "a", "more": "b"}}),
            &json!({"selector": {"app": "a"}})
        ));
    }
}
