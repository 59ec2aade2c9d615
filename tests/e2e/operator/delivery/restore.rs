//! After a restore, an export or an orphaning, the same caches are mounted and the same
//! TrainedModels listed.

use super::super::restore::restore;
use super::*;
use crate::support::previous_release;

const SERVICES: &str = "isvc,llmisvc";
const CACHES: &str = "localmodelcaches,localmodelnamespacecaches";
const GROUPS: &str = "localmodelnodegroups";

fn manifests() -> String {
    let caches = [
        cache("LocalModelCache", "iris"),
        cache("LocalModelNamespaceCache", "own"),
    ];
    [
        &caches[..],
        &[
            service("iris", "", ""),
            service("own", "", ""),
            CHAT.to_owned(),
        ],
    ]
    .concat()
    .join("\n---\n")
}

/// Each Deployment's template, and the folder behind each bound claim that has its owner.
fn mounted(cluster: &Cluster) -> Value {
    let templates = Vec::from_iter(
        list(cluster, "deployments")
            .into_iter()
            .map(|it| it["spec"]["template"].clone()),
    );
    let is_settled = |it: &Value| {
        it["status"]["phase"] == "Bound" && it["metadata"]["deletionTimestamp"].is_null()
    };
    let claims = list(cluster, "pvc").into_iter().filter(is_settled);
    let claims = claims.map(|it| {
        json!([
            it["metadata"]["name"],
            it["metadata"]["ownerReferences"][0]["name"]
        ])
    });
    let volumes = list(cluster, "pv")
        .into_iter()
        .filter(is_settled)
        .map(|it| it["spec"]["local"].clone());
    json!([templates, Vec::from_iter(claims), Vec::from_iter(volumes)])
}

#[test]
fn services_keep_their_caches_in_whichever_order_they_return() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    prepare(&cluster, "/models");
    for manifest in manifests().split("\n---\n") {
        cluster.apply(manifest);
        operator.settle();
    }
    let before = eventually("the claims to be bound", || {
        let found = mounted(&cluster);
        ensure(
            found[1].as_array().unwrap().len() == 3 && found[2].as_array().unwrap().len() == 4,
            &found,
        )
        .map(|()| found)
    });
    let await_same = || {
        eventually("the same mounts", || {
            ensure(mounted(&cluster) == before, mounted(&cluster))
        });
        assert_eq!(
            list(&cluster, "replicasets").len(),
            3,
            "no Deployment has had another template"
        );
    };
    let wipe = || {
        for kinds in [SERVICES, CACHES, GROUPS] {
            eventually("it to be unused", || {
                cluster.try_kubectl(&["delete", kinds, "--all"])
            });
        }
        await_made(&cluster, "pv,pvc,daemonsets,localmodelnodes", &[]);
        eventually("the pods to go", || {
            ensure(list(&cluster, "replicasets").is_empty(), "some are left")
        });
    };

    let claim = cluster.get("pvc", "iris-gpu")["metadata"]["uid"].take();
    cluster.kubectl(&[
        "delete",
        &format!("{GROUPS},{CACHES},{SERVICES}"),
        "--all",
        "--cascade=orphan",
    ]);
    operator.settle();
    cluster.apply(&node_group("gpu", "gpu", "/models"));
    for manifest in manifests().split("\n---\n") {
        cluster.apply(manifest);
        operator.settle();
    }
    await_same();
    assert_eq!(cluster.get("pvc", "iris-gpu")["metadata"]["uid"], claim);

    let exported = cluster.kubectl(&["get", &format!("{SERVICES},{CACHES},{GROUPS}"), "-oyaml"]);
    let [services, caches, groups, mut volumes] =
        [SERVICES, CACHES, GROUPS, "pv,pvc"].map(|it| list(&cluster, it));
    // Velero has them bind anew.
    for volume in &mut volumes {
        volume["metadata"]["annotations"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !key.starts_with("pv.kubernetes.io"));
        let claim = volume["spec"]
            .get_mut("claimRef")
            .and_then(Value::as_object_mut);
        claim.into_iter().for_each(|claim| {
            claim.retain(|field, _| ["name", "namespace"].contains(&field.as_str()))
        });
    }
    wipe();
    cluster
        .command("kubectl")
        .args(["create", "-f-"])
        .input(exported)
        .run();
    await_same();
    for order in [
        [&services, &caches, &groups, &volumes],
        [&volumes, &groups, &caches, &services],
    ] {
        wipe();
        for objects in order {
            restore(&cluster, objects);
            operator.settle();
        }
        await_same();
    }
    wipe();
}

