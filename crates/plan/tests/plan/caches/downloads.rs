//! The Jobs that fill a node's disk.

use super::*;

const ACCOUNT: &str = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: s3, \
                       namespace: kserve-localmodel-jobs}, secrets: [{name: keys}]}\n";
const SECRET: &str = "---\n{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: \
                      kserve-localmodel-jobs}, data: {HF_TOKEN: aHVzaA==}}\n";

/// Plans the node `a` and its list. Gives the plan of the list, and the state of each model.
fn pass(live: &mut Live) -> (Plan, Value) {
    live.pass(&key(Kind::Node, "a"));
    let list = key(Kind::ModelNode, "a");
    (
        live.pass(&list),
        live.get(&list)["status"]["modelStatus"].take(),
    )
}

fn pod(plan: &Plan) -> Value {
    plan.children[0].to_json()["spec"]["template"]["spec"].take()
}

#[test]
fn a_job_goes_when_it_is_done() {
    let mut live = one_node(&cache("iris", "s3://m/iris", "gpu", ""));
    let (plan, _) = pass(&mut live);
    let [job] = &plan.children[..] else {
        panic!("{:?}", names(&plan))
    };
    assert_eq!(
        pod(&plan)["nodeSelector"],
        json!({"kubernetes.io/hostname": "host-a"})
    );
    for (status, state) in [
        (json!({}), "ModelDownloadPending"),
        (json!({"failed": 1}), "ModelDownloadError"),
        (json!({"ready": 1}), "ModelDownloading"),
        (json!({"succeeded": 1}), "ModelDownloaded"),
    ] {
        live.patch(&job.key, json!({"status": status}));
        let (plan, states) = pass(&mut live);
        assert_eq!(
            (plan.children, states),
            (vec![job.clone()], json!({"iris": state}))
        );
    }
    let (plan, _) = pass(&mut live);
    assert!(plan.prune && plan.children.is_empty() && plan.status.is_none());
}

