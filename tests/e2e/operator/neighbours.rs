//! What the cluster's other controllers and its users need of an install.

use super::*;

#[test]
fn kubernetes_own_roles_gain_the_kinds_and_no_status() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    cluster
        .command(SALVER)
        .args(["install", "--no-operator"])
        .run();
    for role in ["view", "edit", "admin"] {
        let flags = [format!("--clusterrole={role}"), format!("--user={role}")];
        cluster.kubectl(&["create", "rolebinding", role, &flags[0], &flags[1]]);
    }
    let may = |request: &str| {
        ["view", "edit", "admin"].map(|user| {
            let mut command = cluster.command("kubectl");
            command
                .args(["auth", "can-i", "--as", user])
                .args(request.split(' '));
            command.try_run().is_ok()
        })
    };
    for (request, expected) in [
        ("list llminferenceservices", [true, true, true]),
        ("create inferenceservices", [false, true, true]),
        ("create localmodelnamespacecaches", [false, false, true]),
        ("patch inferenceservices --subresource=status", [false; 3]),
        ("create clusterservingruntimes", [false; 3]),
    ] {
        eventually(request, || ensure(may(request) == expected, "it differs"));
    }
}

#[test]
fn a_group_whose_subgroups_change_is_made_anew() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let Some(()) = cluster.install_crds("leaderworkerset") else {
        return;
    };
    cluster.kubectl(&["create", "serviceaccount", "default"]);
    let _operator = Operator::install(&cluster, &[]);
    let (group, size) = (
        "leaderworkerset/chat-kserve-mn-prefill",
        "/spec/leaderWorkerTemplate/subGroupPolicy/subGroupSize",
    );
    let uid = |parallelism: &str, expected: Value| {
        let prefill = format!("prefill: {{worker: {{}}, parallelism: {{{parallelism}}}}}");
        cluster.apply(&llm::llm("chat", &prefill));
        await_field(&cluster, group, size, expected);
        cluster.kubectl(&["get", group, "-ojsonpath={.metadata.uid}"])
    };
    // LeaderWorkerSet's webhook would reject this as an update.
    assert_ne!(
        uid("data: 2, dataLocal: 1", json!(2)),
        uid("pipeline: 2", Value::Null)
    );
}

#[test]
fn a_bad_edit_of_an_llm_shows_while_its_old_pods_serve() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let Some(()) = cluster.install_crds("leaderworkerset") else {
        return;
    };
    cluster.kubectl(&["create", "serviceaccount", "default"]);
    let _operator = Operator::install(&cluster, &[]);
    let group = "worker: {}, parallelism: {pipeline: 2}";
    let worker = "/spec/leaderWorkerTemplate/workerTemplate";
    for (name, spec, workload, template) in [
        ("one", "", "deployment/one-kserve", "/spec/template"),
        ("many", group, "leaderworkerset/many-kserve-mn", worker),
    ] {
        let service = format!("llmisvc/{name}");
        let latest = |truth, text| {
            await_condition(&cluster, &service, "LatestDeploymentReady", truth, text);
            await_condition(&cluster, &service, "Ready", "True", "");
        };
        let report = |more: &[Value]| {
            let conditions = [&[llm::condition("Available", "True")], more].concat();
            llm::report(
                &cluster,
                "default",
                workload,
                json!({"conditions": conditions}),
            );
        };
        cluster.apply(&llm::llm(name, spec));
        report(&[]);
        latest("True", "");
        report(&["Progressing", "UpdateInProgress"].map(|it| llm::condition(it, "True")));
        latest("Unknown", "is rolling out");

        let (kind, child) = workload.split_once('/').unwrap();
        let labels =
            cluster.get(kind, child).pointer(template).unwrap()["metadata"]["labels"].clone();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels},
            "spec": {"containers": [{"name": "main", "image": "misspelt"}]}});
        cluster.apply(&pod.to_string());
        let waiting = json!({"waiting": {"reason": "ImagePullBackOff"}});
        let status =
            json!({"containerStatuses": [{"name": "main", "image": "misspelt", "state": waiting}]});
        llm::report(&cluster, "default", &format!("pod/{name}"), status);
        latest("False", "misspelt");
    }
}

