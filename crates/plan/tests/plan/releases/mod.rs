//! Releases of both kinds of service, from an edit to its promotion or its rollback.

mod story;

use salver_api::gateway::{Component, REVISION, SCALING, ServiceRoute, pod_group};
use salver_api::release::CheckResult::{self, Failed, Passed, Undecided};
use salver_api::release::{Assessment, Check, Phase, ReleaseStatus, VersionFigures};
use salver_api::{Kind, StringMap, keys};
use salver_plan::Key;

use self::story::{RUNTIME, Story, rollout_policy};
use super::exposure::{chat, policy, stock_cluster};
use super::gateway::GATEWAY;
use super::live::{Live, key};
use super::restore::exported;
use super::*;

const KINDS: [Kind; 2] = [Kind::InferenceService, Kind::LlmService];

#[test]
fn an_edit_gets_copies_and_then_each_step_before_it_is_promoted() {
    for kind in KINDS {
        let mut story = Story::new(kind, "copies: {}, steps: [10, 50]");
        assert_eq!(
            (story.serves(), story.status()),
            ("one 100".into(), Default::default())
        );
        let stable = story.deployment(0).unwrap()["spec"].take();
        story.can_start = false;
        story.edit("two");
        assert_eq!(
            (story.serves(), story.component().trial),
            ("one 100, two 0".into(), None)
        );
        story.can_start = true;
        story.settle();
        assert!(story.component().trial.unwrap().is_copying);
        story.wait(1000);
        assert_eq!(
            story.latest(),
            "Unknown AwaitingTraffic revision R gets copies of requests, and waits for requests"
        );
        story.hear(Undecided);
        assert!(
            story
                .latest()
                .ends_with("waits for more requests: errors: so many")
        );
        assert_eq!(story.serves(), "one 100, two 0");
        story.hear(Passed);
        assert_eq!(story.serves(), "one 90, two 10");
        story.wait(1000);
        assert_eq!(
            story.serves(),
            "one 90, two 10",
            "the last step's evidence counts no more"
        );

        story.can_start = false;
        story.hear(Passed);
        assert_eq!(
            story.serves(),
            "one 90, two 10",
            "it waits for the pods of the next step"
        );
        let replicas = story.deployment(1).unwrap()["spec"]["replicas"].take();
        assert_eq!(replicas, if kind == Kind::LlmService { 2 } else { 1 });
        story.can_start = true;
        story.settle();
        assert_eq!(story.serves(), "one 50, two 50");
        assert_eq!(story.deployment(0).unwrap()["spec"], stable);

        let revision = story.revision();
        story.hear(Passed);
        assert_eq!(
            (story.serves(), story.deployment(1)),
            ("two 100".into(), None)
        );
        assert_eq!(
            story.deployment(0).unwrap()["metadata"]["annotations"][REVISION],
            revision
        );
        assert!(story.latest().starts_with("True"));
        assert_eq!(story.status().assessments[0].result(), Passed);
        story.events.retain(|it| it.starts_with("Releas"));
        assert_eq!(
            story.events,
            ["Releasing", "Releasing", "Releasing", "ReleasePromoted"]
        );
    }
}

#[test]
fn a_step_takes_its_time_to_pass_and_none_to_fail() {
    let mut story = Story::edited(Kind::InferenceService, "stepSeconds: 100");
    story.hear(Passed);
    assert!(
        story
            .latest()
            .ends_with("gets 10% of the requests, and has passed so far")
    );
    assert_eq!(story.live.pass(&story.key).again.unwrap().as_secs(), 40);
    story.wait(40);
    assert_eq!(story.serves(), "one 75, two 25");
    story.hear(Failed);
    assert_eq!(story.serves(), "one 100, two 0");
}

#[test]
fn latency_fails_a_step_only_at_its_end() {
    let mut story = Story::edited(Kind::InferenceService, "stepSeconds: 100");
    story.hear(Undecided);
    let check = &mut story.live.assessments[0].checks[0];
    (check.name, check.result) = ("latency".to_owned(), Failed);
    story.wait(39);
    assert!(story.latest().ends_with("is too slow so far"));
    story.wait(1);
    assert!(story.latest().ends_with("rolled back: latency: so many"));
}

