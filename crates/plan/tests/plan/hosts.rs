//! One host belongs to one service.

use salver_api::{Kind, keys};
use salver_plan::Key;

use super::live::{Live, alpha, key};
use super::*;

const HOST: &str = "fraud-eu-prod.example.com";

fn add(live: &mut Live, namespace: &str, name: &str) -> Key {
    let spec = "predictor: {containers: [{name: kserve-container, image: i}]}";
    live.add(&service(
        &format!("name: {name}, namespace: {namespace}"),
        spec,
    ));
    let service = key(Kind::InferenceService, &format!("{namespace}/{name}"));
    live.pass(&service);
    let available = json!({"status": {"availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"}]}});
    live.patch(
        &key(Kind::Deployment, &format!("{namespace}/{name}-predictor")),
        available,
    );
    service
}

/// Whether any child, or the status's URL or route, names the host.
fn has_host(live: &mut Live, service: &Key) -> bool {
    let (plan, status) = (live.pass(service), live.get(service)["status"].take());
    let mut all = plan
        .children
        .iter()
        .map(|child| child.to_json()["spec"].take())
        .chain([status["url"].clone(), status["annotations"].clone()]);
    all.any(|it| it.to_string().contains(HOST))
}

#[test]
fn the_later_service_gets_no_route_for_the_host_until_the_first_has_gone() {
    for (has_gateway, uses_gateway_api) in [(true, false), (true, true), (false, false)] {
        let mut live = Live::default();
        live.installation.has_gateway = has_gateway;
        live.configure("ingress", json!({"enableGatewayApi": uses_gateway_api}));
        let first = add(&mut live, "prod", "fraud-eu");
        assert!(has_host(&mut live, &first));
        let later = add(&mut live, "eu-prod", "fraud");
        assert_eq!(
            [has_host(&mut live, &later), has_host(&mut live, &first)],
            [false, true]
        );
        let conditions = live.get(&later)["status"]["conditions"].take();
        let ready = conditions
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["type"] == "Ready")
            .unwrap();
        assert_eq!(
            (&ready["status"], &ready["reason"]),
            (&json!("False"), &json!("HostTaken"))
        );
        assert!(ready["message"].as_str().unwrap().contains("prod/fraud-eu"));
        let routes = live
            .pass(&later)
            .children
            .into_iter()
            .filter(|child| child.key.kind == Kind::HttpRoute);
        assert!(
            routes
                .into_iter()
                .all(|route| route.to_json()["spec"]["hostnames"][0].is_string()),
            "no host means every host"
        );

        live.remove(&first);
        assert!(has_host(&mut live, &later));
        let state = live.get(&later)["metadata"]["annotations"][keys::STATE].to_string();
        assert!(!state.contains("yieldedHosts"), "{state}");
    }
}

#[test]
fn a_graph_yields_too() {
    let mut live = Live::default();
    add(&mut live, "prod", "fraud-eu");
    let steps = "nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://a'}]}}";
    live.add(&alpha(
        "InferenceGraph",
        "name: fraud, namespace: eu-prod",
        steps,
    ));
    let graph = key(Kind::Graph, "eu-prod/fraud");
    assert!(!has_host(&mut live, &graph));
    assert!(
        live.get(&graph)["status"]["conditions"]
            .to_string()
            .contains("HostTaken")
    );
}

#[test]
fn a_restore_in_the_other_order_gives_the_host_to_the_same_service() {
    let mut live = Live::default();
    let later = add(&mut live, "eu-prod", "fraud");
    let state = json!({"yieldedHosts": {HOST: "an earlier UID"}}).to_string();
    live.patch(
        &later,
        json!({"metadata": {"annotations": {keys::STATE: state}}, "status": null}),
    );
    assert!(!has_host(&mut live, &later));
    let first = add(&mut live, "prod", "fraud-eu");
    assert_eq!(
        [has_host(&mut live, &first), has_host(&mut live, &later)],
        [true, false]
    );
}

#[test]
fn a_stopped_service_keeps_its_host() {
    let mut live = Live::default();
    live.installation.has_gateway = false;
    let first = add(&mut live, "prod", "fraud-eu");
    live.pass(&first);
    let later = add(&mut live, "eu-prod", "fraud");
    live.patch(
        &first,
        json!({"metadata": {"annotations": {keys::STOP: "true"}}}),
    );
    live.pass(&first);
    live.pass(&first);
    assert!(live.get(&first)["status"]["url"].is_null() && !has_host(&mut live, &later));
    live.patch(
        &first,
        json!({"metadata": {"annotations": {keys::STOP: "false"}}}),
    );
    live.pass(&first);
    assert_eq!(live.get(&first)["status"]["url"], format!("http://{HOST}"));
}

#[test]
fn of_two_that_name_a_host_already_the_public_one_keeps_it() {
    let mut live = Live::default();
    let [private, public] = [("eu-prod", "fraud"), ("prod", "fraud-eu")]
        .map(|(namespace, name)| add(&mut live, namespace, name));
    live.patch(
        &private,
        json!({"metadata": {"labels": {keys::VISIBILITY_LABEL: "cluster-local"}}}),
    );
    for service in [&private, &public] {
        live.patch(
            service,
            json!({"status": {"url": format!("http://{HOST}")}}),
        );
    }
    assert!(has_host(&mut live, &public));
}
