//! InferenceGraph, where tests/parity has nothing to compare with.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use salver_api::Kind;
use salver_api::graph::{MAX_DEPTH, MAX_STEPS};

use super::live::{Live, alpha, key};
use super::*;

const FAR: &str = "{serviceUrl: 'http://far.test'}";

fn graph(metadata: &str, nodes: &str) -> String {
    alpha(
        "InferenceGraph",
        &format!("name: chain, {metadata}"),
        &format!("nodes: {{{nodes}}}"),
    )
}

fn node(name: &str, kind: &str, steps: &str) -> String {
    format!("{name}: {{routerType: {kind}, steps: [{steps}]}},")
}

fn name(index: usize) -> String {
    if index == 0 {
        "root".to_owned()
    } else {
        format!("n{index}")
    }
}

/// Each node names the next `width` times.
fn ladder(kind: &str, depth: usize, width: usize) -> String {
    let steps = |index: usize| {
        if index + 1 == depth {
            FAR.to_owned()
        } else {
            format!("{{nodeName: {}}}", name(index + 1))
        }
    };
    graph(
        "",
        &String::from_iter(
            (0..depth).map(|index| node(&name(index), kind, &vec![steps(index); width].join(","))),
        ),
    )
}

#[test]
fn depth_fan_out_and_size_are_limited() {
    assert_eq!(findings(&ladder("Sequence", MAX_DEPTH, 1), true), "");
    assert_fails(
        &ladder("Sequence", MAX_DEPTH + 1, 1),
        "nests more than 64 nodes deep",
    );
    assert_fails(
        &ladder("Sequence", 1500, 1),
        "nests more than 64 nodes deep",
    );
    assert_eq!(findings(&ladder("Ensemble", 11, 2), true), "");
    assert_fails(
        &ladder("Ensemble", 60, 2),
        &format!("8190 steps for one request; the limit is {MAX_STEPS}"),
    );
    assert_eq!(
        findings(&ladder("Switch", 60, 2), true),
        "",
        "a Switch runs one of its steps"
    );
    assert_fails(
        &ladder("Switch", 1, 5000),
        "a router can be given at most 131071",
    );
}

#[test]
fn a_mistake_is_named_and_a_url_is_not_quoted() {
    let misspelt =
        node("root", "Sequence", "{nodeName: clasify}") + &node("classify", "Sequence", FAR);
    assert_fails(
        &graph("", &misspelt),
        r#"root.steps[0].nodeName: there is no node "clasify"; did you mean `classify`?"#,
    );
    for (step, cause) in [
        (
            "{serviceUrl: 'me:hunter2@far.test'}",
            "serviceUrl: starts with neither http:// nor https://",
        ),
        (
            "{serviceUrl: 'http://me:hunter2@far.test:http'}",
            "serviceUrl: is not a valid URL: invalid port number",
        ),
        (
            "{serviceUrl: 'http://far.test', condition: 'a.#(b'}",
            "condition: is not a GJSON path",
        ),
    ] {
        let errors = findings(&graph("", &node("root", "Switch", step)), true);
        assert!(
            errors.contains(cause) && !errors.contains("hunter2"),
            "{errors}"
        );
    }
    let steps = "{serviceUrl: 'http://me:hunter2@far.test', condition: a}, {condition: a, \
                 nodeName: pick, data: $response.a, weight: 1}";
    let warnings = findings(
        &graph(
            "",
            &(node("root", "Sequence", steps) + &node("pick", "Switch", FAR)),
        ),
        false,
    );
    let fields = Vec::from_iter(
        warnings
            .lines()
            .map(|line| &line["spec.nodes.".len()..line.find(':').unwrap()]),
    );
    let root =
        ["[0].condition", "[1].weight", "[1].data"].map(|field| format!("root.steps{field}"));
    assert_eq!(
        (fields[0], &fields[1..]),
        (
            "pick.steps[0].condition",
            &root.each_ref().map(String::as_str)[..]
        )
    );
    assert!(!warnings.contains("hunter2"));
}

#[test]
fn salvers_image_is_the_router_and_our_annotations_stay_out_of_its_pod() {
    let annotations = "salver.dev/example-request: a, \
                       kubectl.kubernetes.io/last-applied-configuration: b, note: c";
    let metadata = format!(
        "annotations: {{{annotations}}}, labels: {{serving.kserve.io/inferenceservice: iris}}"
    );
    let objects = render(&graph(&metadata, &node("root", "Sequence", FAR)));
    let template = &objects.at("Deployment/chain", "/spec/template")["metadata"];
    assert_eq!(
        objects.at("Pod/chain", "/spec/containers/0/image"),
        &json!(Installation::default().image)
    );
    assert_eq!(template["annotations"], json!({"note": "c"}));
    assert_eq!(
        template["labels"],
        json!({"app": "isvc.chain", "serving.kserve.io/inferencegraph": "chain"})
    );
}

#[test]
fn a_running_graph_stays_in_its_mode_until_it_names_another() {
    let (mut live, chain) = (
        Live::new(&graph("", &node("root", "Sequence", FAR))),
        key(Kind::Graph, "chain"),
    );
    let kinds = |live: &mut Live| {
        Vec::from_iter(
            live.pass(&chain)
                .children
                .iter()
                .map(|child| child.key.kind),
        )
    };
    let standard = [
        Kind::Service,
        Kind::Deployment,
        Kind::HorizontalPodAutoscaler,
    ];
    assert_eq!(kinds(&mut live), standard);
    live.configure("deploy", json!({"defaultDeploymentMode": "Knative"}));
    assert_eq!(kinds(&mut live), standard);
    live.patch(
        &chain,
        json!({"metadata": {"annotations": {"serving.kserve.io/deploymentMode": "Knative"}}}),
    );
    assert_eq!(kinds(&mut live), [Kind::KnativeService]);
}

#[test]
fn a_cycle_that_kserve_admitted_is_reported_and_nothing_is_pruned() {
    let live = Live::new(&graph("", &node("root", "Sequence", "{nodeName: root}")));
    let plan = live.plan(&key(Kind::Graph, "chain")).unwrap();
    assert!(!plan.prune && plan.children.is_empty());
    let ready = &plan.status.unwrap()["conditions"][1];
    assert_eq!(
        [&ready["type"], &ready["status"], &ready["reason"]],
        ["Ready", "False", "InvalidSpec"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exactly_the_graphs_with_a_cycle_are_refused(edges in prop::collection::vec(prop::collection::vec(0..12usize, 0..3), 5)) {
        let step = |to: &usize| if *to < edges.len() { format!("{{nodeName: {}}}", name(*to)) } else { FAR.to_owned() };
        let nodes = edges.iter().enumerate().map(|(from, to)| node(&name(from), "Ensemble", &Vec::from_iter(to.iter().map(step)).join(",")));
        // A walk with as many edges as there are nodes has come back to one.
        let onward = |at: Vec<usize>, _| at.iter().flat_map(|at| &edges[*at]).copied().filter(|to| *to < edges.len()).collect();
        let has_cycle = !(0..edges.len()).fold(Vec::from_iter(0..edges.len()), onward).is_empty();
        let errors = Live::default().admission_errors(&graph("", &String::from_iter(nodes)));
        prop_assert_eq!((errors.contains("cycle"), errors.is_empty()), (has_cycle, !has_cycle));
    }
}
