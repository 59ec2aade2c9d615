//! The account that a run keeps of its services.

use std::path::Path;
use std::time::Duration;

use salver_local::status::{ComponentState, State, Status};
use salver_local::{Options, Plan, Service, Workload};
use salver_plan::Installation;
use salver_plan::offline::World;
use tokio_util::sync::CancellationToken;

const MANIFESTS: &str = r#"
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: good}
spec:
  predictor:
    containers:
      - name: kserve-container
        image: a
        command: [sh, -c, "echo hello; exec python3 -m http.server $PORT"]
        env: [{name: TOKEN, value: hush}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: bad}
spec: {predictor: {model: {modelFormat: {name: sklearn}, storageUri: ./absent}}}
"#;

fn plan(file: &Path) -> Plan {
    let documents = salver_api::manifest::read("a.yaml", MANIFESTS.as_bytes()).unwrap();
    let installation = Installation {
        is_local: true,
        ..Installation::default()
    };
    let world = World::new(documents, "default", installation);
    let workloads = Vec::from_iter(world.render().map(|(_, rendered)| {
        let rendered = rendered.unwrap();
        let (typed, pods) = (rendered.service.typed(), world.pods(&rendered));
        let service = Service::new(&world, &typed.unwrap(), &pods.unwrap(), file);
        Workload::Service(Box::new(service.unwrap().unwrap()))
    }));
    Plan { workloads, world }
}

#[tokio::test]
async fn each_service_has_its_state_its_components_and_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let (status, stop) = (Status::default(), CancellationToken::new());
    let options = Options {
        listen: "127.0.0.1:0".parse().unwrap(),
        certificates: Vec::new(),
        allowed_hosts: Vec::new(),
        requires_auth: false,
        cache: Some(folder.path().join("cache")),
        refresh: false,
        python: None,
        fails_fast: false,
        replan: None,
        status: Some(status.clone()),
    };
    let plan = plan(&folder.path().join("a.yaml"));
    let serving = salver_local::serve(plan, options, Box::new(|| None), stop.clone());
    let settled = async {
        loop {
            let services = status.services();
            if services.len() == 2 && services.iter().all(|it| it.state != State::Starting) {
                stop.cancel();
                return services;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let both = async { tokio::join!(serving, settled) };
    let (ended, services) = tokio::time::timeout(Duration::from_secs(60), both)
        .await
        .unwrap();
    ended.unwrap();

    let [good, bad] = &services[..] else { panic!() };
    assert_eq!((&*good.id.name, &good.state), ("good", &State::Ready));
    let component = &good.components[0];
    assert_eq!(
        (&*component.name, component.state),
        ("good-predictor", ComponentState::Ready)
    );
    let log = status.log(&good.id);
    assert!(
        log.iter()
            .any(|it| it.source == "good-predictor" && it.text == "hello")
    );

    let State::Failed { message, help } = &bad.state else {
        panic!("{bad:?}")
    };
    assert!(
        message.ends_with("absent does not exist") && help.is_some(),
        "{message}"
    );
    assert!(status.log(&bad.id).iter().all(|it| it.source == "salver"));
    assert!(!serde_json::to_string(&services).unwrap().contains("hush"));
}
