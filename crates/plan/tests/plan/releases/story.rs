//! A service under a policy, with the means to edit it, to pass time and to speak for the gateways.

use super::*;

pub const RUNTIME: &str = "supportedModelFormats: [{name: own, autoSelect: true}], containers: \
                       [{name: kserve-container, image: server}]";

pub fn rollout_policy(name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: salver.dev/v1alpha1, kind: RolloutPolicy, metadata: {{name: {name}}}, \
         spec: {{{spec}}}}}\n"
    )
}

/// A service whose model is `one`, with a controller that makes each Deployment's pods at once.
pub struct Story {
    pub live: Live,
    pub key: Key,
    pub names: [&'static str; 2],
    /// Whether the second Deployment's pods become ready.
    pub can_start: bool,
    pub events: Vec<String>,
}

impl Story {
    pub fn new(kind: Kind, policy: &str) -> Story {
        let metadata = "generation: 1, annotations: {salver.dev/rollout: own}";
        let (manifest, names) = match kind {
            Kind::LlmService => (
                chat(metadata, "replicas: 4").replace("hf://a/b", "s3://m/one"),
                ["chat-kserve", "chat-kserve-next"],
            ),
            _ => (
                service(
                    &format!("name: chat, {metadata}"),
                    "predictor: {model: {modelFormat: {name: own}, storageUri: 's3://m/one'}}",
                ),
                ["chat-predictor", "chat-predictor-next"],
            ),
        };
        let mut story = Story::of(kind, names, &manifest);
        story.live.add(&rollout_policy("own", policy));
        story.settle();
        story
    }

    fn of(kind: Kind, names: [&'static str; 2], manifest: &str) -> Story {
        let mut live = stock_cluster();
        live.add(&(runtime("own", RUNTIME) + GATEWAY));
        live.add(manifest);
        Story {
            live,
            key: key(kind, "chat"),
            names,
            can_start: true,
            events: Vec::new(),
        }
    }

    /// With a model `two` in its first step.
    pub fn edited(kind: Kind, policy: &str) -> Story {
        let mut story = Story::new(kind, policy);
        story.edit("two");
        story
    }

    pub fn settle(&mut self) {
        for _ in 0..5 {
            let plan = self.live.pass(&self.key);
            (self.events).extend(plan.events.iter().map(|it| it.reason.as_str().to_owned()));
            for (index, name) in self.names.into_iter().enumerate() {
                let deployment = key(Kind::Deployment, name);
                match self.deployment(index) {
                    Some(_) if !plan.keeps(&deployment) => self.live.remove(&deployment),
                    Some(live) => {
                        let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
                        let is_up = index == 0 || self.can_start;
                        let conditions = json!([
                            {"type": "Available", "status": if is_up { "True" } else { "False" }},
                            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
                        ]);
                        let status = json!({"replicas": wanted, "updatedReplicas": wanted, "availableReplicas": wanted * i64::from(is_up), "conditions": conditions});
                        self.live.patch(&deployment, json!({"status": status}));
                    }
                    None => {}
                }
            }
        }
    }

    pub fn wait(&mut self, seconds: i64) {
        self.live.second += seconds;
        self.settle();
    }

    pub fn change(&mut self, mut patch: Value) {
        let generation = self.live.get(&self.key)["metadata"]["generation"].as_i64();
        patch["metadata"]["generation"] = json!(generation.unwrap() + 1);
        self.live.patch(&self.key, patch);
        self.settle();
    }

    pub fn edit(&mut self, model: &str) {
        let uri = format!("s3://m/{model}");
        self.change(match self.key.kind {
            Kind::LlmService => json!({"spec": {"model": {"uri": uri}}}),
            _ => json!({"spec": {"predictor": {"model": {"storageUri": uri}}}}),
        });
    }

    pub fn annotate(&mut self, key: &str, value: impl Into<Value>) {
        let annotations = json!({key: value.into()});
        self.change(json!({"metadata": {"annotations": annotations}}));
    }

    /// What the gateways say of the present step, a minute later.
    pub fn hear(&mut self, result: CheckResult) {
        let (component, name, evidence) = (self.component(), "errors".into(), "so many".into());
        self.live.assessments = vec![Assessment {
            component: component.name,
            trial: Some(component.trial.unwrap().id),
            checks: vec![Check {
                name,
                result,
                evidence,
            }],
            ..Assessment::default()
        }];
        self.wait(60);
    }

    pub fn deployment(&self, index: usize) -> Option<Value> {
        let wanted = key(Kind::Deployment, self.names[index]);
        (self.live).with_view(&self.key, |_, view| {
            Some(view.get(&wanted)?.decode().unwrap())
        })
    }

    pub fn annotations(&self) -> StringMap {
        serde_json::from_value(self.live.get(&self.key)["status"]["annotations"].take()).unwrap()
    }

    pub fn component(&self) -> Component {
        let route = ServiceRoute::of(Some(&self.annotations()));
        route.unwrap().components.remove(0)
    }

    pub fn status(&self) -> ReleaseStatus {
        ReleaseStatus::of(Some(&self.annotations()))
    }

    pub fn revision(&self) -> String {
        self.status().release.unwrap().revision
    }

    /// Each version's model and percent, as the gateway would find them.
    pub fn serves(&self) -> String {
        let versions = self.component().versions.into_iter().enumerate();
        let each = versions.map(|(index, version)| {
            let template = self.deployment(index).unwrap()["spec"]["template"].take();
            let labels = serde_json::from_value(template["metadata"]["labels"].clone());
            assert_eq!(pod_group(&labels.unwrap()), Some(version.pods));
            let has = |model: &&str| template.to_string().contains(&format!("s3://m/{model}"));
            let model = ["one", "two", "three"].into_iter().find(has).unwrap();
            format!("{model} {}", version.percent)
        });
        Vec::from_iter(each).join(", ")
    }

    /// The status, reason and message of `LatestDeploymentReady`.
    pub fn latest(&self) -> String {
        let objects = Objects(Vec::new(), self.live.get(&self.key)["status"].take());
        assert_eq!(exposure::condition(&objects, "Ready")["status"], "True");
        let latest = exposure::condition(&objects, "LatestDeploymentReady");
        let parts = ["status", "reason", "message"].map(|it| latest[it].as_str().unwrap_or(""));
        parts
            .join(" ")
            .trim()
            .replace(&self.status().release.unwrap_or_default().revision, "R")
    }

    pub fn crash(&mut self) {
        let labels = &self.deployment(1).unwrap()["spec"]["template"]["metadata"]["labels"];
        let container = json!({"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 3}}});
        let metadata = json!({"name": "pod", "namespace": "default", "labels": labels});
        let pod = json!({"metadata": metadata, "status": {"containerStatuses": [container]}});
        self.live.put(Kind::Pod, pod);
        self.settle();
    }

    /// From the service alone, and with its policy last.
    pub fn restored(&self, policy: &str) -> Story {
        let mut story = Story::of(self.key.kind, self.names, &exported(&self.live, &self.key));
        story.live.second = self.live.second + 3600;
        story.settle();
        assert!(story.serves().starts_with("one 100"));
        story.live.add(&rollout_policy("own", policy));
        story.settle();
        story
    }
}