#[test]
fn a_step_goes_on_being_judged_while_the_next_one_waits_for_pods() {
    let mut story = Story::edited(Kind::LlmService, "steps: [10, 50]");
    let trial = story.component().trial;
    // A change of its replicas is not observed at once.
    let next = key(Kind::Deployment, story.names[1]);
    let unseen = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}});
    story.live.patch(&next, unseen);
    story.live.pass(&story.key);
    assert_eq!(story.serves(), "one 90, two 10");

    story.can_start = false;
    story.hear(Passed);
    story.wait(1000);
    assert_eq!(
        (
            story.status().release.unwrap().step,
            story.component().trial
        ),
        (50, trial)
    );
    story.hear(Failed);
    assert_eq!(story.serves(), "one 100, two 0");
}

#[test]
fn a_stop_is_no_edit_even_where_the_annotation_came_later() {
    let mut story = Story::new(Kind::LlmService, "");
    story.annotate("salver.dev/rollout", Value::Null);
    // The API server fills in defaults.
    let default = json!({"spec": {"template": {"spec": {"dnsPolicy": "ClusterFirst"}}}});
    story
        .live
        .patch(&key(Kind::Deployment, story.names[0]), default);
    story.annotate("salver.dev/rollout", "auto");
    story.annotate(keys::STOP, "true");
    story.annotate(keys::STOP, Value::Null);
    assert_eq!(
        (story.serves(), story.status().release),
        ("one 100".into(), None)
    );
}

#[test]
fn a_rejected_edit_stays_rejected_until_the_spec_changes() {
    for kind in KINDS {
        let mut story = Story::edited(kind, "");
        let spec = story.live.get(&story.key)["spec"].take();
        story.hear(Failed);
        assert_eq!(story.serves(), "one 100, two 0");
        story.live.assessments.clear();
        story.wait(10);
        assert_eq!(
            (story.serves(), story.deployment(1)),
            ("one 100".into(), None)
        );
        let rejected = "False ReleaseRejected revision R was rolled back: errors: so many";
        assert_eq!(story.latest(), rejected);
        assert_eq!(story.status().assessments[0].result(), Failed);
        assert_eq!(
            story
                .events
                .iter()
                .filter(|it| *it == "ReleaseRejected")
                .count(),
            1
        );
        assert_eq!(story.live.get(&story.key)["spec"], spec);

        let restored = story.restored("");
        assert_eq!(
            (restored.serves(), restored.latest()),
            ("one 100".into(), rejected.into())
        );
        story.annotate(keys::STOP, "true");
        story.annotate(keys::STOP, "false");
        story.annotate(keys::STATE, Value::Null);
        story
            .live
            .add(&runtime("own", &RUNTIME.replace("server", "newer")));
        story.wait(1000);
        assert_eq!(
            (story.serves(), story.latest()),
            ("one 100".into(), rejected.into())
        );

        story.edit("three");
        assert_eq!(story.serves(), "one 90, three 10");
    }
}

#[test]
fn a_new_edit_begins_again_and_undoing_it_ends_the_release() {
    for kind in KINDS {
        let mut story = Story::edited(kind, "");
        story.hear(Passed);
        let first = story.revision();
        assert_eq!(story.serves(), "one 75, two 25");
        story.edit("three");
        assert!(story.serves() == "one 90, three 10" && story.revision() != first);
        story.edit("one");
        assert_eq!(
            (story.serves(), story.status()),
            ("one 100".into(), Default::default())
        );
    }
}

#[test]
fn a_changed_runtime_is_released_as_an_edit_is() {
    let mut story = Story::new(Kind::InferenceService, "");
    let images = |story: &Story| {
        [0, 1].map(|it| story.deployment(it).unwrap().pointer(CONTAINER).unwrap()["image"].clone())
    };
    for image in ["broken", "mended"] {
        story
            .live
            .add(&runtime("own", &RUNTIME.replace("server", image)));
        story.settle();
        assert_eq!(story.serves(), "one 90, one 10");
        assert_eq!(images(&story), ["server", image]);
        story.hear(Failed);
    }
}

#[test]
fn a_restore_keeps_the_stable_version_and_begins_the_release_again() {
    for kind in KINDS {
        let mut story = Story::edited(kind, "");
        story.hear(Passed);
        assert_eq!(story.restored("").serves(), "one 90, two 10");
    }
}