#[test]
fn the_configuration_has_the_keys_that_kserves_client_reads() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let credentials = eventually("the ConfigMap", || {
        let words = "get -nkserve cm/inferenceservice-config -ojsonpath={.data.credentials}";
        cluster.try_kubectl(&Vec::from_iter(words.split(' ')))
    });
    let credentials: Value = serde_json::from_str(&credentials).unwrap();
    for key in [
        "/gcs/gcsCredentialFileName",
        "/s3/s3AccessKeyIDName",
        "/s3/s3SecretAccessKeyName",
    ] {
        assert!(
            credentials.pointer(key).is_some_and(Value::is_string),
            "{key}"
        );
    }
}

/// A CRD that takes any object.
fn open_crd(api_version: &str, kind: &str) -> String {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    crd.to_string()
}

/// A cluster on which a takeover always stops, since it has a kind that Salver lacks.
fn newer_kserve() -> Option<Cluster> {
    let cluster = Cluster::bare()?;
    cluster.apply(&open_crd("serving.kserve.io/v1beta1", "InferenceService"));
    cluster.apply(&open_crd("serving.kserve.io/v1alpha1", "Novel"));
    let newer = service("iris", "", "").replace("spec: {", "spec: {quantum: true, ");
    let objects =
        newer + "---\n{apiVersion: serving.kserve.io/v1alpha1, kind: Novel, metadata: {name: a}}";
    eventually("the CRDs", || cluster.try_apply(&objects));
    cluster.kubectl(&["create", "namespace", "kserve"]);
    Some(cluster)
}

fn refused_takeover(cluster: &Cluster, controller_metadata: &str) -> String {
    cluster.apply(
        &"{apiVersion: apps/v1, kind: Deployment, metadata: {name: kserve-controller-manager, namespace: kserve, MORE},
          spec: {selector: {matchLabels: &labels {control-plane: kserve-controller-manager}},
            template: {metadata: {labels: *labels}, spec: {containers: [{name: manager, image: kserve}]}}}}"
            .replace("MORE", controller_metadata),
    );
    let said = cluster.command(SALVER).arg("takeover").try_run();
    let said = said.unwrap_err();
    assert!(said.contains("stopped before changing anything"), "{said}");
    said
}

#[test]
fn a_takeover_names_what_a_newer_kserve_has_stored_and_stops() {
    let Some(cluster) = newer_kserve() else {
        return;
    };
    let said = refused_takeover(&cluster, "");
    for words in [
        "iris has what Salver would lose: spec.quantum: unknown field",
        "there are novels.serving.kserve.io",
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_takeover_stops_while_a_gitops_tool_would_undo_it() {
    let Some(cluster) = newer_kserve() else {
        return;
    };
    let argo = ("argoproj.io/v1alpha1", "Application");
    let helm = ("helm.toolkit.fluxcd.io/v2", "HelmRelease");
    let kustomize = ("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
    let tracked =
        |id: &str| format!("annotations: {{argocd.argoproj.io/tracking-id: '{id}:apps'}}");
    let flux = |group: &str| {
        let prefix = format!("{group}.toolkit.fluxcd.io");
        format!("labels: {{{prefix}/name: serving, {prefix}/namespace: default}}")
    };
    let objects = |mark: &str| refused_takeover(&cluster, mark).contains("serving would start");
    assert!(!objects(&tracked("serving")), "another cluster's Argo CD");
    for (api_version, kind) in [argo, helm, kustomize] {
        cluster.apply(&open_crd(api_version, kind));
    }
    let automated = "syncPolicy: {automated: {}}";
    let disabled = "syncPolicy: {automated: {enabled: false}}";
    for ((api_version, kind), mark, spec, expected) in [
        (argo, tracked("serving"), automated, true),
        (argo, tracked("default_serving"), automated, true),
        (argo, tracked("elsewhere_serving"), automated, false),
        (argo, tracked("serving"), disabled, false),
        (argo, tracked("serving"), "", false),
        (helm, flux("helm"), "", true),
        (helm, flux("helm"), "suspend: true", false),
        (kustomize, flux("kustomize"), "", true),
    ] {
        let manifest = format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: serving}}, spec: {{{spec}}}}}"
        );
        eventually("its CRD", || cluster.try_apply(&manifest));
        assert_eq!(objects(&mark), expected, "{mark} {manifest}");
    }
}
