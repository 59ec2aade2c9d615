//! What is refused of caches and node groups.

use salver_plan::{View, admit};

use super::*;

#[test]
fn a_cache_is_refused_with_the_cause() {
    let live = one_node(&(cache("iris", "s3://m/iris", "gpu", "") + &consumer("red", "gpu")));
    let sized = |size: &str| cache("new", "s3://m/new", "gpu", "").replace("1Gi", size);
    for (manifest, cause) in [
        (
            cache("iris", "s3://m/other", "gpu", ""),
            "spec.sourceModelUri: cannot be changed",
        ),
        (
            cache("twin", "s3://m/iris", "gpu", ""),
            "LocalModelCache iris has this URI already",
        ),
        (
            cache("new", "pvc://claim", "gpu", ""),
            "must be a URI that can be downloaded",
        ),
        (
            cache("new", "--help", "gpu", ""),
            "must be a URI that can be downloaded",
        ),
        (
            cache("new", "s3://m/new", "../gpu", ""),
            "spec.nodeGroups[0]: is not the name of an object",
        ),
        (
            cache(&"n".repeat(64), "s3://m/new", "gpu", ""),
            "at most 63 characters",
        ),
        (
            cache("iris", "s3://m/iris", "cpu", ""),
            "the group gpu is in use by InferenceService user in namespace red",
        ),
        (
            sized("1025Mi"),
            "the model needs 1025Mi, and the group's storageLimit leaves 1Gi",
        ),
        (sized("-1"), "spec.modelSize: may not be negative"),
        (
            group("cpu", "-1Gi"),
            "spec.storageLimit: may not be negative",
        ),
    ] {
        assert!(
            live.admission_errors(&manifest).contains(cause),
            "{cause}: {}",
            live.admission_errors(&manifest)
        );
    }
    for manifest in [
        sized("1073741824"),
        cache("red/twin", "s3://m/iris", "gpu", ""),
    ] {
        assert_eq!(live.admission_errors(&manifest), "");
    }
    let shared = Live::new(&group("nfs", "1Gi").replace("local: {", "nfs: {server: s, "));
    assert!(
        shared
            .admission_errors(&cache("red/own", "s3://m/own", "nfs", ""))
            .contains("as any other is shared whole")
    );
}

#[test]
fn a_cache_in_use_cannot_be_deleted() {
    let live = one_node(
        &(cache("iris", "s3://m/a", "gpu", "")
            + &cache("red/iris", "s3://m/b", "gpu", "")
            + &consumer("red", "gpu")),
    );
    let errors = |kind, name| admit::validate_deletion(&key(kind, name), &View::new(&live)).errors;
    assert!(
        errors(Kind::ModelCache, "iris")[0]
            .message
            .contains("in use by InferenceService user in namespace red")
    );
    assert_eq!(errors(Kind::NamespaceModelCache, "red/iris"), []);
}

#[test]
fn check_reads_groups_before_caches_and_warns_of_what_will_do_nothing() {
    let manifests = cache("iris", "s3://m/iris", "gpu, absent", "") + &group("gpu", "1Mi");
    assert!(findings(&manifests, true).contains("storageLimit leaves 1Mi"));
    let warnings = findings(&manifests, false);
    assert!(
        warnings.contains("no LocalModelNodeGroup \"absent\"")
            && warnings.contains("localModel.enabled"),
        "{warnings}"
    );
}