#[test]
fn a_refused_model_does_not_evict_the_serving_one_and_models_go_only_with_a_real_deletion() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    cluster.apply(&[many("1Gi"), trained_model("serving", "many", "1Gi")].join("\n---\n"));
    await_listed(&cluster, &["serving"]);
    cluster.apply(&trained_model("refused", "many", "1Gi"));
    await_condition(
        &cluster,
        "tm/refused",
        "MemoryResourceAvailable",
        "False",
        "0 is left",
    );
    let await_same = || {
        await_condition(
            &cluster,
            "tm/serving",
            "MemoryResourceAvailable",
            "True",
            "",
        );
        await_condition(
            &cluster,
            "tm/refused",
            "MemoryResourceAvailable",
            "False",
            "",
        );
        await_listed(&cluster, &["serving"]);
    };

    cluster.kubectl(&["delete", "isvc/many", "--cascade=orphan"]);
    await_condition(
        &cluster,
        "tm/serving",
        "Ready",
        "False",
        "there is no InferenceService",
    );
    cluster.apply(&many("1Gi"));
    await_same();

    let [service, serving, refused] = [("isvc", "many"), ("tm", "serving"), ("tm", "refused")]
        .map(|(kind, name)| cluster.get(kind, name));
    for order in [
        [&service, &refused, &serving],
        [&refused, &serving, &service],
    ] {
        operator.settle();
        cluster.kubectl(&["delete", "isvc/many"]);
        assert_eq!(list(&cluster, "tm"), [] as [Value; 0]);
        for object in order {
            restore(&cluster, std::slice::from_ref(object));
            operator.settle();
        }
        await_same();
    }
}

#[test]
fn exported_models_all_stay() {
    let (Some(released), Some(cluster)) = (previous_release(), Cluster::with_controllers()) else {
        return;
    };
    let mut operator = Operator::install_with(released.as_ref(), &cluster, &[]);
    let names = Vec::from_iter((100..200).map(|number| format!("m{number}")));
    let models = names.iter().map(|name| trained_model(name, "many", "1Mi"));
    cluster.apply(&Vec::from_iter([many("1Gi")].into_iter().chain(models)).join("\n---\n"));
    operator.settle();
    assert!(cluster.get("tm", "m199")["metadata"]["ownerReferences"].is_array());

    // The first export is the last release's.
    for _ in 0..2 {
        let exported = cluster.kubectl(&["get", "tm,isvc", "-oyaml"]);
        cluster
            .command(SALVER)
            .args(["install", "--no-operator"])
            .run();
        operator = operator.restart(&[]);
        cluster.kubectl(&["delete", "isvc/many"]);
        assert_eq!(list(&cluster, "tm"), [] as [Value; 0]);
        cluster
            .command("kubectl")
            .args(["create", "-f-"])
            .input(exported)
            .run();
        await_listed(&cluster, &Vec::from_iter(names.iter().map(String::as_str)));
        operator.settle();
        assert!(
            list(&cluster, "tm")
                .iter()
                .all(|model| model["metadata"]["ownerReferences"].is_null())
        );
    }
}

#[test]
fn one_more_model_wakes_none_of_two_thousand() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    let names = Vec::from_iter((1000..3000).map(|number| format!("m{number}")));
    let models = names.iter().map(|name| trained_model(name, "many", "1Mi"));
    cluster
        .command("kubectl")
        .args(["create", "--validate=false", "-f-"])
        .input(Vec::from_iter(models).join("\n"))
        .run();
    deploy(&cluster, "many", &many("4Gi"));
    await_listed(&cluster, &Vec::from_iter(names.iter().map(String::as_str)));

    let before = operator.settle();
    cluster.apply(&trained_model("new", "many", "1Mi"));
    await_condition(&cluster, "tm/new", "MemoryResourceAvailable", "True", "");
    let passes = operator.settle() - before;
    assert!(passes < 25, "{passes} passes");
}