#[test]
fn missing_credentials_fail_one_model_and_travel_by_reference_once_there() {
    let caches = cache("gated", "hf://org/gated", "gpu", "serviceAccountName: s3")
        + &cache("open", "hf://org/open", "gpu", "");
    let mut live = one_node(&caches);
    for (cause, cure) in [
        ("the ServiceAccount \"s3\"", ACCOUNT),
        ("the Secret \"keys\"", SECRET),
    ] {
        let (plan, states) = pass(&mut live);
        assert_eq!(
            states,
            json!({"gated": "ModelDownloadError", "open": "ModelDownloadPending"})
        );
        assert_eq!(
            plan.failure.unwrap().message,
            format!("gated: {cause} does not exist in namespace kserve-localmodel-jobs")
        );
        live.add(cure);
    }
    let (plan, _) = pass(&mut live);
    let token = json!({"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "HF_TOKEN"}}});
    assert_eq!(pod(&plan)["containers"][0]["env"], json!([token]));
}

#[test]
fn a_storage_container_for_jobs_makes_a_new_job() {
    let container = |name: &str, workload: &str| {
        let spec = format!(
            "workloadType: {workload}, container: {{name: own, image: {name}}}, \
             supportedUriFormats: [{{prefix: 'hf://'}}]"
        );
        alpha("ClusterStorageContainer", &format!("name: {name}"), &spec)
    };
    let mut live = one_node(
        &(cache("iris", "hf://org/iris", "gpu", "") + &container("for-pods", "initContainer")),
    );
    let (before, _) = pass(&mut live);
    assert_eq!(
        pod(&before)["containers"][0]["image"],
        Installation::default().image
    );

    live.add(&container("for-jobs", "localModelDownloadJob"));
    let (after, _) = pass(&mut live);
    assert_eq!(pod(&after)["containers"][0]["image"], "for-jobs");
    assert_eq!(
        pod(&after)["containers"][0]["args"],
        json!(["hf://org/iris", "/mnt/models"])
    );
    assert_ne!(names(&before), names(&after));

    live.remove(&key(Kind::ModelCache, "iris"));
    live.add(&cache("red/own", "hf://org/iris", "gpu", ""));
    assert_eq!(
        pod(&pass(&mut live).0)["containers"][0]["image"],
        "for-pods"
    );
}

#[test]
fn a_uri_stays_text_and_long_names_fit() {
    let name = format!("{}.{}", "a".repeat(51), "b".repeat(11));
    let (plan, _) = pass(&mut one_node(&cache(
        &name,
        "https://host/$(HF_TOKEN)",
        "gpu",
        "",
    )));
    assert_eq!(
        pod(&plan)["containers"][0]["args"][0],
        "https://host/$$(HF_TOKEN)"
    );
    let job = &plan.children[0].key.name;
    assert!(job.len() <= 63 && !job.contains(".-"), "{job}");
}

#[test]
fn the_storage_limit_holds_back_a_download_and_evicts_nothing() {
    let mut live = one_node(
        &["old", "recent", "z"]
            .map(|name| cache(name, &format!("s3://m/{name}"), "gpu", ""))
            .concat(),
    );
    let (plan, states) = pass(&mut live);
    assert_eq!(
        (plan.children.len(), &states["z"]),
        (2, &json!("ModelDownloadError"))
    );
    assert_eq!(
        plan.failure.unwrap().message,
        "z: it does not fit in the storageLimit of LocalModelNodeGroup gpu"
    );

    live.patch(
        &key(Kind::ModelNode, "a"),
        json!({"status": {"modelStatus": {"recent": "ModelDownloaded"}}}),
    );
    live.add(&group("gpu", "1Gi"));
    assert_eq!(pass(&mut live).1["recent"], "ModelDownloaded");
}

#[test]
fn each_namespace_downloads_into_a_folder_of_its_own_with_nothing_of_the_job_namespaces() {
    let own = |name: &str, rest: &str| cache(name, "s3://m/iris", "gpu", rest);
    let store = SECRET
        .replace("name: keys", "name: storage-config")
        .replace("HF_TOKEN: aHVzaA==", "s3: e30=");
    let caches = own("blue/own", "")
        + &own("red/own", "serviceAccountName: s3")
        + &own("tan/own", "storage: {key: s3}");
    let mut live = one_node(&(caches + ACCOUNT + SECRET + &store + &group("gpu", "3Gi")));
    let (plan, states) = pass(&mut live);
    assert_eq!(
        [&states["red/own"], &states["tan/own"]],
        ["ModelDownloadError"; 2]
    );
    assert_eq!(
        Vec::from_iter(plan.children.iter().map(|job| &*job.key.namespace)),
        ["blue"]
    );

    live.add(
        &[ACCOUNT, SECRET]
            .concat()
            .replace("kserve-localmodel-jobs", "red"),
    );
    assert_eq!(pass(&mut live).0.children.len(), 2);
    let [blue, red] = ["blue/own", "red/own"].map(|name| {
        let plan = live.pass(&key(Kind::NamespaceModelCache, name));
        plan.children[0].to_json()["spec"]["local"]["path"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert!(
        blue != red
            && blue.starts_with("/gpu/models/")
            && !blue.ends_with(&salver_plan::digest("s3://m/iris"))
    );
}

#[test]
fn a_tenants_job_cannot_pass_for_a_download() {
    let mut live = one_node(&cache("iris", "s3://m/iris", "gpu", ""));
    let mut forged = pass(&mut live).0.children.remove(0).to_json();
    forged["metadata"]["annotations"]["salver.dev/applied"] = json!("x");
    (forged["metadata"]["namespace"], forged["status"]) =
        (json!("a-team"), json!({"succeeded": 1}));
    live.add(&forged.to_string());
    assert_eq!(pass(&mut live).1["iris"], "ModelDownloadPending");
}
