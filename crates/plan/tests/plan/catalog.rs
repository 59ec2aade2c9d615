//! A newer edition of a built-in runtime reaches a cluster, and restarts nothing.

use salver_api::{Kind, keys};
use salver_plan::{Key, View, catalog, digest};

use super::live::{Live, key};
use super::*;

fn built_in(live: &Live, name: &str) -> Value {
    let mut all = catalog::for_cluster(&View::new(live)).into_iter();
    all.find(|(_, it)| it["metadata"]["name"] == name)
        .unwrap()
        .1
}

/// A service that runs on an older edition of its runtime, and the present edition.
fn outdated() -> (Live, Key, Value) {
    let mut live = Live::new(&iris(MODEL));
    let entry = built_in(&live, "kserve-sklearnserver");
    let mut older = entry.clone();
    older["spec"]["containers"][0]["image"] = json!("older");
    older["metadata"]["annotations"][keys::CATALOG] = json!(digest(older["spec"].to_string()));
    live.put(Kind::ClusterServingRuntime, older);
    image(&mut live);
    (
        live,
        key(Kind::ClusterServingRuntime, "kserve-sklearnserver"),
        entry,
    )
}

/// The live image, and whether another is pending.
fn image(live: &mut Live) -> (Value, bool) {
    let plan = live.pass(&key(Kind::InferenceService, "iris"));
    let deployment = live.get(&key(Kind::Deployment, "iris-predictor"));
    (
        deployment.pointer(CONTAINER).unwrap()["image"].clone(),
        !plan.pending.is_empty(),
    )
}

#[test]
fn a_new_edition_is_pending_and_a_users_edit_is_carried_out() {
    let (mut live, runtime, entry) = outdated();
    let renewed = |live: &Live| live.with_view(&runtime, |it, _| catalog::renewed(it, &entry));
    live.put(runtime.kind, renewed(&live).unwrap());
    assert_eq!(renewed(&live), None);
    assert_eq!(
        [image(&mut live), image(&mut live)],
        [(json!("older"), true), (json!("older"), true)]
    );

    let own = json!({"containers": [{"name": "kserve-container", "image": "own"}]});
    live.patch(&runtime, json!({"spec": own}));
    assert_eq!(image(&mut live), (json!("own"), false));
}

#[test]
fn an_edited_entry_stays() {
    let (mut live, runtime, entry) = outdated();
    live.patch(&runtime, json!({"spec": {"disabled": true}}));
    assert_eq!(
        live.with_view(&runtime, |it, _| catalog::renewed(it, &entry)),
        None
    );
}

#[test]
fn no_entry_names_a_user_where_openshift_assigns_one() {
    let names_user = |live: &Live| {
        let all = catalog::for_cluster(&View::new(live));
        all.iter()
            .any(|(_, entry)| entry.to_string().contains("runAsUser"))
    };
    assert!(names_user(&Live::default()) && !names_user(&Live::new(neighbours::OPENSHIFT)));
}
