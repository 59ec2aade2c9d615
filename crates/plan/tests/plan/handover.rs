//! Services that were KServe's, and what it would do to them if it got them back.

use salver_api::{Kind, keys};
use salver_plan::handover::{self, Effect};
use salver_plan::{Key, Plan};
use serde_json::{Value, json};

use super::live::{Live, key};
use super::{runtime, service};

const SERVER: &str =
    "supportedModelFormats: [{name: own}], containers: [{name: kserve-container, image: own}]";
const OWN: &str = "model: {modelFormat: {name: own}, runtime: own, storageUri: 's3://models/iris'}";

/// A service whose children carry no digest, as KServe's do not, with another image and URL than
/// Salver would give.
fn adopted() -> (Live, Key) {
    let manifest = service(
        "name: iris, generation: 1",
        &format!("predictor: {{{OWN}}}"),
    );
    let (mut live, iris) = (
        Live::new(&(runtime("own", SERVER) + &manifest)),
        key(Kind::InferenceService, "iris"),
    );
    live.pass(&iris);
    let theirs = json!({"containers": [{"name": "kserve-container", "image": "theirs"}]});
    let unmarked = json!({"metadata": {"annotations": {keys::TEMPLATE: null}}, "spec": {"template": {"spec": theirs}}});
    live.patch(&key(Kind::Deployment, "iris-predictor"), unmarked);
    live.remove(&key(Kind::HorizontalPodAutoscaler, "iris-predictor"));
    let plan = live.plan(&iris).unwrap();
    let mark = live.with_view(&iris, |owner, view| handover::mark(owner, &plan, view));
    live.patch(
        &iris,
        json!({"status": {"url": "http://theirs", "annotations": {keys::ADOPTED: mark}}}),
    );
    (live, iris)
}

fn written(plan: &Plan) -> Vec<Kind> {
    plan.children.iter().map(|child| child.key.kind).collect()
}

#[test]
fn an_adopted_service_keeps_its_children_its_url_and_its_lack_of_a_scaler() {
    let (mut live, iris) = adopted();
    live.configure("ingress", json!({"ingressDomain": "other.org"}));
    live.patch(
        &iris,
        json!({"metadata": {"annotations": {keys::LAST_APPLIED: "{}"}}}),
    );
    let plan = live.pass(&iris);
    assert_eq!((written(&plan), plan.deferred.children.len()), (vec![], 3));
    assert!(plan.kept.contains(&key(Kind::Deployment, "iris-predictor")));
    assert_eq!(live.get(&iris)["status"]["url"], "http://theirs");
    assert_eq!(live.plan(&iris).unwrap().status, None);

    live.remove(&key(Kind::Service, "iris-predictor"));
    assert_eq!(written(&live.plan(&iris).unwrap()), [Kind::Service]);
}

#[test]
fn an_edit_to_the_service_or_its_runtime_ends_the_adoption_for_good() {
    let edits = [
        (
            Kind::InferenceService,
            "iris",
            json!({"metadata": {"generation": 2}}),
        ),
        (
            Kind::InferenceService,
            "iris",
            json!({"metadata": {"labels": {"team": "a"}}}),
        ),
        (
            Kind::InferenceService,
            "iris",
            json!({"metadata": {"annotations": {"note": "a"}}}),
        ),
        (
            Kind::ServingRuntime,
            "own",
            json!({"spec": {"labels": {"new": "yes"}}}),
        ),
    ];
    for (kind, name, edit) in edits {
        let (mut live, iris) = adopted();
        live.patch(&key(kind, name), edit.clone());
        assert!(
            written(&live.pass(&iris)).contains(&Kind::Deployment),
            "{edit}"
        );
        assert_eq!(
            live.get(&iris)["status"]["annotations"][keys::ADOPTED],
            Value::Null
        );
    }
}

#[test]
fn only_a_change_to_what_the_pods_are_made_from_restarts_an_adopted_service() {
    let image_after = |edit: Value| {
        let (mut live, iris) = adopted();
        live.patch(&iris, edit);
        (0..2).for_each(|_| drop(live.pass(&iris)));
        let image = live.get(&key(Kind::Deployment, "iris-predictor"))["spec"]["template"]["spec"]
            ["containers"][0]["image"]
            .take();
        (
            image.as_str().unwrap().to_owned(),
            live.get(&iris)["status"]["annotations"][keys::ADOPTED].is_string(),
        )
    };
    let annotated =
        |key: &str, value: &str| image_after(json!({"metadata": {"annotations": {key: value}}}));
    assert_eq!(
        annotated("salver.dev/idle-seconds", "5"),
        ("theirs".into(), true)
    );
    assert_eq!(
        annotated("argocd.argoproj.io/sync-wave", "5"),
        ("theirs".into(), true)
    );
    assert_eq!(
        annotated("salver.dev/gateway", "true"),
        ("theirs".into(), false)
    );
    assert_eq!(
        annotated("salver.dev/auth", "required"),
        ("theirs".into(), false)
    );
    let scaled = json!({"metadata": {"generation": 2}, "spec": {"predictor": {"maxReplicas": 3}}});
    assert_eq!(image_after(scaled), ("theirs".into(), false));
    assert_eq!(annotated("note", "a"), ("own".into(), false));
}