#[test]
fn annotations_end_only_the_release_that_they_name() {
    for kind in KINDS {
        let mut story = Story::edited(kind, "");
        story.annotate("salver.dev/promote", "another");
        story.annotate("salver.dev/abort", "another");
        assert_eq!(story.serves(), "one 90, two 10");
        story.annotate("salver.dev/abort", story.revision());
        story.annotate("salver.dev/promote", story.revision());
        story.wait(10);
        assert!(
            story
                .latest()
                .ends_with("the annotation salver.dev/abort names it")
        );
        story.annotate("salver.dev/abort", Value::Null);
        assert_eq!(story.serves(), "two 100");
        assert_eq!(story.status().release.unwrap().phase, Phase::Promoted);
        story.edit("three");
        assert_eq!(story.serves(), "two 90, three 10");
        story.annotate("salver.dev/rollout", Value::Null);
        assert_eq!(
            (story.serves(), story.status()),
            ("three 100".into(), Default::default())
        );
    }
}

#[test]
fn a_version_whose_pods_crash_is_rolled_back() {
    for kind in KINDS {
        let mut story = Story::edited(kind, "");
        story.crash();
        assert!(story.latest().contains("rolled back: ContainerCrashed"));

        let mut story = Story::new(kind, "");
        story.can_start = false;
        story.edit("two");
        story.crash();
        assert!(story.latest().starts_with("False ContainerCrashed"));
        story.wait(600);
        assert!(story.latest().contains("rolled back: ContainerCrashed"));
    }
}

#[test]
fn a_version_that_nothing_judges_gets_no_traffic() {
    for kind in KINDS {
        let mut story = Story::edited(kind, "");
        story.live.remove(&key(Kind::RolloutPolicy, "own"));
        story.wait(1000);
        assert_eq!(story.serves(), "one 100, two 0");
        assert!(story.latest().starts_with("False RolloutPolicyNotFound"));
        story.live.add(&rollout_policy("own", "steps: [20]"));
        story.settle();
        assert_eq!(story.serves(), "one 80, two 20");

        // Admission would have refused these.
        story.change(match kind {
            Kind::LlmService => json!({"spec": {"prefill": {}}}),
            _ => json!({"spec": {"predictor": {"canaryTrafficPercent": 100}}}),
        });
        assert_eq!(
            (story.serves(), story.component().trial),
            ("one 100, two 0".into(), None)
        );

        let mut story = Story::edited(kind, "");
        story.live.add(&policy("podSelector: {}"));
        story.wait(1000);
        assert_eq!(story.status().release.unwrap().percent, 0);
        assert!(
            story
                .deployment(0)
                .unwrap()
                .to_string()
                .contains("s3://m/one")
        );
    }
}

#[test]
fn no_copy_is_sent_to_a_sidecar_that_would_log_it() {
    let mut story = Story::new(Kind::InferenceService, "copies: {}");
    story.live.configure("agent", json!({"image": "own"}));
    story.edit("two");
    assert!(story.component().trial.unwrap().is_copying);

    let logger = json!({"mode": "all", "url": "http://sink"});
    story.change(json!({"spec": {"predictor": {"logger": logger}}}));
    story.wait(1000);
    assert_eq!(story.component().trial, None);
    assert_eq!(story.serves(), "one 100, two 0");
    assert!(story.latest().contains("waits: the policy asks for copies"));
    let policy = rollout_policy("own", "copies: {}");
    let own_image = config("agent", json!({"image": "own"}));
    let manifests = exported(&story.live, &story.key) + &policy + &own_image;
    assert!(findings(&manifests, false).contains("holds every edit back while the policy"));

    story.live.add(&rollout_policy("own", ""));
    story.settle();
    assert_eq!(story.serves(), "one 90, two 10");
    story.live.add(&policy);
    story.live.configure("agent", json!({}));
    story.edit("three");
    assert!(story.component().trial.unwrap().is_copying);
}

