//! A namespace's cache on its user's own claim.

use salver_plan::{Key, View, admit};

use super::*;

const FITS: &str = "accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}";

fn on_claim(name: &str, more: &str) -> String {
    let spec = format!("sourceModelUri: 's3://models', modelSize: 1Gi, pvcRef: shared, {more}");
    alpha(
        "LocalModelNamespaceCache",
        &format!("name: {name}, namespace: default"),
        &spec,
    )
}

fn claim(spec: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: shared}}, spec: {{{spec}}}}}\n"
    )
}

/// The reason of `Ready`, and the Job if one is planned.
fn pass(live: &mut Live, name: &str) -> (String, Option<Key>) {
    let cache = key(Kind::NamespaceModelCache, name);
    let job = live.pass(&cache).children.pop().map(|job| job.key);
    let reason = live.get(&cache)["status"]["conditions"][0]["reason"].take();
    (reason.as_str().unwrap().to_owned(), job)
}

/// The claim that admission gives a new service.
fn matched(live: &Live) -> Value {
    let (kind, mut service) = live::read(&iris(MODEL)).next().unwrap();
    admit::default(kind, &mut service, &View::new(live)).unwrap();
    service["metadata"]["annotations"]["internal.serving.kserve.io/localmodel-pvc-name"].take()
}

#[test]
fn one_job_fills_each_claim_and_only_then_do_services_mount_it() {
    let mut live = Live::new(&(on_claim("all", "") + &claim(FITS)));
    live.configure("localModel", json!({"enabled": true}));
    let job = pass(&mut live, "all").1.unwrap();
    let pod = live.get(&job)["spec"]["template"]["spec"].take();
    assert_eq!(
        pod["volumes"][0]["persistentVolumeClaim"]["claimName"],
        "shared"
    );
    let folder = format!("models/{}", salver_plan::digest("s3://models"));
    assert_eq!(pod["containers"][0]["volumeMounts"][0]["subPath"], folder);
    for (status, reason) in [
        (json!({}), "ImportPending"),
        (json!({"failed": 1}), "ImportFailed"),
        (json!({"ready": 1}), "ImportRunning"),
    ] {
        live.patch(&job, json!({"status": status}));
        assert_eq!(
            pass(&mut live, "all"),
            (reason.to_owned(), Some(job.clone()))
        );
        assert_eq!(matched(&live), Value::Null);
    }
    live.patch(&job, json!({"status": {"succeeded": 1}}));
    pass(&mut live, "all");
    live.remove(&job);
    live.installation.image = "salver:next".to_owned();
    assert_eq!(pass(&mut live, "all"), ("ImportSucceeded".to_owned(), None));
    assert_eq!(matched(&live), "shared");

    let another = json!({"metadata": {"annotations": {"salver.dev/imported": "an earlier claim"}}});
    live.patch(&key(Kind::NamespaceModelCache, "all"), another);
    assert_eq!(pass(&mut live, "all").0, "ImportPending");
}

#[test]
fn a_claim_that_cannot_hold_the_model_is_named() {
    for (others, reason) in [
        (String::new(), "PVCNotFound"),
        (
            claim(&format!("{FITS}, volumeMode: Block")),
            "UnsupportedVolumeMode",
        ),
        (
            claim(&FITS.replace("Many", "Once")),
            "UnsupportedAccessMode",
        ),
        (claim(&FITS.replace("1Gi", "1G")), "InsufficientCapacity"),
        (claim(FITS) + &on_claim("first", ""), "DestinationConflict"),
    ] {
        let mut live = Live::new(&(on_claim("second", "") + &others));
        assert_eq!(pass(&mut live, "second"), (reason.to_owned(), None));
    }
}

#[test]
fn a_cache_has_either_a_claim_or_node_groups() {
    let live = Live::new(&on_claim("all", ""));
    for (manifest, cause) in [
        (
            on_claim("all", "").replace("shared", "other"),
            "pvcRef: cannot be changed",
        ),
        (
            on_claim("both", "nodeGroups: [gpu]"),
            "together with nodeGroups",
        ),
        (on_claim("same", ""), "has this URI on that claim already"),
        (
            on_claim("none", "").replace("pvcRef: shared,", ""),
            "nodeGroups: is required",
        ),
        (
            on_claim("wide", "").replace("Namespace", ""),
            "only for a LocalModelNamespaceCache",
        ),
    ] {
        let errors = live.admission_errors(&manifest);
        assert!(errors.contains(cause), "{cause}: {errors}");
    }
}

#[test]
fn openshift_chooses_the_jobs_group() {
    for (others, group) in [("", json!(1000)), (neighbours::OPENSHIFT, Value::Null)] {
        let mut live = Live::new(&(on_claim("all", "") + &claim(FITS) + others));
        let job = pass(&mut live, "all").1.unwrap();
        assert_eq!(
            live.get(&job)["spec"]["template"]["spec"]["securityContext"]["fsGroup"],
            group
        );
    }
}