#[test]
fn a_mark_of_the_last_release_still_counts() {
    let (mut live, iris) = adopted();
    live.patch(
        &iris,
        json!({"metadata": {"labels": {"helm.sh/chart": "a-1"}}}),
    );
    let own = salver_plan::digest(r#"[1,{"helm.sh/chart":"a-1"},{}]"#);
    let mark =
        json!({"own": own, "inputs": [], "lacks": ["HorizontalPodAutoscaler iris-predictor"]});
    live.patch(
        &iris,
        json!({"status": {"annotations": {keys::ADOPTED: mark.to_string()}}}),
    );
    assert_eq!(written(&live.pass(&iris)), []);
    live.patch(
        &iris,
        json!({"metadata": {"labels": {"helm.sh/chart": "a-2"}}}),
    );
    assert_eq!(written(&live.pass(&iris)), []);
}

#[test]
fn a_runtime_that_is_deleted_and_made_again_restarts_nothing() {
    let (mut live, iris) = adopted();
    live.remove(&key(Kind::ServingRuntime, "own"));
    assert!(live.pass(&iris).failure.is_some());
    live.add(&runtime("own", SERVER));
    assert_eq!(written(&live.pass(&iris)), []);
}

#[test]
fn the_forecast_names_a_better_runtime_that_kserve_would_move_to() {
    let automatic = |name: &str, priority: u8| {
        runtime(
            name,
            &SERVER.replace(
                "{name: own}",
                &format!("{{name: own, autoSelect: true, priority: {priority}}}"),
            ),
        )
    };
    let manifest = service(
        "name: iris, generation: 1",
        &format!("predictor: {{{}}}", OWN.replace("runtime: own,", "")),
    );
    let (mut live, iris) = (
        Live::new(&(automatic("old", 1) + &manifest)),
        key(Kind::InferenceService, "iris"),
    );
    live.pass(&iris);
    assert_eq!(live.with_view(&iris, handover::forecast), []);
    live.add(&automatic("new", 2));
    live.pass(&iris);
    assert!(
        live.with_view(&iris, handover::forecast)[0]
            .cause
            .contains("moves it to ServingRuntime new")
    );
}

#[test]
fn the_forecast_names_what_kserve_would_do_differently() {
    let forecast = |metadata: &str, predictor: &str, of_runtime: &str| {
        let manifest = service(
            &format!("name: iris, {metadata}"),
            &format!("predictor: {{{OWN}, {predictor}}}"),
        );
        let mut live = Live::new(&(runtime("own", &format!("{SERVER}, {of_runtime}")) + &manifest));
        let iris = key(Kind::InferenceService, "iris");
        live.pass(&iris);
        Vec::from_iter(
            live.with_view(&iris, handover::forecast)
                .into_iter()
                .map(|risk| risk.effect),
        )
    };
    assert_eq!(forecast("", "", ""), []);
    assert_eq!(forecast("", "hostIPC: true", "hostIPC: true"), []);
    assert_eq!(forecast("", "", "hostIPC: true"), [Effect::Restart]);
    assert_eq!(
        forecast("annotations: {salver.dev/idle-seconds: '5'}", "", ""),
        [Effect::Restart]
    );
    let class = "annotations: {serving.kserve.io/autoscalerClass: hpa}";
    assert_eq!(
        forecast(class, "scaleMetric: rps", ""),
        [Effect::FailToUpdate]
    );

    let server = SERVER.replace(
        "name: kserve-container",
        "name: kserve-container, args: [--port=1]",
    );
    let model = OWN.replace("modelFormat", "args: [--port=2], modelFormat");
    let mut live = Live::new(
        &(runtime("own", &server) + &service("name: iris", &format!("predictor: {{{model}}}"))),
    );
    let iris = key(Kind::InferenceService, "iris");
    live.pass(&iris);
    assert!(
        live.with_view(&iris, handover::forecast)[0]
            .cause
            .contains("the runtime's flags")
    );
    let moved = json!({"metadata": {"annotations": {salver_api::keys::internal::CACHE_CLAIM: "iris-gpu-0123abcd"}}});
    live.patch(
        &key(Kind::Deployment, "iris-predictor"),
        json!({"spec": {"template": moved}}),
    );
    assert!(
        live.with_view(&iris, handover::forecast)
            .iter()
            .any(|risk| risk.cause.contains("first claim"))
    );
}