#[test]
fn both_versions_of_a_sleeping_service_follow_its_load() {
    for kind in KINDS {
        let mut story = Story::new(kind, "");
        match kind {
            Kind::LlmService => story.annotate("salver.dev/scale-to-zero", "true"),
            _ => story.change(json!({"spec": {"predictor": {"minReplicas": 0}}})),
        }
        assert_eq!(story.status().release, None, "a count is no edit");
        story.edit("two");
        assert_eq!(
            story.serves(),
            "one 100, two 0",
            "the scaler needs a moment"
        );
        let scaling = story.deployment(1).unwrap()["metadata"]["annotations"][SCALING].take();
        assert!(scaling.as_str().unwrap().contains(r#""percent":10"#));
        story.wait(5);
        let shares = [0, 1].map(|index| {
            let scaling =
                story.deployment(index).unwrap()["metadata"]["annotations"][SCALING].take();
            let scaling: Value = serde_json::from_str(scaling.as_str().unwrap()).unwrap();
            json!([scaling["min"], scaling["percent"]])
        });
        assert_eq!(shares, [json!([0, 90]), json!([0, 10])]);
    }
}

#[test]
fn an_llms_callers_keep_the_stable_versions_adapters_until_the_promotion() {
    let mut story = Story::new(Kind::LlmService, "steps: [50]");
    let names = |story: &Story| {
        let route = ServiceRoute::of(Some(&story.annotations())).unwrap();
        Vec::from_iter(route.models.into_keys())
    };
    let lora = json!({"adapters": [{"name": "sql", "uri": "hf://a/sql"}]});
    story.change(json!({"spec": {"model": {"lora": lora}}}));
    assert_eq!(names(&story), ["qwen"]);
    story.hear(Passed);
    assert_eq!(names(&story), ["qwen", "sql"]);
}

#[test]
fn the_status_of_a_canary_that_a_person_runs_has_the_figures_of_its_present_shares() {
    let mut story = Story::new(Kind::InferenceService, "");
    story.annotate("salver.dev/rollout", Value::Null);
    story.change(json!({"spec": {"predictor": {"canaryTrafficPercent": 30}}}));
    story.edit("two");
    let counted = |percents: [u32; 2]| Assessment {
        component: "predictor".to_owned(),
        versions: Vec::from_iter(story.names.iter().zip(percents).map(|(name, percent)| {
            VersionFigures {
                name: (*name).to_owned(),
                percent,
                ..VersionFigures::default()
            }
        })),
        ..Assessment::default()
    };
    let (old, present) = (counted([90, 10]), counted([70, 30]));
    story.live.assessments = vec![old, present.clone()];
    story.settle();
    assert_eq!(story.status().assessments, [present]);
}

#[test]
fn admission_refuses_what_could_not_be_released() {
    let auto = "annotations: {salver.dev/rollout: auto}";
    let with = |annotations: &str, fields: &str| {
        let metadata = auto.replace('}', &format!(", {annotations}}}"));
        service(
            &format!("name: m, {metadata}"),
            &format!("predictor: {{{MODEL}, {fields}}}"),
        )
    };
    for (manifest, cause) in [
        (
            with("", "canaryTrafficPercent: 10"),
            "remove canaryTrafficPercent",
        ),
        (
            with("salver.dev/gateway: 'false'", ""),
            "needs Salver's gateway",
        ),
        (
            with("serving.kserve.io/deploymentMode: Knative", ""),
            "needs Salver's gateway",
        ),
        (
            with("serving.kserve.io/disable-auto-update: 'true'", ""),
            "keeps every edit",
        ),
        (
            with("", "").replace("auto", "'A b'"),
            "must be auto, or the name",
        ),
        (chat(auto, "prefill: {}"), "cannot run twice"),
        (rollout_policy("auto", ""), "is taken"),
        (
            rollout_policy("p", "steps: []"),
            "only in a policy with copies",
        ),
        (
            rollout_policy("p", "steps: [50, 10]"),
            "rising percents from 1 to 90",
        ),
        (
            rollout_policy("p", "steps: [50, 100]"),
            "rising percents from 1 to 90",
        ),
        (
            rollout_policy("p", "maxErrorIncrease: 5"),
            "must be from 0.0001 to 0.5",
        ),
        (rollout_policy("p", "maxSlowdown: 2x"), "a number"),
        (
            rollout_policy("p", "copies: {minAgreement: 99}"),
            "must be from 0.01 to 0.9999",
        ),
        (
            rollout_policy("p", "copies: {judge: 'http://a'}"),
            "name of an InferenceService",
        ),
    ] {
        let errors = findings(&manifest, true);
        assert!(errors.contains(cause), "{manifest} {errors}");
    }
    let named = with("", "").replace("auto", "p");
    assert!(findings(&named, false).contains("holds every edit back while"));
    let both = named + &rollout_policy("p", "steps: [], copies: {}, maxSlowdown: 3");
    assert_eq!(findings(&both, true) + &findings(&both, false), "");

    let live = Story::new(Kind::LlmService, "").live;
    let renamed = chat(auto, "").replace("qwen", "other");
    assert!(live.admission_errors(&renamed).contains("spec.model.name"));
    let live = Live::new(&with("", ""));
    let renamed = with("", "name: new").replace("iris", "other");
    assert!(
        live.admission_errors(&renamed)
            .contains("would replace the stable version untried")
    );
}
