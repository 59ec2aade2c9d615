//! A workload keeps its live pod template until its own inputs change.

use salver_api::convert::metadata_of;
use salver_api::{Kind, keys};
use salver_plan::Key;
use salver_plan::rollout::Record;

use super::live::{Live, key};
use super::*;

const SERVER: &str = "supportedModelFormats: [{name: sklearn, autoSelect: true}], containers: [{name: kserve-container, image: own}]";

fn deployment(name: &str) -> Key {
    key(Kind::Deployment, name)
}

/// A predictor and a transformer, which another build of Salver has given one more argument each.
fn upgraded() -> (Live, Key) {
    let spec = format!(
        "predictor: {{{MODEL}}}, transformer: {{containers: [{{name: kserve-container, image: t}}]}}"
    );
    let mut live =
        Live::new(&(runtime("own", SERVER) + &service("name: iris, generation: 1", &spec)));
    let iris = key(Kind::InferenceService, "iris");
    live.pass(&iris);
    for name in ["iris-predictor", "iris-transformer"] {
        let mut record = json!(Record::of(&metadata_of(&live.get(&deployment(name)))));
        (record["planner"], record["planned"]) = (json!("earlier"), json!("other"));
        let pod = json!({"containers": [{"name": "kserve-container", "args": ["--old"]}]});
        let patch = json!({"metadata": {"annotations": {keys::TEMPLATE: record.to_string()}}, "spec": {"template": {"spec": pod}}});
        live.patch(&deployment(name), patch);
    }
    (live, iris)
}

/// Whether the predictor and the transformer still have their old templates.
fn kept(live: &mut Live, iris: &Key) -> [bool; 2] {
    let plan = live.pass(iris);
    ["iris-predictor", "iris-transformer"].map(|name| {
        let is_old = live.get(&deployment(name))["spec"]["template"]
            .to_string()
            .contains("--old");
        assert_eq!(
            plan.pending.iter().any(|child| child.key.name == name),
            is_old
        );
        is_old
    })
}

#[test]
fn an_edit_takes_the_new_template_of_the_workloads_that_it_concerns() {
    let spec = |spec: Value| {
        (
            Kind::InferenceService,
            "iris",
            json!({"metadata": {"generation": 2}, "spec": spec}),
        )
    };
    let metadata = |metadata: Value| {
        (
            Kind::InferenceService,
            "iris",
            json!({"metadata": metadata}),
        )
    };
    let cases = [
        (spec(json!({"predictor": {"maxReplicas": 3}})), [true, true]),
        (
            spec(json!({"predictor": {"canaryTrafficPercent": 10}})),
            [true, true],
        ),
        (
            metadata(json!({"annotations": {"salver.dev/idle-seconds": "9"}})),
            [true, true],
        ),
        (
            metadata(json!({"labels": {"helm.sh/chart": "iris-2"}})),
            [true, true],
        ),
        (
            spec(json!({"transformer": {"labels": {"a": "b"}}})),
            [true, false],
        ),
        (
            (
                Kind::ServingRuntime,
                "own",
                json!({"spec": {"labels": {"a": "b"}}}),
            ),
            [false, true],
        ),
        (metadata(json!({"labels": {"team": "b"}})), [false, false]),
    ];
    for ((kind, name, edit), expected) in cases {
        let (mut live, iris) = upgraded();
        assert_eq!(
            [kept(&mut live, &iris), kept(&mut live, &iris)],
            [[true, true]; 2]
        );
        live.patch(&key(kind, name), edit.clone());
        assert_eq!(
            [kept(&mut live, &iris), kept(&mut live, &iris)],
            [expected; 2],
            "{edit}"
        );
    }
}

#[test]
fn an_edit_that_is_made_during_an_upgrade_is_carried_out() {
    let (mut live, iris) = upgraded();
    live.patch(&iris, json!({"metadata": {"labels": {"team": "b"}}}));
    assert_eq!(kept(&mut live, &iris), [false, false]);

    let (mut live, iris) = upgraded();
    live.patch(
        &iris,
        json!({"metadata": {"generation": 2}, "spec": {"predictor": {"minReplicas": 2}}}),
    );
    assert_eq!(kept(&mut live, &iris), [true, true]);
}

#[test]
fn a_change_to_the_configuration_is_an_input() {
    let (mut live, iris) = upgraded();
    live.patch(&iris, json!({"metadata": {"annotations": {"note": "a"}}}));
    live.pass(&iris);
    live.configure(
        "inferenceService",
        json!({"serviceAnnotationDisallowedList": ["note"]}),
    );
    live.pass(&iris);
    assert_eq!(
        live.get(&deployment("iris-predictor"))["spec"]["template"]["metadata"]["annotations"]["note"],
        Value::Null
    );
}

#[test]
fn salvers_own_image_is_no_input() {
    let steps = "nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://a'}]}}";
    let (mut live, graph) = (
        Live::new(&live::alpha("InferenceGraph", "name: g", steps)),
        key(Kind::Graph, "g"),
    );
    let image = |live: &mut Live| {
        let pending = live.pass(&graph).pending.len();
        (
            live.get(&deployment("g"))
                .pointer(&format!("{CONTAINER}/image"))
                .cloned()
                .unwrap(),
            pending,
        )
    };
    let (first, _) = image(&mut live);
    live.installation.image = "salver:next".to_owned();
    assert_eq!(
        [image(&mut live), image(&mut live)],
        [(first.clone(), 1), (first, 1)]
    );

    let mut metadata = Default::default();
    Record::default().put(&mut metadata);
    let released = json!({"metadata": metadata});
    live.patch(&deployment("g"), released);
    assert_eq!(
        [image(&mut live), image(&mut live)],
        [(json!("salver:next"), 0), (json!("salver:next"), 0)]
    );
}

#[test]
fn no_child_repeats_a_tools_bookkeeping_or_a_credential() {
    let metadata = "name: iris, labels: {helm.sh/chart: a-1, team: a},
        annotations: {argocd.argoproj.io/tracking-id: a, argocd.argoproj.io/sync-wave: '1', meta.helm.sh/release-name: a}";
    let predictor =
        "model: {modelFormat: {name: sklearn}, storageUri: 'https://a.blob.core.windows.net/m?sig=hunter2'},
        logger: {mode: all, url: 'http://me:hunter2@sink'}";
    for extra in [
        String::new(),
        config("ingress", json!({"enableGatewayApi": true})),
        config("deploy", json!({"defaultDeploymentMode": "Knative"})),
    ] {
        let objects = render(&(service(metadata, &format!("predictor: {{{predictor}}}")) + &extra));
        for mut object in objects
            .0
            .into_iter()
            .filter(|object| object["kind"] != "Pod")
        {
            assert!(
                !object.to_string().contains("helm.sh") && !object.to_string().contains("argoproj"),
                "{object}"
            );
            if let Some(template) = object.pointer_mut("/spec/template").map(Value::take) {
                assert_eq!(
                    (
                        template.to_string().matches("hunter2").count(),
                        &template["metadata"]["labels"]["team"]
                    ),
                    (2, &json!("a"))
                );
            }
            assert!(!object.to_string().contains("hunter2"), "{object}");
        }
    }
}
