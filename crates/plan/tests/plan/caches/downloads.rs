//! The Jobs that fill a node's disk.

use super::*;

const ACCOUNT: &str = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: s3, namespace: kserve-localmodel-jobs}, secrets: [{name: keys}]}\n";
const SECRET: &str = "---\n{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: kserve-localmodel-jobs}, data: {HF_TOKEN: aHVzaA==}}\n";

/// Plans the node `a` and its list. Gives the plan of the list, and the state of each model.
fn pass(live: &mut Live) -> (Plan, Value) {
    live.pass(&key(Kind::Node, "a"));
    let list = key(Kind::ModelNode, "a");
    (live.pass(&list), live.get(&list)["status"]["modelStatus"].take())
}

fn pod(plan: &Plan) -> &Value {
    &plan.children[0].body["spec"]["template"]["spec"]
}

#[test]
fn caches_of_one_uri_share_a_job_which_goes_when_it_is_done() {
    let mut live = one_node(&(cache("iris", "s3://m/iris", "gpu", "") + &cache("red/own", "s3://m/iris", "gpu", "")));
    let (plan, _) = pass(&mut live);
    let [job] = &plan.children[..] else { panic!("{:?}", names(&plan)) };
    assert_eq!(pod(&plan)["nodeSelector"], json!({"kubernetes.io/hostname": "host-a"}));
    for (status, state) in [
        (json!({}), "ModelDownloadPending"),
        (json!({"failed": 1}), "ModelDownloadError"),
        (json!({"ready": 1}), "ModelDownloading"),
        (json!({"succeeded": 1}), "ModelDownloaded"),
    ] {
        live.patch(&job.key, json!({"status": status}));
        let (plan, states) = pass(&mut live);
        assert_eq!((plan.children, states), (vec![job.clone()], json!({"iris": state, "red/own": state})));
    }
    let (plan, _) = pass(&mut live);
    assert!(plan.prune && plan.children.is_empty() && plan.status.is_none());
}

#[test]
fn missing_credentials_fail_one_model_and_travel_by_reference_once_there() {
    let caches =
        cache("gated", "hf://org/gated", "gpu", "serviceAccountName: s3") + &cache("open", "hf://org/open", "gpu", "");
    let mut live = one_node(&caches);
    for (cause, cure) in [("the ServiceAccount \"s3\"", ACCOUNT), ("the Secret \"keys\"", SECRET)] {
        let (plan, states) = pass(&mut live);
        assert_eq!(states, json!({"gated": "ModelDownloadError", "open": "ModelDownloadPending"}));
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
            "workloadType: {workload}, container: {{name: own, image: {name}}}, supportedUriFormats: [{{prefix: 'hf://'}}]"
        );
        alpha("ClusterStorageContainer", &format!("name: {name}"), &spec)
    };
    let mut live = one_node(&(cache("iris", "hf://org/iris", "gpu", "") + &container("for-pods", "initContainer")));
    let (before, _) = pass(&mut live);
    assert_eq!(pod(&before)["containers"][0]["image"], Installation::default().image);

    live.add(&container("for-jobs", "localModelDownloadJob"));
    let (after, _) = pass(&mut live);
    assert_eq!(pod(&after)["containers"][0]["image"], "for-jobs");
    assert_eq!(pod(&after)["containers"][0]["args"], json!(["hf://org/iris", "/mnt/models"]));
    assert_ne!(names(&before), names(&after));
}

#[test]
fn a_uri_stays_text_and_long_names_fit() {
    let name = format!("{}.{}", "a".repeat(51), "b".repeat(11));
    let (plan, _) = pass(&mut one_node(&cache(&name, "https://host/$(HF_TOKEN)", "gpu", "")));
    assert_eq!(pod(&plan)["containers"][0]["args"][0], "https://host/$$(HF_TOKEN)");
    let job = &plan.children[0].key.name;
    assert!(job.len() <= 63 && !job.contains(".-"), "{job}");
}

#[test]
fn the_storage_limit_holds_back_a_download_and_evicts_nothing() {
    let mut live =
        one_node(&["old", "recent", "z"].map(|name| cache(name, &format!("s3://m/{name}"), "gpu", "")).concat());
    let (plan, states) = pass(&mut live);
    assert_eq!((plan.children.len(), &states["z"]), (2, &json!("ModelDownloadError")));
    assert_eq!(plan.failure.unwrap().message, "z: it does not fit in the storageLimit of LocalModelNodeGroup gpu");

    live.patch(&key(Kind::ModelNode, "a"), json!({"status": {"modelStatus": {"recent": "ModelDownloaded"}}}));
    live.add(&group("gpu", "1Gi"));
    assert_eq!(pass(&mut live).1["recent"], "ModelDownloaded");
}
