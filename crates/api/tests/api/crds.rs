//! The CRDs fit `kubectl apply`, and the schemas say what KServe's say.

use std::collections::BTreeSet;
use std::process::Command;

use salver_api::Kind;
use salver_api::manifest::to_yaml;
use salver_api::schema::{Schema, crd};
use serde_json::{Value, json};

use crate::support::{have, note_left_out, pipe, repo, we_read};

fn crds() -> Vec<Value> {
    Kind::OURS.iter().map(|kind| crd(*kind).unwrap()).collect()
}

#[test]
fn each_fits_the_last_applied_annotation() {
    for crd in crds() {
        let sizes = [crd.to_string().len(), to_yaml([&crd]).len()];
        assert!(
            sizes.iter().all(|size| *size < 256 << 10),
            "{}: {sizes:?}",
            crd["metadata"]
        );
    }
}

#[test]
fn an_api_server_accepts_them() {
    if !["kubectl", "kube-apiserver", "etcd"].into_iter().all(have) {
        return;
    }
    let id = std::process::id().to_string();
    let folder = std::env::temp_dir().join(format!("salver-crds-{id}"));
    let cluster = |verb: &str, arguments: &[&str], input: &[u8]| {
        pipe(
            Command::new(repo("tests/testcluster"))
                .arg(verb)
                .arg(&folder)
                .args(arguments),
            input,
        )
    };
    let kubectl =
        |line: &str, input: &[u8]| cluster("exec", &Vec::from_iter(line.split(' ')), input);
    let apply = "kubectl apply --warnings-as-errors -f -";
    cluster("up", &["--bare", "--owner", &id], b"").unwrap();
    kubectl(apply, to_yaml(&crds()).as_bytes()).unwrap();
    // `kubectl wait` fails at once on a CRD that has no conditions yet.
    (0..20)
        .find_map(|_| kubectl("kubectl wait --for=condition=Established crd --all", b"").ok())
        .unwrap();
    kubectl(
        apply,
        &std::fs::read(repo("catalog/runtimes.yaml")).unwrap(),
    )
    .unwrap();
    // A pod's or a container's unknown field is left to the webhook, which this server lacks.
    let mut service = misspelt();
    kubectl(apply, service.to_string().as_bytes()).unwrap();
    service["spec"]["predictor"]["logger"] = json!({"URL": "http://sink"});
    let error = kubectl(apply, service.to_string().as_bytes()).unwrap_err();
    assert!(
        error.contains(r#"unknown field "spec.predictor.logger.URL""#),
        "{error}"
    );
    cluster("down", &[], b"").unwrap();
}

fn misspelt() -> Value {
    json!({
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {"name": "iris"},
        "spec": {"predictor": {"model": {"modelFormat": {"name": "sklearn"}, "storageURI": "s3://models/iris"}}},
    })
}

#[test]
fn a_misspelt_field_gets_the_right_name() {
    let errors = Schema::of_kind(Kind::InferenceService)
        .unwrap()
        .conform(&mut misspelt());
    let messages: Vec<_> = errors.iter().map(ToString::to_string).collect();
    assert_eq!(
        messages,
        ["spec.predictor.model.storageURI: unknown field; did you mean `storageUri`?"]
    );
}

/// One line for each thing that `node` says about the field at `path` and those below it.
fn facts(node: &Value, path: &str, into: &mut BTreeSet<String>) {
    for keyword in [
        "type",
        "default",
        "x-kubernetes-int-or-string",
        "x-kubernetes-list-map-keys",
    ] {
        into.extend(
            node.get(keyword)
                .map(|value| format!("{path} {keyword} {value}")),
        );
    }
    into.extend(
        node["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|choice| format!("{path} enum {choice}")),
    );
    for (name, field) in node["properties"].as_object().into_iter().flatten() {
        if !node["required"]
            .as_array()
            .is_some_and(|required| required.contains(&json!(name)))
        {
            into.insert(format!("{path}.{name} is optional"));
        }
        // The API server has its own schema for an object's metadata.
        if !(path.is_empty() && name == "metadata") {
            facts(field, &format!("{path}.{name}"), into);
        }
    }
    for inner in [&node["items"], &node["additionalProperties"]]
        .into_iter()
        .filter(|inner| inner.is_object())
    {
        facts(inner, &format!("{path}[]"), into);
    }
}

#[test]
fn the_schemas_cover_kserves() {
    let folder = repo("../shared/kserve/crds");
    if !folder.is_dir() {
        return note_left_out("KServe's CRDs are not in ../shared/kserve/crds");
    }
    let mut missing = Vec::new();
    let all = Kind::OURS.iter().zip(crds());
    for (kind, ours) in all.filter(|(kind, _)| kind.group() == Kind::GROUP) {
        let file = folder.join(format!("{}_{}.yaml", kind.group(), kind.plural()));
        let theirs = we_read(&std::fs::read(file).unwrap()).unwrap().remove(0);
        for field in ["/metadata/name", "/spec/names", "/spec/scope"] {
            assert_eq!(ours.pointer(field), theirs.pointer(field), "{kind} {field}");
        }
        let schemas = Schema::of_old_version(*kind)
            .into_iter()
            .chain(Schema::of_kind(*kind).cloned());
        for (index, schema) in schemas.enumerate() {
            let (ours, theirs) = (
                &ours["spec"]["versions"][index],
                &theirs["spec"]["versions"][index],
            );
            for field in ["name", "storage", "additionalPrinterColumns"] {
                assert_eq!(ours[field], theirs[field], "{kind} {field}");
            }
            let (mut wanted, mut present) = (BTreeSet::new(), BTreeSet::new());
            facts(&theirs["schema"]["openAPIV3Schema"], "", &mut wanted);
            facts(&schema.to_openapi(), "", &mut present);
            // Optional on paper only: KServe's webhook writes "" there, which its own enum refuses.
            // tests/parity shows it.
            wanted.retain(|fact| {
                ![".target.type is optional", ".metric.backend is optional"]
                    .iter()
                    .any(|end| fact.ends_with(end))
            });
            assert!(wanted.len() > 30);
            missing.extend(
                wanted
                    .difference(&present)
                    .map(|fact| format!("{kind} {}{fact}", ours["name"])),
            );
        }
    }
    assert!(
        missing.is_empty(),
        "{} missing:\n{}",
        missing.len(),
        missing.join("\n")
    );
}
